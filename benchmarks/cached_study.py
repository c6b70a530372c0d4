"""The study `banking77` on cached features, against a bare loop that does only the arithmetic of its nine runs.

All times are on one core. The study runs twice, and the first launch fills the cache.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.nn.functional as F

from dpsweep.files import read_json
from dpsweep.training.run import read_run
from workload import parser_for, show

_FEATURES, _CLASSES = 384, 77


def bare_run(records: int, steps: int, private: bool) -> float:
    """Seconds for full-batch descent on a linear head and the label names, with clipping and noise if it is private."""
    features, labels = F.normalize(torch.randn(records, _FEATURES)), torch.randint(_CLASSES, (records,))
    weight, bias = torch.zeros(_CLASSES, _FEATURES), torch.zeros(_CLASSES)
    started = time.perf_counter()
    likeness, strength = features @ torch.randn(_FEATURES, _CLASSES), torch.zeros(1)
    wanted, squares = F.one_hot(labels, _CLASSES), features.square().sum(1) + 1
    for _ in range(steps):
        errors = F.linear(features, weight, bias).addcmul_(likeness, strength).softmax(1) - wanted
        along_names = (errors * likeness).sum(1, keepdim=True)
        if private:
            norms = (errors.square().sum(1) * squares + along_names[:, 0] ** 2).sqrt().clamp(min=1)[:, None]
            errors, along_names = errors / norms, along_names / norms
        for parameter, gradient in (
            (weight, errors.T @ features),
            (bias, errors.sum(0)),
            (strength, along_names.sum(0)),
        ):
            parameter -= (gradient + torch.randn_like(gradient) if private else gradient) / records
    return time.perf_counter() - started


def launch(folder: Path, data_dir: Path | None) -> float:
    line = [sys.executable, "-m", "dpsweep.cli.main", "run", "banking77", "--cores", "1"]
    folder.mkdir()
    started = time.perf_counter()
    subprocess.run(
        line + (["--data-dir", str(data_dir.resolve())] if data_dir else []), cwd=folder, check=True, stdout=sys.stderr
    )
    return time.perf_counter() - started


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--cached", action="store_true", help="the cache is full already, so launch once")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("first", "second")[arguments.cached :]:
            whole = launch(folder := Path(scratch, name), arguments.data_dir)
        jobs: dict[str, float] = {}
        for file in folder.glob("results/*/**/provenance.json"):
            stage = (made := read_json(file))["function"].partition(":")[2]
            jobs[stage] = jobs.get(stage, 0) + made["seconds"]
        runs = [read_run(each) for each in folder.glob("results/*/runs/*/train")]
    arithmetic = sum(bare_run(run.records, run.steps, run.guarantee is not None) for run in runs)
    steps = sum((run.seconds_per_epoch or 0) * run.steps * run.settings.batch_size / run.records for run in runs)
    times = {"arithmetic": arithmetic, "steps": steps, "training jobs": jobs["train"], "whole study": whole}
    ratios = {name: each / arithmetic for name, each in times.items()}
    show({"seconds": times, "times the arithmetic": ratios, "seconds in jobs": jobs}, arguments.json)


if __name__ == "__main__":
    main()
