"""The output of frozen layers, computed once and shared by all runs through a memory-mapped file.

Text can be recovered from it, so the files are owner-only and live in the cache, never with the results.
"""

import logging
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from dpsweep.code_digest import code_digest
from dpsweep.files import hash_file, hash_value, is_intact, sealed
from dpsweep.gradients.segments import to_device
from dpsweep.lease import lease
from dpsweep.models.network import Network
from dpsweep.models.store import Pretrained
from dpsweep.progress import Progress
from dpsweep.study.model import Compute
from dpsweep.tasks.batch import Batch, input_batches
from dpsweep.tasks.inputs import FILE_NAME, Inputs, gather_ranges
from dpsweep.training.device import Runtime

_log = logging.getLogger("dpsweep")


@dataclass
class Feed:
    """A split's inputs as micro-batches, with their cached features if there are any."""

    inputs: Inputs
    runtime: Runtime
    features: np.ndarray | None = None
    feature_bounds: np.ndarray | None = None

    @classmethod
    def open(cls, folder: Path, network: Network, pretrained: Pretrained, runtime: Runtime, compute: Compute) -> Self:
        inputs = Inputs.load(folder)
        if not network.cut:  # The embeddings alone cost less to compute than to read.
            return cls(inputs, runtime)
        bounds, shape = feature_bounds(inputs, network), network.encoder.shape
        model = [
            pretrained.description,
            code_digest("dpsweep.models.network.Network"),
            network.cut,
            network.frozen_pooling,
        ]
        key = hash_value([hash_file(folder / FILE_NAME), model, runtime.precision])
        path = compute.cache_dir / "features" / f"{key}.float32"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        size = int(bounds[-1]) * shape.hidden_size * 4
        with lease(path.with_suffix(".lease")):
            for abandoned in path.parent.glob(f".{path.name}.*"):
                abandoned.unlink()
            if not is_intact(path):
                path.unlink(missing_ok=True)
                if not _has_room(path.parent, size, compute.feature_cache_gb * 1e9):
                    _log.info(f"no room for {size / 1e9:.2g} GB in {path.parent}: frozen layers are recomputed")
                    return cls(inputs, runtime)
                runtime.within_memory(lambda: _write(path, size, inputs, bounds, network, runtime))
            return cls(inputs, runtime, np.memmap(path, np.float32, "r").reshape(-1, shape.hidden_size), bounds)

    @cached_property
    def rows(self) -> np.ndarray:
        """What each input takes of a micro-batch: its tokens, or one row if it is pooled and cached."""
        return self.inputs.lengths if self.feature_bounds is None else np.diff(self.feature_bounds)

    def batch(self, indices: np.ndarray, shares: np.ndarray | None = None) -> Batch:
        batch = Batch.of(self.inputs, indices, self.runtime.device, shares)
        if self.features is not None and self.feature_bounds is not None:
            rows = np.asarray(self.features[gather_ranges(self.feature_bounds, indices)])
            batch.features = to_device(rows, self.runtime.device)
        return batch


def feature_bounds(inputs: Inputs, network: Network) -> np.ndarray:
    return np.arange(len(inputs) + 1) if network.frozen_pooling else inputs.token_bounds


def _has_room(folder: Path, size: int, limit: float) -> bool:
    used = 0
    for entry in folder.iterdir():
        try:
            used += entry.stat().st_size
        except FileNotFoundError:  # Another job has just renamed it.
            continue
    return used + size <= limit and size < shutil.disk_usage(folder).free / 2


def _write(path: Path, size: int, inputs: Inputs, bounds: np.ndarray, network: Network, runtime: Runtime) -> None:
    progress, done = Progress("caching frozen layers: input", len(inputs), whole_job=False), 0
    with sealed(path) as temporary:
        temporary.touch(mode=0o600)
        with temporary.open("r+b") as file:
            file.truncate(size)
            for indices in input_batches(np.arange(len(inputs)), inputs.lengths, runtime.tokens):
                with runtime.autocast():
                    features = network.frozen_features(Batch.of(inputs, indices, runtime.device))
                rows = features.float().cpu().numpy()
                parts = np.split(rows, np.cumsum(bounds[indices + 1] - bounds[indices])[:-1])
                for index, part in zip(indices, parts, strict=True):
                    file.seek(int(bounds[index]) * rows[0].nbytes)
                    file.write(part.tobytes())
                done += len(indices)
                progress.reach(done)
