"""Time and peak memory of a run of the study that `dpsweep init` writes, as its rows and its classes grow.

The texts are made up, and the encoder is cut to one layer, which leaves its features as wide. Of two short runs, the
first fills the cache, and the second is measured in a process of its own. It writes to the current folder.
"""

import contextlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml

from dpsweep.data.first_study import write_study
from dpsweep.engine.execute import execute
from dpsweep.engine.job import Job
from dpsweep.training.device import Runtime
from dpsweep.training.run import read_run
from measuring import in_new_process, peak_gigabytes
from workload import graph_of

_SIZES = ((10_000, 20), (20_000, 20), (100_000, 20), (10_000, 1000))
_WORDS = [
    "the",
    "my",
    "card",
    "room",
    "late",
    "bill",
    "key",
    "open",
    "water",
    "night",
    "door",
    "pay",
    "help",
    "call",
    "lost",
    "new",
]
_STEPS = 5


def _peak_of(job: Job, root: Path) -> float:
    execute(job, root)
    return peak_gigabytes(Runtime(torch.device("cpu"), 0))


def measure(rows: int, classes: int) -> dict[str, float]:
    name, count, random = f"rows{rows}-classes{classes}", rows * 5 // 4, np.random.default_rng(0)
    texts = map(" ".join, random.choice(_WORDS, (count, 5)))
    pd.DataFrame({"text": texts, "label": [f"topic {row % classes}" for row in range(count)]}).to_csv(
        f"{name}.csv", index=False
    )
    Path(f"{name}.yaml").unlink(missing_ok=True)
    with contextlib.redirect_stdout(sys.stderr):
        study = yaml.safe_load(
            write_study(f"{name}.csv", no_group=True, public_labels=True, exact_labels=True).read_bytes()
        )
    study["models"][0]["layers"], study["training"]["steps"] = 1, _STEPS
    graph = graph_of(study | {"epsilons": [8], "seeds": [1, 2], "compute": {"ledger_dir": "ledger"}})
    for job in graph.jobs.values():
        if (job.feeds_runs or job.trains) and not job.folder.endswith("/test"):
            peak, last = in_new_process(_peak_of, job, graph.root), job
    run = read_run(graph.root / last.folder)
    return {"rows": run.records, "classes": classes, "seconds_per_step": run.seconds_per_epoch or 0, "peak_gb": peak}


if __name__ == "__main__":
    print(pd.DataFrame([measure(*size) for size in _SIZES]).round(3).to_string(index=False))
