"""The output of frozen layers, computed once and shared by all runs through a memory-mapped file.

Text can be recovered from it, so the files are owner-only and live in the cache, never with the results.
"""

import logging
import mmap
import shutil
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np

from dpsweep.code_digest import code_digest
from dpsweep.files import hash_file, hash_value, is_intact
from dpsweep.gradients.segments import to_device
from dpsweep.models.network import Network
from dpsweep.models.store import Pretrained
from dpsweep.study.model import Compute
from dpsweep.tasks.batch import Batch, input_batches
from dpsweep.tasks.inputs import FILES, Inputs, gather_ranges
from dpsweep.training.device import Runtime
from dpsweep.training.shards import fill_together

_log = logging.getLogger("dpsweep")


@dataclass
class Feed:
    """A feed gives a split's inputs as micro-batches, with their cached features if there are any."""

    inputs: Inputs
    runtime: Runtime
    features: np.ndarray | None = None
    feature_bounds: np.ndarray | None = None

    @classmethod
    def open(cls, folder: Path, network: Network, pretrained: Pretrained, runtime: Runtime, compute: Compute) -> Self:
        inputs = network.inputs(folder)
        if not network.cut:  # The embeddings alone cost less to compute than to read.
            return cls(inputs, runtime)
        bounds, width = network.frozen_bounds(inputs), network.frozen_width
        model = [
            pretrained.description,
            *(code_digest(f"{type(part).__module__}.{type(part).__name__}") for part in (network, network.encoder)),
            network.cut,
            network.frozen_pooling,
            width,
        ]
        key = hash_value([hash_file(folder / FILES[network.form]), model, runtime.precision])
        path = compute.cache_dir / "features" / f"{key}.float32"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        size = int(bounds[-1]) * width * 4
        if not is_intact(path):
            if not _has_room(path.parent, size, compute.feature_cache_gb * 1e9):
                _log.info(f"no room for {size / 1e9:.2g} GB in {path.parent}: frozen layers are recomputed")
                return cls(inputs, runtime)
            fill_together(path, inputs.lengths, bounds, partial(_frozen_rows, inputs, network, runtime))
        return cls(inputs, runtime, np.memmap(path, np.float32, "r", shape=(int(bounds[-1]), width)), bounds)

    @cached_property
    def rows(self) -> np.ndarray:
        """An input takes a row of a micro-batch for each token, or for each row that is cached."""
        return self.inputs.lengths if self.feature_bounds is None else np.diff(self.feature_bounds)

    def batch(self, indices: np.ndarray, shares: np.ndarray | None = None) -> Batch:
        batch = Batch.of(self.inputs, indices, self.runtime.device, shares)
        if self.features is not None and self.feature_bounds is not None:
            rows = np.asarray(self.features[gather_ranges(self.feature_bounds, indices)])
            batch.features = to_device(rows, self.runtime.device)
            if isinstance(self.features.base, mmap.mmap):  # Pages that stay mapped would count as the job's memory.
                self.features.base.madvise(mmap.MADV_DONTNEED)
        return batch


def _has_room(folder: Path, size: int, limit: float) -> bool:
    used = 0
    for entry in folder.iterdir():
        try:
            used += entry.stat().st_size
        except FileNotFoundError:  # Another job has just renamed it.
            continue
    return used + size <= limit and size < shutil.disk_usage(folder).free / 3


def _frozen_rows(inputs: Inputs, network: Network, runtime: Runtime, longest_first: np.ndarray) -> np.ndarray:
    def compute() -> np.ndarray:
        with runtime.autocast():
            batches = input_batches(longest_first, inputs.lengths, runtime.tokens)
            parts = [network.frozen_features(Batch.of(inputs, rows, runtime.device)).float().cpu() for rows in batches]
        return np.concatenate([part.numpy() for part in parts])

    return runtime.within_memory(compute)
