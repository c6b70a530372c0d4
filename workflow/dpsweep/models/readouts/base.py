"""What the readouts with a new linear head share: the optional BiLSTM, the scaling and the label names."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from dpsweep.gradients.tape import Tape
from dpsweep.models.architecture import WORD_VECTORS
from dpsweep.models.backbones.base import Linear, Weights, initialise
from dpsweep.models.dropout import Dropout
from dpsweep.models.head import LabelNames, Scaling
from dpsweep.models.lstm import BiLSTM
from dpsweep.models.network import Network
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import Batch


class LinearReadout(Network):
    """A linear head reads each row of `features`, which by default is a token's last state."""

    drops_features: ClassVar[bool] = True

    def add_head(
        self, above: Weights, outputs: int, strategy: str, settings: Training, generator: torch.Generator
    ) -> None:
        shape = self.encoder.shape
        size = shape.hidden_size
        if strategy == "lstm-head" or shape.family == WORD_VECTORS:
            self.lstm = BiLSTM(size, settings.lstm_size, shape.dropout, generator)
        else:
            self.add_pooling(above, strategy, settings, generator)
        self.head = Linear(2 * settings.lstm_size if self.lstm else size, outputs)
        initialise(self.head, shape.initializer_range, generator)
        if settings.head_start != "random":
            nn.init.zeros_(self.head.weight)
        if settings.feature_length:
            self.scaling = Scaling(size, settings.feature_length, None if self.pooling else self.encoder.typical_length)
        if settings.head_start == "labels":
            self.names = LabelNames(size, outputs)

    def add_pooling(self, above: Weights, strategy: str, settings: Training, generator: torch.Generator) -> None:
        """Add what stands between the backbone and the head, where that is no BiLSTM."""

    @property
    def head_input(self) -> str:
        if self.lstm is not None:
            return "lstm"
        return f"{self.pooling}, unit length" if self.pooling and self.scaling else self.pooling or "tokens"

    def features(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        x = self.states(batch, tape, dropout)
        return x if self.lstm is None else self.lstm(x, batch.tokens, tape, dropout)

    def forward(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        x, likeness = batch.for_head or self._for_head(batch, tape, dropout)
        logits = tape.linear(self.head, x, self.per_input, fixed=batch.for_head is not None)
        return logits if self.names is None else logits + self.names(likeness, tape, self.per_input)

    def _for_head(self, batch: Batch, tape: Tape, dropout: Dropout) -> tuple[Tensor, Tensor | None]:
        x, rate = self.features(batch, tape, dropout), self.encoder.shape.dropout if self.drops_features else 0
        if self.scaling is not None:
            x = self.scaling(x)
        x = dropout.rows(x, rate, self.per_input)
        made = x, None if self.names is None else self.names.likeness(x)
        if batch.features is not None and torch.is_grad_enabled() and not (x.requires_grad or rate):
            batch.for_head, batch.features = made, None
        return made
