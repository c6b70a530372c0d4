"""A sweep of 12 private runs of 10 epochs on PUD, with the feature cache and without.

With the cache, the whole training stage is timed, from an empty cache. Without it, the time is projected: the steps
of one epoch, times 120. One run of one epoch is made both ways, to compare the scores.
No time includes starting Python.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

from dpsweep.tasks.split import MEAN
from dpsweep.training.run import RunRecord, read_run
from workload import parser_for, prepared_study, run_stages, show

RATES, SEEDS, EPOCHS = [1e-3, 3e-3, 1e-2, 3e-2], [1, 2, 3], 10


def sweep(root: Path, arguments: argparse.Namespace, gigabytes: int, whole: bool) -> tuple[float, RunRecord]:
    """The seconds that training took, and the first run."""
    settings: dict[str, Any] = {
        "strategies": [arguments.strategy],
        "learning_rates": RATES if whole else RATES[:1],
        "seeds": SEEDS if whole else SEEDS[:1],
        "training": {"epochs": EPOCHS if whole else 1, "batch_size": 70, "evaluate_every": 10**6},
        "privacy": {"accountant": "rdp", "randomness": "seeded"},
        "compute": {"cache_dir": "cache", "feature_cache_gb": gigabytes},
    }
    task = {"data": "pud", "limit": {"train": arguments.sentences, "validation": 10}}
    graph = prepared_study(root, arguments, task, **settings)
    run_stages(graph, root, ["calibrate"])
    start = time.perf_counter()
    run_stages(graph, root, ["train"])
    return time.perf_counter() - start, read_run(root / "runs" / graph.cells[0].runs[0].name / "train")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--strategy", default="head")
    parser.add_argument("--sentences", type=int, default=200, help="for each of the 7 training languages")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cached_seconds, _ = sweep(Path(scratch), arguments, 20, whole=True)
        # Each needs results of its own, since cache settings alone rerun nothing.
        cached, plain = (sweep(Path(scratch, str(size)), arguments, size, whole=False)[1] for size in (20, 0))
    projected = (plain.seconds_per_epoch or 0) * EPOCHS * len(RATES) * len(SEEDS)
    result = {"cached_seconds": cached_seconds, "projected_uncached_seconds": projected}
    result["speedup"] = projected / cached_seconds
    scores = {"cached_scores": cached.kept_scores[MEAN], "uncached_scores": plain.kept_scores[MEAN]}
    show(result | scores, arguments.json)


if __name__ == "__main__":
    main()
