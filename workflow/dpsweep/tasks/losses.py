"""Each input's share of its example's loss. It depends on that input alone."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dpsweep.errors import UserError
from dpsweep.tasks.base import Readout
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.inputs import Input, Inputs

Losses = Callable[[Tensor, Batch], Tensor]


def cross_entropy(readout: Readout, logits: Tensor, batch: Batch) -> Tensor:
    """[inputs]: summed over each one's targets."""
    tokens = batch.tokens
    if readout == "span":
        log_probabilities = tokens.pad(logits).masked_fill(~tokens.mask[..., None], -torch.inf).log_softmax(1)
        losses = -log_probabilities[batch.target_inputs, batch.target_positions, batch.target_labels]
    else:
        losses = F.cross_entropy(at_targets(readout, logits, batch), batch.target_labels, reduction="none")
    return losses.new_zeros(tokens.count).index_add(0, batch.target_inputs, losses)


def at_targets(readout: Readout, logits: Tensor, batch: Batch) -> Tensor:
    if readout == "sequence":
        return logits[batch.target_inputs]
    return logits if readout == "next_token" else logits[batch.target_rows]


def check_losses_apart(losses: Losses, readout: Readout, outputs: int) -> None:
    """Refuse a loss that mixes inputs, as a contrastive one does: clipping would not bound what a record does."""
    positions = [0] if readout == "sequence" else [0, 1]
    labels = [[(first + each) % outputs for each in positions] for first in (0, 1, 1)]
    inputs = Inputs.of([[Input([0, 0], [0, 0], positions, each, 1.0)] for each in labels])
    logits = torch.randn(len(inputs), len(positions), outputs, generator=torch.Generator().manual_seed(0))

    def gradients(chosen: list[int]) -> Tensor:
        own = logits[chosen].flatten(0, 1).requires_grad_()
        found = losses(own, Batch.of(inputs, np.array(chosen), own.device))
        if found.shape != (len(chosen),):
            raise UserError(f"The task's `losses` must give one number for each input, not the shape {found.shape}.")
        return torch.autograd.grad(found.sum(), own)[0]

    with torch.enable_grad():
        alone = torch.cat([gradients([each]) for each in range(len(inputs))])
        if not torch.allclose(gradients(list(range(len(inputs)))), alone, rtol=1e-4, atol=1e-7):
            raise UserError(
                "In the task's `losses`, an input's loss depends on the others in its batch, so epsilon would not "
                "hold. Compute each from that input's logits and targets alone."
            )
