"""Rows packed end to end, and which consecutive rows belong together."""

import logging
from collections.abc import Callable, Hashable, Iterator
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Kept = TypeVar("Kept")
_log = logging.getLogger("dpsweep")
_CHEAP_CALLS_ON = ("cpu",)
_KERNELS_ON = ("cuda",) if torch.version.cuda else ()
_PADDING_FOR_A_CALL = 32  # Rows, on a CPU.


def calls_are_dear(device: torch.device) -> bool:
    """On a GPU, starting a kernel or waiting for a value costs more than padding does."""
    return device.type not in _CHEAP_CALLS_ON


def has_kernels(device: torch.device) -> bool:
    """Whether our Triton kernels run there. Without them, torch and the host compute the same, more slowly."""
    return device.type in _KERNELS_ON and _triton_works()


@cache
def _triton_works() -> bool:
    try:
        from triton.runtime import driver

        driver.active.get_current_target()
    except Exception as error:  # It builds a module on the spot, which fails in many ways.
        _log.warning(f"private steps will be slow: Triton needs a C compiler and Python's headers, and says: {error}")
        return False
    return True


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def slack(dtype: torch.dtype) -> float:
    """A squared norm from pairs of tokens counts each token's own square once more, times this and their number.

    Where tokens all but cancel, the sum's rounding error is large beside the norm. This keeps it from falling short.
    """
    return 8 * torch.finfo(dtype).eps


class Segments:
    """The tokens of each input, say, or of each record. Lengths stay on the host, so nothing syncs."""

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        self.lengths = lengths.astype(np.int64)
        self.device, self.calls_are_dear = device, calls_are_dear(device)
        self.bounds = np.concatenate([[0], np.cumsum(self.lengths)])
        self.count = len(lengths)
        self.rows = int(self.bounds[-1])
        self.longest = int(self.lengths.max())
        self._pair_weights: dict[torch.dtype, Tensor] = {}
        self._spread: tuple[Tensor, Tensor] | None = None
        self._remembered: dict[Hashable, Any] = {}

    def remembered(self, key: Hashable, compute: Callable[[], Kept]) -> Kept:
        """A full batch keeps its segments from step to step, and with them what does not change between steps."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    def _put(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.device)

    @cached_property
    def edges(self) -> Tensor:
        """`bounds`, on the device."""
        return self._put(self.bounds)

    @cached_property
    def first(self) -> Tensor:
        return self.edges[:-1]

    @cached_property
    def last(self) -> Tensor:
        return self.edges[1:] - 1

    @cached_property
    def owner(self) -> Tensor:
        """The segment of each row."""
        return self._put(np.repeat(np.arange(self.count), self.lengths))

    @cached_property
    def position(self) -> Tensor:
        """Each row's place within its segment."""
        return self._all_rows - self.first[self.owner]

    @cached_property
    def mask(self) -> Tensor:
        """[segments, longest]: true where `pad` holds a real row."""
        return self._put(np.arange(self.longest) < self.lengths[:, None])

    @property
    def ragged(self) -> bool:
        return self.rows < self.count * self.longest

    @cached_property
    def _all_rows(self) -> Tensor:
        return torch.arange(self.rows, device=self.device)

    @cached_property
    def _source(self) -> Tensor:
        return (self.first[:, None] + torch.arange(self.longest, device=self.device) * self.mask).flatten()

    @cached_property
    def _target(self) -> Tensor:
        return self.owner * self.longest + self.position

    def spread(self, values: Tensor) -> Tensor:
        """[rows, 1]: each row's segment's value. Every layer asks for the same clip factors, so the last are kept."""
        if self._spread is None or self._spread[0] is not values:
            self._spread = values, values[self.owner, None]
        return self._spread[1]

    def pad(self, rows: Tensor) -> Tensor:
        """[segments, longest, ...]. Padding repeats the segment's own first row, so a NaN stays in it."""
        if self.ragged:
            rows = rows.index_select(0, self._source)
        return rows.unflatten(0, (self.count, self.longest))

    def without_padding(self, padded: Tensor) -> Tensor:
        return padded * self.mask[..., None] if self.ragged else padded

    def pair_sums(self, pairs: Tensor) -> Tensor:
        """[segments]: the sum of [segments, longest, longest] over real rows, with `slack`. It changes `pairs`."""
        if pairs.dtype not in self._pair_weights:
            weights = (self.mask[:, :, None] & self.mask[:, None, :]).to(pairs.dtype)
            weights.diagonal(0, 1, 2).mul_(1 + slack(pairs.dtype) * self.mask.sum(1, True, dtype=pairs.dtype))
            self._pair_weights[pairs.dtype] = weights
        return pairs.mul_(self._pair_weights[pairs.dtype]).sum((1, 2))

    def unpad(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1)
        return rows.index_select(0, self._target) if self.ragged else rows

    @cached_property
    def bands(self) -> list["Band"]:
        """Runs of segments whose lengths are so alike that padding them costs less than more calls would."""
        starts, rows, longest = [0], 0, 0
        for index, length in enumerate(self.lengths.tolist() if not self.calls_are_dear else ()):
            padded = (index + 1 - starts[-1]) * max(longest, length)
            if padded - rows - length > _PADDING_FOR_A_CALL:
                starts.append(index)
                rows = longest = 0
            rows, longest = rows + length, max(longest, length)
        return [
            Band(slice(start, end), slice(*self.bounds[[start, end]]), Segments(self.lengths[start:end], self.device))
            for start, end in pairwise([*starts, self.count])
        ]

    def blocks(self, rows: Tensor) -> Iterator[Tensor]:
        """Each band's rows, padded as by `pad`."""
        return (band.segments.pad(rows[band.rows]) for band in self.bands)

    def sum(self, rows: Tensor) -> Tensor:
        """[segments, width]: the sum of each segment's rows."""
        if self.count == 1:
            return rows.sum(0, keepdim=True)
        if self.rows == self.count and self.longest == 1:
            return rows
        if self.calls_are_dear:  # There, `embedding_bag` would go through a segment's rows in turn.
            return rows.new_zeros(self.count, rows.shape[1]).index_add(0, self.owner, rows)
        return F.embedding_bag(self._all_rows, rows.contiguous(), self.first, mode="sum")


class Band(NamedTuple):
    """Consecutive `members` of some segments, with their `rows`, as `segments` of their own."""

    members: slice
    rows: slice
    segments: Segments
