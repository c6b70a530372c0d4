"""Small studies on the tiny model, and ways to run them."""

import json
import os
import subprocess
import sys

import yaml

from dpsweep.engine.execute import execute
from dpsweep.files import read_json
from dpsweep.planning.graph import Graph
from dpsweep.report.formats import read_csv
from dpsweep.study.load import load_study

POS = {
    "name": "pos",
    "data": "sample-pos",
    "languages": {"train": ["en", "ru"], "validation": ["de", "fr"], "test": ["es"]},
    "limit": {"train": 12, "validation": 6, "test": 6},
}
NLI = {"name": "nli", "data": "sample-nli", "limit": {"train": 12, "validation": 6, "test": 6}}
CITIES = {"Ana": "Lima", "Omar": "Oslo", "Mei": "Rome", "Ivan": "Kyiv", "Lena": "Bern", "Tom": "Doha"}


def qa_task(folder):
    questions = [
        {"question": f"Where does {name} {verb}?", "context": f"{name} lives in {city}. " * 4, "city": city}
        for name, city in CITIES.items()
        for verb in ("live", "work")
    ]
    rows = [
        {
            "question": asked["question"],
            "context": asked["context"],
            "answers": {"text": [asked["city"]], "answer_start": [asked["context"].index(asked["city"])]}
            if "live" in asked["question"]
            else {"text": [], "answer_start": []},
        }
        for asked in questions
    ]
    (folder / "qa.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = dict.fromkeys(("train", "validation", "test"), "qa.jsonl")
    return {
        "name": "qa",
        "kind": "qa",
        "data": data,
        "training": {"max_length": 48, "stride": 8, "max_question_length": 20},
    }


def write_study(folder, model, **settings):
    study = {
        "name": "tiny",
        "tasks": [POS],
        "models": [{"name": str(model), "label": "tiny"}],
        "strategies": ["full"],
        "epsilons": [8],
        "learning_rates": [0.01],
        "references": False,
        "training": {"steps": 4, "batch_size": 6, "lstm_size": 4},
        "privacy": {"accountant": "rdp", "randomness": "seeded"},
        # Jobs with more threads are forked from a second process, which takes seconds to import torch again.
        "compute": {"threads": 1},
    }
    for key, value in settings.items():
        study[key] = study[key] | value if key in ("training", "privacy", "compute") else value
    (folder / "study.yaml").write_text(yaml.safe_dump(study, allow_unicode=True), encoding="utf-8")
    return folder / "study.yaml"


def run_here(study, skip=("plot", "report"), release=None):
    """Run every job in this process, and return the results folder and the folders that were written anew."""
    graph = Graph(*load_study(study), release=release)
    root = study.parent / graph.root

    def stamps():
        return {
            file.parent.relative_to(root).as_posix(): file.stat().st_mtime_ns for file in root.rglob("provenance.json")
        }

    before = stamps()
    for job in graph.jobs.values():
        if job.stage not in skip:
            execute(job, root)
    return root, {folder for folder, stamp in stamps().items() if before.get(folder) != stamp}


def pending(study):
    graph = Graph(*load_study(study))
    return graph.pending(study.parent / graph.root)


def table(root, name):
    return read_csv(root / "tables" / f"{name}.csv")


def weights_of(root):
    """The hash of each run's weights."""
    files = sorted(root.glob("runs/*/train/provenance.json"))
    return {file.parents[1].name: read_json(file)["files"]["weights.safetensors"] for file in files}


def command(*arguments, program="dpsweep.cli.main"):
    return [sys.executable, "-m", program, *map(str, arguments)]


def dpsweep(folder, *arguments, program="dpsweep.cli.main", **environment):
    line = command(*arguments, program=program)
    return subprocess.run(line, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=900)
