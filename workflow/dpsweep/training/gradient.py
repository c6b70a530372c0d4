"""The gradient of one step, private or not."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from torch import Tensor

from dpsweep.gradients.buffer import GradientBuffer
from dpsweep.gradients.reuse import one_per_parameter
from dpsweep.gradients.segments import Segments
from dpsweep.gradients.tape import Tape, full_precision
from dpsweep.gradients.terms import Term
from dpsweep.models.dropout import Dropout, training_dropout
from dpsweep.models.network import Network
from dpsweep.privacy.clipping import add_clipped, add_clipped_record
from dpsweep.privacy.noise import fill_with_noise
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness
from dpsweep.tasks.batch import input_batches, micro_batches, over_groups
from dpsweep.tasks.inputs import Records, gather_ranges
from dpsweep.training.features import Feed


class Gradients:
    """Backward passes over groups of inputs. Without `randomness` there is no dropout."""

    def __init__(self, network: Network, feed: Feed, records: Records, randomness: Randomness | None) -> None:
        self.network, self.feed, self.records, self.randomness = network, feed, records, randomness
        network.check()
        self._trainable = network.trainable
        self._divided: dict[tuple[bytes, int], list[list[np.ndarray]]] = {}

    @cached_property
    def total(self) -> GradientBuffer:
        return GradientBuffer(self._trainable.values())

    @cached_property
    def _one_record(self) -> GradientBuffer:
        return GradientBuffer(self._trainable.values())

    def backward(self, groups: Sequence[np.ndarray], step: int, receive: Callable[[Term], None]) -> None:
        """One pass, whose terms hold a gradient for each of `groups`."""
        runtime, lengths = self.feed.runtime, self.feed.inputs.lengths
        batch = self.feed.batch(np.concatenate(groups), self.records.example_shares)
        tape = Tape(
            tokens=Segments(over_groups(np.add, lengths, groups), runtime.device),
            inputs=Segments(np.array([len(group) for group in groups]), runtime.device),
        )
        dropout = training_dropout(self.randomness, step, batch.indices, batch.tokens) if self.randomness else Dropout()
        with runtime.autocast():
            logits = self.network(batch, tape, dropout)
        tape.backward(self.network.weighted_losses(logits, batch).sum(), self._trainable, receive)

    def terms(self, groups: Sequence[np.ndarray], step: int = 0) -> list[Term]:
        terms: list[Term] = []
        self.backward(groups, step, terms.append)
        return one_per_parameter(terms)

    def lots(self, groups: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        """`groups` in lots that each take one pass."""
        if self.network.encoder.one_at_a_time:
            return [[group] for group in groups]
        return list(micro_batches(groups, self.feed.rows, self.feed.runtime.tokens))

    def _accumulate(self, indices: np.ndarray, step: int, buffer: GradientBuffer) -> None:
        buffer.flat.zero_()
        for part in input_batches(indices, self.feed.rows, self.feed.runtime.tokens):
            self.backward([part], step, buffer.add)

    def _micro_batches(self, sample: np.ndarray) -> list[list[np.ndarray]]:
        """A full batch is the same at every step, and dividing it takes as long as a linear head's arithmetic."""
        key = (sample.tobytes(), self.feed.runtime.tokens)
        if key not in self._divided:
            groups = [self.records.inputs_of(record) for record in sample]
            self._divided = {key: self.lots(groups)}
        return self._divided[key]

    def private(self, sample: np.ndarray, step: int, plan: PrivacyPlan) -> None:
        """Set `total` to (noise + the sum of clipped gradients) / the expected batch size."""
        if self.randomness is None:
            raise ValueError("a private step needs randomness")
        scale = 1 / plan.batch_size
        fill_with_noise(self.total.flat, plan.noise_deviation * scale, self.randomness, step)
        self._add_clipped(sample, step, plan)

    def clipped(self, sample: np.ndarray, step: int, plan: PrivacyPlan) -> None:
        """The same without the noise: a helping replica's part of a private step."""
        self.total.flat.zero_()
        self._add_clipped(sample, step, plan)

    def _add_clipped(self, sample: np.ndarray, step: int, plan: PrivacyPlan) -> None:
        scale, lengths, budget = 1 / plan.batch_size, self.feed.rows, self.feed.runtime.tokens
        for groups in self._micro_batches(sample):
            largest = groups[0]
            if len(largest) > 1 and len(largest) * lengths[largest].max() > budget:
                with full_precision():
                    self._accumulate(largest, step, self._one_record)
                add_clipped_record(self._one_record, plan.clip_norm, scale, self.total)
            else:
                add_clipped(self.terms(groups, step), plan.clip_norm, scale, self.total)

    def summed(self, sample: np.ndarray, step: int) -> None:
        """Set `total` to the sum of the records' gradients."""
        self._accumulate(self.records.members[gather_ranges(self.records.bounds, sample)], step, self.total)

    def plain(self, sample: np.ndarray, step: int, clip_norm: float) -> Tensor:
        """Set `total` to the records' mean gradient, clipped as a whole, and return its norm before clipping."""
        self.summed(sample, step)
        norm = self.total.norm() / len(sample)
        self.total.flat.mul_((clip_norm / norm.clamp(min=clip_norm) / len(sample)).to(self.total.flat.dtype))
        return norm
