"""Nanoseconds of one core for each element of noise and of a dropout mask, seeded and secret."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from dpsweep.gradients.segments import Segments
from dpsweep.models.dropout import HostDropout
from dpsweep.privacy.noise import fill_with_noise
from dpsweep.randomness import Randomness

INPUTS, TOKENS, SIZE = 96, 64, 768


def _nanoseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(20):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return 1e9 * min(times) / (INPUTS * TOKENS * SIZE)


def main() -> None:
    torch.set_num_threads(1)
    states, tokens = torch.ones(INPUTS * TOKENS, SIZE), Segments(np.full(INPUTS, TOKENS), torch.device("cpu"))
    for name, randomness in (("seeded", Randomness.seeded(0)), ("secret", Randomness.secret())):
        noise = _nanoseconds(partial(fill_with_noise, states.view(-1), 1.0, randomness, 1))
        dropout = _nanoseconds(partial(HostDropout(randomness, 1, np.arange(INPUTS), tokens).rows, states, 0.1))
        print(f"{name}: noise {noise:.1f} ns, dropout {dropout:.1f} ns")


if __name__ == "__main__":
    main()
