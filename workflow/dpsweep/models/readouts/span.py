"""This readout scores each token as the start and as the end of an answer."""

from typing import Any

import torch
from torch import Tensor

from dpsweep.models.backbones.base import Weights, under
from dpsweep.models.readouts.base import LinearReadout
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import Batch


class Span(LinearReadout):
    drops_features = False
    loaders = ("AutoModelForQuestionAnswering", "AutoModel")

    def add_head(
        self, above: Weights, outputs: int, strategy: str, settings: Training, generator: torch.Generator
    ) -> None:
        super().add_head(above, outputs, strategy, settings, generator)
        if (pretrained := under(above, "span")) and self.lstm is None:
            self.head.load_state_dict(pretrained)

    @classmethod
    def target_losses(cls, logits: Tensor, batch: Batch) -> Tensor:
        """The softmax runs over an input's tokens."""
        padded = batch.tokens.pad(logits).masked_fill(~batch.tokens.mask[..., None], -torch.inf)
        return -padded.log_softmax(1)[batch.target_inputs, batch.target_positions, batch.target_labels]

    def their_labels(self, labels: list[str]) -> list[str]:
        return ["start", "end"]

    def their_logits(self, output: Any) -> Tensor:
        return torch.stack([output.start_logits, output.end_logits], -1)


READOUT = Span
