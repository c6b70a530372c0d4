"""Loading a pinned model, and saving and loading the weights that a run trained."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import nn

from dpsweep.errors import UserError
from dpsweep.files import atomic, hash_once, read_json
from dpsweep.models.architecture import stored_architecture
from dpsweep.models.backbones import assemble
from dpsweep.models.backbones.base import Backbone, Weights, under
from dpsweep.models.contract import Contract
from dpsweep.models.network import Network
from dpsweep.models.reader import READER
from dpsweep.models.readouts import readout_named
from dpsweep.models.source import ModelSource, weights_path
from dpsweep.provenance import required
from dpsweep.study.settings import Training
from dpsweep.tasks.base import TaskKind
from dpsweep.tasks.tokenizer import Tokenizer

WARM = "warm-start.safetensors"


@dataclass
class Pretrained:
    """`folder` is what `fetch_model` wrote for `source`, or what a warm start made of that."""

    folder: Path
    source: ModelSource
    cache_dir: Path

    @cached_property
    def description(self) -> dict[str, Any]:
        return read_json(self.folder / "model.json")

    def weights_file(self) -> Path:
        path = weights_path(self.cache_dir, self.description["weights"])
        if path.exists() and hash_once(path) != path.stem:
            path.unlink(missing_ok=True)
        if not path.exists():  # The cache may be emptied at any time.
            from dpsweep.models.fetch import fetch_model

            pinned = self.source.model_copy(update={"revision": self.description["revision"]})
            with tempfile.TemporaryDirectory() as scratch:
                fetch_model(source=pinned, cache_dir=self.cache_dir, out=Path(scratch))
        if not path.exists():
            raise UserError(f"'{pinned.name}' no longer has the weights it had. Delete {self.folder} to start anew.")
        return path

    @property
    def _warm(self) -> Weights:
        return load_file(required(self.folder / WARM)) if "warm_start" in self.description else {}

    def head_for(self, task: TaskKind, network: Network) -> Weights | None:
        """Take the task's labels from a warm start's head, if that has them all and reads the same features."""
        start = self.description.get("warm_start", {})
        # Version 0.2 stored just the rows for the private task's labels.
        rows = task.head_rows(start.get("labels", task.classes)) if network.takes_over(start.get("head")) else None
        return {part: weight[rows] for part, weight in under(self._warm, "head").items()} if rows else None

    def encoder(self, dropout: float | None = None) -> tuple[Backbone, Weights]:
        """Build the pretrained backbone, and give the weights that stand above it, such as a `pooler`."""
        reader = load_file(required(self.folder / READER)) if "reader" in self.description else {}
        weights = load_file(self.weights_file()) | reader | self._warm
        return assemble(stored_architecture(self.description["architecture"]), weights, self.folder, dropout)

    def network(self, task: TaskKind, strategy: str, settings: Training, seed: int) -> Network:
        network = network_for(task, *self.encoder(settings.dropout), strategy, settings, seed)
        network.follow(Contract(**self.description.get("contract", {})))
        if task.generates:
            network.tokenizer = Tokenizer(self.folder)
        if head := self.head_for(task, network):
            network.set_plain_head(head)
        return network


def network_for(
    task: TaskKind, backbone: Backbone, above: Weights, strategy: str, settings: Training, seed: int
) -> Network:
    network = readout_named(task.readout_for(settings))(backbone, above, task.outputs, strategy, settings, seed)
    network.losses, network.own_labels = task.losses, task.for_the_model
    if task.start_bias and network.head.bias.requires_grad:
        nn.init.constant_(network.head.bias, task.start_bias)
    return network


def save_trained(network: Network, path: Path) -> None:
    with atomic(path) as temporary:
        save_file({name: parameter.detach().cpu() for name, parameter in network.learnt.items()}, temporary)


def load_trained(network: Network, path: Path) -> None:
    weights = load_file(required(path))
    if weights.keys() != network.learnt.keys():
        raise ValueError(f"{path} does not hold the weights that this strategy trains")
    network.restore(weights)
