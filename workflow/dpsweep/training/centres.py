"""A generator often strays from its label. So it writes more texts than are needed, and the most typical are kept.

What is typical follows from one noisy sum for each label. Choosing by it reads no private row, and costs no budget.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file

from dpsweep.files import read_json
from dpsweep.models.architecture import stored_architecture
from dpsweep.models.backbones import assemble
from dpsweep.models.backbones.base import Backbone
from dpsweep.models.store import Pretrained
from dpsweep.privacy.mechanisms.centres import CENTRES, label_centres
from dpsweep.provenance import required
from dpsweep.tasks.corpus import sentence_inputs
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.device import Runtime
from dpsweep.training.pooling import pool
from dpsweep.training.terms import Terms

CANDIDATES_FOR_A_ROW = 2
_FOLDER, _WEIGHTS, _SUMS = "centres", "centres.safetensors", "label_centres"
_LENGTH = 256


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def _embedded(texts: Sequence[str], encoder: Backbone, described: Path, runtime: Runtime) -> np.ndarray:
    shape = encoder.shape
    inputs = sentence_inputs(texts, Tokenizer(described), min(_LENGTH, shape.max_length or _LENGTH))
    return _unit(pool(encoder.to(runtime.device), inputs, [shape.layers], runtime)[0][shape.layers])


def most_typical(vectors: np.ndarray, labels: np.ndarray, centres: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Mark `wanted[label]` rows of each label: those that are nearer to its centre than to any other by the most."""
    cosines, own = vectors @ _unit(centres).T, labels[:, None] == np.arange(len(centres))
    margins = cosines[own] - np.where(own, -1, cosines).max(axis=1)
    return pd.Series(margins).groupby(labels).rank(method="first", ascending=False).to_numpy() <= wanted[labels]


@dataclass(frozen=True)
class Centres:
    """They lie in a `folder` with their encoder, so that a run or an export needs nothing else to choose rows."""

    folder: Path

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        return cls(folder) if (folder / _FOLDER).is_dir() else None

    def measure(
        self, rows: pd.DataFrame, owners: np.ndarray, terms: Terms, pretrained: Pretrained, runtime: Runtime
    ) -> None:
        mechanism = terms.guarantee.plan.named(CENTRES) if terms.guarantee else None
        assert mechanism or not terms.guarantee, "a private run sums only with noise"
        vectors = _embedded(rows["text"].tolist(), pretrained.encoder()[0], pretrained.folder, runtime)
        sums = label_centres(vectors, rows["label"].tolist(), owners, terms.task.labels, mechanism, terms.randomness)
        save_file(load_file(pretrained.weights_file()) | {_SUMS: torch.from_numpy(sums)}, self.folder / _WEIGHTS)
        self._describe(pretrained.folder)

    def _describe(self, described: Path) -> None:
        (self.folder / _FOLDER).mkdir(exist_ok=True)
        for name in ("model.json", "tokenizer.json"):
            shutil.copyfile(described / name, self.folder / _FOLDER / name)

    def copy_to(self, folder: Path) -> None:
        shutil.copyfile(required(self.folder / _WEIGHTS), folder / _WEIGHTS)
        Centres(folder)._describe(self.folder / _FOLDER)

    def choose(self, rows: pd.DataFrame, wanted: Sequence[str], labels: list[str], runtime: Runtime) -> pd.DataFrame:
        """Keep one of `rows` for each label in `wanted`, as far as there are any. `labels` are the model's."""
        described, known = self.folder / _FOLDER, pd.Index(labels)
        shape = stored_architecture(read_json(described / "model.json")["architecture"])
        encoder, beside = assemble(shape, load_file(required(self.folder / _WEIGHTS)), self.folder)
        vectors = _embedded(rows["text"].tolist(), encoder, described, runtime)
        counts = np.bincount(known.get_indexer(pd.Index(wanted)), minlength=len(known))
        return rows[most_typical(vectors, known.get_indexer(rows["label"]), beside[_SUMS].numpy(), counts)]
