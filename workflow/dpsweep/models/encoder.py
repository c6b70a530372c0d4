"""A faster backbone for the BERT-like families, over packed tokens. `convert` checks it against transformers."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dpsweep.gradients.segments import Segments
from dpsweep.gradients.tape import Tape
from dpsweep.gradients.terms import wide
from dpsweep.models.architecture import Architecture
from dpsweep.models.attention import attend
from dpsweep.models.backbone import Adapter, Backbone, Linear, initialise
from dpsweep.models.dropout import Dropout
from dpsweep.tasks.batch import Batch

ACTIVATE: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "tanh": torch.tanh,
}


def _table(rows: int, width: int, padding_id: int | None = None) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False, padding_idx=padding_id)


class Embeddings(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, size = shape, shape.embedding_size
        self.words = _table(shape.vocabulary, size, shape.padding_id)
        if shape.positions:
            self.positions = _table(shape.positions, size, shape.padding_id if shape.positions_follow_padding else None)
            self.norm = nn.LayerNorm(size, shape.layer_norm_eps)
        if shape.token_types:
            self.types = _table(shape.token_types, size)
        if size != shape.hidden_size:
            self.project = Linear(size, shape.hidden_size)

    def forward(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        shape = self.shape
        x = tape.embedding(self.words, batch.token_ids)
        if shape.token_types:
            x = x + tape.embedding(self.types, batch.type_ids.clamp(max=shape.token_types - 1))
        if shape.positions:
            x = tape.layer_norm(self.norm, x + tape.embedding(self.positions, self._position_ids(batch)))
        x = dropout.rows(x, shape.dropout)
        return tape.linear(self.project, x) if shape.embedding_size != shape.hidden_size else x

    def _position_ids(self, batch: Batch) -> Tensor:
        tokens, padding_id = batch.tokens, self.shape.padding_id or 0
        if not self.shape.positions_follow_padding:
            return tokens.position
        counted = batch.token_ids != padding_id
        return tokens.unpad(tokens.pad(counted).cumsum(1)) * counted + padding_id


class Layer(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, size = shape, shape.hidden_size
        self.query, self.key, self.value, self.merge = (Linear(size, size) for _ in range(4))
        self.attention_norm = nn.LayerNorm(size, shape.layer_norm_eps)
        self.expand, self.contract = (Linear(size, shape.intermediate_size), Linear(shape.intermediate_size, size))
        self.output_norm = nn.LayerNorm(size, shape.layer_norm_eps)
        self.adapters = nn.ModuleDict()

    def forward(self, x: Tensor, tokens: Segments, tape: Tape, dropout: Dropout) -> Tensor:
        shape = self.shape
        projected = tape.side_by_side([self.query, self.key, self.value], x)
        if self.adapters:
            query, value = (self.adapters[name](x, tape) for name in ("query", "value"))
            projected = projected + torch.cat([query, torch.zeros_like(query), value], 1)
        attended = attend(projected.unflatten(1, (3, shape.heads, -1)), tokens, dropout, shape.attention_dropout)
        update = tape.linear(self.merge, attended)
        if shape.family != "distilbert":
            update = dropout.rows(update, shape.dropout)
        x = tape.layer_norm(self.attention_norm, x + update)
        update = tape.linear(self.contract, ACTIVATE[shape.activation](tape.linear(self.expand, x)))
        return tape.layer_norm(self.output_norm, x + dropout.rows(update, shape.dropout))


class Encoder(Backbone):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.embeddings = Embeddings(shape)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))

    @property
    def typical_length(self) -> float:
        """As the last layer norm sets it."""
        norm = self.layers[-1].get_submodule("output_norm") if len(self.layers) else self.embeddings.norm
        return float(torch.cat([weight.detach() for weight in norm.parameters()]).norm())

    def layer_of(self, name: str) -> int:
        return int(name.split(".")[1]) + 1 if name.startswith("layers.") else 0

    def train_above(self, layer: int) -> int:
        for each in list(self.layers)[layer:]:
            each.requires_grad_(True)
        return layer

    def add_adapters(self, rank: int, generator: torch.Generator) -> None:
        size = self.shape.hidden_size
        for layer in self.layers:
            for name in ("query", "value"):
                layer.get_submodule("adapters").add_module(name, Adapter(size, size, rank, generator))

    def randomise(self) -> None:
        initialise(self, self.shape.initializer_range, torch.Generator().manual_seed(0))

    def states(
        self, batch: Batch, tape: Tape, dropout: Dropout, start: tuple[int, Tensor] | None, deepest: int
    ) -> Tensor:
        first, x = start or (0, self.embeddings(batch, tape, dropout))
        for layer in list(self.layers)[first:deepest]:
            x = layer(x, batch.tokens, tape, dropout)
        return x

    def hidden_states(self, batch: Batch, deepest: int) -> Iterator[Tensor]:
        tape, dropout = Tape(), Dropout()
        x = self.embeddings(batch, tape, dropout)
        yield x
        for layer in list(self.layers)[:deepest]:
            x = layer(x, batch.tokens, tape, dropout)
            yield x


def pooled(x: Tensor, tokens: Segments, pooling: str) -> Tensor:
    """One vector for each input: that of its first or last token, or the mean over all, special tokens included."""
    if pooling != "mean":
        return x[tokens.first if pooling == "first" else tokens.last]
    return tokens.sum(wide(x)) / (tokens.last - tokens.first + 1)[:, None]
