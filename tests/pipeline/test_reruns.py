"""Change one thing, and only what depends on it reruns."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from markupsafe import escape

from dpsweep.analysis.tracin import ExampleGradients
from dpsweep.cli.redraw import redraw
from dpsweep.engine.job import PAGE
from dpsweep.engine.reasons import CODE_CHANGED, ONLY_IF
from dpsweep.errors import UserError
from dpsweep.files import read_json, write_json
from dpsweep.pipeline.run import keep_finished
from dpsweep.planning.graph import Graph
from dpsweep.study.load import load_study
from dpsweep.training.trainer import Trainer
from support.forked import SNAKEFILE, run_by_snakemake, snakemake_in
from support.studies import POS, dpsweep, pending, run_here, table, weights_of, write_study
from support.tiny import save_model

CORPUS = {"name": "sample", "sentences": 12}
INFLUENCE = {"every": 2, "tuples": 3, "test_examples": 1, "candidates": 2}
ANALYSED = POS | {"compression": {"layers": [1], "corpora": [CORPUS]}, "influence": INFLUENCE}
OWN = {"name": "own", "kind": "classification", "data": {"train": "train.csv", "validation": "dev.csv"}}
SETTINGS = {"tasks": [ANALYSED, OWN], "epsilons": [2, 8], "learning_rates": [0.01], "selection": {"tune_at": 2}}


@pytest.fixture(scope="module")
def original(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("original")
    for name in ("train.csv", "dev.csv"):
        (folder / name).write_text("text,label\n" + "".join(f"{name} {row},{'ab'[row % 2]}\n" for row in range(9)))
    run_here(write_study(folder, model, **SETTINGS))
    return folder


@pytest.fixture(scope="module")
def drawn(original, tmp_path_factory):
    """With its figures and its page."""
    folder = shutil.copytree(original, tmp_path_factory.mktemp("drawn") / "copy")
    run_here(folder / "study.yaml", skip=())
    return folder


@pytest.fixture
def folder(original, tmp_path):
    """A moved copy of a finished study, with new dates on every file."""
    return shutil.copytree(original, tmp_path / "copy", copy_function=shutil.copy)


@pytest.fixture
def rerun(folder, model):
    def rerun(**changes):
        """The results that are made anew, apart from the cells' indexes of their selected runs."""
        redone = run_by_snakemake(write_study(folder, model, **SETTINGS | changes))[1]
        return {made for made in redone if not (folder / "results/tiny" / made / "runs.json").exists()}

    return rerun


def stages(folders):
    names = (Path(folder).parts for folder in folders)
    return {parts[-1] if parts[0] in ("runs", "cells", "baselines") else parts[0] for parts in names}


def test_dates_comments_key_order_and_number_spelling_rerun_nothing(folder, edit_code):
    study = folder / "study.yaml"
    study.write_text(
        "# A comment\n" + study.read_text().replace("name: tiny\n", "").replace("0.01", "1e-2") + "name: tiny\n"
    )
    study.write_text(study.read_text().replace("threads: 1", "threads: 3\n  micro_batch_tokens: 99"))
    edit_code("training/trainer.py", "\nclass ", "\n# A comment\nclass ")
    edit_code("cli/run.py")
    assert pending(study) == {"figures": "new", PAGE: "new"}
    assert run_by_snakemake(study)[1] == set()


@pytest.mark.parametrize(
    ("changes", "mark"),
    [({"seeds": [1, 2]}, "seed2"), ({"epsilons": [2, 4, 8]}, "eps4"), ({"learning_rates": [0.01, 1e30]}, "lr1e30")],
)
def test_one_more_value_trains_and_analyses_only_its_own_runs(rerun, changes, mark):
    redone = rerun(**changes | {"tasks": [ANALYSED]})
    runs = {made for made in redone if made.startswith("runs/")}
    assert "train" in stages(runs)
    assert all(mark in made for made in runs)
    assert {"select", "tables"} <= stages(redone)


def test_one_more_model(rerun, folder, model):
    other = save_model(folder / "other", "distilbert")
    redone = rerun(models=[{"name": str(model), "label": "tiny"}, str(other)])
    assert {made for made in redone if "other" not in made} == {"privacy", "tables"}


