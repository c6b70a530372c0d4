"""How an analysis hands its rows to the tables: one Parquet file per table."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dpsweep.tasks.split import Split

Row = dict[str, Any]


def score_rows(scores: dict[str, dict[str, float]]) -> Iterator[Row]:
    for language, metrics in scores.items():
        for metric, value in metrics.items():
            yield {"language": language, "metric": metric, "value": value}


def reference_rows(name: str, split: Split, predictions: Sequence[Any]) -> list[Row]:
    """Without the loss, since a reference's scores are not probabilities."""
    scores = split.scores(split.examples[["id"]].assign(prediction=list(predictions), loss=0.0))
    return [{"split": name, **row} for row in score_rows(scores) if row["metric"] != "loss"]


def write_rows(out: Path, tables: Mapping[str, Sequence[Row]]) -> None:
    for name, rows in tables.items():
        if rows:
            pd.DataFrame(rows).to_parquet(out / f"{name}.parquet")
