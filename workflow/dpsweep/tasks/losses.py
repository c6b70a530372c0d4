"""Each input's share of its example's loss. It depends on that input alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dpsweep.gradients.terms import wide
from dpsweep.tasks.base import Readout
from dpsweep.tasks.batch import Batch


def target_losses(readout: Readout, logits: Tensor, batch: Batch) -> Tensor:
    """The weighted cross-entropy of every target in the batch."""
    logits, tokens = wide(logits), batch.tokens
    if readout == "span":
        log_probabilities = tokens.pad(logits).masked_fill(~tokens.mask[..., None], -torch.inf).log_softmax(1)
        losses = -log_probabilities[batch.target_inputs, batch.target_positions, batch.target_labels]
    else:
        losses = F.cross_entropy(at_targets(readout, logits, batch), batch.target_labels, reduction="none")
    return losses * batch.target_weights.to(losses.dtype)


def at_targets(readout: Readout, logits: Tensor, batch: Batch) -> Tensor:
    if readout == "sequence":
        return logits[batch.target_inputs]
    return logits[batch.tokens.first[batch.target_inputs] + batch.target_positions]
