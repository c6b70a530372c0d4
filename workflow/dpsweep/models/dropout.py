"""Dropout that takes its masks from the run's randomness."""

from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dpsweep.gradients.segments import Segments
from dpsweep.randomness import Randomness

_LEVELS = 2**16


class Dropout:
    """This base class drops nothing."""

    def rows(self, x: Tensor, rate: float, per_input: bool = False) -> Tensor:
        return x

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tokens: Segments, rate: float) -> Tensor:
        """Attention over [inputs, heads, longest, size], with dropout on its weights."""
        return F.scaled_dot_product_attention(query, key, value, _key_mask(tokens))


def _key_mask(tokens: Segments) -> Tensor | None:
    return tokens.mask[:, None, None, :] if tokens.rows < tokens.count * tokens.longest else None


class DeviceDropout(Dropout):
    """torch's own kernels, reseeded for each micro-batch. The fast way on a GPU."""

    def __init__(self, randomness: Randomness, step: int, indices: np.ndarray) -> None:
        torch.manual_seed(int(randomness.words(1, "dropout", step, int(indices[0]))[0]))

    def rows(self, x: Tensor, rate: float, per_input: bool = False) -> Tensor:
        return F.dropout(x, rate)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tokens: Segments, rate: float) -> Tensor:
        return F.scaled_dot_product_attention(query, key, value, _key_mask(tokens), dropout_p=rate)


class HostDropout(Dropout):
    """A stream of raw bits per input and step, compared with the rate rounded to 16 bits.

    An input's masks do not depend on its neighbours, and they cost a fraction of torch's on a CPU.
    """

    def __init__(self, randomness: Randomness, step: int, indices: np.ndarray, tokens: Segments) -> None:
        self._streams = [randomness.generator("dropout", step, index).bit_generator for index in indices.tolist()]
        self._tokens = tokens

    def _mask(self, keep: np.ndarray, parts: list[np.ndarray], rate: float, dtype: torch.dtype) -> Tensor:
        """Fill each input's part of `keep`, and return all of it as multipliers."""
        threshold = min(round(rate * _LEVELS), _LEVELS - 1)
        for stream, part in zip(self._streams, parts, strict=True):
            draws = stream.random_raw(-(-part.size // 4)).view(np.uint16)[: part.size]
            np.greater_equal(draws.reshape(part.shape), threshold, out=part)
        return torch.from_numpy(keep.view(np.uint8)).to(dtype).mul_(_LEVELS / (_LEVELS - threshold))

    def rows(self, x: Tensor, rate: float, per_input: bool = False) -> Tensor:
        if rate == 0:
            return x
        keep = np.empty(x.shape, dtype=bool)
        bounds = range(len(x) + 1) if per_input else self._tokens.bounds.tolist()
        parts = [keep[start:stop] for start, stop in pairwise(bounds)]
        return x * self._mask(keep, parts, rate, x.dtype)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tokens: Segments, rate: float) -> Tensor:
        if rate == 0:
            return super().attend(query, key, value, tokens, rate)
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        if (mask := _key_mask(tokens)) is not None:
            scores += torch.where(mask, 0.0, -torch.inf)
        weights = scores.softmax(-1)
        keep = np.zeros(weights.shape, dtype=bool)
        parts = [keep[index, :, :length, :length] for index, length in enumerate(tokens.lengths.tolist())]
        return (weights * self._mask(keep, parts, rate, weights.dtype)) @ value


def training_dropout(randomness: Randomness, step: int, indices: np.ndarray, tokens: Segments) -> Dropout:
    if tokens.device.type == "cpu":
        return HostDropout(randomness, step, indices, tokens)
    return DeviceDropout(randomness, step, indices)
