"""Gaussian noise, drawn straight into the gradient buffer."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from dpsweep.gradients.segments import has_kernels, to_device
from dpsweep.randomness import Bits, ChaChaRandomness, Randomness, SecretRandomness

# Each shard has its own stream, so the noise is the same on any number of threads.
_SHARD = 2**22
_DRAW = 2**16  # So many words fit a CPU's cache. ChaCha's noise depends on this number.
_BELOW_ONE = (1 - 2.0**-53) / 2**63  # Takes every signed word into (-1, 1), where the quantile is finite.
_TWISTER_WORDS = 624
_TWISTER_OFFSET = 3  # The seed and three counters come before the twister's words in torch's state.


def _fill_from_bits(shard: Tensor, deviation: float, bits: Bits) -> None:
    """Take the normal quantile of a 64-bit word, in float64.

    That reaches 8.29 deviations, where float32 ends at 5.4.
    """
    parts = shard.split(_DRAW)
    room = torch.empty(len(parts[0]), dtype=torch.float64)
    for part in parts:
        uniform = room[: len(part)].copy_(torch.from_numpy(bits(len(part)).view(np.int64))).mul_(_BELOW_ONE)
        part.copy_(uniform.erfinv_().mul_(math.sqrt(2) * deviation))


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
        factors = to_device(np.array([_BELOW_ONE, math.sqrt(2) * deviation]), buffer.device)
        fill_with_quantiles(buffer, keys, factors, _SHARD, _DRAW)
        return

    def fill(index: int) -> None:
        stream = ("noise", step, index)
        if isinstance(randomness, SecretRandomness):
            _fill_from_bits(shards[index], deviation, randomness.bits(*stream))
        else:
            shards[index].normal_(0.0, deviation, generator=_generator(buffer.device, randomness, *stream))

    on_host = buffer.is_cpu or isinstance(randomness, SecretRandomness)
    if on_host and (threads := min(len(shards), torch.get_num_threads())) > 1:  # A stream is drawn on one thread.
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, range(len(shards))))
    else:
        for index in range(len(shards)):
            fill(index)
