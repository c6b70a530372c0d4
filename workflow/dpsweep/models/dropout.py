"""Dropout that takes its masks from the run's randomness."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dpsweep.gradients.segments import Segments, to_device
from dpsweep.randomness import Bits, Randomness, SecretRandomness

_LEVELS = 2**16


class Dropout:
    """This base class drops nothing."""

    active = False
    left_to_torch = False

    def padded_rows(self, x: Tensor, rate: float) -> Tensor:
        """On [inputs, longest, width]."""
        return self.rows(x, rate)

    def padded_weights(self, x: Tensor, rate: float) -> Tensor:
        """On attention weights, [inputs, heads, longest, longest]."""
        return self.rows(x, rate)

    def rows(self, x: Tensor, rate: float, per_input: bool = False) -> Tensor:
        return x

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tokens: Segments, rate: float) -> Tensor:
        """Attention within each input, on [tokens, heads, size], with dropout on its weights."""
        return _padded_attention(query, key, value, tokens, 0.0)


def _padded_attention(query: Tensor, key: Tensor, value: Tensor, tokens: Segments, rate: float) -> Tensor:
    mask = tokens.mask[:, None, None, :] if tokens.rows < tokens.count * tokens.longest else None
    query, key, value = (tokens.pad(each).transpose(1, 2) for each in (query, key, value))
    return tokens.unpad(F.scaled_dot_product_attention(query, key, value, mask, rate).transpose(1, 2))


class DeviceDropout(Dropout):
    """torch's own kernels, reseeded for each micro-batch. The fast way on a GPU, and not cryptographic."""

    active = left_to_torch = True

    def __init__(self, randomness: Randomness, step: int, indices: np.ndarray) -> None:
        torch.manual_seed(int(randomness.words(1, "dropout", step, int(indices[0]))[0]))

    def rows(self, x: Tensor, rate: float, per_input: bool = False) -> Tensor:
        return F.dropout(x, rate)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tokens: Segments, rate: float) -> Tensor:
        return _padded_attention(query, key, value, tokens, rate)


class HostDropout(Dropout):
    """A stream of raw bits per input and step, compared with the rate rounded to 16 bits.

    An input's masks do not depend on its neighbours, and they cost a fraction of torch's on a CPU.
    """

    active = True

    def __init__(self, randomness: Randomness, step: int, indices: np.ndarray, tokens: Segments) -> None:
        self._randomness, self._step, self._indices = randomness, step, indices
        self._tokens, self._lengths = tokens, tokens.lengths

    @cached_property
    def _streams(self) -> list[Bits]:
        return [self._randomness.bits("dropout", self._step, index) for index in self._indices.tolist()]

    def _multipliers(self, sizes: np.ndarray, rate: float, like: Tensor) -> Tensor:
        """`sizes[i]` of them for input i, end to end."""
        threshold = min(round(rate * _LEVELS), _LEVELS - 1)
        keep, start = np.empty(sizes.sum(), dtype=bool), 0
        for stream, size in zip(self._streams, sizes.tolist(), strict=True):
            draws = stream(-(-size // 4)).view(np.uint16)[:size]
            np.greater_equal(draws, threshold, out=keep[start : start + size])
            start += size
        return to_device(keep.view(np.uint8), like.device).to(like.dtype).mul_(_LEVELS / (_LEVELS - threshold))

    def rows(self, x: Tensor, rate: float, per_input: bool = False) -> Tensor:
        if rate == 0:
            return x
        rows = np.ones_like(self._lengths) if per_input else self._lengths
        return x * self._multipliers(rows * x.shape[1], rate, x).view_as(x)

    def padded_rows(self, x: Tensor, rate: float) -> Tensor:
        return x * self._tokens.pad(self._multipliers(self._lengths * x.shape[2], rate, x).view(-1, x.shape[2]))

    def padded_weights(self, x: Tensor, rate: float) -> Tensor:
        mask = self._tokens.mask
        real = (mask[:, :, None] & mask[:, None, :])[:, None].expand_as(x)
        return x * torch.zeros_like(x).masked_scatter_(real, self._multipliers(x.shape[1] * self._lengths**2, rate, x))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tokens: Segments, rate: float) -> Tensor:
        """One input at a time: on a CPU, padding costs more than the extra calls."""
        if rate == 0:
            return super().attend(query, key, value, tokens, rate)
        sizes = query.shape[1] * self._lengths**2
        masks = self._multipliers(sizes, rate, query).split(sizes.tolist())
        parts = (each.transpose(0, 1).split(self._lengths.tolist(), 1) for each in (query, key, value))
        scale, attended = query.shape[-1] ** -0.5, []
        for queries, keys, values, mask in zip(*parts, masks, strict=True):
            weights = torch.bmm(queries * scale, keys.mT).softmax(-1)
            attended.append(torch.bmm(weights * mask.view_as(weights), values).transpose(0, 1))
        return torch.cat(attended)


def training_dropout(randomness: Randomness, step: int, indices: np.ndarray, tokens: Segments) -> Dropout:
    if tokens.device.type == "cpu" or isinstance(randomness, SecretRandomness):
        return HostDropout(randomness, step, indices, tokens)
    return DeviceDropout(randomness, step, indices)
