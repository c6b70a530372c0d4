"""Writing texts after prompts, through transformers' `generate` on a network's own weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from dpsweep.models.language_model import search_options
from dpsweep.models.network import Network
from dpsweep.progress import Progress
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import input_batches
from dpsweep.tasks.framing import end_ids
from dpsweep.tasks.inputs import Inputs
from dpsweep.training.device import Runtime

# Only keys and values are kept of each token, so far more fit than in a training pass.
_TIMES_A_MICRO_BATCH = 4
# `generate` computes every row until the last one ends, so those that have ended leave after each round.
_FIRST_ROUND = 16


class Prompt(NamedTuple):
    """A decoder continues the ids in `begun`. An encoder-decoder's encoder reads those in `source`."""

    source: tuple[int, ...]
    begun: tuple[int, ...]


@dataclass(frozen=True)
class Decoding:
    """Without a `temperature`, the likeliest text is sought with so many `beams`. With one, tokens are drawn."""

    most: int
    beams: int = 1
    temperature: float = 0.0
    top_k: int = 50
    seed: int = 0

    @classmethod
    def of(cls, settings: Training) -> Self:
        return cls(settings.max_new_tokens, settings.beams)

    @property
    def options(self) -> dict[str, Any]:
        """These are arguments of `generate`."""
        drawn = {"do_sample": True, "temperature": self.temperature, "top_k": self.top_k}
        return {"max_new_tokens": self.most} | (drawn if self.temperature else search_options(self.beams))


def last_prompts(inputs: Inputs, examples: Sequence[int] | np.ndarray) -> list[Prompt]:
    """Give, for each of these examples, all that stands before its last run of targets."""
    prompts = []
    for last in (inputs.example(example)[-1] for example in examples):
        first = np.flatnonzero(np.diff(last.target_positions, prepend=-2) > 1)[-1]
        read = last.type_ids.index(1) if 1 in last.type_ids else 0
        prompts.append(
            Prompt(tuple(last.token_ids[:read]), tuple(last.token_ids[read : last.target_positions[first] + 1]))
        )
    return prompts


def _padded(rows: Sequence[tuple[int, ...]], filler: int, side: str, device: torch.device) -> dict[str, torch.Tensor]:
    def pad(parts: list[torch.Tensor], value: int) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(parts, True, value, side).to(device)

    ids = [torch.tensor(row) for row in rows]
    return {"input_ids": pad(ids, filler), "attention_mask": pad(list(map(torch.ones_like, ids)), 0)}


@dataclass
class _Writer:
    network: Network
    decoding: Decoding
    runtime: Runtime
    ends: list[int]

    def _batch(self, prompts: list[Prompt], most: int) -> list[list[int]]:
        sources, begun = zip(*prompts, strict=True)
        given = _padded(begun, self.ends[0], "left", self.runtime.device)
        length = given["input_ids"].shape[1]
        ends = {"eos_token_id": self.ends, "pad_token_id": self.ends[0]}
        options = self.decoding.options | ends | {"max_new_tokens": most}
        if any(sources):
            decoder = {"decoder_input_ids": given["input_ids"]}
            given = _padded(sources, self.ends[0], "right", self.runtime.device) | decoder
            options["decoder_start_token_id"] = begun[0][0]
        with self.runtime.autocast():
            return self.network.encoder.generate(self.network.head, given, options)[:, length:].tolist()

    def continuations(self, prompts: list[Prompt], most: int) -> list[list[int]]:
        sizes = np.array([len(prompt.source) + len(prompt.begun) + most for prompt in prompts])
        budget = _TIMES_A_MICRO_BATCH * self.runtime.tokens // self.decoding.beams
        padding = np.inf if self.network.encoder.generates_padded(self.network.head) else 0
        written, progress = dict[int, list[int]](), Progress("generating: prompt", len(prompts), whole_job=False)
        for batch in input_batches(np.arange(len(prompts)), sizes, budget, padding):
            written.update(zip(batch.tolist(), self._batch([prompts[index] for index in batch], most), strict=True))
            progress.reach(len(written))
        return [written[index] for index in range(len(prompts))]

    def ids_after(self, prompts: list[Prompt]) -> list[list[int]]:
        written, unfinished, done = [list[int]() for _ in prompts], list(range(len(prompts))), 0
        while unfinished and (left := self.decoding.most - done):
            most = left if self.decoding.beams > 1 else min(left, max(done, _FIRST_ROUND))
            longer = [Prompt(prompts[index].source, (*prompts[index].begun, *written[index])) for index in unfinished]
            for index, ids in zip(unfinished, self.continuations(longer, most), strict=True):
                written[index] += ids[: next((place for place, token in enumerate(ids) if token in self.ends), most)]
            done += most
            unfinished = [index for index in unfinished if len(written[index]) == done]
        return written


def write_after(network: Network, prompts: list[Prompt], decoding: Decoding, runtime: Runtime) -> list[str]:
    """Unless tokens are drawn, a prompt that recurs is answered once."""
    assert network.tokenizer is not None
    asked = prompts if decoding.temperature else list(dict.fromkeys(prompts))
    writer = _Writer(network, decoding, runtime, end_ids(network.tokenizer))

    def write() -> list[list[int]]:
        with torch.random.fork_rng([runtime.device] if runtime.device.type == "cuda" else []):
            torch.manual_seed(decoding.seed)
            return writer.ids_after(asked)

    texts = [network.tokenizer.text_of(ids).strip() for ids in runtime.within_memory(write)]
    return texts if decoding.temperature else list(map(dict(zip(asked, texts, strict=True)).__getitem__, prompts))
