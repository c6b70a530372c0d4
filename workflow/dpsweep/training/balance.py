"""After the last step, the head's biases are shifted by a tally of the training labels."""

import numpy as np
import torch
from scipy.sparse import csr_array

from dpsweep.models.network import Network
from dpsweep.privacy.mechanisms.classes import CLASSES, noisy_tally
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness
from dpsweep.tasks.base import TaskKind
from dpsweep.tasks.inputs import Records
from dpsweep.training.features import Feed
from dpsweep.training.predict import logits_and_losses


@torch.no_grad()
def balance(
    network: Network, task: TaskKind, feed: Feed, records: Records, plan: PrivacyPlan | None, randomness: Randomness
) -> None:
    """An input counts in its record's tally as it does in that record's loss."""
    inputs = feed.inputs

    def logits() -> list[np.ndarray]:
        return feed.runtime.within_memory(lambda: logits_and_losses(network, feed))[0]

    weights = (inputs.weights * records.example_shares)[records.members]
    by_record = csr_array((weights, records.members, records.bounds), shape=(len(records), len(inputs)))
    tallies = by_record @ task.label_tallies(inputs, logits)
    if plan is None:
        shift = task.balancing_shift(tallies.sum(axis=0), 0.0)
    else:
        mechanism = plan.named(CLASSES)
        assert mechanism, "a private run counts only with noise"
        shift = task.balancing_shift(noisy_tally(tallies, mechanism, randomness), mechanism.deviation)
    network.head.bias.add_(torch.as_tensor(shift).to(network.head.bias))
