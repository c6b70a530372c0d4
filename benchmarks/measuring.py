"""Time, peak memory, and the machine's rate of matrix products."""

import multiprocessing
import os
import re
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from dpsweep.gradients.matmul import product
from dpsweep.training.device import MICRO_BATCH_TOKENS, Runtime, configure

Result = TypeVar("Result")
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # As in a job, and inherited by every arm.


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds(runtime: Runtime, work: Callable[[], object]) -> float:
    runtime.synchronize()
    start = time.perf_counter()
    work()
    runtime.synchronize()
    return time.perf_counter() - start


def peak_gigabytes(runtime: Runtime) -> float:
    if runtime.device.type == "cuda":
        return torch.cuda.max_memory_allocated(runtime.device) / 1e9
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage would report the parent's peak if that was higher.
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


@dataclass
class Arm:
    """`build` makes a step function, in the arm's own process."""

    build: Callable[[Runtime], Callable[..., object]]
    tokens: int | None = None
    precision: str = "float32"


_resident: dict[str, Any] = {}


def _move_in(arm: Arm) -> None:
    configure(arm.precision)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    runtime = Runtime(device, arm.tokens or MICRO_BATCH_TOKENS[device.type], arm.precision)
    _resident.update(runtime=runtime, step=arm.build(runtime))


def _take_step(arguments: tuple[Any, ...]) -> tuple[float, float]:
    runtime = _resident["runtime"]
    return seconds(runtime, partial(_resident["step"], *arguments)), peak_gigabytes(runtime)


def take_turns(
    arms: dict[str, Arm], steps: Sequence[tuple[Any, ...]]
) -> tuple[dict[str, list[float]], dict[str, float]]:
    """Each arm's seconds for each step, and its peak gigabytes. One process works at a time, step by step."""
    times: dict[str, list[float]] = {name: [] for name in arms}
    peaks = {}
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        pools = {
            name: stack.enter_context(ProcessPoolExecutor(1, context, _move_in, (arm,))) for name, arm in arms.items()
        }
        for index, arguments in enumerate(steps):
            for name in list(arms)[:: -1 if index % 2 else 1]:
                taken, peaks[name] = pools[name].submit(_take_step, arguments).result()
                times[name].append(taken)
    return times, peaks


def matrix_rate(runtime: Runtime, hidden: int, intermediate: int) -> float:
    """Operations a second: the best median over the model's shapes, by torch's default product or oneDNN's."""
    rates = []
    for rows in (runtime.tokens // 2, runtime.tokens, 2 * runtime.tokens):
        for inner, columns in ((hidden, hidden), (hidden, intermediate), (intermediate, hidden)):
            left, right = (torch.randn(count, inner, device=runtime.device) for count in (rows, columns))
            for multiply in (torch.nn.functional.linear, product):
                with runtime.autocast():
                    times = sorted(seconds(runtime, partial(multiply, left, right)) for _ in range(11))
                rates.append(2 * rows * inner * columns / times[5])
    return max(rates)
