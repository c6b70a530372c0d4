"""Predictions and losses on a split."""

import numpy as np
import pandas as pd
import torch

from dpsweep.gradients.tape import Tape
from dpsweep.models.dropout import Dropout
from dpsweep.models.network import Network
from dpsweep.progress import Progress
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import input_batches
from dpsweep.tasks.losses import at_targets, target_losses
from dpsweep.tasks.split import Split
from dpsweep.training.features import Feed


@torch.no_grad()
def logits_and_losses(network: Network, feed: Feed) -> tuple[list[np.ndarray], np.ndarray]:
    """Each input's logits (at its targets, or for spans at every token), and each example's loss."""
    inputs, runtime, readout = feed.inputs, feed.runtime, network.readout
    rows = np.diff(inputs.token_bounds if readout == "span" else inputs.target_bounds)
    logits: dict[int, np.ndarray] = {}
    losses = np.zeros(len(inputs))
    progress = Progress("predicting: input", len(inputs), whole_job=False)
    for indices in input_batches(np.arange(len(inputs)), feed.rows, runtime.tokens):
        batch = feed.batch(indices)
        with runtime.autocast():
            output = network(batch, Tape(), Dropout())
        each = target_losses(readout, output, batch).cpu().numpy()
        losses[indices] = np.bincount(batch.target_inputs.cpu().numpy(), each, len(indices))
        kept = output if readout == "span" else at_targets(readout, output, batch)
        parts = np.split(kept.float().cpu().numpy(), np.cumsum(rows[indices])[:-1])
        logits.update(zip(indices.tolist(), parts, strict=True))
        progress.reach(len(logits))
    return [logits[index] for index in range(len(inputs))], np.add.reduceat(losses, inputs.example_bounds[:-1])


def predict(network: Network, feed: Feed, split: Split, settings: Training) -> pd.DataFrame:
    logits, losses = feed.runtime.within_memory(lambda: logits_and_losses(network, feed))
    predictions = split.task.decode(split.examples, feed.inputs, logits, settings)
    certainty = split.task.certainty(split.examples, feed.inputs, logits, settings)
    return split.examples[["id", "language"]].assign(prediction=predictions, loss=losses, **certainty)
