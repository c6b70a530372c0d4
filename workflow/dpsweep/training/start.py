"""What is set before the first step: the centre of the features, and the embedded label names."""

import re
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dpsweep.gradients.segments import to_device
from dpsweep.models.network import Network
from dpsweep.privacy.mechanisms.mean import MEAN, noisy_mean
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness
from dpsweep.tasks.batch import input_batches
from dpsweep.tasks.corpus import sentence_inputs
from dpsweep.tasks.inputs import Records, gather_ranges
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.device import Runtime
from dpsweep.training.features import Feed

_BETWEEN_WORDS = re.compile(r"[_\-./:]+|(?<=[a-z])(?=[A-Z])")
_LONGEST_NAME = 32
_RECORDS_AT_ONCE = 1024


@torch.no_grad()
def record_means(network: Network, feed: Feed, records: Records, chosen: np.ndarray) -> Tensor:
    """Average the unit features of each `chosen` record with the weights of its loss, to [chosen, size]."""
    assert network.scaling is not None
    members, owners = records.members[gather_ranges(records.bounds, chosen)], np.empty(len(feed.inputs), dtype=np.int64)
    owners[members] = np.repeat(np.arange(len(chosen)), np.diff(records.bounds)[chosen])
    means = network.scaling.centre.new_zeros(len(chosen), len(network.scaling.centre))
    for indices in input_batches(members, feed.rows, feed.runtime.tokens):
        batch = feed.batch(indices, records.example_shares)
        with feed.runtime.autocast():
            features, inputs = network.labelled_features(batch)
        rows, weights = to_device(owners[indices], means.device)[inputs.owner], batch.weights[inputs.owner]
        units = network.scaling.unit(features)
        means.index_add_(0, rows, units * weights[:, None].to(units.dtype))
    return means


def centre(network: Network, feed: Feed, records: Records, plan: PrivacyPlan | None, randomness: Randomness) -> None:
    """Centre on the noisy mean, or without privacy on the exact one. The network's logits stay as they are."""
    assert network.scaling is not None
    parts, head = np.array_split(np.arange(len(records)), len(records) // _RECORDS_AT_ONCE + 1), network.plain_head()
    means = (feed.runtime.within_memory(partial(record_means, network, feed, records, part)) for part in parts)
    if plan is None:
        network.scaling.centre_on(torch.stack([part.sum(0) for part in means]).sum(0) / len(records))
    elif mechanism := plan.named(MEAN):
        network.scaling.centre_on(noisy_mean(means, plan.records, mechanism, randomness, network.scaling.sizes))
    network.set_plain_head(head)


@torch.no_grad()
def embedded_names(
    network: Network, labels: list[str], tokenizer: Tokenizer, max_length: int, runtime: Runtime
) -> Tensor:
    """Embed each name as a sentence, such as 'card arrival' for `card_arrival`. No data is read."""
    texts = [_BETWEEN_WORDS.sub(" ", label) for label in labels]
    prefix = tokenizer.prefix if network.form == "mixed" else ()
    feed = Feed(sentence_inputs(texts, tokenizer, min(max_length, _LONGEST_NAME), prefix), runtime)
    vectors = torch.empty_like(network.head.weight)
    for indices in input_batches(np.arange(len(labels)), feed.rows, runtime.tokens):
        features, inputs = network.labelled_features(feed.batch(indices))
        vectors[to_device(indices, runtime.device)] = inputs.sum(features[:, : vectors.shape[1]])
    return vectors
