"""The noisy mean that features are centred on."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.randomness import Randomness

if TYPE_CHECKING:
    from torch import Tensor

MEAN = "mean"


def mean_mechanism(noise_multiplier: float) -> Mechanism:
    use = "The features were centred on it."
    return Mechanism(1.0, noise_multiplier, 1, MEAN, "its mean feature vector, clipped", use=use)


def noisy_mean(
    parts: Iterable["Tensor"],
    records: int,
    mechanism: Mechanism,
    randomness: Randomness,
    blocks: list[int] | None = None,
) -> "Tensor":
    """Give the mean of `parts`, which hold one row for each record. `records` is the plan's number of them.

    Each of the `blocks` of columns, given by their sizes, is shrunk by itself.

    Formal guarantee: each row is clipped to length 1, and a row that is not finite counts as zero, so adding or
    removing a record moves their sum by at most 1. The sum gets the mechanism's noise, and all that follows uses only
    that noisy sum and `records`.
    """
    from dpsweep.privacy.clipping import clip_factors  # Planning must not wait for torch.
    from dpsweep.privacy.noise import fill_with_noise

    total: Any = 0
    for vectors in parts:
        total += clip_factors(vectors.double().norm(dim=1), 1.0) @ vectors.nan_to_num(0.0, 0.0, 0.0).double()
    noise = vectors.new_empty(vectors.shape[1])
    fill_with_noise(noise, mechanism.deviation, randomness, step=0)
    mean: Tensor = (total + noise) / records
    # With few records the noise outweighs the mean, and centring on it would do harm (James and Stein 1961).
    for block in mean.split(blocks or len(mean)):
        block *= (1 - len(block) * (mechanism.deviation / records) ** 2 / block.square().sum()).clamp(min=0)
    return mean.to(vectors.dtype)
