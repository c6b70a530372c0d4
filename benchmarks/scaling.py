"""Time and peak memory with ten times the data: of private steps, and of embedding sentences for compression."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness
from dpsweep.study.model import Compute
from dpsweep.tasks.inputs import Records
from dpsweep.training.device import Runtime, open_runtime
from dpsweep.training.features import Feed
from dpsweep.training.pooling import pool
from dpsweep.training.trainer import Trainer
from measuring import Arm, in_new_process, peak_gigabytes, take_turns
from workload import Workload, parser_for, show

STEPS = 6


def training(work: Workload, runtime: Runtime) -> Callable[[], bool]:
    inputs = work.inputs()
    plan = PrivacyPlan(inputs.examples, work.settings.batch_size, STEPS, 1.0, 0.1, 1e-5)
    network, feed = work.network("full", runtime.device), Feed(inputs, runtime)
    return Trainer(network, feed, Records.of(inputs), work.settings, 1e-5, plan, Randomness.seeded(0)).advance


def embedding(work: Workload) -> float:
    """Peak gigabytes, apart from the pooled vectors."""
    with open_runtime(Compute(), gradients=False) as runtime:
        inputs, encoder = work.inputs(), work.network("head", runtime.device).encoder
        pooled, _ = pool(encoder, inputs, [0, 2], runtime, repeats=np.ones(len(inputs), dtype=int))
        return peak_gigabytes(runtime) - sum(each.nbytes for each in pooled.values()) / 1e9 * (
            runtime.device.type == "cpu"
        )


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        load = partial(Workload.of, training={"steps": STEPS})
        works = {
            f"{7 * count} records": in_new_process(
                load, Path(scratch, str(count)), arguments, {"data": "pud", "limit": {"train": count}}
            )
            for count in (100, 1000)
        }
        times, peaks = take_turns({name: Arm(partial(training, work)) for name, work in works.items()}, [()] * STEPS)
        result = {
            "seconds_per_step": {name: median(each[2:]) for name, each in times.items()},
            "training_peak_gb": peaks,
        }
        result["embedding_peak_gb"] = {name: in_new_process(embedding, work) for name, work in works.items()}
    show(result, arguments.json)


if __name__ == "__main__":
    main()
