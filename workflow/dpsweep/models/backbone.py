"""What a network needs of the pretrained model below its head."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from dpsweep.gradients.tape import Tape
from dpsweep.models.architecture import Architecture
from dpsweep.models.dropout import Dropout
from dpsweep.tasks.batch import Batch


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """Weights are loaded, or drawn from the run's seed."""


class Adapter(nn.Module):
    """A low-rank update `up @ down` to a frozen linear layer (Hu et al. 2022). It starts at zero."""

    def __init__(self, inputs: int, outputs: int, rank: int, generator: torch.Generator) -> None:
        super().__init__()
        self.down, self.up = Linear(inputs, rank, bias=False), Linear(rank, outputs, bias=False)
        initialise(self.down, inputs**-0.5, generator)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        return tape.linear(self.up, tape.linear(self.down, x))


class Backbone(nn.Module, ABC):
    """Layer 0 is the embeddings. States have a row for each token, without padding."""

    shape: Architecture
    # Whether its per-record gradients take a pass for each record.
    one_at_a_time = False
    # Whether its layers compute on padding.
    pads = False

    @property
    def causal(self) -> bool:
        """Whether a token sees only those before it."""
        return False

    @property
    def sequence_head(self) -> tuple[bool, bool]:
        """Whether transformers' classifier for this family has a dense layer before its last, and a bias."""
        return True, True

    @property
    @abstractmethod
    def typical_length(self) -> float:
        """Of an output vector. It depends on no data."""

    @abstractmethod
    def layer_of(self, name: str) -> int:
        """The lowest layer that uses a weight."""

    @abstractmethod
    def train_above(self, layer: int) -> int | None:
        """Unfreeze the layers above `layer`. Returns the highest one from whose frozen output a pass can start."""

    @abstractmethod
    def add_adapters(self, rank: int, generator: torch.Generator) -> None:
        """To the query and value projections. That of a layer `parent.name` is `parent.adapters.name`."""

    @abstractmethod
    def hidden_states(self, batch: Batch, deepest: int) -> Iterator[Tensor]:
        """The output of each layer up to `deepest`, without dropout."""

    @abstractmethod
    def states(
        self, batch: Batch, tape: Tape, dropout: Dropout, start: tuple[int, Tensor] | None, deepest: int
    ) -> Tensor:
        """The output of layer `deepest`: from the tokens, or from a lower layer and its output."""

    @abstractmethod
    def randomise(self) -> None:
        """Give it the weights that it might have had before its pretraining."""

    def check(self) -> None:
        """Refuse, before any step, what cannot be clipped exactly."""

    def continuations(self, prompts: Tensor, choose: Callable[[Tensor], Tensor], most: int, end_id: int) -> Tensor:
        """Of a decoder: up to `most` ids after each of the prompts, which have one length. A state chooses each."""
        raise NotImplementedError

    def update_of(self, layer: str, adapter: Adapter) -> Tensor:
        """What `adapter` adds to the weight of `layer`."""
        return adapter.up.weight @ adapter.down.weight


@torch.no_grad()
def initialise(module: nn.Module, deviation: float, generator: torch.Generator) -> None:
    """As BERT was initialised before its pretraining."""
    for part in module.modules():
        if isinstance(part, nn.LayerNorm):
            part.reset_parameters()
        elif isinstance(part, nn.Linear | nn.Embedding):
            part.weight.normal_(0.0, deviation, generator=generator)
            if isinstance(part, nn.Linear) and part.bias is not None:
                part.bias.zero_()
            if isinstance(part, nn.Embedding) and part.padding_idx is not None:
                part.weight[part.padding_idx] = 0
