"""Gaussian noise, drawn straight into the gradient buffer."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from dpsweep.gradients.segments import has_kernels, to_device
from dpsweep.privacy.gaussians import BELOW_ONE, DRAW, fill_by_quantile, fill_by_ziggurat
from dpsweep.randomness import ChaChaRandomness, Randomness, SecretRandomness

# Each shard has its own stream, so the noise is the same on any number of threads.
_SHARD = 2**22
_TWISTER_WORDS = 624
_TWISTER_OFFSET = 3  # The seed and three counters come before the twister's words in torch's state.


def _generator(device: torch.device, randomness: Randomness, *stream: str | int) -> torch.Generator:
    """Make a generator for seeded noise."""
    words = randomness.words(_TWISTER_WORDS, *stream)
    generator = torch.Generator(device)
    if device.type == "cuda":
        generator.manual_seed(int(words[0]))
        generator.set_offset(int(words[1]) >> 4 << 2)  # Philox takes multiples of four.
        return generator
    # `manual_seed` would keep 32 bits, so that two of a long run's streams could coincide.
    state = generator.manual_seed(0).get_state()
    twister = state.view(torch.int64)[_TWISTER_OFFSET : _TWISTER_OFFSET + _TWISTER_WORDS]
    if twister[:3].tolist() != [0, 1, 1812433255]:
        raise RuntimeError(f"torch {torch.__version__} lays out its generator state in an unknown way")
    twister.copy_(torch.from_numpy((words >> 32).astype("int64")))
    return generator.set_state(state)


def fill_with_noise(buffer: Tensor, deviation: float, randomness: Randomness, step: int) -> None:
    """Overwrite every element of the flat `buffer` with independent N(0, deviation^2) noise.

    Each `step` may be used once in a run. Updates count from 1, and step 0 belongs to the noisy mean.
    """
    shards = buffer.split(_SHARD)
    if isinstance(randomness, ChaChaRandomness) and has_kernels(buffer.device):
        from dpsweep.privacy.cipher import fill_with_quantiles

        keys = to_device(randomness.keys("noise", step, range(len(shards))), buffer.device)
        factors = to_device(np.array([BELOW_ONE, math.sqrt(2) * deviation]), buffer.device)
        fill_with_quantiles(buffer, keys, factors, _SHARD, DRAW)
        return

    def fill(index: int) -> None:
        stream = ("noise", step, index)
        if isinstance(randomness, SecretRandomness):
            # The ziggurat is quicker on a CPU, but ChaCha must give what it gives on a GPU.
            method = fill_by_quantile if isinstance(randomness, ChaChaRandomness) else fill_by_ziggurat
            method(shards[index], deviation, randomness.bits(*stream))
        else:
            shards[index].normal_(0.0, deviation, generator=_generator(buffer.device, randomness, *stream))

    on_host = buffer.is_cpu or isinstance(randomness, SecretRandomness)
    if on_host and (threads := min(len(shards), torch.get_num_threads())) > 1:  # A stream is drawn on one thread.
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, range(len(shards))))
    else:
        for index in range(len(shards)):
            fill(index)