def test_tuned_runs_retrain_when_the_winner_changes(rerun):
    assert "runs/pos_tiny_full_eps8_tuned_seed1/train" in rerun(learning_rates=[0.02])


def test_one_more_test_language_trains_nothing(rerun):
    task = ANALYSED | {"languages": POS["languages"] | {"test": ["es", "fr"]}}
    assert stages(rerun(tasks=[task, OWN])) == {"data", "encoded", "evaluate", "score", "influence", "tables"}


@pytest.mark.parametrize(
    ("file", "due"),
    [
        ("report/figures/drawing.py", {"figures": CODE_CHANGED, PAGE: ONLY_IF}),
        ("report/page.py", {PAGE: CODE_CHANGED}),
        ("report/templates/answer.html", {PAGE: CODE_CHANGED}),
        ("report/templates/report.css", {PAGE: CODE_CHANGED}),
    ],
)
def test_plot_code_redraws_the_figures_and_a_template_only_the_page(drawn, edit_code, file, due):
    edit_code(file)
    assert pending(drawn / "study.yaml") == due
    dry = snakemake_in(drawn, "--snakefile", SNAKEFILE, "--configfile", "study.yaml", "-n")
    assert ("rule plot:" in dry, "rule report:" in dry, "rule tabulate:" in dry) == ("figures" in due, True, False)


def test_the_page_alone_is_made_again_if_deleted_or_allowed_to_quote(drawn, tmp_path, model):
    folder = shutil.copytree(drawn, tmp_path / "copy")
    page = folder / "results/tiny/report.html"
    before = page.read_text(encoding="utf-8")
    page.unlink()
    assert run_by_snakemake(folder / "study.yaml", draw=True)[1] == {PAGE}
    assert page.read_text(encoding="utf-8") == before and str(drawn) not in before and str(model) not in before
    quoting = write_study(folder, model, **SETTINGS, report={"training_text": True})
    assert run_by_snakemake(quoting, draw=True)[1] == {PAGE}
    text = escape(table(page.parent, "influential_examples")["train_text"][0])
    assert text in page.read_text(encoding="utf-8") and text not in before


def test_snakemakes_report_has_our_page_figures_and_tables_but_no_text(drawn):
    done = dpsweep(drawn, "run", "study.yaml", "--report", "all.html")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Report:  {drawn / 'results/tiny/report.html'}" in done.stdout
    html = (drawn / "all.html").read_text(encoding="utf-8")
    assert all(name in html for name in ("tiny/report.html", "score-pos.png", "cost-pos.csv"))
    assert "influential_examples" not in html


def test_a_compression_metric_is_measured_again_without_embedding(rerun, edit_code):
    edit_code("metrics/compression.py")
    assert stages(rerun()) == {"measure", "tables"}


@pytest.mark.parametrize("change", [{"layers": [0, 1]}, {"corpora": [CORPUS | {"languages": ["de", "fr"]}]}])
def test_other_layers_or_corpus_languages_start_at_represent(rerun, change):
    task = ANALYSED | {"compression": ANALYSED["compression"] | change}
    assert stages(rerun(tasks=[task, OWN])) - {"corpora", "encoded"} == {"represent", "measure", "tables"}


@pytest.mark.parametrize("what", ["data", "settings"])
def test_one_tasks_change_leaves_the_other_alone(rerun, folder, what):
    if what == "data":  # The same size, and an older date.
        (folder / "train.csv").write_text((folder / "train.csv").read_text().replace("csv 3", "tsv 3"))
        os.utime(folder / "train.csv", (0, 0))
    redone = rerun(tasks=[ANALYSED, OWN | ({"training": {"clip_norm": 2}} if what == "settings" else {})])
    assert "train" in stages(made for made in redone if made.startswith("runs/"))
    assert {made for made in redone if "own" not in made} == {"privacy", "tables"}


def test_training_code_retrains_and_the_plan_says_why(rerun, folder, edit_code):
    edit_code("training/optimizer.py")
    assert pending(folder / "study.yaml")["runs/pos_tiny_full_eps2_lr0.01_seed1/train"] == "code changed"
    redone = stages(rerun())
    assert {"train", "evaluate", "select", "tables"} <= redone
    assert not redone & {"data", "encoded", "models"}


