"""This readout gives a label to each word, from the mean of its subwords and from those of its two neighbours."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dpsweep.gradients.segments import Segments
from dpsweep.gradients.tape import Tape
from dpsweep.gradients.terms import wide
from dpsweep.models.backbones.base import Weights
from dpsweep.models.dropout import Dropout
from dpsweep.models.mixed_head import Mixed
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.inputs import Inputs


def _with_neighbours(words: Tensor) -> Tensor:
    """Put the word before and the word after beside each of [inputs, words, size]. Past the ends there are zeros."""
    framed = F.pad(words, (0, 0, 1, 1))
    return torch.cat([words, framed[:, :-2], framed[:, 2:]], 2)


def _words(states: Tensor, word_ids: Tensor, count: int | Tensor) -> Tensor:
    members = word_ids[:, None] == torch.arange(count, device=word_ids.device)[:, None]  # type: ignore[arg-type]
    return F.normalize(members.to(states.dtype) @ F.normalize(states, dim=2), dim=2)


class MixedWords(Mixed):
    """A token's `parts` is the number of its word in the input, or -1 for a special token."""

    onnx_inputs = ("word_ids",)

    def blocks(self, above: Weights, outputs: int, settings: Training) -> tuple[Sequence[int], Sequence[float]]:
        return [self.encoder.shape.hidden_size] * 3, [1, 0.5, 0.25]

    @property
    def head_input(self) -> str:
        return "mixed words"

    def frozen_bounds(self, inputs: Inputs) -> np.ndarray:
        return inputs.target_bounds

    @torch.no_grad()
    def frozen_features(self, batch: Batch) -> Tensor:
        states = wide(deque(self.encoder.hidden_states(batch, self.encoder.shape.layers), maxlen=1).pop())
        tokens, words = batch.tokens, batch.targets
        # The name of a label, and an audit's blank record, are one word.
        parts = torch.zeros_like(batch.token_ids) if batch.parts is None else batch.parts
        word_ids = tokens.pad(parts).masked_fill(~tokens.mask, -1)
        with torch.autocast(states.device.type, enabled=False):
            return words.unpad(_words(tokens.pad(states), word_ids, words.longest))

    def onnx_features(self, layers: Sequence[Tensor], given: Mapping[str, Tensor]) -> Tensor:
        return _with_neighbours(_words(layers[-1], given["word_ids"], given["word_ids"].max() + 1))

    def features(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        words, own = batch.targets, self.frozen_features(batch) if batch.features is None else batch.features
        return words.unpad(_with_neighbours(words.without_padding(words.pad(own))))

    def forward(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        """A word's logits stand in the row of its first subword, as the task's loss expects."""
        logits = self.head_logits(batch, tape.over(batch.target_counts))
        return logits.new_zeros(batch.tokens.rows, logits.shape[1]).index_copy(0, batch.target_rows, logits)

    def labelled_features(self, batch: Batch) -> tuple[Tensor, Segments]:
        return self.features(batch, Tape(), Dropout()), batch.targets

    def rows_to_decode(self, logits: Tensor, batch: Batch) -> tuple[Tensor, np.ndarray]:
        return logits[batch.target_rows], batch.target_counts


READOUT = MixedWords
