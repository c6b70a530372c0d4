"""This readout gives one row of logits for a whole text or pair of texts, from the vectors of `models/reader.py`."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dpsweep.gradients.segments import Segments
from dpsweep.gradients.tape import Tape
from dpsweep.models.backbones.base import Weights, under
from dpsweep.models.contract import Contract
from dpsweep.models.dropout import Dropout
from dpsweep.models.mixed_head import Mixed
from dpsweep.models.reader import Reader
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.inputs import Inputs

# With many classes there are few records for each, and they differ in what the texts are about.
_CLASSES_FOR_A_SHARE = 8
_TYPICAL_DISTANCE = 1.2  # Between two vectors of length 1.


class MixedText(Mixed):
    """An input holds all windows of an example. With `pairs: apart`, those of its second text have odd `parts`."""

    per_input = True

    def blocks(self, above: Weights, outputs: int, settings: Training) -> tuple[Sequence[int], Sequence[float]]:
        self.reader, self.apart = Reader(self.encoder, under(above, "reader")), settings.pairs == "apart"
        self.onnx_inputs = ("of_second_text",) * self.apart
        sentence, middle, letters = self.reader.sizes
        if self.apart:
            return [sentence, sentence, middle, middle, middle, letters], [1, 1, 1, 1, 0.5, 0.5]
        return self.reader.sizes, [1 + outputs / _CLASSES_FOR_A_SHARE, 1, 1]

    @property
    def head_input(self) -> str:
        return f"mixed, {'apart' if self.apart else 'joint'}"

    def takes_over(self, head_input: str | None) -> bool:
        """A head on the mean of the last layer also fits, where that is the sentence vector."""
        plain = not (self.apart or self.reader.dense) and self.reader.contract.pooling == "mean"
        return head_input == self.head_input or (plain and head_input == "mean, unit length")

    def follow(self, contract: Contract) -> None:
        self.reader.contract = contract

    def _joined(self, sums: Tensor) -> Tensor:
        """`sums` has a row for each example's first text, and then one for its second."""
        first = self.reader.of_texts(sums[::2])
        if not self.apart:
            return torch.cat(first, 1)
        second = self.reader.of_texts(sums[1::2])
        # A difference keeps its length, which says how alike the two texts are.
        sentence, middle, letters = ((b - a) / _TYPICAL_DISTANCE for a, b in zip(first, second, strict=True))
        products = [F.normalize(first[block] * second[block]) for block in (0, 1)]
        return torch.cat([sentence.abs(), products[0], middle.abs(), products[1], middle, letters], 1)

    def frozen_bounds(self, inputs: Inputs) -> np.ndarray:
        return np.arange(len(inputs) + 1)

    @property
    def frozen_width(self) -> int:
        return len(self.scaling.centre)

    @torch.no_grad()
    def frozen_features(self, batch: Batch) -> Tensor:
        windows, owners, parts = batch.by_part()
        sums = self.reader.sums(self.encoder, windows, 2 * owners + parts % 2, 2 * batch.tokens.count)
        with torch.autocast(sums.device.type, enabled=False):
            return self._joined(sums)

    def onnx_features(self, layers: Sequence[Tensor], given: Mapping[str, Tensor]) -> Tensor:
        rows = self.reader.of_windows(
            given["input_ids"], given["attention_mask"], layers[self.reader.middle], layers[-1]
        )
        second = given["of_second_text"].to(rows.dtype) if self.apart else 0 * rows[:, 0]
        return self._joined(torch.stack([1 - second, second]) @ rows)

    def features(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        return self.frozen_features(batch) if batch.features is None else batch.features

    def forward(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        return self.head_logits(batch, tape)

    def labelled_features(self, batch: Batch) -> tuple[Tensor, Segments]:
        return self.features(batch, Tape(), Dropout()), Segments(np.ones_like(batch.indices), batch.tokens.device)

    def rows_to_decode(self, logits: Tensor, batch: Batch) -> tuple[Tensor, np.ndarray]:
        return logits, np.ones_like(batch.indices)


READOUT = MixedText
