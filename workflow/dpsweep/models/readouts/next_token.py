"""This readout predicts each next token, through a decoder's own output layer."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dpsweep.errors import UserError
from dpsweep.files import write_json
from dpsweep.gradients.tape import Tape
from dpsweep.models.backbones.base import Weights, under
from dpsweep.models.dropout import Dropout
from dpsweep.models.language_model import search_options
from dpsweep.models.network import Network
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.framing import end_ids


class NextToken(Network):
    """A row of logits is as wide as the vocabulary, so only the targets get one, and none is kept."""

    def add_head(
        self, above: Weights, outputs: int, strategy: str, settings: Training, generator: torch.Generator
    ) -> None:
        """The strategy `full` trains the output layer, and `head` an untied copy."""
        self.loaders = (self.encoder.language_model_class,)
        self.head = self.encoder.output_layer(under(above, "output"), tied=strategy != "head")
        self.head.requires_grad_(strategy in ("full", "head"))

    def check(self) -> None:
        if self.encoder.shape.has_two_sides and not any(weight.requires_grad for weight in self.encoder.parameters()):
            raise UserError("'head' is not offered for a model with an encoder and a decoder. Use 'lora' or 'last2'.")
        super().check()
        try:
            self.encoder.generates_padded(self.head)
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            family = self.encoder.shape.family
            raise UserError(
                f"transformers cannot generate with this {family} model: {error}. Choose another."
            ) from None

    def forward(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        x = self.features(batch, tape, dropout).index_select(0, batch.target_rows)
        return tape.over(batch.target_counts).linear(self.head, x)

    @classmethod
    def at_targets(cls, logits: Tensor, batch: Batch) -> Tensor:
        return logits

    def rows_to_decode(self, logits: Tensor, batch: Batch) -> tuple[Tensor, np.ndarray]:
        return logits.new_empty(0), np.zeros_like(batch.target_counts)

    def head_to_export(self) -> Weights:
        return {}

    def save_beside(self, folder: Path, settings: Training) -> None:
        """With these defaults, `generate` writes and stops as `dpsweep predict` does."""
        assert self.tokenizer is not None
        ends = end_ids(self.tokenizer)
        ids = {"eos_token_id": ends, "pad_token_id": ends[0]}
        ids |= dict(zip(("decoder_start_token_id", "forced_bos_token_id"), self.tokenizer.decoder_start, strict=False))
        search = search_options(settings.beams) | {"max_new_tokens": settings.max_new_tokens}
        write_json(folder / "generation_config.json", ids | search)


READOUT = NextToken
