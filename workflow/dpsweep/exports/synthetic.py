"""The synthetic rows of an export, in the columns of the file that they stand in for."""

import json
from pathlib import Path

import pandas as pd

from dpsweep.errors import UserError
from dpsweep.exports.model import Model
from dpsweep.files import atomic
from dpsweep.report.formats import write_csv
from dpsweep.study.model import Compute
from dpsweep.tasks.kinds.synthesis import Synthesis
from dpsweep.training.device import open_runtime
from dpsweep.training.synthesize import synthetic_rows
from dpsweep.training.writing import Decoding

NAME = "synthetic"
ON_THE_CARD = f"""\
`{NAME}.csv` holds rows that this model wrote, and `{NAME}.jsonl` the same without the apostrophe that keeps a \
spreadsheet from running a cell. Their labels were drawn from the counts in `dpsweep/model.json`, and none was \
compared with a real row, so they are as private as the model. They are made up, and may be false, \
offensive or wrongly labelled. \
`dpsweep sample FOLDER FILE` writes more, which spends nothing."""


def write_synthetic(rows: pd.DataFrame, model: Model, file: Path) -> None:
    named = rows[["text", "label"]].rename(columns=model.columns)
    if file.suffix.lower() == ".csv":
        return write_csv(named, file)
    with atomic(file) as temporary:
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in named.to_dict("records"))
        temporary.write_text("".join(lines), encoding="utf-8")
    return None


def sample(model: Model, rows: int, temperature: float, seed: int) -> pd.DataFrame:
    if not isinstance(model.task, Synthesis):
        raise UserError(f"This is a {model.kind} model, which writes no rows of its own. Use `dpsweep predict`.")
    decoding = Decoding(model.settings.max_new_tokens, temperature=temperature, seed=seed)
    with open_runtime(Compute(), model.settings.precision, gradients=False) as runtime:
        return synthetic_rows(model.task, model.network, model.settings, rows, decoding, runtime, model.centres)
