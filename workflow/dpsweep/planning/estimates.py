"""The disk and the memory that jobs will take, from the sizes of their models."""

import shutil
from collections import Counter
from dataclasses import dataclass, field
from math import comb
from pathlib import Path

from dpsweep.files import read_json
from dpsweep.models.architecture import Architecture
from dpsweep.planning.graph import Graph
from dpsweep.registry import task_kind
from dpsweep.study.grid import Cell
from dpsweep.study.settings import Training, top_layers
from dpsweep.sweep.setup import Setup

_BYTES = 4
_PROCESS_GB = 1.5
# Bytes for a word's subwords, their types and places, and its target.
_ENCODED_WORD = 24


def weight_counts(shape: Architecture, strategy: str, settings: Training) -> tuple[int, int]:
    """Give about how many weights the encoder has, and how many a run trains."""
    size, cells = shape.hidden_size, settings.lstm_size
    embeddings = (shape.vocabulary + shape.positions) * shape.embedding_size
    layer = 4 * size**2 + 2 * size * shape.intermediate_size + 9 * size + shape.intermediate_size
    trained = {
        "full": embeddings + shape.layers * layer,
        "encoder": shape.layers * layer,
        "bias": shape.layers * (7 * size + shape.intermediate_size),
        "lora": shape.layers * 4 * size * settings.lora_rank,
    }.get(strategy, (top_layers(strategy) or 0) * layer)
    lstm = 8 * cells * (size + 4 * cells) if strategy == "lstm-head" or not shape.layers else 0
    return embeddings + shape.layers * layer, trained + lstm + 32 * size


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e9:.2g} GB"


def _pair_sentences(setup: Setup, folder: str) -> int:
    """This is an upper bound, since a sentence that several pairs share is stored once."""
    corpus = setup.corpora.get(Path(folder).name)
    return 2 * comb(len(corpus.languages), 2) * corpus.sentences if corpus else 0


@dataclass
class Estimates:
    """`pending` holds the folders of the jobs that have yet to run.

    `disk` is the peak with one run at a time. Each further run at the same time adds up to `further_run` bytes.
    """

    graph: Graph
    pending: dict[str, str]
    disk: Counter[str] = field(default_factory=Counter)
    further_run: int = 0
    memory_mb: dict[str, int] = field(default_factory=dict)
    _counted: set[Path] = field(default_factory=set)

    def add(self, setup: Setup, shape: Architecture, evaluations: int, splits: dict[str, Path]) -> None:
        """`splits` are the prepared ones that are at hand, in the results or aside."""
        self._add_data(setup, splits)
        vector, layers = (
            _BYTES * shape.hidden_size,
            setup.settings.compression.layers if setup.settings.compression else (),
        )
        vectors = vector * len(layers) * sum(_pair_sentences(setup, corpus) for corpus in setup.analysed.values())
        curve = vector * (evaluations + 1) * _pair_sentences(setup, "curve")
        baselines = (f"baselines/{setup.name}_{weights}/represent" for weights in ("pretrained", "random"))
        self.disk["sentence vectors"] += vectors * sum(folder in self.pending for folder in baselines)
        for cell in setup.cells:
            counts = (weight_counts(shape, cell.strategy, settings) for settings in setup.stated.trainings.values())
            total, trained = max(counts)
            self._add_disk(setup, cell, trained, vectors, curve)
            activations = 25 * shape.hidden_size * max(shape.layers, 2) * 4096
            # A training job also holds a gradient and Adam's two moments, and a copy while it saves.
            for stage in (rule.stage for rule in self.graph.rules.values() if rule.stage.estimated):
                weights = 2 * total + (4 * trained if stage.trains else 0)
                megabytes = int(_PROCESS_GB * 1e3 + _BYTES * (weights + activations) / 1e6)
                replicas = setup.study.compute.replicas if stage.trains else 1
                self.memory_mb[f"{stage.name}/{cell.name}"] = megabytes * replicas

    def _add_data(self, setup: Setup, splits: dict[str, Path]) -> None:
        to_train = sum(folder in self.pending for folder in setup.runs.values())
        for split, folder in splits.items():
            summary = read_json(folder / "summary.json")
            examples, words = (
                sum(part[key] for part in summary["languages"].values()) for key in ("examples", "words")
            )
            if not (self.graph.root / setup.data[split]).exists() and folder not in self._counted:
                self._counted.add(folder)
                self.disk["prepared data"] += (folder / "examples.parquet").stat().st_size
            if f"encoded/{setup.name}/{split}" in self.pending:
                self.disk["prepared data"] += _ENCODED_WORD * words
            if split != "train":
                labelled = words if task_kind(setup.kind).labels_words else examples
                self.disk["predictions"] += to_train * labelled * _BYTES * (len(summary["labels"]) + 4)

    def _add_disk(self, setup: Setup, cell: Cell, trained: int, vectors: int, curve: int) -> None:
        settings, graph = setup.settings, self.graph
        to_train = sum(f"runs/{run.name}/train" in self.pending for run in cell.runs)
        selected = settings.selection.runs if settings.selection.policy == "top_runs" else len(settings.seeds)
        weights = _BYTES * trained * (1 + (settings.influence.checkpoints if settings.influence else 0))
        selected, resuming = min(selected, to_train), 3 * _BYTES * trained * bool(to_train)
        vectors *= selected * (not setup.stays_pretrained(cell))
        kept = selected if graph.drops_unselected else to_train
        undecided = min(to_train - kept, 1) if graph.sifts(setup) else to_train - kept
        in_progress = undecided * (weights + curve) + resuming
        if graph.drops_analysed(setup):  # The next cell's best runs gather while those of one are analysed.
            in_progress += 2 * kept * (weights + curve * (not graph.sifts(setup))) + vectors
        else:
            self.disk["weights"] += kept * weights
            self.disk["sentence vectors"] += kept * curve + vectors
        self.disk["work in progress"] = max(self.disk["work in progress"], in_progress)
        passing = (weights + curve) * (graph.drops_unselected and to_train > 0)
        self.further_run = max(self.further_run, resuming + passing)

    def over_quota(self) -> str | None:
        quota = self.graph.study.compute.disk_quota_gb
        if quota is None:
            return None
        used = sum(file.stat().st_size for file in self.graph.root.rglob("*") if file.is_file())
        return self._refusal(used + self.disk.total(), quota * 1e9, "compute.disk_quota_gb allows")

    def over_free_space(self) -> str | None:
        place = next(folder for folder in (self.graph.root, *self.graph.root.parents, Path()) if folder.exists())
        return self._refusal(self.disk.total(), shutil.disk_usage(place).free, "the disk has free")

    def _refusal(self, needed: float, room: float, limit: str) -> str | None:
        if needed <= room:
            return None
        dropping = self.graph.drops_unselected
        advice = "run fewer settings at a time" if dropping else "set 'compute: {drop_unselected_weights: true}'"
        return f"The study needs about {gigabytes(needed)}, and {limit} {gigabytes(room)}. Make room, or {advice}."
