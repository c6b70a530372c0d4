"""The `dpsweep` command. Each command imports what it needs, so that `--help` answers at once."""

import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from dpsweep import __version__
from dpsweep.cli.init import init
from dpsweep.cli.inspect import inspect
from dpsweep.cli.options import AsJson, Columns, Plugins
from dpsweep.cli.privacy import privacy
from dpsweep.errors import UserError, explain
from dpsweep.registry import load_plugins

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="A study file, or the name of a shipped study.")]
DataDir = Annotated[Path | None, typer.Option(help="Where catalog data is looked for, and downloaded to.")]
Profile = Annotated[str, typer.Option(help="workstation, slurm, or a Snakemake profile of yours.")]
Retrain = Annotated[
    bool, typer.Option("--retrain", help="Train runs of older code again, also secret ones, which spends their budget.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dpsweep {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Measure what differential privacy costs a language model."""


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    study: StudyName,
    data_dir: DataDir = None,
    profile: Profile = "workstation",
    smoke: Annotated[bool, typer.Option("--smoke", help="First send a few steps through every stage.")] = False,
    keep_finished: Annotated[bool, typer.Option("--keep-finished", help="Keep seeded runs of older code.")] = False,
    retrain: Retrain = False,
) -> None:
    """Run a study into results/<name>/. Any other options go to Snakemake."""
    from dpsweep.cli.run import run_study

    raise typer.Exit(run_study(study, data_dir, profile, smoke, keep_finished, context.args, retrain))


app.command()(init)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def release(
    context: typer.Context,
    study: StudyName,
    folder: Annotated[Path, typer.Argument(help="A new folder, which is the one to publish.")],
    epsilon: Annotated[float, typer.Option(help="The budget that covers everything in the folder.")],
    task: Annotated[str | None, typer.Option(help="Where the study has several.")] = None,
    model: Annotated[str | None, typer.Option(help="Where the study has several.")] = None,
    strategy: Annotated[str | None, typer.Option(help="Where the study has several.")] = None,
    learning_rate: Annotated[str | None, typer.Option(help="A number or auto, where the study has several.")] = None,
    variant: Annotated[str | None, typer.Option(help="Where the study has several.")] = None,
    public_labels: Annotated[
        bool, typer.Option("--public-labels", help="The study's list of labels is public.")
    ] = False,
    data_dir: DataDir = None,
    profile: Profile = "workstation",
) -> None:
    """Train one model afresh, and write it with noisy test scores and a card, all under one epsilon."""
    from dpsweep.cli.run import release_study
    from dpsweep.study.release import ReleaseChoice

    choice = ReleaseChoice(epsilon, task, model, strategy, learning_rate, variant, public_labels)
    raise typer.Exit(release_study(study, folder, choice, data_dir, profile, context.args))


@app.command()
def ledger(
    study: Annotated[str | None, typer.Argument(help="Show only the people of this study.")] = None,
    raise_cap: Annotated[
        float | None, typer.Option(metavar="EPSILON", help="Allow so much in all to leave these people.")
    ] = None,
    other_people: Annotated[
        bool, typer.Option("--other-people", help="The ids that this data shares with other data are a coincidence.")
    ] = False,
    task: Annotated[str | None, typer.Option(help="Where the study has several.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Show what has left its owner, when and at what epsilon."""
    from dpsweep.cli.ledger import show_ledger

    show_ledger(study, data_dir, task, raise_cap, other_people)


@app.command()
def share(
    results: Path,
    folder: Path,
    min_count: Annotated[int, typer.Option(min=1, help="Suppress what rests on fewer examples.")] = 10,
) -> None:
    """Copy only the aggregate tables, the figures and the report out of a results folder."""
    from dpsweep.cli.share import share_results

    share_results(results, folder, min_count)


@app.command()
def mlflow(
    results: Path,
    experiment: Annotated[str | None, typer.Option(help="By default the study's name.")] = None,
    min_count: Annotated[int, typer.Option(min=1, help="Suppress what rests on fewer examples.")] = 10,
) -> None:
    """Log the settings and scores of a results folder to MLFLOW_TRACKING_URI, with no text of the data."""
    from dpsweep.api import Results

    print(f"Logged {Results(results).log_to_mlflow(experiment, min_count):,} runs.")


@app.command()
def status(study: StudyName, data_dir: DataDir = None) -> None:
    """Show which jobs are done, running and failed, and the time left."""
    from dpsweep.cli.plan import show_status

    show_status(study, data_dir)


@app.command()
def fetch(study: StudyName, data_dir: DataDir = None) -> None:
    """Download a study's data and models, so that its other jobs need no network."""
    from dpsweep.cli.run import fetch_study

    fetch_study(study, data_dir)


@app.command()
def redraw(results: Path, plugin: Plugins = None) -> None:
    """Make the tables and figures of a results folder again, without its study, data or weights."""
    from dpsweep.cli.redraw import redraw

    load_plugins(plugin or [])
    redraw(results)


@app.command()
def plan(
    study: StudyName,
    data_dir: DataDir = None,
    trial: Annotated[bool, typer.Option(help="Time a few steps, to estimate how long training takes here.")] = True,
    retrain: Retrain = False,
) -> None:
    """Check a study, and show its runs, its noise, its time, and what would run and why."""
    from dpsweep.cli.plan import show_plan

    show_plan(study, data_dir, trial, retrain)


app.command()(privacy)


@app.command()
def audit(study: StudyName = "demo", data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Attack each private budget of a study with canaries, and show a lower bound beside the claimed epsilon."""
    from dpsweep.cli.audit import audit_study

    audit_study(study, data_dir, as_json)


@app.command()
def export(
    run: Annotated[str, typer.Argument(help="A run's name in runs.csv, or its folder.")],
    folder: Path,
    allow_unprotected: Annotated[
        bool, typer.Option("--allow-unprotected", help="Export a run of private data that had no noise.")
    ] = False,
    plugin: Plugins = None,
) -> None:
    """Write a run as a model that transformers loads, with its privacy statement."""
    from dpsweep.cli.release import export_run

    load_plugins(plugin or [])
    export_run(run, folder, allow_unprotected)


@app.command()
def predict(
    run: Annotated[str, typer.Argument(help="A run's name or folder, or an exported model.")],
    file: Path,
    column: Columns = None,
    output: Annotated[Path | None, typer.Option(help="A new .csv or .jsonl file. Without it, CSV is printed.")] = None,
    beams: Annotated[int | None, typer.Option(min=1, max=64, help="Seek each text with so many beams.")] = None,
    temperature: Annotated[float | None, typer.Option(min=0.01, help="Draw each text, such as at 0.8.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32, help="For the texts that are drawn.")] = None,
    plugin: Plugins = None,
) -> None:
    """Label the rows of a file, or answer its prompts."""
    from dpsweep.cli.release import predict_file

    load_plugins(plugin or [])
    predict_file(run, file, column or [], output, beams=beams, temperature=temperature, seed=seed)


@app.command()
def sample(
    run: Annotated[str, typer.Argument(help="A release or an export of the kind synthesis, or such a run.")],
    file: Annotated[Path, typer.Argument(help="A new .csv or .jsonl file.")],
    rows: Annotated[int, typer.Option(min=1, max=10**7)] = 1000,
    temperature: Annotated[float, typer.Option(min=0.01, help="Lower gives plainer texts.")] = 0.9,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32, help="Without it, each call writes other rows.")] = None,
) -> None:
    """Write more synthetic rows, which spends no budget."""
    from dpsweep.cli.release import sample_file

    sample_file(run, file, rows, temperature, seed)


app.command()(inspect)


def main() -> None:
    gc.set_threshold(100_000)  # What a command imports and plans all stays, so collecting often only costs time.
    if isinstance(sys.stdout, io.TextIOWrapper):  # An ASCII locale could print neither users' text nor an ε.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {explain(error)}")


if __name__ == "__main__":
    main()
