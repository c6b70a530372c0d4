"""The `tabulate` stage: the small result files of all cells as tidy tables, and the tables made from those."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
from pydantic import BaseModel

from dpsweep.data.notes import read_notes
from dpsweep.files import read_json, write_json
from dpsweep.provenance import Provenance
from dpsweep.registry import task_kind
from dpsweep.report.formats import write_csv
from dpsweep.report.notes import audit_notes, run_notes
from dpsweep.report.results import CELL, KEYS, STATEMENT, STUDY, UNTRAINED, summarise
from dpsweep.report.tables.write import write_tables
from dpsweep.rounding import round_up
from dpsweep.study.model import NO_LANGUAGE

_SCORE = ["split", "language", "metric"]
_RUN_FACTS = (
    "status selected metric validation_score steps kept_step records sampling_rate noise_multiplier clip_norm "
    "epsilon_spent delta accountant privacy_unit randomness trained_weights seconds_per_epoch device older_code "
    "untested batch_size"
)
# These tables are always written, with these columns. Those of the analyses appear when they have rows.
_COLUMNS = {
    "runs": [*KEYS, *_RUN_FACTS.split()],
    "scores": [*KEYS, *_SCORE, "value"],
    "summary": [*CELL, *_SCORE, "mean", "std", "n"],
    "curves": [*KEYS, "step", "language", "metric", "value"],
    "classes": [*KEYS, "split", "label", "precision", "recall", "f1", "support", "predictions"],
    "confusion": [*KEYS, "split", "gold", "predicted", "count"],
    "baselines": ["task", "split", "language", "baseline", "metric", "value", "model"],
    "intervals": [*CELL, "split", "metric", "low", "high"],
    "data": ["task", "split", "language", "examples", "words"],
    "labels": ["task", "split", "language", "label", "count"],
    "notes": [*CELL, "note"],
}


class SetupKeys(BaseModel):
    """`cells` gives each cell's strategy and epsilon. A budget given as a noise multiplier has no epsilon yet.

    `settings` are those that the report shows and compares with a paper's. They hold no paths.
    """

    task: str
    model: str
    cells: dict[str, tuple[str, float | None]]
    settings: dict[str, Any]


def read_frames(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Read a job's rows for each table, with those of the selected runs that it stands for."""
    for file in sorted(folder.glob("*.parquet")):
        yield file.stem, pd.read_parquet(file)
    if (folder / "runs.json").exists():
        for run, part in read_json(folder / "runs.json").items():
            yield from ((name, frame.assign(run=run)) for name, frame in read_frames(folder / part))


