"""Micro-batches: inputs packed end to end, with no padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dpsweep.gradients.segments import Segments, to_device
from dpsweep.tasks.inputs import Input, Inputs, bounds_of, gather_ranges


@dataclass
class Batch:
    """`features`, when present, is the output of the frozen layers and stands in for the tokens.

    `for_head` takes their place with what a network made of them, if that is the same at every step.
    """

    indices: np.ndarray
    tokens: Segments
    token_ids: Tensor
    type_ids: Tensor
    target_counts: np.ndarray
    target_inputs: Tensor
    target_positions: Tensor
    target_labels: Tensor
    weights: Tensor
    parts: Tensor | None = None
    features: Tensor | None = None
    for_head: tuple[Any, Tensor | None] | None = None

    @classmethod
    def of(cls, inputs: Inputs, indices: np.ndarray, device: torch.device, shares: np.ndarray | None = None) -> Self:
        """`shares` scales the loss of every input of the split."""
        tokens, targets = gather_ranges(inputs.token_bounds, indices), gather_ranges(inputs.target_bounds, indices)
        counts = inputs.target_bounds[indices + 1] - inputs.target_bounds[indices]
        owners = np.repeat(np.arange(len(indices)), counts)
        weights = inputs.weights[indices] * (1.0 if shares is None else shares[indices])

        def integers(array: np.ndarray) -> Tensor:
            return to_device(array.astype(np.int64), device)

        return cls(
            indices=indices,
            tokens=Segments(inputs.lengths[indices], device),
            token_ids=integers(inputs.token_ids[tokens]),
            type_ids=integers(inputs.type_ids[tokens]),
            target_counts=counts,
            target_inputs=integers(owners),
            target_positions=integers(inputs.target_positions[targets]),
            target_labels=integers(inputs.target_labels[targets]),
            weights=to_device(weights, device),
            parts=None if inputs.parts is None else integers(inputs.parts[tokens]),
        )

    def by_part(self) -> tuple[Inputs, np.ndarray, np.ndarray]:
        """Make an input without targets of each part. Also say which input and which part each of those was."""
        ids, types = (tokens.cpu().numpy() for tokens in (self.token_ids, self.type_ids))
        parts = np.zeros_like(ids) if self.parts is None else self.parts.cpu().numpy()
        bounds = np.union1d(self.tokens.bounds, np.flatnonzero(np.diff(parts)) + 1)
        inputs = [[Input(ids[a:b].tolist(), types[a:b].tolist(), [], [], 0.0)] for a, b in pairwise(bounds)]
        return Inputs.of(inputs), np.searchsorted(self.tokens.bounds, bounds[:-1], "right") - 1, parts[bounds[:-1]]

    @cached_property
    def targets(self) -> Segments:
        return Segments(self.target_counts, self.tokens.device)

    @cached_property
    def target_rows(self) -> Tensor:
        """These are the targets' tokens, among all of the batch's."""
        return self.tokens.first[self.target_inputs] + self.target_positions


def over_groups(how: np.ufunc, values: np.ndarray, groups: Sequence[np.ndarray]) -> np.ndarray:
    """Reduce each group's `values`. A full batch has too many groups to take them one by one."""
    if not groups:
        return values[:0]
    return how.reduceat(values[np.concatenate(groups)], bounds_of(list(map(len, groups)))[:-1])


def micro_batches(
    groups: Sequence[np.ndarray], lengths: np.ndarray, budget: int, most_padding: float = np.inf
) -> Iterator[list[np.ndarray]]:
    """Put groups of inputs, longest first, into batches of at most `budget` tokens. A larger group comes alone.

    Attention pads to the longest input and norms to the longest group, so the padded sizes are what counts.
    """
    totals, longests = (over_groups(how, lengths, groups).tolist() for how in (np.add, np.maximum))
    batch: list[np.ndarray] = []
    inputs = tokens = longest_input = longest_group = 0
    for index in sorted(range(len(groups)), key=totals.__getitem__, reverse=True):
        group, total, longest = groups[index], totals[index], longests[index]
        padded = max((inputs + len(group)) * max(longest_input, longest), (len(batch) + 1) * longest_group)
        if batch and padded > min(budget, tokens + total + most_padding):
            yield batch
            batch, inputs, tokens, longest_input, longest_group = [], 0, 0, 0, 0
        batch.append(group)
        inputs, tokens = inputs + len(group), tokens + total
        longest_input, longest_group = max(longest_input, longest), max(longest_group, total)
    if batch:
        yield batch


def input_batches(
    indices: np.ndarray, lengths: np.ndarray, budget: int, most_padding: float = np.inf
) -> Iterator[np.ndarray]:
    """Do the same for inputs that need not stay together."""
    ordered = indices[np.argsort(-lengths[indices], kind="stable")]
    while len(ordered):
        fitting = lengths[ordered[: max(1, budget // int(lengths[ordered[0]]))]]
        count = np.count_nonzero(np.cumsum(fitting[0] - fitting) <= most_padding)
        yield ordered[:count]
        ordered = ordered[count:]
