"""Two exact ways from a cipher's 64-bit words to Gaussians. Both compute in float64: in float32, tails end at 5.4."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from dpsweep.randomness import Bits

DRAW = 2**16  # So many words fit a CPU's cache. ChaCha's noise depends on this number.
BELOW_ONE = (1 - 2.0**-53) / 2**63  # Takes every signed word into (-1, 1), where the quantile is finite.
_LAYERS, _TAIL_FROM = 4096, 4.3859450348713045  # With this base, the top layer ends at the density's peak.


def fill_by_quantile(out: Tensor, deviation: float, bits: Bits) -> None:
    """Take the normal quantile of each word, as a GPU does. That reaches 8.29 deviations."""
    room = torch.empty(min(len(out), DRAW), dtype=torch.float64)
    for part in out.split(DRAW):
        uniform = room[: len(part)].copy_(torch.from_numpy(bits(len(part)).view(np.int64))).mul_(BELOW_ONE)
        part.copy_(uniform.erfinv_().mul_(math.sqrt(2) * deviation))


def _density(x: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.square(x) / 2)


@cache
def _widths() -> np.ndarray:
    """Layers of equal area cover the half density, widest first. The base is as wide as it would be with its tail."""
    area = _TAIL_FROM * _density(_TAIL_FROM) + math.sqrt(math.pi / 2) * math.erfc(_TAIL_FROM / math.sqrt(2))
    widths = [area / _density(_TAIL_FROM), _TAIL_FROM]
    while len(widths) < _LAYERS:
        widths.append(math.sqrt(-2 * math.log(_density(widths[-1]) + area / widths[-1])))
    return np.array([*widths, 0.0])


def _settle(points: np.ndarray, layers: np.ndarray, bits: Bits) -> Tensor:
    """A point beyond the next layer stays if it lies under the density, and else gives way to a fresh Gaussian.

    In the base it stands for the tail, whose own quantile reaches 10.3 deviations.
    """
    fill_by_quantile(settled := torch.empty(len(points), dtype=torch.float64), 1.0, bits)
    uniform, (low, high) = (bits(len(points)) + 0.5) / 2.0**64, _density(_widths()[[layers, layers + 1]])
    tail = torch.special.ndtri(torch.from_numpy(uniform * math.erfc(_TAIL_FROM / math.sqrt(2)) / 2)).numpy()
    kept = np.where(low + uniform * (high - low) < _density(points), points, settled.numpy())
    return torch.from_numpy(np.where(layers == 0, np.copysign(tail, points), kept))


def fill_by_ziggurat(out: Tensor, deviation: float, bits: Bits) -> None:
    """Each word picks a layer and a point in it (Marsaglia and Tsang 2000). All but one in 800 need nothing more."""
    of_a_word, sure_below = _widths()[:-1] / 2**63, _widths()[1:]
    room, doubts = torch.empty(min(len(out), DRAW), dtype=torch.float64), []
    for number, part in enumerate(out.split(DRAW)):
        words = bits(len(part)).view(np.int64)
        layers, points = words & (_LAYERS - 1), room[: len(part)].copy_(torch.from_numpy(words)).numpy()
        points *= of_a_word.take(layers, mode="wrap")  # The quickest mode.
        places = np.flatnonzero(np.abs(points) >= sure_below.take(layers, mode="wrap"))
        doubts.append((places + number * DRAW, points[places], layers[places]))
        part.copy_(room[: len(part)].mul_(deviation))
    places, points, layers = map(np.concatenate, zip(*doubts, strict=True))
    out[torch.from_numpy(places)] = (_settle(points, layers, bits) * deviation).to(out)
