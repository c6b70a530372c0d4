"""Greedy generation after the prompts of a split."""

from collections import defaultdict

import numpy as np
import torch

from dpsweep.gradients.segments import to_device
from dpsweep.gradients.tape import Tape
from dpsweep.models.network import Network
from dpsweep.progress import Progress
from dpsweep.training.features import Feed

# Only keys and values are kept of each token, so far more fit than in a training pass.
_TIMES_A_MICRO_BATCH = 4


def generate(network: Network, feed: Feed, chosen: np.ndarray, most: int) -> list[str]:
    """A text for each input, which is empty unless it is `chosen`. Its prompt is all before its first target.

    Prompts of one length go together, so that there is no padding, and a prompt that recurs is answered once.
    """
    inputs, runtime, tokenizer, decoder = feed.inputs, feed.runtime, network.tokenizer, network.encoder
    assert tokenizer is not None and tokenizer.end_id is not None
    starts, sizes = inputs.token_bounds, inputs.target_positions[inputs.target_bounds[:-1]] + 1
    prompts = {index: tuple(inputs.token_ids[starts[index] :][: sizes[index]].tolist()) for index in chosen.tolist()}
    by_length, written = defaultdict(list), dict[tuple[int, ...], str]()
    for prompt in dict.fromkeys(prompts.values()):
        by_length[len(prompt)].append(prompt)
    progress = Progress("generating: prompt", sum(map(len, by_length.values())), whole_job=False)

    def likeliest(states: torch.Tensor) -> torch.Tensor:
        return Tape().linear(network.head, states).argmax(1)

    for length, alike in by_length.items():
        count = max(_TIMES_A_MICRO_BATCH * runtime.tokens // (length + most), 1)
        for lot in (alike[start : start + count] for start in range(0, len(alike), count)):
            with runtime.autocast():
                ids = decoder.continuations(to_device(np.array(lot), runtime.device), likeliest, most, tokenizer.end_id)
            for prompt, row in zip(lot, ids.tolist(), strict=True):
                written[prompt] = tokenizer.text_of(row[: [*row, tokenizer.end_id].index(tokenizer.end_id)]).strip()
            progress.reach(len(written))
    return [written[prompts[index]] if index in prompts else "" for index in range(len(inputs))]
