"""Predictions and losses on a split."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from dpsweep.gradients.tape import Tape
from dpsweep.models.dropout import Dropout
from dpsweep.models.network import Network
from dpsweep.progress import Progress
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import input_batches
from dpsweep.tasks.split import Split
from dpsweep.training.features import Feed
from dpsweep.training.writing import Decoding, last_prompts, write_after


@torch.no_grad()
def logits_and_losses(network: Network, feed: Feed) -> tuple[list[np.ndarray], np.ndarray]:
    """Give each input's rows of logits that its task decodes, and each example's loss."""
    inputs, runtime = feed.inputs, feed.runtime
    logits: dict[int, np.ndarray] = {}
    losses, progress = np.zeros(len(inputs)), Progress("predicting: input", len(inputs), whole_job=False)
    for indices in input_batches(np.arange(len(inputs)), feed.rows, runtime.tokens):
        batch = feed.batch(indices)
        with runtime.autocast():
            output = network(batch, Tape(), Dropout())
        losses[indices] = network.weighted_losses(output, batch).cpu().numpy()
        rows, counts = network.rows_to_decode(output, batch)
        parts = np.split(rows.float().cpu().numpy(), np.cumsum(counts)[:-1])
        logits.update(zip(indices.tolist(), parts, strict=True))
        progress.reach(len(logits))
    return [logits[index] for index in sorted(logits)], np.add.reduceat(losses, inputs.example_bounds[:-1])


def _written(network: Network, feed: Feed, split: Split, decoding: Decoding) -> list[str]:
    chosen = split.task.to_generate(split.examples)
    texts = write_after(network, last_prompts(feed.inputs, chosen), decoding, feed.runtime)
    written = dict(zip(chosen.tolist(), texts, strict=True))
    return [written.get(row, "") for row in range(len(split.examples))]


def predicted_columns(
    network: Network, feed: Feed, split: Split, settings: Training, decoding: Decoding | None
) -> dict[str, Any]:
    """Without a `decoding`, a model that generates gives only its losses."""
    task, examples = split.task, split.examples
    logits, losses = feed.runtime.within_memory(lambda: logits_and_losses(network, feed))
    outputs: Any = logits
    if task.generates:
        outputs = _written(network, feed, split, decoding) if decoding else [None] * len(examples)
    predictions = task.decode(examples, feed.inputs, outputs, settings)
    columns = {"prediction": predictions, "loss": losses, **task.certainty(examples, feed.inputs, outputs, settings)}
    if not (has_loss := np.minimum.reduceat(feed.inputs.weights, feed.inputs.example_bounds[:-1]) > 0).all():
        # The model lacks a label of these examples, so they count for nothing in a mean loss.
        columns["tokens"] = task.loss_weights(examples) * has_loss
    return columns


def predict(network: Network, feed: Feed, split: Split, settings: Training, writes: bool = True) -> pd.DataFrame:
    decoding = Decoding.of(settings) if writes else None
    return split.examples[["id", "language"]].assign(**predicted_columns(network, feed, split, settings, decoding))
