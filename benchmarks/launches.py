"""The kernels that one private step would start on a GPU, counted on a CPU with the code that a GPU gets.

A call of torch that computes counts as one, and so does a copy to the device. Seeded dropout and attention take fewer
kernels on a GPU than are counted here. An LSTM counts as one call each way, though cuDNN starts more inside it.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from arms import our_step
from dpsweep.study.settings import Training
from dpsweep.training.device import MICRO_BATCH_TOKENS, Runtime
from made_up import BILSTM, MadeUp
from workload import show

_COMPUTE_NOTHING = ("empty", "new_empty", "empty_like", "_unsafe_view", "_local_scalar_dense", "promote_types")
_TORCHS_LSTM = torch.lstm
WORKLOADS = {
    "MiniLM": MadeUp("MiniLM", Training(batch_size=96, max_length=128)),
    BILSTM: MadeUp(BILSTM, Training(batch_size=32, max_length=512), typical_length=230),
}


class Launches(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name == "lift_fresh" or not (func.is_view or name in _COMPUTE_NOTHING):  # The first comes from NumPy.
            self.counts[name] += 1
        return func(*args, **kwargs or {})

    @contextmanager
    def as_one(self, name: str) -> Iterator[None]:
        before = self.counts.copy()
        yield
        self.counts = before + Counter([name])


class _LstmAsOne(torch.autograd.Function):
    """On a CPU, torch's LSTM falls apart into the operations of each time step."""

    @staticmethod
    def forward(ctx: Any, rows: torch.Tensor, rest: tuple[Any, ...], launches: Launches) -> torch.Tensor:
        with launches.as_one("lstm"), torch.enable_grad():
            ctx.launches, ctx.rows = launches, rows.detach().requires_grad_()
            ctx.output = _TORCHS_LSTM(ctx.rows, *rest)[0]
        return ctx.output.detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        with ctx.launches.as_one("lstm_backward"):
            return torch.autograd.grad(ctx.output, ctx.rows, gradient)[0], None, None


def count(work: MadeUp, secret: bool) -> Counter[str]:
    torch.set_num_threads(1)  # Other threads would not be counted.
    launches = Launches()
    with (
        patch("dpsweep.gradients.segments._CHEAP_CALLS_ON", ()),
        patch("dpsweep.privacy.noise._IN_CACHE", 2**22),
        patch("torch.lstm", lambda rows, *rest: (_LstmAsOne.apply(rows, rest, launches),)),
    ):
        step = our_step(work, Runtime(torch.device("cpu"), MICRO_BATCH_TOKENS["cuda"]), private=True, secret=secret)
        with launches:
            step(np.arange(work.settings.batch_size))
    return launches.counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments, result = parser.parse_args(), {}
    for name, work in WORKLOADS.items():
        for randomness in ("secret", "seeded"):
            counts = count(work, randomness == "secret")
            result[f"{name}, {randomness}"] = {"all": counts.total(), **dict(counts.most_common(5))}
    show(result, arguments.json)


if __name__ == "__main__":
    main()
