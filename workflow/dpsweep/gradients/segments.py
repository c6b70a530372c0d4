"""Rows packed end to end, and which consecutive rows belong together."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_UNPADDED_ON = ("cpu",)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


class Segments:
    """The tokens of each input, say, or of each record. Lengths stay on the host, so nothing syncs."""

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        self.lengths = lengths.astype(np.int64)
        self.device = device
        self.bounds = np.concatenate([[0], np.cumsum(self.lengths)])
        self.count = len(lengths)
        self.rows = int(self.bounds[-1])
        self.longest = int(self.lengths.max())

    def _put(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.device)

    @cached_property
    def first(self) -> Tensor:
        return self._put(self.bounds[:-1])

    @cached_property
    def last(self) -> Tensor:
        return self._put(self.bounds[1:] - 1)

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

    @cached_property
    def _all_rows(self) -> Tensor:
        return torch.arange(self.rows, device=self.device)

    @cached_property
    def _source(self) -> Tensor:
        return (self.first[:, None] + torch.arange(self.longest, device=self.device) * self.mask).flatten()

    @cached_property
    def _target(self) -> Tensor:
        return self.owner * self.longest + self.position

    def pad(self, rows: Tensor) -> Tensor:
        """[segments, longest, ...]. Padding repeats the segment's own first row, so a NaN stays in it."""
        if self.rows < self.count * self.longest:
            rows = rows.index_select(0, self._source)
        return rows.unflatten(0, (self.count, self.longest))

    def unpad(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1)
        return rows.index_select(0, self._target) if self.rows < len(rows) else rows

    def blocks(self, rows: Tensor) -> list[Tensor]:
        """On a CPU, a view of each segment. On a GPU, where calls cost more than padding, one zero-padded block."""
        if self.device.type in _UNPADDED_ON:
            return list(rows.split(self.lengths.tolist()))
        return [self.pad(rows) * self.mask[..., None]]

    def sum(self, rows: Tensor) -> Tensor:
        """[segments, width]: the sum of each segment's rows."""
        return F.embedding_bag(self._all_rows, rows.contiguous(), self.first, mode="sum")