def test_after_an_upgrade_finished_runs_can_be_kept_and_are_marked(rerun, folder, edit_code):
    edit_code("privacy/noise.py")
    assert keep_finished(Graph(*load_study(folder / "study.yaml")), folder / "results/tiny") == 4
    assert not any(made.startswith("runs/") and made.endswith("train") for made in rerun())
    assert table(folder / "results/tiny", "runs")["older_code"].all()
    assert "older code" in (folder / "results/tiny/tables/accuracy-pos.md").read_text()


def test_a_deleted_table_is_made_again_and_a_users_file_beside_it_stays(rerun, folder):
    (folder / "results/tiny/tables/runs.csv").unlink()
    (folder / "results/tiny/tables/mine.txt").touch()
    assert rerun() == {"tables"}
    assert (folder / "results/tiny/tables/mine.txt").exists()


def test_dropping_unselected_weights_reruns_nothing_and_later_gaps_are_named(rerun, folder):
    changes = {"tasks": [ANALYSED], "learning_rates": [1e-9, 0.01], "compute": {"drop_unselected_weights": True}}
    rerun(**changes)
    root = folder / "results/tiny"
    for run in table(root, "runs").itertuples():
        assert any((root / "runs" / run.run / "train").glob("*.safetensors")) == run.selected
    assert rerun(**changes) == set()
    rerun(**changes | {"tasks": [ANALYSED | {"languages": POS["languages"] | {"test": ["fr"]}}]})
    assert "1 of 2 runs lack test scores" in (root / "tables/accuracy-pos.md").read_text()


def test_tables_and_figures_rebuild_from_the_small_files_alone(original, tmp_path):
    large = shutil.ignore_patterns("*.safetensors", "examples.parquet", "predictions.parquet", "models", ".state")
    root = shutil.copytree(original / "results/tiny", tmp_path / "laptop", ignore=large)
    (root / "tables/summary.csv").unlink()
    redraw(root)
    assert table(root, "summary").equals(table(original / "results/tiny", "summary"))
    assert (root / "figures/score-pos.png").exists()
    assert "best test score for each budget" in (root / "report.html").read_text(encoding="utf-8")


def test_provenance_names_the_data_and_the_model_behind_a_run(folder):
    provenance = read_json(folder / "results/tiny/runs/own_tiny_full_eps2_lr0.01_seed1/train/provenance.json")
    assert set(provenance["origins"]["data/own/train"]) == {"train.csv"}
    assert any("weights" in origin for origin in provenance["origins"].values())
    assert provenance["settings"]["seed"] == 1
    assert provenance["versions"]["torch"] and provenance["device"] and provenance["code"]


def test_results_of_a_newer_format_are_refused_not_overwritten(folder):
    file = folder / "results/tiny/tables/provenance.json"
    write_json(file, read_json(file) | {"format": 2})
    with pytest.raises(UserError, match="newer dpsweep"):
        pending(folder / "study.yaml")


def stop_at_second_call(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)

    def counted(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGTERM)
        return method(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return calls


def test_a_changed_study_does_not_resume_from_old_state(tmp_path, model, monkeypatch):
    calls = stop_at_second_call(monkeypatch, Trainer, "advance")
    with pytest.raises(UserError, match="Stopped"):
        run_here(write_study(tmp_path, model))
    run_here(write_study(tmp_path, model, training={"clip_norm": 2}))
    assert len(calls) == 2 + 4


def test_influence_resumes(folder, original, monkeypatch):
    shutil.rmtree(folder / "results/tiny/runs/pos_tiny_full_eps2_lr0.01_seed1/influence")
    calls = stop_at_second_call(monkeypatch, ExampleGradients, "among")
    with pytest.raises(UserError, match="Stopped after piece 2"):
        run_here(folder / "study.yaml")
    assert stages(run_here(folder / "study.yaml")[1]) == {
        "influence"
    }  # Its result is the same to the bit, so the tables stand.
    assert len(calls) == 2 * 3
    assert weights_of(folder / "results/tiny") == weights_of(original / "results/tiny")
