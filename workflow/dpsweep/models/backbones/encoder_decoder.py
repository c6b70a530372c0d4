"""A model of transformers with an encoder and a decoder, such as T5 or BART, as a backbone that generates.

An input holds the encoder's tokens with the type id 0, and then the decoder's with 1. The layers count on from the
encoder's into the decoder's.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dpsweep.errors import UserError
from dpsweep.gradients.tape import Tape
from dpsweep.models.architecture import Architecture, StockArchitecture
from dpsweep.models.backbones.base import Weights, under
from dpsweep.models.backbones.stock import Stock
from dpsweep.models.blocks import find_blocks
from dpsweep.models.checkpoints import their_class
from dpsweep.models.dropout import Dropout
from dpsweep.models.hooks import Hooks
from dpsweep.tasks.batch import Batch

# With one token on a side, its positions could not be told from those that a layer computes between tokens.
_LEAST_WIDTH = 2


class _TwoSidedHooks(Hooks):
    """Each side takes the corner of a mask that is drawn for the whole input, so its masks are that input's own."""

    def dropped(self, x: Tensor, p: float) -> Tensor:
        if len(x) != self.inputs or x.ndim not in (3, 4):
            return x
        if x.ndim == 3:
            return x * self.dropout.padded_rows(x.new_ones(len(x), self.length, x.shape[2]), p)[:, : x.shape[1]]
        masks = self.dropout.padded_weights(x.new_ones(*x.shape[:2], self.length, self.length), p)
        return x * masks[..., : x.shape[2], : x.shape[3]]


class EncoderDecoder(Stock):
    language_model_class = "AutoModelForSeq2SeqLM"
    causal = False

    def __init__(self, shape: StockArchitecture, dropout: float | None = None) -> None:
        super().__init__(shape, dropout)
        model, table = self.model, self.model.get_input_embeddings()
        self._blocks = [*find_blocks(model.encoder), *find_blocks(model.decoder)]
        for side in (model.encoder, model.decoder):  # Both use the one table, which is saved and trained once.
            del side.embed_tokens
            vars(side)["embed_tokens"] = table
        # The first T5 scales what its output layer reads.
        self._scale = shape.hidden_size**-0.5 if getattr(model.config, "scale_decoder_outputs", False) else 1.0

    @classmethod
    def runs(cls, shape: Architecture) -> bool:
        return shape.has_two_sides

    @property
    def predicts_tokens(self) -> bool:
        return True

    def _arguments(self, batch: Batch) -> dict[str, Tensor]:
        given: dict[str, Tensor] = {}
        for side, prefix in enumerate(("", "decoder_")):
            own = batch.type_ids == side
            lengths = torch.bincount(batch.tokens.owner[own], minlength=batch.tokens.count)
            mask = torch.arange(max(int(lengths.max()), _LEAST_WIDTH), device=own.device) < lengths[:, None]
            ids = torch.full_like(mask, self.shape.padding_id or 0, dtype=torch.long)
            given |= {
                f"{prefix}input_ids": ids.masked_scatter(mask, batch.token_ids[own]),
                f"{prefix}attention_mask": mask.long(),
            }
        return given

    def _sides(self, batch: Batch, given: dict[str, Tensor]) -> Tensor:
        """Give a row for each token, from the side that read it."""
        output = self.model(**given, use_cache=False, return_dict=True)
        states = torch.cat([output.encoder_last_hidden_state, output.last_hidden_state * self._scale], 1)
        return states[torch.cat([given["attention_mask"], given["decoder_attention_mask"]], 1).bool()]

    def _output(self, batch: Batch) -> Tensor:
        return batch.tokens.pad(self._sides(batch, self._arguments(batch)))

    def states(
        self, batch: Batch, tape: Tape | None, dropout: Dropout, start: tuple[int, Tensor] | None, deepest: int
    ) -> Tensor:
        if deepest < self.shape.layers:
            self.hidden_states(batch, deepest)
        if tape is not None:
            tape.follow(self.parameters())
        if self.model.training != dropout.active:
            self.model.train(dropout.active)
        given, tokens = self._arguments(batch), batch.tokens
        with _TwoSidedHooks(tape, dropout, tokens.count, tokens.longest, self._shared) as hooks:
            hooks.positions = {given["input_ids"].shape[1], given["decoder_input_ids"].shape[1]}
            return self._sides(batch, given)

    def hidden_states(self, batch: Batch, deepest: int) -> Iterator[Tensor]:
        raise UserError("The layers of a model with both an encoder and a decoder cannot be analysed one by one.")

    def _probe(self) -> Batch:
        """Both sides differ in length between the inputs."""
        batch = super()._probe()
        read = torch.tensor([2, 1, 4], device=batch.tokens.device)
        return replace(batch, type_ids=(batch.tokens.position >= read[batch.tokens.owner]).long())

    def train_above(self, layer: int) -> None:
        """No pass can start from a layer's output, so there is no cut."""
        super().train_above(layer)

    def _starts_at(self, layer: int) -> bool:
        return False

    @torch.no_grad()
    def _our_logits_and_theirs(self, language_model: Any) -> tuple[Tensor, Tensor]:
        batch, layer = self._probe(), language_model.get_output_embeddings()
        given = self._arguments(batch)
        ours = F.linear(self._sides(batch, given)[batch.type_ids == 1], layer.weight, layer.bias)
        return ours, language_model(**given).logits[given["decoder_attention_mask"].bool()]

    def generates_padded(self, head: nn.Linear) -> bool:
        """`check` shows that the encoder's padding changes nothing. This shows that it generates at all."""
        self.generate(
            head, {"input_ids": self._probe().token_ids[None]}, {"max_new_tokens": 2, "decoder_start_token_id": 0}
        )
        return True

    @torch.no_grad()
    def their_model(self, loader: str, config: Any, weights: Weights) -> Any | None:
        own, theirs = under(weights, "encoder.model"), their_class(loader).from_config(config, dtype=torch.float32)
        theirs.base_model.load_state_dict(own, strict=False)
        if not weights["head.weight"].is_set_to(self.model.get_input_embeddings().weight):
            theirs.get_output_embeddings().weight = nn.Parameter(weights["head.weight"].clone())
        if hasattr(config, "scale_decoder_outputs"):  # T5 reads from this key whether to scale.
            theirs.config.tie_word_embeddings = config.scale_decoder_outputs
        return theirs


BACKBONE = EncoderDecoder