def _data_rows(splits: dict[str, Path]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the rows about a task's prepared splits, each after the name of its table."""
    summaries = {split: read_json(folder / "summary.json") for split, folder in splits.items()}
    kind, train = task_kind(Provenance.checked(splits["train"]).settings["kind"]), summaries["train"]
    in_train = sum((Counter(part["labels"]) for part in train["languages"].values()), Counter[str]())
    for split, summary in summaries.items():
        yield from (("notes", {"note": note}) for note in read_notes(splits[split]))
        guessed: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        for language, part in summary["languages"].items():
            keys = {"split": split, "language": language}
            yield "data", keys | {"examples": part["examples"], "words": part["words"]}
            yield from (("labels", keys | {"label": label, "count": count}) for label, count in part["labels"].items())
            for baseline, scores in kind.guessing(train["labels"], in_train, part).items() if split != "train" else ():
                for metric, value in scores.items():
                    guessed[baseline, metric][language] = value
        for (baseline, metric), values in guessed.items():
            for language, value in (values | {"mean": fmean(values.values())}).items():
                keys = {"split": split, "language": language, "baseline": baseline, "metric": metric}
                yield "baselines", keys | {"value": value}


def _cell_frames(keys: dict[str, Any], folders: dict[str, Path]) -> Iterator[tuple[str, pd.DataFrame]]:
    runs = pd.read_parquet(folders["score"] / "runs.parquet")
    if keys["epsilon"] is None:
        keys = keys | {"epsilon": round_up(runs["epsilon_spent"].max(), 3)}
    runs = runs.assign(**keys)
    yield "runs", runs
    for _, folder in sorted(folders.items()):
        for name, frame in read_frames(folder):
            if name == "notes":
                yield name, frame.assign(task=keys["task"])
            elif name in ("audit", "intervals"):
                yield name, frame.assign(**keys)
            elif name != "runs":
                if "run" not in frame:  # It holds for all selected runs alike.
                    frame = runs.loc[runs["selected"], ["run"]].merge(frame, how="cross")
                rows = runs[KEYS].merge(frame, on="run", validate="one_to_many")
                yield name, rows.assign(weights="fine-tuned") if name == "compression" else rows


def tabulate(
    *,
    pairings: dict[str, SetupKeys],
    data: dict[str, dict[str, Path]],
    encoded: dict[str, dict[str, Path]],
    cells: dict[str, dict[str, Path]],
    baselines: dict[str, dict[str, Path]],
    study: dict[str, Any],
    privacy: Path,
    out: Path,
    references: dict[str, dict[str, Path]] | None = None,
) -> None:
    """`study` holds its name, its paper, and any metrics of its plug-ins.

    The tables folder gets all that figures and the page are made from.
    """
    of_data: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for task, splits in data.items():
        for name, row in _data_rows(splits):
            of_data[name].append({"task": task, **row})
    parts = defaultdict(list, {name: [pd.DataFrame(rows)] for name, rows in of_data.items()})
    for name, setup in pairings.items():
        names = {"task": setup.task, "model": setup.model}
        for cell, (strategy, epsilon) in setup.cells.items():
            for table, frame in _cell_frames(names | {"strategy": strategy, "epsilon": epsilon}, cells[cell]):
                parts[table].append(frame)
        for weights, folder in baselines[name].items():
            parts["compression"].append(
                pd.read_parquet(folder / "compression.parquet").assign(**names, weights=weights)
            )
        for baseline, folder in (references or {}).get(name, {}).items():
            owner = names if baseline == UNTRAINED else {"task": setup.task}
            parts["baselines"].append(pd.read_parquet(folder / "baselines.parquet").assign(**owner, baseline=baseline))
        cut = _truncation_notes(encoded[name], {strategy for strategy, _ in setup.cells.values()})
        parts["notes"].append(pd.DataFrame({"note": list(cut)}).assign(**names))
    tables = {name: _joined(name, parts[name]) for name in {*parts, *_COLUMNS}}
    tables["summary"] = summarise(tables["runs"], tables["scores"])
    failures = pd.DataFrame(audit_notes(tables.get("audit", pd.DataFrame())))
    about_runs = pd.DataFrame(run_notes(tables["runs"], tables["classes"]))
    tables["notes"] = _joined("notes", [failures, *parts["notes"], about_runs])
    for name, table in tables.items():
        write_csv(table.drop_duplicates() if name in ("notes", "baselines") else table, out / f"{name}.csv")
    described = [setup.model_dump(exclude={"cells"}) for setup in pairings.values()]
    write_json(out / STUDY, study | {"pairings": described})
    write_json(out / STATEMENT, read_json(privacy / STATEMENT))
    write_tables(out)


def _joined(name: str, frames: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [frame.dropna(axis=1, how="all") for frame in frames if len(frame)]
    joined = pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()
    keys = CELL if name == "audit" else KEYS
    columns = _COLUMNS.get(name) or list(dict.fromkeys([*keys, *(column for frame in frames for column in frame)]))
    return joined.reindex(columns=columns)


def _truncation_notes(encoded: dict[str, Path], strategies: set[str]) -> Iterator[str]:
    """A mixed head reads more of a long text than the other strategies do."""
    summaries = {split: read_json(folder / "summary.json") for split, folder in encoded.items()}
    mixed = strategies & {"head"} if all("truncated_mixed" in summary for summary in summaries.values()) else set()
    for key, own in {"truncated": strategies - mixed, "truncated_mixed": mixed}.items():
        counts = [
            f"{count:,} {split}" + ("" if language == NO_LANGUAGE else f" in {language}")
            for split, summary in summaries.items()
            for language, count in summary.get(key, {}).items()
            if count and own
        ]
        whose = f" for {', '.join(sorted(own))}" * (own != strategies)
        if counts:
            yield f"Some examples were cut at the length limit{whose}: {', '.join(counts)}."
