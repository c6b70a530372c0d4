"""How an analysis hands its rows to the tables: one Parquet file per table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

Row = dict[str, Any]


def write_rows(out: Path, tables: Mapping[str, Sequence[Row]]) -> None:
    for name, rows in tables.items():
        if rows:
            pd.DataFrame(rows).to_parquet(out / f"{name}.parquet")
