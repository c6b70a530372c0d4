"""What `auto` stands for. It follows from public quantities alone: the strategy, records, classes and noise.

docs/concepts/defaults.md gives the reasons for these numbers, and how near they come to the best of a grid.
"""

import math
from typing import Any

from dpsweep.registry import task_kind
from dpsweep.study.settings import HEAD_SETTINGS, StatedTraining, Training, top_layers

# These three are part of a run's settings: with other values, finished secret runs would no longer be recognised.
_HEAD_STEPS = 100
_HEAD_MOMENTUM = 0.6
_HEAD_ADAM_RATE = 5e-2
# AdamW's learning rate with privacy, and without. Those of the encoder's matrices are for 100 steps.
_ENCODER_RATES = {"lora": (1e-2, 3e-3), "last": (3e-3, 1e-3), "full": (2e-3, 3e-4)}
# A model that generates has no new head, so its adapters have more to learn.
_GENERATING_RATES = _ENCODER_RATES | {"lora": (1.6e-2, 3e-3)}
_OTHER_RATES = (3e-3, 1e-3)
_FOR_LABEL_COUNTS = 0.02  # Of the budget.


def for_strategy(stated: StatedTraining, kind: str, strategy: str, bilstm: bool) -> StatedTraining:
    """Reset the keys that do not apply, and fill in all that is automatic and does not depend on the data."""
    unread = HEAD_SETTINGS if bilstm or strategy == "lstm-head" else task_kind(kind).unread
    changes: dict[str, Any] = {key: Training.model_fields[key].default for key in unread}
    changes["label_counts"] = (stated.label_counts or _FOR_LABEL_COUNTS) * task_kind(kind).draws_labels
    changes["label_centres"] = stated.label_centres * task_kind(kind).draws_labels
    scaled = stated.feature_length and "feature_length" not in unread
    linear = strategy == "head" and scaled
    if stated.optimizer == "auto":
        descent = {"optimizer": "sgd", "momentum": _HEAD_MOMENTUM, "schedule": "constant"}
        changes |= descent if linear else {"optimizer": "adamw"}
    if strategy != "head":
        changes |= {"features": "last", "pairs": "joint"}
    if strategy in ("head", "lstm-head"):
        changes["head_learning_rate"] = None  # There the study's learning rates are the head's.
    elif stated.optimizer == "auto" and scaled:
        # At the encoder's rate, a head on features this short would hardly leave its start.
        changes["head_learning_rate"] = stated.head_learning_rate or _HEAD_ADAM_RATE
    if linear and stated.batch_size == "auto":
        changes["batch_size"] = "full"
    if linear and stated.steps == "auto":
        changes["steps"] = _HEAD_STEPS
    return stated.model_copy(update=changes)


def for_records(stated: StatedTraining, records: int) -> Training:
    """`stated` comes from `for_strategy`."""
    # A large batch drowns less in the noise; about a quarter of the records still leaves enough steps.
    sizes = {"full": records, "auto": min(records, max(64, min(1024, 2 ** (records.bit_length() - 3))))}
    batch_size = sizes[stated.batch_size] if isinstance(stated.batch_size, str) else stated.batch_size
    steps = max(100, math.ceil(10 * records / batch_size)) if stated.steps == "auto" else stated.steps
    return Training.model_validate(stated.model_dump() | {"batch_size": batch_size, "steps": steps})


def adam_rate(strategy: str, steps: int, private: bool, generates: bool = False) -> float:
    rates = _GENERATING_RATES if generates else _ENCODER_RATES
    family = "last" if top_layers(strategy) else {"encoder": "full"}.get(strategy, strategy)
    if family not in rates:
        return _OTHER_RATES[not private]
    # Noise walks a pretrained weight away by the rate times the root of the steps, which this holds constant.
    return rates[family][not private] * math.sqrt(100 / max(steps, 100))
