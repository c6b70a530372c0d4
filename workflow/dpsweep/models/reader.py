"""The frozen part between an encoder's layers and a mixed head: what it takes from each window of a text."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dpsweep.gradients.segments import to_device
from dpsweep.gradients.terms import wide
from dpsweep.models.backbones.base import Backbone, Linear, Weights
from dpsweep.models.contract import Contract
from dpsweep.models.letters import BUCKETS, LONGEST_SUBWORD, gram_counts
from dpsweep.tasks.batch import Batch, input_batches
from dpsweep.tasks.inputs import Inputs

READER = "reader.safetensors"  # Its weights lie beside the fetched model's description.
_TOKENS_IN_A_PASS = 4096  # A very long text takes several.


def _frozen(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor, requires_grad=False)


class Reader(nn.Module):
    """A text has three vectors: its sentence vector, the mean of a middle layer, and its character n-grams.

    The last layer knows best what a text is about, and the layer at two thirds of the depth how it is put. Both lose
    their `origin`, which is their mean on public sentences: for few records, a noisy mean alone is too rough.
    """

    def __init__(self, encoder: Backbone, weights: Weights) -> None:
        super().__init__()
        shape, self.contract = encoder.shape, Contract()
        self.middle, self.width = round(2 * shape.layers / 3), shape.hidden_size
        layers = [weights[name] for name in sorted(weights) if name.startswith("dense.") and name.endswith("weight")]
        self.dense = nn.ModuleList(Linear(weight.shape[1], len(weight)) for weight in layers)
        self.sizes = [len(layers[-1]) if layers else self.width, self.width, BUCKETS]
        self.origin = _frozen(torch.zeros(sum(self.sizes)))
        self.spellings = _frozen(torch.zeros(shape.vocabulary, LONGEST_SUBWORD, dtype=torch.int16))
        self.load_state_dict(weights, strict=False, assign=True)
        self.requires_grad_(False)

    def _pooled(self, states: Tensor, mask: Tensor) -> Tensor:
        if self.contract.pooling == "first":
            return states[:, 0]
        if self.contract.pooling == "last":
            return (states * (mask - F.pad(mask, (0, 1))[:, 1:])[..., None]).sum(1)
        mask = mask * (mask.cumsum(1) > self.contract.unpooled)
        if self.contract.pooling == "max":
            return states.masked_fill(mask[..., None] == 0, -1e9).amax(1)
        return (mask[:, None] @ states)[:, 0] / mask.sum(1, keepdim=True).clamp(min=1)

    def of_windows(self, ids: Tensor, mask: Tensor, middle: Tensor, last: Tensor) -> Tensor:
        """Give each padded window one row. The sum of a text's rows weighs its windows by their lengths."""
        letters, mask = gram_counts(self.spellings[ids].long() * mask[..., None]), mask.to(last.dtype)
        lengths = mask.sum(1, keepdim=True)
        return torch.cat([self._pooled(last, mask) * lengths, (mask[:, None] @ middle)[:, 0], letters, lengths], 1)

    def of_texts(self, summed: Tensor) -> list[Tensor]:
        """Make each text's three vectors, of length 1, from the sum of its windows' rows."""
        sentence, middle, letters, lengths = summed.split([self.width, self.width, BUCKETS, 1], 1)
        sentence = sentence / lengths.clamp(min=1)
        for layer, activation in zip(self.dense, self.contract.activations, strict=True):
            sentence = getattr(nn, activation)()(layer(sentence))
        vectors = zip((sentence, middle, letters.sign()), self.origin.split(self.sizes), strict=True)
        return [F.normalize(F.normalize(vector) - origin) for vector, origin in vectors]

    @torch.no_grad()
    def sums(self, encoder: Backbone, windows: Inputs, texts: np.ndarray, count: int) -> Tensor:
        """Sum the rows of `windows` for each of `count` texts. `texts` says which text each window is from."""
        device = self.origin.device
        sums = self.origin.new_zeros(count, 2 * self.width + BUCKETS + 1)
        for indices in input_batches(np.arange(len(windows)), windows.lengths, _TOKENS_IN_A_PASS):
            batch = Batch.of(windows, indices, device)
            states, tokens = list(encoder.hidden_states(batch, encoder.shape.layers)), batch.tokens
            layers = (tokens.pad(wide(states[layer])) for layer in (self.middle, -1))
            with torch.autocast(device.type, enabled=False):
                rows = self.of_windows(tokens.pad(batch.token_ids), tokens.mask.long(), *layers)
            sums.index_add_(0, to_device(texts[indices], device), rows)
        return sums
