"""The stages that choose among runs, by validation scores and nothing else, and delete what is no longer needed."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from dpsweep.analysis.rows import read_predictions
from dpsweep.errors import UserError
from dpsweep.files import read_json, write_json
from dpsweep.registry import metric_of
from dpsweep.study.settings import Selection
from dpsweep.tasks.split import MEAN, Split, load_task, selection_metric
from dpsweep.training.run import DROPPED, read_run

Setting = tuple[float, str]


def best_setting(settings: Mapping[str, Setting], scores: Mapping[str, float]) -> Setting | None:
    """Give the rate and variant with the best mean over seeds. `scores` lacks the runs that diverged.

    A setting on which fewer seeds diverged comes first, so a lucky survivor cannot win. Ties go to the lower rate.
    """
    finished: dict[Setting, list[float]] = defaultdict(list)
    for run, score in scores.items():
        finished[settings[run]].append(score)
    return max(sorted(finished), key=lambda setting: (len(finished[setting]), fmean(finished[setting])), default=None)


def choose(selection: Selection, settings: Mapping[str, Setting], scores: Mapping[str, float]) -> list[str]:
    if selection.policy == "top_runs":
        return sorted(sorted(scores, key=lambda run: (-scores[run], settings[run], run))[: selection.runs])
    best = best_setting(settings, scores)
    return sorted(run for run in scores if settings[run] == best)


def select(
    *, kind: str, selection: Selection, train: Path, runs: dict[str, Path], out: Path, validation: Path | None = None
) -> None:
    """`validation` is given if a plug-in has the metric. That is computed here, so that no run is trained for it."""
    task = load_task(kind, train)
    metric = selection.metric if validation and selection.metric else selection_metric(task, selection.metric)
    records = {name: read_run(folder) for name, folder in runs.items()}
    settings = {name: record.setting for name, record in records.items()}
    found = {name: record.kept_scores for name, record in records.items() if record.status == "done"}
    if validation:
        split = Split.load(task, validation)
        found = {name: split.scores(read_predictions(runs[name]), [metric]) for name in found}
    scores = {name: by_language[MEAN][metric] for name, by_language in found.items()}
    merits = {name: metric_of(metric).sign * score for name, score in scores.items()}
    outcome = {"selected": choose(selection, settings, merits), "best": best_setting(settings, merits)}
    write_json(out / "selection.json", outcome | {"metric": metric, "scores": scores})


def tune(*, selection: Path, out: Path) -> None:
    """Store the winning rate and variant alone, so that runs which reuse them rerun only if the winner changes."""
    best = read_json(selection / "selection.json")["best"]
    if best is None:
        raise UserError("Every run that was to choose the rate diverged, so none won. Add lower learning rates.")
    write_json(out / "choice.json", {"learning_rate": best[0] or "auto", "variant": best[1]})


def _delete(folder: Path, pattern: str) -> None:
    for file in folder.glob(f"{pattern}.safetensors"):
        file.unlink(missing_ok=True)


def prune(*, selection: Path, runs: dict[str, Path], out: Path, analysed: bool = False) -> None:
    """Delete the weights and vectors of the runs that were not selected, or of all once they are `analysed`."""
    selected = read_json(selection / "selection.json")["selected"]
    for name, folder in runs.items():
        if analysed or name not in selected:
            (folder / DROPPED).touch()
            _delete(folder, "*")
            _delete(folder.with_name("represent"), "*")


def sift(
    *,
    kind: str,
    selection: Selection,
    train: Path,
    runs: dict[str, Path],
    out: Path,
    validation: Path | None = None,
    curves: dict[str, Path] | None = None,
) -> None:
    """Prune a cell's first `runs`: one that is not among their best cannot be among the best of all.

    The vectors behind the measured `curves` go too.
    """
    select(kind=kind, selection=selection, train=train, runs=runs, out=out, validation=validation)
    prune(selection=out, runs=runs, out=out)
    for name in curves or ():
        _delete(runs[name], "pooled-*")
