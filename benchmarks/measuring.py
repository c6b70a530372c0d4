"""Time, peak memory, and the machine's rate of matrix products."""

import multiprocessing
import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from dpsweep.gradients.matmul import product
from dpsweep.training.device import Runtime

Result = TypeVar("Result")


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
