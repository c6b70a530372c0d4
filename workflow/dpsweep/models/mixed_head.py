"""What the mixed readouts share: a linear head on several frozen vectors, with a trained share for each."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dpsweep.gradients.tape import Tape
from dpsweep.models.backbones.base import Linear, Weights, under
from dpsweep.models.dropout import Dropout
from dpsweep.models.head import BlockScaling, LabelNames
from dpsweep.models.network import Network
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import Batch

# The shares are few, so noise hardly moves them, and they may learn faster than the head.
_PACE_OF_SHARES = 3.0


class Mixed(Network):
    """The features are blocks, side by side. The shares add up to 1, so no choice of them lengthens a gradient.

    `head` reads the first block and has the biases. No class of transformers holds such a head, so it is exported as
    ONNX: `onnx_logits` computes the same from padded inputs.
    """

    form, loaders = "mixed", ()
    scaling: BlockScaling  # type: ignore[assignment]
    onnx_inputs: tuple[str, ...]

    @abstractmethod
    def blocks(self, above: Weights, outputs: int, settings: Training) -> tuple[Sequence[int], Sequence[float]]:
        """Give the blocks' sizes, and the proportions in which their shares start."""

    @abstractmethod
    def onnx_features(self, layers: Sequence[Tensor], given: Mapping[str, Tensor]) -> Tensor:
        """Compute the features from the padded output of each layer, and the `onnx_inputs`."""

    def add_head(
        self, above: Weights, outputs: int, strategy: str, settings: Training, generator: torch.Generator
    ) -> None:
        assert strategy == "head" and settings.feature_length, "the study's checks see to this"
        sizes, proportions = self.blocks(above, outputs, settings)
        self.head = Linear(sizes[0], outputs)
        self.others = nn.ModuleList(Linear(size, outputs, bias=False) for size in sizes[1:])
        self.gates = nn.Parameter(torch.zeros(len(sizes)))
        for weight in (self.head.bias, *self._weights):
            nn.init.zeros_(weight)
        self.scaling = BlockScaling(sizes, proportions, settings.feature_length)
        if settings.head_start == "labels" and settings.pairs == "joint":
            self.names = LabelNames(sizes[0], outputs)

    @property
    def _weights(self) -> list[Any]:
        return [layer.weight for layer in (self.head, *self.others)]

    def _amplitudes(self, gates: Tensor) -> Tensor:
        return (0.5 * (_PACE_OF_SHARES * gates + self.scaling.shares.log()).log_softmax(-1)).exp()

    def head_logits(self, batch: Batch, tape: Tape) -> Tensor:
        """Give one row for each row of `features`, which `tape` must count."""
        made = batch.for_head
        if made is None:
            blocks = self.scaling.blocks(self.features(batch, tape, Dropout()))
            made = blocks, None if self.names is None else self.names.likeness(blocks[0])
        if batch.features is not None and torch.is_grad_enabled():
            batch.for_head, batch.features = made, None
        (blocks, likeness), fixed = made, batch.for_head is not None
        ones, rows = blocks[0].new_ones(len(blocks[0]), 1), {"per_input": self.per_input}
        amplitudes = self._amplitudes(tape.scaled(self.gates, ones.expand(-1, len(blocks)), **rows))
        logits = tape.scaled(self.head.bias, ones.expand(-1, self.head.out_features), **rows)
        for weight, block, amplitude in zip(self._weights, blocks, amplitudes.split(1, 1), strict=True):
            logits = logits.addcmul(amplitude, tape.affine(weight, None, block, fixed=fixed, **rows))
        return logits if self.names is None else logits + self.names(likeness, tape, self.per_input)

    def _factors(self) -> Tensor:
        """Give what each feature is multiplied by, once it has lost its centre."""
        return self.scaling.spread(self._amplitudes(self.gates) * self.scaling.gain)

    @torch.no_grad()
    def plain_head(self) -> Weights:
        """Fold the shares, the label names and the scaling into one layer on the `features`."""
        weight = torch.cat(self._weights, 1) * self._factors()
        if self.names is not None:
            weight[:, : self.head.in_features] += self.names.strength * self.names.vectors * self.scaling.gain[0]
        return {"weight": weight, "bias": self.head.bias - weight @ self.scaling.centre}

    @torch.no_grad()
    def set_plain_head(self, head: Mapping[str, Tensor]) -> None:
        """A narrower head reads the first blocks alone."""
        weight = head["weight"].to(self.head.weight)
        weight = nn.functional.pad(weight, (0, len(self.scaling.centre) - weight.shape[1]))
        self.head.bias.copy_(head["bias"].to(weight) + weight @ self.scaling.centre)
        for own, part in zip(self._weights, (weight / self._factors()).split(self.scaling.sizes, 1), strict=True):
            own.copy_(part)

    def merged_weights(self) -> Weights:
        return {
            name: part for name, part in super().merged_weights().items() if not name.startswith(("others", "gates"))
        }

    @property
    def exported_settings(self) -> dict[str, Any]:
        return {"feature_length": self.scaling.length}

    def load_exported(self, above: Weights) -> None:
        self.set_plain_head(under(above, "head"))
