"""Real data and a real model for the benchmarks, made ready by the pipeline's own stages."""

import argparse
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import yaml

from dpsweep.engine.execute import execute
from dpsweep.files import read_json
from dpsweep.models.architecture import Architecture, stored_architecture
from dpsweep.models.network import Network
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained
from dpsweep.planning.graph import Graph
from dpsweep.study.load import load_study
from dpsweep.study.model import Compute
from dpsweep.study.settings import Training
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.split import Split, load_task

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def parser_for(description: str | None, model: str = MINILM) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, help="where catalog data is, or is downloaded to")
    parser.add_argument("--model", default=model)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def show(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    for key, value in result.items():
        for part, figure in value.items() if isinstance(value, dict) else [("", value)]:
            print(f"{f'{key} {part}':48}{f'{figure:.4g}' if isinstance(figure, float) else figure}")


def graph_of(study: dict[str, Any], data_dir: Path | None = None, folder: Path = Path(), smoke: bool = False) -> Graph:
    folder.mkdir(parents=True, exist_ok=True)
    (file := folder / f"{study['name']}.yaml").write_text(yaml.safe_dump(study), encoding="utf-8")
    return Graph(*load_study(file, {"data_dir": data_dir.resolve()} if data_dir else {}), smoke=smoke)


def run_stages(graph: Graph, root: Path, stages: Iterable[str]) -> None:
    """In this process, since most of the benchmarks' jobs take less time than importing torch."""
    for job in graph.jobs.values():
        if job.stage in stages:
            print(job.folder, file=sys.stderr, flush=True)
            execute(job, root)


def tables_of(study: dict[str, Any], data_dir: Path | None = None) -> Path:
    """Run a study up to its tables, and return their folder."""
    graph = graph_of(study, data_dir)
    run_stages(graph, graph.root, graph.rules.keys() - {"plot", "report"})
    return graph.root / "tables"


def prepared_study(root: Path, arguments: argparse.Namespace, task: dict[str, Any], **settings: Any) -> Graph:
    """A study of one task and the model of `arguments`, fetched and encoded under `root`. It has no test data."""
    study: dict[str, Any] = {"name": "benchmark", "tasks": [{"name": "task", **task}], "models": [arguments.model]}
    study |= {"strategies": ["full"], "epsilons": [8], "learning_rates": [1e-4]} | settings
    graph = graph_of(study, arguments.data_dir, root)
    graph.jobs = {folder: job for folder, job in graph.jobs.items() if not folder.endswith("/test")}
    run_stages(graph, root, ("prepare", "fetch", "encode"))
    return graph


@dataclass
class Workload:
    """The training split of a prepared study. It is small enough to hand to another process."""

    kind: str
    data: Path
    encoded: Path
    model: Path
    source: ModelSource
    settings: Training

    @classmethod
    def of(cls, root: Path, arguments: argparse.Namespace, task: dict[str, Any], **settings: Any) -> "Workload":
        (setup,) = prepared_study(root, arguments, task, **settings).setups
        data, encoded, model = root / setup.data["train"], root / setup.encoded["train"], root / setup.fetched
        return cls(setup.sources.kind, data, encoded, model, setup.source, setup.settings.training)

    def split(self) -> Split:
        return Split.load(load_task(self.kind, self.data), self.data)

    @property
    def shape(self) -> Architecture:
        return stored_architecture(read_json(self.model / "model.json")["architecture"])

    @property
    def config(self) -> dict[str, Any]:
        import transformers

        return transformers.AutoConfig.from_pretrained(self.source.name).to_dict()

    @property
    def outputs(self) -> int:
        return load_task(self.kind, self.data).outputs

    def hub_model(self, loader: Any) -> Any:
        return loader.from_pretrained(self.source.name, num_labels=self.outputs)

    def inputs(self) -> Inputs:
        return Inputs.load(self.encoded)

    def network(self, strategy: str, device: torch.device) -> Network:
        pretrained = Pretrained(self.model, self.source, Compute().cache_dir)
        return pretrained.network(load_task(self.kind, self.data), strategy, self.settings, seed=0).to(device)
