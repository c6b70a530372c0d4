"""AdamW, Adam and SGD on a gradient buffer, through torch's fused kernels.

torch's optimizer classes would add the import of its compiler, over a second, to every job.
"""

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from dpsweep.gradients.buffer import GradientBuffer
from dpsweep.study.settings import Training


class Optimizer:
    """`moments` is all of its state: the caller counts the steps."""

    def __init__(self, weights: list[Tensor], gradients: GradientBuffer, settings: Training) -> None:
        self._gradients, self._settings = gradients, settings
        count = int(settings.momentum > 0) if settings.optimizer == "sgd" else 2
        self.moments = [GradientBuffer(weights) for _ in range(count)]
        decay = settings.weight_decay
        if decay is None:
            decay = 0.01 if settings.optimizer == "adamw" else 0.0
        # As usual, biases and layer norms do not decay.
        matrices, vectors = ([each for each in weights if (each.ndim > 1) == wanted] for wanted in (True, False))
        self._groups = [(matrices, decay), (vectors, 0.0)]

    @torch.no_grad()
    def update(self, step: int, rate: float) -> None:
        """The update of step `step`, counted from 1."""
        settings = self._settings
        for weights, decay in self._groups:
            gradients, *moments = ([each.of(weight) for weight in weights] for each in (self._gradients, *self.moments))
            if settings.optimizer == "sgd":
                velocities: list[Tensor | None] = list(moments[0]) if moments else []
                sgd(
                    weights,
                    gradients,
                    velocities,
                    fused=True,
                    lr=rate,
                    weight_decay=decay,
                    momentum=settings.momentum,
                    dampening=0.0,
                    nesterov=False,
                    maximize=False,
                )
                continue
            adam(
                weights,
                gradients,
                moments[0],
                moments[1],
                [],
                list(torch.full((len(weights),), step - 1.0, device=self._gradients.flat.device)),
                fused=True,
                decoupled_weight_decay=settings.optimizer == "adamw",
                lr=rate,
                weight_decay=decay,
                beta1=0.9,
                beta2=0.999,
                eps=settings.adam_epsilon,
                amsgrad=False,
                maximize=False,
            )
