"""The gradient of one step, private or not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from dpsweep.gradients.buffer import GradientBuffer
from dpsweep.gradients.reuse import one_per_parameter
from dpsweep.gradients.segments import Segments, calls_are_dear, has_kernels
from dpsweep.gradients.tape import Tape, full_precision
from dpsweep.gradients.terms import Term
from dpsweep.models.dropout import Dropout, training_dropout
from dpsweep.models.network import Network
from dpsweep.privacy.clipping import add_clipped, add_clipped_record
from dpsweep.privacy.noise import fill_with_noise
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness, SecretRandomness
from dpsweep.tasks.batch import Batch, input_batches, micro_batches, over_groups
from dpsweep.tasks.inputs import Records, gather_ranges
from dpsweep.training.features import Feed
from dpsweep.training.kernel_check import check_kernels

_MOST_KEPT_BYTES = 2**28
_SMALL_HEAD = 2**18  # Weights.
_PADDING_FOR_A_PASS = 96  # On a CPU, so many rows cost about as much as one more pass over the weights.


@dataclass
class _MicroBatch:
    """`tokens` and `inputs` say which of the batch's belong to each of its groups."""

    batch: Batch
    tokens: Segments
    inputs: Segments


class Gradients:
    """It makes backward passes over groups of inputs. Without `randomness` there is no dropout.

    Under secret randomness they are in float32, whatever the runtime's precision: see `exact_precision`.
    """

    def __init__(self, network: Network, feed: Feed, records: Records, randomness: Randomness | None) -> None:
        self.network, self.feed, self.records, self.randomness = network, feed, records, randomness
        network.check()
        if isinstance(randomness, SecretRandomness) and has_kernels(feed.runtime.device):
            check_kernels(feed.runtime.device)
        self._trainable = network.trainable
        trains_on_padding = network.encoder.pads and any(
            weight.requires_grad for weight in network.encoder.parameters()
        )
        wasteful = trains_on_padding and not calls_are_dear(feed.runtime.device)
        self._most_padding = _PADDING_FOR_A_PASS if wasteful else np.inf
        self._kept: dict[tuple[bool, int], list[_MicroBatch | np.ndarray]] = {}

    @property
    def _rows_in_a_pass(self) -> int:
        """A small head on cached features keeps next to nothing for each row, and its time goes into calls."""
        light = self.feed.features is not None and sum(map(Tensor.numel, self._trainable.values())) <= _SMALL_HEAD
        return self.feed.runtime.tokens * (4 if light and self.network.cut == self.network.encoder.shape.layers else 1)

    @cached_property
    def total(self) -> GradientBuffer:
        return GradientBuffer(self._trainable.values())

    @cached_property
    def _one_record(self) -> GradientBuffer:
        return GradientBuffer(self._trainable.values())

    def _micro_batch(self, groups: Sequence[np.ndarray]) -> _MicroBatch:
        device, lengths = self.feed.runtime.device, self.feed.inputs.lengths
        batch = self.feed.batch(np.concatenate(groups), self.records.example_shares)
        sizes = over_groups(np.add, lengths, groups), np.array(list(map(len, groups)))
        return _MicroBatch(batch, *(Segments(lengths, device) for lengths in sizes))

    def _backward(self, part: _MicroBatch, step: int, receive: Callable[[Term], None]) -> None:
        """Make one pass, whose terms hold a gradient for each of the micro-batch's groups."""
        batch, tape = part.batch, Tape(part.tokens, part.inputs)
        dropout = training_dropout(self.randomness, step, batch.indices, batch.tokens) if self.randomness else Dropout()
        secret = isinstance(self.randomness, SecretRandomness)
        with full_precision() if secret else nullcontext():
            with nullcontext() if secret else self.feed.runtime.autocast():
                logits = self.network(batch, tape, dropout)
            tape.backward(self.network.weighted_losses(logits, batch).sum(), self._trainable, receive)

    def _terms(self, part: _MicroBatch, step: int) -> list[Term]:
        terms: list[Term] = []
        self._backward(part, step, terms.append)
        return one_per_parameter(terms)

    def terms(self, groups: Sequence[np.ndarray], step: int = 0) -> list[Term]:
        return self._terms(self._micro_batch(groups), step)

    def passes(self, groups: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        """Divide `groups` into parts that each take one pass."""
        if self.network.encoder.one_at_a_time:
            return [[group] for group in groups]
        return list(micro_batches(groups, self.feed.rows, self._rows_in_a_pass, self._most_padding))

    def _as_one(self, indices: np.ndarray) -> Iterator[_MicroBatch]:
        parts = input_batches(indices, self.feed.rows, self._rows_in_a_pass, self._most_padding)
        return (self._micro_batch([rows]) for rows in parts)

    def _by_record(self, sample: np.ndarray) -> Iterator[_MicroBatch | np.ndarray]:
        """A record that is too large for one pass comes as its inputs."""
        for groups in self.passes([self.records.inputs_of(record) for record in sample]):
            largest = groups[0]
            fits = len(largest) == 1 or len(largest) * self.feed.rows[largest].max() <= self._rows_in_a_pass
            yield self._micro_batch(groups) if fits else largest

    def _divided(self, sample: np.ndarray, private: bool) -> Iterable[_MicroBatch | np.ndarray]:
        """A full batch is the same at every step, and making it anew takes longer than a linear head's arithmetic."""
        full, key = len(sample) == len(self.records), (private, self._rows_in_a_pass)
        keep = full and (self.feed.features is None or self.feed.features.nbytes <= _MOST_KEPT_BYTES)
        if keep and key in self._kept:
            return self._kept[key]
        inputs = self.records.members[gather_ranges(self.records.bounds, sample)]
        parts = self._by_record(sample) if private else self._as_one(inputs)
        if keep:
            self._kept = {key: list(parts)}
        return self._kept[key] if keep else parts

    def private(self, sample: np.ndarray, step: int, plan: PrivacyPlan) -> None:
        """Set `total` to (noise + the sum of clipped gradients) / the expected batch size."""
        if self.randomness is None:
            raise ValueError("a private step needs randomness")
        scale = 1 / plan.batch_size
        fill_with_noise(self.total.flat, plan.noise_deviation * scale, self.randomness, step)
        self._add_clipped(sample, step, plan.clip_norm, scale)

    def clipped(self, sample: np.ndarray, step: int, plan: PrivacyPlan) -> None:
        """Do the same without the noise, as a helping replica's part of a private step."""
        self.total.flat.zero_()
        self._add_clipped(sample, step, plan.clip_norm, 1 / plan.batch_size)

    def _add_clipped(self, sample: np.ndarray, step: int, clip_norm: float, scale: float) -> None:
        for part in self._divided(sample, private=True):
            if isinstance(part, _MicroBatch):
                add_clipped(self._terms(part, step), clip_norm, scale, self.total)
            else:
                with full_precision():
                    self._accumulate(self._as_one(part), step, self._one_record)
                add_clipped_record(self._one_record, clip_norm, scale, self.total)

    def _accumulate(self, parts: Iterable[Any], step: int, buffer: GradientBuffer) -> None:
        buffer.flat.zero_()
        for part in parts:
            self._backward(part, step, buffer.add)

    def summed(self, sample: np.ndarray, step: int) -> None:
        """Set `total` to the sum of the records' gradients."""
        self._accumulate(self._divided(sample, private=False), step, self.total)

    def plain(self, sample: np.ndarray, step: int, clip_norm: float) -> Tensor:
        """Set `total` to the records' mean gradient, clipped as a whole, and return its norm before clipping."""
        self.summed(sample, step)
        norm = self.total.norm() / len(sample)
        self.total.flat.mul_((clip_norm / norm.clamp(min=clip_norm) / len(sample)).to(self.total.flat.dtype))
        return norm
