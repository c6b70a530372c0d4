"""The learning rate `auto`, from public quantities: the classes, the steps and the noise.

For a linear head under SGD, what matters is how far training goes in all: the sum of the steps' rates, momentum
included. Its `reach` must grow with the classes, since each takes only its share of the gradient. The noise left in
the weights grows with the reach too, which sets a second limit. docs/concepts/defaults.md gives the evidence.
"""

import math

from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.registry import task_kind
from dpsweep.study.automatic import adam_rate
from dpsweep.study.settings import Training
from dpsweep.training.schedule import rate_factor

# These and each kind's `reach_per_class` are for features of length 1, and with privacy for
# gradients that are clipped to norm 1.
_FURTHER_CLASSES = 6  # Few classes need more than their share.
_NOISE_IN_A_WEIGHT = 2.0
# Without privacy, rare tags need long steps, which the clipping of the batch's gradient keeps safe.
_PLAIN_TAGGING_IN_CLIP_NORMS = 4.0


def _reach_without_noise(kind: str, classes: int) -> float:
    return task_kind(kind).reach_per_class * (classes + _FURTHER_CLASSES)


def _noise_per_reach(plan: PrivacyPlan) -> float:
    """Give the deviation of the mean of all steps' noise, in clip norms."""
    return plan.noise_multiplier / (plan.batch_size * math.sqrt(plan.steps))


def name_pace(kind: str, classes: int, plan: PrivacyPlan | None) -> float:
    """Say how many times as far training could go if there were no noise. Along the label names, it does."""
    return 1 + _reach_without_noise(kind, classes) * _noise_per_reach(plan) / _NOISE_IN_A_WEIGHT if plan else 1.0


def automatic_rate(
    settings: Training, kind: str, strategy: str, classes: int, steps: int, plan: PrivacyPlan | None
) -> float:
    """The rate is rounded to three digits, so that a study can repeat it."""
    if settings.optimizer == "sgd":
        rate = _descent_rate(settings, kind, classes, steps, plan)
    else:
        rate = adam_rate(strategy, steps, plan is not None, task_kind(kind).generates)
    return float(f"{rate:.3g}")


def _descent_rate(settings: Training, kind: str, classes: int, steps: int, plan: PrivacyPlan | None) -> float:
    assert settings.feature_length, "the study's checks see to this"
    reach = _reach_without_noise(kind, classes) / name_pace(kind, classes, plan)
    # A record's gradient is as long as its features, unless it is clipped.
    gradient = settings.clip_norm if plan else settings.feature_length
    if task_kind(kind).labels_words and not plan:
        gradient = min(gradient, _PLAIN_TAGGING_IN_CLIP_NORMS * settings.clip_norm)
    reach /= settings.feature_length * gradient
    full_steps = sum(rate_factor(settings, step, steps) for step in range(1, steps + 1))
    return reach * (1 - settings.momentum) / full_steps
