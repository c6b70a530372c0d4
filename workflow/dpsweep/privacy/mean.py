"""The noisy mean that features are centred on."""

import torch
from torch import Tensor

from dpsweep.privacy.clipping import clip_factors
from dpsweep.privacy.noise import fill_with_noise
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness


def noisy_mean(vectors: Tensor, plan: PrivacyPlan, randomness: Randomness) -> Tensor:
    """The mean of `vectors`, which holds one row for each record.

    Formal guarantee: each row is clipped to length 1, and a row that is not finite counts as zero, so adding or
    removing a record moves their sum by at most 1. The sum gets Gaussian noise of deviation
    `plan.mean_noise_multiplier`. All that follows uses only that noisy sum and the public number of records.
    """
    if plan.mean_noise_multiplier is None:
        raise ValueError("the privacy plan has no noisy mean")
    noise = vectors.new_empty(vectors.shape[1])
    fill_with_noise(noise, plan.mean_noise_multiplier, randomness, step=0)
    factors = clip_factors(torch.linalg.vector_norm(vectors.double(), dim=1), 1.0)
    mean = (factors @ vectors.nan_to_num(0.0, 0.0, 0.0).double() + noise) / plan.records
    # With few records the noise outweighs the mean, and centring on it would do harm (James and Stein 1961).
    noise_energy = len(mean) * (plan.mean_noise_multiplier / plan.records) ** 2
    return (mean * (1 - noise_energy / mean.square().sum()).clamp(min=0)).to(vectors.dtype)
