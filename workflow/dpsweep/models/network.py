"""An encoder with a task's head, and the strategies that choose which of its weights are trained."""

from collections import deque
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dpsweep.errors import UserError
from dpsweep.gradients.tape import Tape
from dpsweep.models.architecture import WORD_VECTORS
from dpsweep.models.dropout import Dropout
from dpsweep.models.encoder import ACTIVATE, Adapter, Encoder, Linear, initialise
from dpsweep.models.lstm import BiLSTM
from dpsweep.study.settings import Training, top_layers
from dpsweep.tasks.base import Readout
from dpsweep.tasks.batch import Batch


class Network(nn.Module):
    """`cut` is the deepest layer whose output never changes (0: the embeddings), or None if there is none.

    Layers up to the cut run without dropout, so their output can be cached. A sequence is read, as in
    transformers, from its first token through a dense `pooler`: the pretrained one, or else a new, trained one.
    """

    def __init__(
        self,
        encoder: Encoder,
        pooler: Mapping[str, Tensor],
        readout: Readout,
        outputs: int,
        strategy: str,
        settings: Training,
        seed: int,
    ) -> None:
        super().__init__()
        shape, generator = encoder.shape, torch.Generator().manual_seed(seed)
        self.encoder, self.readout = encoder, readout
        self.lstm: BiLSTM | None = None
        self.pooler: Linear | None = None
        size = shape.hidden_size
        if strategy == "lstm-head" or shape.family == WORD_VECTORS:
            self.lstm = BiLSTM(size, settings.lstm_size, shape.dropout, generator)
        elif readout == "sequence":
            self.pooler = Linear(size, size)
            initialise(self.pooler, shape.initializer_range, generator)
            if pooler:
                self.pooler.load_state_dict(pooler)
                self.pooler.requires_grad_(strategy not in ("head", "bias", "lora"))
        self.head = Linear(2 * settings.lstm_size if self.lstm else size, outputs)
        initialise(self.head, shape.initializer_range, generator)
        self.cut = self._apply_strategy(strategy, settings.lora_rank, generator)

    def _apply_strategy(self, strategy: str, lora_rank: int, generator: torch.Generator) -> int | None:
        encoder, shape = self.encoder, self.encoder.shape
        encoder.requires_grad_(strategy == "full")
        if strategy == "bias":
            for name, parameter in self.named_parameters():
                parameter.requires_grad_(parameter.requires_grad or name.endswith(".bias"))
        if strategy == "lora":
            for layer in encoder.layers:
                for name in ("query", "value"):
                    adapter = Adapter(shape.hidden_size, lora_rank)
                    initialise(adapter.down, shape.hidden_size**-0.5, generator)
                    nn.init.zeros_(adapter.up.weight)
                    layer.get_submodule("adapters").add_module(name, adapter)
        if strategy in ("full", "bias", "lora"):
            return None
        trained = shape.layers if strategy == "encoder" else top_layers(strategy) or 0
        if trained > shape.layers:
            raise UserError(f"'{strategy}' needs {trained} layers, but the model has {shape.layers}.")
        for layer in list(encoder.layers)[shape.layers - trained :]:
            layer.requires_grad_(True)
        return shape.layers - trained

    @property
    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    @property
    def reads_first_token_only(self) -> bool:
        return self.pooler is not None and self.cut == len(self.encoder.layers)

    @torch.no_grad()
    def frozen_features(self, batch: Batch) -> Tensor:
        """What the trained part needs of the layers up to the cut."""
        x = deque(self.encoder.hidden_states(batch, self.cut or 0), maxlen=1).pop()
        return x[batch.tokens.first] if self.reads_first_token_only else x

    def forward(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        """Logits: a row per input for the readout `sequence`, else a row per token."""
        shape, tokens, per_input = self.encoder.shape, batch.tokens, self.readout == "sequence"
        if self.cut is None:
            x = self.encoder.embeddings(batch, tape, dropout)
        else:
            x = self.frozen_features(batch) if batch.features is None else batch.features
        for layer in list(self.encoder.layers)[self.cut :]:
            x = layer(x, tokens, tape, dropout)
        if self.lstm is not None:
            x = self.lstm(x, tokens, tape, dropout)
            x = self.lstm.final_states(x, tokens) if per_input else x
        elif self.pooler is not None:
            x = x if self.reads_first_token_only else x[tokens.first]
            x = ACTIVATE[shape.pooler_activation](tape.linear(self.pooler, x, per_input))
        if self.readout != "span":
            x = dropout.rows(x, shape.dropout, per_input)
        return tape.linear(self.head, x, per_input)
