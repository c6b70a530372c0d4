"""A linear head may scale its features, and may start from the names of its labels."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dpsweep.gradients.matmul import linear
from dpsweep.gradients.tape import Tape
from dpsweep.gradients.terms import wide

# A noisy mean may seem to hold nearly all of the features' length. What is left is never enlarged by more than this.
_MOST_GAIN = 4.0


def _gain(length: float, mean: Tensor) -> Tensor:
    """Unit vectors lie 1 - |mean|^2 from their mean, in the mean square. The gain restores their length."""
    return length * (1 - mean.square().sum()).clamp(min=_MOST_GAIN**-2).rsqrt()


class Scaling(nn.Module):
    """Features get unit length, lose their `centre`, and are multiplied by `gain`.

    With a `typical_length`, all features are divided by that one number, and not each by its own length. Scaling is
    then affine, and can be folded into the head of a stock token classifier.
    """

    centre: Tensor
    gain: Tensor

    def __init__(self, size: int, length: float, typical_length: float | None) -> None:
        super().__init__()
        self.sizes, self.length, self.typical_length = [size], length, typical_length
        self.register_buffer("centre", torch.zeros(size), persistent=False)
        self.register_buffer("gain", torch.tensor([length]), persistent=False)

    def unit(self, x: Tensor) -> Tensor:
        return F.normalize(wide(x), dim=1) if self.typical_length is None else wide(x) / self.typical_length

    def forward(self, x: Tensor) -> Tensor:
        if self.typical_length is None:
            return (self.unit(x) - self.centre) * self.gain
        return torch.addcmul(-self.centre * self.gain, wide(x), self.gain / self.typical_length)

    def centre_on(self, mean: Tensor) -> None:
        self.centre.copy_(mean)
        self.gain.copy_(_gain(self.length, mean))


class BlockScaling(nn.Module):
    """Each of several blocks, whose length is about 1, loses its part of `centre` and is multiplied by its `gain`."""

    shares: Tensor
    centre: Tensor
    gain: Tensor

    def __init__(self, sizes: Sequence[int], proportions: Sequence[float], length: float) -> None:
        super().__init__()
        self.sizes, self.length = list(sizes), length
        self.register_buffer("shares", torch.tensor(proportions) / sum(proportions), persistent=False)
        self.register_buffer("centre", torch.zeros(sum(sizes)), persistent=False)
        self.register_buffer("gain", torch.full((len(sizes),), length), persistent=False)

    def spread(self, values: Tensor) -> Tensor:
        """Repeat each block's value for each of its features."""
        return torch.cat([value.expand(size) for value, size in zip(values, self.sizes, strict=True)])

    def unit(self, x: Tensor) -> Tensor:
        """The blocks together get a length of about 1, and each its share of the noisy mean's budget."""
        return x * self.spread(self.shares.sqrt())

    def blocks(self, x: Tensor) -> list[Tensor]:
        parts = zip(x.split(self.sizes, 1), self.centre.split(self.sizes), self.gain, strict=True)
        return [torch.addcmul(-centre * gain, block, gain) for block, centre, gain in parts]

    def centre_on(self, mean: Tensor) -> None:
        self.centre.copy_(mean / self.spread(self.shares.sqrt()))
        self.gain.copy_(torch.stack([_gain(self.length, centre) for centre in self.centre.split(self.sizes)]))


class LabelNames(nn.Module):
    """Each feature's likeness to the embedded label names is added to its logits, with a strength that is trained.

    The strength starts at zero. It is one weight, so noise hardly moves it: it grows at once if the names describe
    their classes, and stays near zero if they do not.
    """

    vectors: Tensor

    def __init__(self, size: int, outputs: int) -> None:
        super().__init__()
        self.strength = nn.Parameter(torch.zeros(1))
        self.register_buffer("vectors", torch.zeros(outputs, size), persistent=False)

    def describe(self, embedded: Tensor, pace: float) -> None:
        """Gradient descent then moves along the names `pace` times as fast as in any other direction."""
        contrasts = F.normalize(embedded, dim=1)
        contrasts = contrasts - contrasts.mean(0)
        self.vectors.copy_(contrasts * pace**0.5 / contrasts.norm().clamp(min=1e-3))

    def likeness(self, x: Tensor) -> Tensor:
        return linear(x, self.vectors, None)

    def forward(self, likeness: Tensor, tape: Tape, per_input: bool) -> Tensor:
        return tape.scaled(self.strength, likeness, per_input)
