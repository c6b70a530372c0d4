"""The study that `dpsweep init` writes, on each data set of the panel, beside TF-IDF without privacy.

Only its splits are replaced, by the panel's, and it keeps two epsilons and two seeds. Labels are declared public, and
the noise is secret. Each study has an empty cache, so its time includes the encoder's.
Its row is added to the table as it ends.
"""

import argparse
import contextlib
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from dpsweep.data.first_study import write_study
from dpsweep.report.formats import read_csv
from panel_data import PANEL
from workload import tables_of

SMALL_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_SCORES = ("entity_f1", "micro_f1", "macro_f1", "token_f1")  # A data set is judged by the first that it has.


def first_study(name: str, data: Path, **options: Any) -> dict[str, Any]:
    PANEL[name].write(data, Path())
    Path(f"{name}.yaml").unlink(missing_ok=True)
    with contextlib.redirect_stdout(sys.stderr):
        options |= {"no_group": True, "public_labels": True, "exact_labels": True, "output": f"{name}.yaml"}
        study = yaml.safe_load(write_study("train.jsonl", layout={"row_per_label": False}, **options).read_bytes())
    task = study["tasks"][0]
    task["data"] = {split: f"{split}.jsonl" for split in ("train", "validation", "test")} | {
        "layout": task["data"]["layout"]
    }
    compute = {"threads": 1, "ledger_dir": "ledger", "cache_dir": "cache"}
    return study | {"epsilons": [1, 8], "seeds": [1, 2], "compute": compute}


def summary(tables: Path, task: str | None = None) -> dict[str, Any]:
    on_test = "split == 'test' and language == 'mean'" + f" and task == {task!r}" * bool(task)
    scores, baselines = (read_csv(tables / f"{name}.csv").query(on_test) for name in ("scores", "baselines"))
    metric = next(name for name in _SCORES if name in set(scores["metric"]))
    by_epsilon = scores[scores["metric"] == metric].groupby("epsilon")["value"].mean()
    references = baselines[baselines["metric"] == metric].set_index("baseline")["value"]
    tfidf = references.get("tfidf", math.nan)
    found = {f"epsilon {float(epsilon):g}": value for epsilon, value in by_epsilon.items()} | {"tfidf": tfidf}
    return {"metric": metric} | {name: round(100 * value, 1) for name, value in found.items()}


def arguments_of(description: str | None) -> argparse.ArgumentParser:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=path, help="the folder of public data")
    parser.add_argument("work", type=path, help="a folder for the studies")
    parser.add_argument("table", type=path, help="the CSV file to add to")
    parser.add_argument("--only", nargs="+", choices=PANEL, default=list(PANEL))
    return parser


def in_turn(arguments: argparse.Namespace) -> Iterator[str]:
    """Yield the name of each data set, from within a folder of its own."""
    for name in arguments.only:
        (arguments.work / name).mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(arguments.work / name):
            yield name


def add_row(table: Path, row: dict[str, Any]) -> None:
    pd.DataFrame([row]).to_csv(table, mode="a", header=not table.exists(), index=False)


def main() -> None:
    parser = arguments_of(__doc__)
    parser.add_argument("--language", action="store_true", help="tell init each data set's language")
    parser.add_argument("--model", help="tell init this model")
    arguments = parser.parse_args()
    for name in in_turn(arguments):
        options = {"language": arguments.language and PANEL[name].language, "model": arguments.model}
        study = first_study(name, arguments.data, **{key: value for key, value in options.items() if value})
        started = time.process_time()
        row = {"data": name, "fitted": PANEL[name].fitted, "model": study["models"][0]["name"]} | summary(
            tables_of(study)
        )
        add_row(arguments.table, row | {"cpu_seconds": round(time.process_time() - started)})


if __name__ == "__main__":
    main()
