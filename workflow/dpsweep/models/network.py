"""A network is a backbone under a head. Each readout is a subclass, which says how the head reads the backbone."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dpsweep.errors import UserError
from dpsweep.gradients.segments import Segments
from dpsweep.gradients.tape import Tape
from dpsweep.gradients.terms import wide
from dpsweep.models.backbones.base import Adapter, Backbone, Linear, Weights
from dpsweep.models.contract import Contract
from dpsweep.models.dropout import Dropout
from dpsweep.models.head import LabelNames, Scaling
from dpsweep.models.lstm import BiLSTM
from dpsweep.models.self_check import check_losses_apart
from dpsweep.study.settings import Training, top_layers
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.tokenizer import Tokenizer


class Usage(NamedTuple):
    """The card names the `library` that loads an export, if any does, and shows `text`, which is Markdown."""

    library: str | None
    text: str


class Network(nn.Module, ABC):
    """`cut` is the deepest layer whose output never changes (0: the embeddings), or None if there is none.

    Layers up to the cut run without dropout, so their output can be cached. `above` holds the pretrained weights that
    stand above the backbone. The defaults here are those of a readout with a row of logits for each token.
    """

    head: Linear
    per_input: ClassVar[bool] = False  # Whether the logits have one row for each input.
    form: ClassVar[str] = "last"  # The value of `features` for which its inputs are encoded.
    loaders: tuple[str, ...]  # transformers' classes that may hold its export, the best first.

    def __init__(
        self, encoder: Backbone, above: Weights, outputs: int, strategy: str, settings: Training, seed: int
    ) -> None:
        super().__init__()
        self.encoder, generator = encoder, torch.Generator().manual_seed(seed)
        self.losses: Callable[[Tensor, Batch], Tensor] = self.cross_entropy
        self.own_labels: Callable[[Inputs], Inputs] = lambda inputs: inputs
        self.tokenizer: Tokenizer | None = None  # To write what it generates.
        self.lstm: BiLSTM | None = None
        self.pooling: str | None = None
        self.pooler: Linear | None = None
        self.scaling: Scaling | None = None
        self.names: LabelNames | None = None
        self.has_bias = True
        self.add_head(above, outputs, strategy, settings, generator)
        self.cut = self._apply_strategy(strategy, settings.lora_rank, generator)
        if not self.has_bias:  # It stays zero, so that transformers can load the export.
            self.head.bias.requires_grad_(False)

    # How it reads the backbone.

    @abstractmethod
    def add_head(
        self, above: Weights, outputs: int, strategy: str, settings: Training, generator: torch.Generator
    ) -> None:
        """Build all that stands above the backbone."""

    @abstractmethod
    def forward(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        """Compute the logits."""

    @property
    def head_input(self) -> str | None:
        """A warm start's head carries over between networks for which this is the same, unless it is None."""
        return None

    def takes_over(self, head_input: str | None) -> bool:
        return head_input == self.head_input

    def follow(self, contract: Contract) -> None:
        """Read the backbone as its makers say, if this readout can."""

    def inputs(self, encoded: Path) -> Inputs:
        """Load a split in the form that this network reads, with its own numbers for the labels."""
        return self.own_labels(Inputs.load(encoded, self.form))

    def pool(self, states: Tensor, tokens: Segments) -> Tensor:
        """Make one vector of each input's states, in the way that `pooling` names."""
        raise NotImplementedError

    def features(self, batch: Batch, tape: Tape, dropout: Dropout) -> Tensor:
        """Compute what the head reads, before any scaling."""
        return self.states(batch, tape, dropout)

    def labelled_features(self, batch: Batch) -> tuple[Tensor, Segments]:
        """Give the rows of `features` that get a label, and the input of each."""
        return self.features(batch, Tape(), Dropout())[batch.target_rows], batch.targets

    @classmethod
    def at_targets(cls, logits: Tensor, batch: Batch) -> Tensor:
        return logits[batch.target_rows]

    @classmethod
    def target_losses(cls, logits: Tensor, batch: Batch) -> Tensor:
        return F.cross_entropy(cls.at_targets(logits, batch), batch.target_labels, reduction="none")

    @classmethod
    def cross_entropy(cls, logits: Tensor, batch: Batch) -> Tensor:
        """Sum the losses of each input's targets."""
        losses = cls.target_losses(logits, batch)
        return losses.new_zeros(batch.tokens.count).index_add(0, batch.target_inputs, losses)

    def rows_to_decode(self, logits: Tensor, batch: Batch) -> tuple[Tensor, np.ndarray]:
        """Give the rows of the logits from which a task predicts, and how many each input has."""
        return logits, batch.tokens.lengths

    # How it is exported.

    @property
    def exported_settings(self) -> dict[str, Any]:
        """With these, and the usual settings of prediction, a network is built that holds the `merged_weights`."""
        return {}

    def head_to_export(self) -> Weights:
        """`dpsweep predict` reads these beside the backbone, in whichever class that was saved."""
        return {name: weight for name, weight in self.merged_weights().items() if not name.startswith("encoder.")}

    def load_exported(self, above: Weights) -> None:
        self.load_state_dict(above, strict=False)

    def their_model(self, loader: str, config: Any) -> Any | None:
        """Build transformers' class `loader` with this network's weights, unless it cannot hold them."""
        return self.encoder.their_model(loader, config, self.merged_weights())

    def their_labels(self, labels: list[str]) -> list[str]:
        return labels

    def their_logits(self, output: Any) -> Tensor:
        return output.logits

    def save_beside(self, folder: Path, settings: Training) -> None:
        """Write any files that other libraries need beside those of transformers."""

    def usage(self, loader: str) -> Usage:
        code = [
            f"from transformers import {loader}, AutoTokenizer\n",
            "tokenizer = AutoTokenizer.from_pretrained(FOLDER)",
            f"model = {loader}.from_pretrained(FOLDER)",
        ]
        text = "\n".join(["With transformers alone:\n\n```python", *code, "```"])
        if loader == "AutoModel":
            text += "\n\nNo class of transformers has this head. Its weights are in `dpsweep/head.safetensors`."
        return Usage("transformers", text)

    # What all readouts share.

    def check(self) -> None:
        """Refuse, before any step, a model or a loss whose records cannot be clipped one by one."""
        self.encoder.check()
        check_losses_apart(self.losses, self.per_input, self.head.out_features)

    def weighted_losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """Compute each input's share of its record's loss."""
        losses = self.losses(wide(logits), batch)
        return losses * batch.weights.to(losses.dtype)

    def _apply_strategy(self, strategy: str, lora_rank: int, generator: torch.Generator) -> int | None:
        encoder, shape = self.encoder, self.encoder.shape
        encoder.requires_grad_(strategy == "full")
        if strategy == "bias":
            for name, parameter in self.named_parameters():
                parameter.requires_grad_(parameter.requires_grad or name.endswith(".bias"))
            if not any(parameter.requires_grad for parameter in encoder.parameters()):
                raise UserError(f"This {shape.family} model has no biases for 'bias' to train. Use 'lora'.")
        if strategy == "lora":
            encoder.add_adapters(lora_rank, generator)
        if strategy in ("full", "bias", "lora"):
            return None
        trained = shape.layers if strategy == "encoder" else top_layers(strategy) or 0
        if trained > shape.layers:
            raise UserError(f"'{strategy}' needs {trained} layers, but the model has {shape.layers}.")
        return encoder.train_above(shape.layers - trained)

    @property
    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    @property
    def learnt(self) -> Weights:
        """A run changes the trained weights, and what is set before the first step."""
        own = {name: buffer for name, buffer in self.named_buffers() if not name.startswith("encoder.")}
        return {**self.trainable, **own}

    @torch.no_grad()
    def restore(self, learnt: Mapping[str, Tensor]) -> None:
        for name, tensor in self.learnt.items():
            tensor.copy_(learnt[name])

    @property
    def frozen_pooling(self) -> str | None:
        """If nothing below the pooling is trained, the frozen layers' output is one vector for each input."""
        return self.pooling if self.cut == self.encoder.shape.layers else None

    def frozen_bounds(self, inputs: Inputs) -> np.ndarray:
        """Say where each input's rows of `frozen_features` begin."""
        return np.arange(len(inputs) + 1) if self.frozen_pooling else inputs.token_bounds

    @property
    def frozen_width(self) -> int:
        return self.encoder.shape.hidden_size

    @torch.no_grad()
    def frozen_features(self, batch: Batch) -> Tensor:
        """Compute what the trained part needs of the layers up to the cut."""
        x = deque(self.encoder.hidden_states(batch, self.cut or 0), maxlen=1).pop()
        return self.pool(x, batch.tokens) if self.frozen_pooling else x

    def states(self, batch: Batch, tape: Tape, dropout: Dropout, deepest: int | None = None) -> Tensor:
        """Compute the output of layer `deepest`, by default the last. It must not lie below the cut."""
        start = None
        if self.cut is not None:
            start = self.cut, self.frozen_features(batch) if batch.features is None else batch.features
        return self.encoder.states(
            batch, tape, dropout, start, self.encoder.shape.layers if deepest is None else deepest
        )

    @torch.no_grad()
    def plain_head(self) -> Weights:
        """Fold the label names and the scaling into the head. Pooled features must still pass `Scaling.unit`."""
        head = self.head.state_dict()
        if self.names is not None:
            head["weight"] = head["weight"] + self.names.strength * self.names.vectors
        if (scaling := self.scaling) is not None:
            weight = head["weight"] * scaling.gain
            return {"weight": weight / (scaling.typical_length or 1), "bias": head["bias"] - weight @ scaling.centre}
        return head

    @torch.no_grad()
    def set_plain_head(self, head: Mapping[str, Tensor]) -> None:
        """Reverse `plain_head`, before any training."""
        weight, bias = head["weight"].to(self.head.weight), head["bias"].to(self.head.bias)
        if (scaling := self.scaling) is not None:
            weight = weight * (scaling.typical_length or 1)
            weight, bias = weight / scaling.gain, bias + weight @ scaling.centre
        self.head.load_state_dict({"weight": weight, "bias": bias})

    @torch.no_grad()
    def merged_weights(self) -> Weights:
        """Give the weights of an equal network with a plain head, and with each adapter added to its layer."""
        weights = {name: weight for name, weight in self.state_dict().items() if not name.startswith("names.")}
        for name, adapter in self.encoder.named_modules():
            if isinstance(adapter, Adapter):
                layer = name.replace(".adapters.", ".")
                del weights[f"encoder.{name}.up.weight"], weights[f"encoder.{name}.down.weight"]
                key = f"encoder.{layer}.weight"
                weights[key] = weights[key] + self.encoder.update_of(layer, adapter)
        return weights | {f"head.{kind}": weight for kind, weight in self.plain_head().items()}
