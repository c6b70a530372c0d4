"""dpsweep from Python, as in a notebook. Each function does what the command of its name does.

See docs/guides/python.md.
"""

import base64
import subprocess
import sys
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from dpsweep.errors import UserError, suggest
from dpsweep.frames import stored_frame, stored_study
from dpsweep.report.formats import read_table
from dpsweep.study.load import find_study, load_study
from dpsweep.study.names import slug

Location = str | Path


class Results:
    """This reads the tables in a results folder, or in a copy that `dpsweep share` made."""

    def __init__(self, folder: Location) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if not (self.folder / "tables" / "runs.csv").is_file():
            raise UserError(f"{self.folder} holds no tables. Run the study first, or name its results folder.")

    @property
    def names(self) -> list[str]:
        tables = self.folder / "tables"
        return sorted(file.relative_to(tables).with_suffix("").as_posix() for file in tables.rglob("*.csv"))

    def table(self, name: str) -> pd.DataFrame:
        """Read one, such as `summary`, `scores` or `runs`. Labels and names stay text, whatever they look like."""
        if name not in self.names:
            raise UserError(f"{self.folder} has no table '{name}'. {suggest(name, self.names)}")
        return read_table(self.folder / "tables" / f"{name}.csv")

    def log_to_mlflow(self, experiment: str | None = None, min_count: int = 10) -> int:
        """Log each run's settings and scores, and no text of the data. Returns the number of runs."""
        from dpsweep.report.tracking import log_to_mlflow

        return log_to_mlflow(self.folder / "tables", experiment, min_count)

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        """A notebook shows each task's cost table and its figure."""
        costs = [name for name in self.names if Path(name).name.startswith("cost-")]
        parts = [self.table(name).to_html(index=False, na_rep="", float_format="{:.4g}".format) for name in costs]
        for figure in sorted((self.folder / "figures").glob("score-*.png")):
            image = base64.b64encode(figure.read_bytes()).decode()
            parts.append(f'<img src="data:image/png;base64,{image}" alt="The score against epsilon" width="640">')
        return "\n".join(parts)


