"""Gaussian noise, drawn straight into the gradient buffer."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from dpsweep.randomness import Randomness

# Each shard has its own stream, so the noise is the same on any number of threads.
_SHARD = 2**22
_TWISTER_WORDS = 624
_TWISTER_OFFSET = 3  # The seed and three counters come before the twister's words in torch's state.


def _generator(device: torch.device, randomness: Randomness, *stream: str | int) -> torch.Generator:
    words = randomness.words(_TWISTER_WORDS, *stream)
    generator = torch.Generator(device)
    if device.type == "cuda":
        generator.manual_seed(int(words[0]))
        generator.set_offset(int(words[1]) >> 4 << 2)  # Philox takes multiples of four.
        return generator
    # `manual_seed` would keep 32 bits, few enough to search, so the whole state is replaced.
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

    def fill(index: int) -> None:
        shards[index].normal_(0.0, deviation, generator=_generator(buffer.device, randomness, "noise", step, index))

    if buffer.is_cpu and len(shards) > 1:  # torch draws on one thread.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(fill, range(len(shards))))
    else:
        for index in range(len(shards)):
            fill(index)
