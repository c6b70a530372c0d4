"""A backbone is the pretrained model below the head. It says how it is fetched, run, trained and exported."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from dpsweep.errors import UserError
from dpsweep.gradients.tape import Tape
from dpsweep.models.architecture import Architecture
from dpsweep.models.dropout import Dropout
from dpsweep.tasks.batch import Batch

Weights = dict[str, Tensor]


def under(weights: Weights, module: str) -> Weights:
    """Pick the weights of one module, with the names that they have inside it."""
    prefix = f"{module}."
    return {name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)}


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """Weights are loaded, or drawn from the run's seed."""


class Adapter(nn.Module):
    """This is a low-rank update `up @ down` to a frozen linear layer (Hu et al. 2022). It starts at zero."""

    def __init__(self, inputs: int, outputs: int, rank: int, generator: torch.Generator) -> None:
        super().__init__()
        self.down, self.up = Linear(inputs, rank, bias=False), Linear(rank, outputs, bias=False)
        initialise(self.down, inputs**-0.5, generator)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        return tape.linear(self.up, tape.linear(self.down, x))


class Backbone(nn.Module, ABC):
    """Layer 0 is the embeddings. States have a row for each token, without padding.

    A new backbone has its weights unset. `dropout` replaces the model's own rates.
    """

    one_at_a_time = False  # Whether its per-record gradients take a pass for each record.
    pads = False  # Whether its layers compute on padding.
    language_model_class = ""  # The class of transformers that generates with it, if any does.
    needs_special_tokens = False  # Whether the tokenizer must put them around every text.

    def __init__(self, shape: Architecture, dropout: float | None = None) -> None:
        super().__init__()
        self.shape = shape if dropout is None else replace(shape, dropout=dropout, attention_dropout=dropout)

    @classmethod
    @abstractmethod
    def runs(cls, shape: Architecture) -> bool: ...

    @classmethod
    @abstractmethod
    def fetch(cls, name: str, revision: str | None, shape: Any, layers: int) -> tuple[Architecture, Weights]:
        """Read and check a checkpoint. Return its lowest `layers`, with any `pooler` or `output` layer above them."""

    @classmethod
    @abstractmethod
    def made_up(cls, shape: Any) -> Self:
        """Build it quickly with any finite weights, to time it."""

    @property
    def causal(self) -> bool:
        """A token of a causal model sees only those before it."""
        return False

    @property
    def sequence_head(self) -> tuple[bool, bool]:
        """Say whether transformers' classifier for this family has a dense layer before its last, and a bias."""
        return True, True

    @property
    @abstractmethod
    def typical_length(self) -> float:
        """The typical length of an output vector depends on no data."""

    @abstractmethod
    def layer_of(self, name: str) -> int:
        """Give the lowest layer that uses a weight."""

    @abstractmethod
    def train_above(self, layer: int) -> int | None:
        """Unfreeze the layers above `layer`. Return the highest one from whose frozen output a pass can start."""

    @abstractmethod
    def add_adapters(self, rank: int, generator: torch.Generator) -> None:
        """Adapt the query and value projections. The adapter of a layer `parent.name` is `parent.adapters.name`."""

    def update_of(self, layer: str, adapter: Adapter) -> Tensor:
        """Compute what `adapter` adds to the weight of `layer`."""
        return adapter.up.weight @ adapter.down.weight

    @abstractmethod
    def hidden_states(self, batch: Batch, deepest: int) -> Iterator[Tensor]:
        """Yield the output of each layer up to `deepest`, without dropout."""

    @abstractmethod
    def states(
        self, batch: Batch, tape: Tape, dropout: Dropout, start: tuple[int, Tensor] | None, deepest: int
    ) -> Tensor:
        """Compute the output of layer `deepest`: from the tokens, or from a lower layer and its output."""

    @abstractmethod
    def randomise(self) -> None:
        """Give it the weights that it might have had before its pretraining."""

    def check(self) -> None:
        """Refuse, before any step, what cannot be clipped exactly."""

    def output_layer(self, own: Weights, tied: bool) -> Linear:
        """Build the pretrained layer that predicts the next token, from its `own` weights or from the embeddings."""
        raise UserError(
            f"This {self.shape.family} model does not predict the next token by one pretrained linear layer, so it "
            "cannot be trained to generate. Choose a decoder such as distilbert/distilgpt2."
        )

    def generate(self, head: nn.Linear, given: dict[str, Tensor], options: dict[str, Any]) -> Any:
        """Call transformers' `generate` on these weights, under the output layer `head`."""
        raise NotImplementedError

    def generates_padded(self, head: nn.Linear) -> bool:
        """Say whether it writes the same after a prompt that is padded."""
        return False

    @abstractmethod
    def their_config(self, name: str, revision: str | None) -> Any:
        """Give transformers' configuration for an export of this backbone, which was fetched from `name`."""

    @abstractmethod
    def their_model(self, loader: str, config: Any, weights: Weights) -> Any | None:
        """Build transformers' class `loader` with a network's merged `weights`, unless it cannot hold them."""

    def their_mean_classifier(self, config: Any, weights: Weights) -> Any | None:
        """Build a stock classifier whose head reads the mean of the tokens at unit length, if there is a way."""
        return None

    @classmethod
    @abstractmethod
    def exported_weights(cls, folder: Path, loader: str) -> Weights:
        """Read back what `their_model` saved in `folder`, under the names that `fetch` gives."""


@torch.no_grad()
def initialise(module: nn.Module, deviation: float, generator: torch.Generator) -> None:
    """Draw the weights as BERT's were drawn before its pretraining."""
    for part in module.modules():
        if isinstance(part, nn.LayerNorm):
            part.reset_parameters()
        elif isinstance(part, nn.Linear | nn.Embedding):
            part.weight.normal_(0.0, deviation, generator=generator)
            if isinstance(part, nn.Linear) and part.bias is not None:
                part.bias.zero_()
            if isinstance(part, nn.Embedding) and part.padding_idx is not None:
                part.weight[part.padding_idx] = 0