def _command(name: str, *arguments: object, start: Path | None = None, **options: object) -> None:
    """Run a command in a process of its own, so that Snakemake's signals and locks leave the caller's alone."""
    line = [sys.executable, "-u", "-m", "dpsweep.cli.main", name, *map(str, arguments)]
    for key, value in options.items():
        if value is not None and value is not False:
            line.append(f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}"))
    last: deque[str] = deque(maxlen=10)
    with subprocess.Popen(line, cwd=start, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        try:
            for said in job.stdout or ():
                print(said, end="", flush=True)
                last.append(said)
        except KeyboardInterrupt:
            job.terminate()  # Running jobs then save their state.
            job.communicate()
            raise
    if job.returncode:
        raise UserError(f"`dpsweep {name}` failed:\n{''.join(last).strip()}")


class Study:
    """It is made from a study file, a shipped study by its name, or a dictionary with a study file's keys.

    Its results, and the file that a dictionary is written to, go under the folder that is current now.
    """

    def __init__(self, study: Location | Mapping[str, Any], data_dir: Location | None = None) -> None:
        self._start, self._data_dir = Path.cwd(), data_dir and Path(data_dir).expanduser().resolve()
        self.file = stored_study(study, self._start) if isinstance(study, Mapping) else find_study(str(study)).resolve()
        self.name = load_study(self.file)[0].name

    def command(self, name: str, *arguments: object, **options: object) -> None:
        _command(name, self.file, *arguments, start=self._start, data_dir=self._data_dir, **options)

    def plan(self, *options: str) -> None:
        """Print what `dpsweep plan` prints."""
        self.command("plan", *options)

    def run(self, *options: str) -> Results:
        """Do what `dpsweep run` does with these options, such as `"--cores", "4"`. Only what is out of date runs."""
        self.command("run", *options)
        return self.results()

    def results(self) -> Results:
        """Open the results of the last finished launch."""
        return Results(self._start / "results" / slug(self.name))

    def __repr__(self) -> str:
        return f"Study({str(self.file)!r})"


AnyStudy = Study | Location | Mapping[str, Any]


def _opened(study: AnyStudy) -> Study:
    return study if isinstance(study, Study) else Study(study)


def _folder_of(results: Results | Location) -> Path:
    return (results if isinstance(results, Results) else Results(results)).folder


def init(data: Any, *, name: str | None = None, **options: Any) -> Study:
    """Write a study for a path, a DataFrame or a `datasets.Dataset`, and print what was read.

    A frame needs a `name`, and is stored owner-only beside the study. The `options` are the command's, such as
    `group="patient"` or `no_group=True`; `columns` and `layout` are dictionaries.
    """
    from dpsweep.data.first_study import write_study

    output = options.pop("output", name and f"{name}.yaml")
    if isinstance(data, Location):
        return Study(write_study(data, output=output, **options))
    if not output:
        raise UserError("A study on a frame needs a name, as in init(frame, name='notes', group='patient').")
    before = set(Path(output).parent.glob("*.parquet"))
    file = stored_frame(data, Path(output).stem, Path(output).parent)
    try:
        return Study(write_study(file, output=output, **options))
    except UserError:
        if file not in before:
            file.unlink()
        raise


def inspect(
    data: Any, kind: str | None = None, columns: dict[str, str] | None = None, **options: Any
) -> dict[str, Any]:
    """Print what is read from a path or a frame, and return the counts of its examples and labels."""
    from dpsweep.data.inspect import read_checked

    with TemporaryDirectory() as scratch:
        file = Path(data) if isinstance(data, Location) else stored_frame(data, "frame", Path(scratch))
        (reading := read_checked(file, kind, columns or {}, **options)).show()
        print(*reading.remarks({reading.table.name: reading.examples}), sep="\n")
    return reading.counts()


def plan(study: AnyStudy, *options: str) -> None:
    """Check a study, and print its runs, its noise and its time."""
    _opened(study).plan(*options)


def run(study: AnyStudy, *options: str) -> Results:
    """Run what is out of date. The `options` are the command's, such as `"--cores", "4"`."""
    return _opened(study).run(*options)


def status(study: AnyStudy) -> None:
    """Print which jobs are done, running and failed."""
    _opened(study).command("status")


def release(study: AnyStudy, folder: Location, *options: str, epsilon: float, **choices: Any) -> Path:
    """Train one model afresh into the new `folder`, whose epsilon covers all that is in it.

    The `choices` are the command's: `task`, `model`, `strategy`, `learning_rate`, `variant` and `public_labels`.
    """
    _opened(study).command("release", folder := Path(folder).resolve(), *options, epsilon=epsilon, **choices)
    return folder


def ledger(
    study: AnyStudy | None = None, raise_cap: float | None = None, other_people: bool = False, task: str | None = None
) -> None:
    """Print what has left its owner: of all people, or of a study's, whose cap may be raised first."""
    options = {"raise_cap": raise_cap, "other_people": other_people, "task": task}
    if study is None:
        _command("ledger", **options)  # type: ignore[arg-type]
    else:
        _opened(study).command("ledger", **options)


def export(run: Location, folder: Location, allow_unprotected: bool = False) -> Path:
    """Write a run of a sweep, by its name or its folder, as a model with its card."""
    from dpsweep.cli.release import export_run

    export_run(str(run), Path(folder), allow_unprotected)
    return Path(folder).resolve()


def predict(model: Location, data: Any, columns: dict[str, str] | None = None) -> pd.DataFrame:
    """Give the rows of a path or a frame, each with its `prediction`. A DataFrame keeps its index.

    `model` is a release, an export or a run. If the rows have labels, `attrs["scores"]` holds the exact scores.
    """
    from dpsweep.cli.release import label_with

    with TemporaryDirectory() as scratch:
        file = Path(data) if isinstance(data, Location) else stored_frame(data, "frame", Path(scratch))
        labelled = label_with(str(model), file, columns or {})[1]
    rows = labelled.rows
    if isinstance(data, pd.DataFrame) and len(data) == len(rows):  # Words in rows of their own make fewer sentences.
        rows = rows.drop(columns=["line", *filter(None, data.index.names)], errors="ignore").set_axis(data.index)
    rows.attrs["scores"] = labelled.scores
    return rows


def share(results: Results | Location, folder: Location, min_count: int = 10) -> Results:
    """Copy the aggregate tables, the figures and the report to the new `folder`."""
    from dpsweep.cli.share import share_results

    share_results(_folder_of(results), Path(folder), min_count)
    return Results(folder)


def mlflow(results: Results | Location, experiment: str | None = None, min_count: int = 10) -> int:
    """Log what `share` would pass on to MLFLOW_TRACKING_URI. Returns the number of runs."""
    return Results(_folder_of(results)).log_to_mlflow(experiment, min_count)
