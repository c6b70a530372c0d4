"""One optimizer step after another, the same way with and without privacy."""

import torch

from dpsweep.models.network import Network
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.privacy.sampling import poisson_sample, shuffled_sample
from dpsweep.randomness import Randomness
from dpsweep.study.settings import Training
from dpsweep.tasks.inputs import Records
from dpsweep.training.features import Feed
from dpsweep.training.gradient import Gradients
from dpsweep.training.schedule import rate_factor, total_steps


def make_optimizer(parameters: list[torch.nn.Parameter], settings: Training) -> torch.optim.Optimizer:
    decay = settings.weight_decay
    if decay is None:
        decay = 0.01 if settings.optimizer == "adamw" else 0.0
    groups = [  # As usual, biases and layer norms do not decay.
        {"params": [parameter for parameter in parameters if parameter.ndim > 1], "weight_decay": decay},
        {"params": [parameter for parameter in parameters if parameter.ndim == 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=settings.momentum, fused=True)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, eps=settings.adam_epsilon, fused=True)


class Trainer:
    """`step` counts the updates made: the one counter behind sampler, noise, schedule and accountant."""

    def __init__(
        self,
        network: Network,
        feed: Feed,
        records: Records,
        settings: Training,
        learning_rate: float,
        plan: PrivacyPlan | None,
        randomness: Randomness,
    ) -> None:
        self.network, self.settings, self.learning_rate, self.plan = network, settings, learning_rate, plan
        self.randomness = randomness
        self.steps = plan.steps if plan else total_steps(settings, len(records))
        self.step = 0
        self.gradients = Gradients(network, feed, records, randomness)
        parameters = list(network.trainable.values())
        for parameter in parameters:
            parameter.grad = self.gradients.total.of(parameter)
        self.optimizer = make_optimizer(parameters, settings)

    def rate_at(self, step: int) -> float:
        return self.learning_rate * rate_factor(self.settings, step, self.steps)

    def advance(self) -> bool:
        """Make one update. False if a run without privacy has diverged; a private one never looks."""
        step, plan, gradients = self.step + 1, self.plan, self.gradients
        if step > self.steps:
            raise ValueError("all planned steps have been taken")
        retrying = gradients.feed.runtime.within_memory
        if plan is not None:
            sample = poisson_sample(plan, self.randomness, step)
            retrying(lambda: gradients.private(sample, step, plan))
        else:
            sample = shuffled_sample(len(gradients.records), self.settings.batch_size, self.randomness, self.step)
            if not retrying(lambda: gradients.plain(sample, step, self.settings.clip_norm)).isfinite():
                return False
        for group in self.optimizer.param_groups:
            group["lr"] = self.rate_at(step)
        self.optimizer.step()
        self.step = step
        return True
