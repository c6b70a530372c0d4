"""The `tabulate` stage: the small result files of all cells as tidy tables, and the tables made from those."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from dpsweep.files import read_json
from dpsweep.report.data_facts import baseline_rows, data_notes, label_rows, size_rows
from dpsweep.report.formats import write_csv
from dpsweep.report.run_notes import run_notes
from dpsweep.report.tables import write_tables

CELL = ["task", "model", "strategy", "epsilon"]
KEYS = ["run", *CELL, "learning_rate", "seed", "variant"]
_SCORE = ["split", "language", "metric"]
# These tables are always written, with these columns. Those of the analyses appear when they have rows.
_COLUMNS = {
    "runs": [
        *KEYS,
        *(
            "status",
            "selected",
            "metric",
            "validation_score",
            "steps",
            "kept_step",
            "records",
            "sampling_rate",
        ),
        *(
            "noise_multiplier",
            "clip_norm",
            "epsilon_spent",
            "delta",
            "accountant",
            "privacy_unit",
            "randomness",
        ),
        *("trained_weights", "seconds_per_epoch", "device", "older_code", "untested"),
    ],
    "scores": [*KEYS, *_SCORE, "value"],
    "summary": [*CELL, *_SCORE, "mean", "std", "n"],
    "curves": [*KEYS, "step", "language", "metric", "value"],
    "classes": [*KEYS, "split", "label", "precision", "recall", "f1", "support", "predictions"],
    "confusion": [*KEYS, "split", "gold", "predicted", "count"],
    "baselines": ["task", "split", "language", "baseline", "metric", "value"],
    "data": ["task", "split", "language", "examples", "words"],
    "labels": ["task", "split", "language", "label", "count"],
    "notes": [*CELL, "note"],
}


class PairingKeys(BaseModel):
    """`cells` gives each cell's strategy and epsilon. A budget given as a noise multiplier has no epsilon yet."""

    task: str
    model: str
    cells: dict[str, tuple[str, float | None]]


def _round_up(epsilon: float) -> float:
    """To three significant digits, never below what was spent."""
    if epsilon == 0:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(epsilon)) - 2)
    return float(f"{math.ceil(epsilon / unit) * unit:.3g}")


def _frames(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    for file in sorted(folder.glob("*.parquet")):
        yield file.stem, pd.read_parquet(file)
    if (folder / "runs.json").exists():
        for run, part in read_json(folder / "runs.json").items():
            yield from ((name, frame.assign(run=run)) for name, frame in _frames(folder / part))


def _cell_frames(keys: dict[str, Any], folders: dict[str, Path]) -> Iterator[tuple[str, pd.DataFrame]]:
    runs = pd.read_parquet(folders["score"] / "runs.parquet")
    if keys["epsilon"] is None:
        keys = keys | {"epsilon": _round_up(runs["epsilon_spent"].max())}
    runs = runs.assign(**keys)
    yield "runs", runs
    for _, folder in sorted(folders.items()):
        for name, frame in _frames(folder):
            if name == "notes":
                yield name, frame.assign(task=keys["task"])
            elif name != "runs":
                rows = runs[KEYS].merge(frame, on="run", validate="one_to_many")
                yield name, rows.assign(weights="fine-tuned") if name == "compression" else rows


def _summary(runs: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    selected = scores[scores["run"].isin(runs.loc[runs["selected"], "run"])]
    return selected.groupby([*CELL, *_SCORE], sort=False)["value"].agg(mean="mean", std="std", n="count").reset_index()


def tabulate(
    *,
    pairings: dict[str, PairingKeys],
    data: dict[str, dict[str, Path]],
    encoded: dict[str, dict[str, Path]],
    cells: dict[str, dict[str, Path]],
    baselines: dict[str, dict[str, Path]],
    out: Path,
) -> None:
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for task, splits in data.items():
        summaries = {split: read_json(folder / "summary.json") for split, folder in splits.items()}
        makers = {"data": size_rows, "labels": label_rows, "baselines": baseline_rows, "notes": data_notes}
        for name, rows in makers.items():
            parts[name].append(pd.DataFrame(rows(summaries)).assign(task=task))
    for name, pairing in pairings.items():
        names = {"task": pairing.task, "model": pairing.model}
        for cell, (strategy, epsilon) in pairing.cells.items():
            for table, frame in _cell_frames(names | {"strategy": strategy, "epsilon": epsilon}, cells[cell]):
                parts[table].append(frame)
        for weights, folder in baselines[name].items():
            parts["compression"].append(
                pd.read_parquet(folder / "compression.parquet").assign(**names, weights=weights)
            )
        parts["notes"].append(pd.DataFrame({"note": list(_truncation_notes(encoded[name]))}).assign(**names))
    tables = {name: _joined(name, parts[name]) for name in {*parts, *_COLUMNS}}
    tables["summary"] = _summary(tables["runs"], tables["scores"])
    tables["notes"] = _joined("notes", [*parts["notes"], pd.DataFrame(run_notes(tables["runs"], tables["classes"]))])
    for name, table in tables.items():
        write_csv(table.drop_duplicates() if name == "notes" else table, out / f"{name}.csv")
    write_tables(out)


def _joined(name: str, frames: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [frame.dropna(axis=1, how="all") for frame in frames if len(frame)]
    joined = pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()
    columns = _COLUMNS.get(name) or list(dict.fromkeys([*KEYS, *(column for frame in frames for column in frame)]))
    return joined.reindex(columns=columns)


def _truncation_notes(encoded: dict[str, Path]) -> Iterator[str]:
    for split, folder in encoded.items():
        cut = {language: count for language, count in read_json(folder / "summary.json")["truncated"].items() if count}
        if cut:
            counts = ", ".join(f"{count:,} in {language}" for language, count in cut.items())
            yield f"Some {split} examples were cut at the length limit: {counts}."
