"""Send two steps of each task, model and strategy of the papers' studies through every stage, with the real models.

It writes to the current folder, and adds what ran to smoke.csv there.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from dpsweep.report.formats import read_csv
from dpsweep.study.load import find_study
from panel import SMALL_ENGLISH, add_row
from workload import graph_of, run_stages

_STUDIES = ("rust2023", "rust2023-mbert", "senge2022")
_SHORT_TED = {"pos": ["fr", "it", "pt"], "xnli": ["es", "fr"]}


def _corpus(corpus: dict[str, Any], task: str) -> dict[str, Any]:
    changes: dict[str, Any] = {"ted2020": {"languages": _SHORT_TED[task]}, "wikimatrix": {"name": "ntrex"}}
    return corpus | changes.get(corpus["name"], {})


def _model(model: dict[str, Any]) -> dict[str, Any]:
    if vectors := model.get("vectors"):
        return model | {"vectors": None, "dimensions": int(vectors.rpartition("-")[2])}
    return model | {"name": SMALL_ENGLISH, "label": "MiniLM"} if "xtremedistil" in model["name"] else model


def use_stand_ins(task: dict[str, Any], data_dir: Path) -> None:
    """Take four test treebanks, WikiANN for CoNLL-2003, SQuAD's dev set, and stand-ins for corpora and models."""
    if task["data"] == "pud":
        task["languages"] = {"test": ["de", "es", "id", "ko"]}
    elif task["data"] == "conll2003":
        task["data"] = "wikiann"
    elif task["data"] == "squad2":
        task |= {"kind": "qa", "data": {"file": str(next(data_dir.glob("squad2/dev-v2.0*")))}}
    if compression := task.get("compression"):
        compression["corpora"] = [_corpus(corpus, task["name"]) for corpus in compression["corpora"]]
    if curve := task.get("retrieval_curve"):
        curve["corpus"] = _corpus(curve["corpus"], task["name"])
    if "models" in task:
        task["models"] = list(map(_model, task["models"]))


def smoke(name: str, data_dir: Path, stand_ins: bool) -> pd.DataFrame:
    study = yaml.safe_load(find_study(name).read_bytes())
    for task in study["tasks"] if stand_ins else ():
        use_stand_ins(task, data_dir)
    graph = graph_of(study, data_dir, smoke=True)
    run_stages(graph, graph.root, graph.rules)
    runs = read_csv(graph.root / "tables/runs.csv")
    assert (runs["status"] == "done").all() and not runs["untested"].any()
    stages = " ".join(sorted({job.stage for job in graph.jobs.values()}))
    by_setup = runs.groupby(["task", "model"], sort=False)["strategy"]
    return by_setup.agg(strategies=lambda own: " ".join(own.unique()), runs="size").assign(stages=stages).reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--only", nargs="+", choices=_STUDIES, default=_STUDIES)
    parser.add_argument("--stand-ins", action="store_true", help="do without the data and models that are hard to get")
    arguments = parser.parse_args()
    for name in arguments.only:
        started = time.process_time()
        ran = smoke(name, arguments.data.resolve(), arguments.stand_ins)
        for row in ran.to_dict("records"):
            add_row(Path("smoke.csv"), {"study": name, **row, "cpu_seconds": round(time.process_time() - started)})


if __name__ == "__main__":
    main()
