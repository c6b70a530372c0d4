"""The stages that bring in data and models, and encode the one for the other."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import validate_call

from dpsweep.engine.job import Job
from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.stages.stage import BEFORE_RUNS, READS_MODEL, Call, Stage
from dpsweep.sweep.sources import corpus_content, data_content, model_content
from dpsweep.sweep.sweep import Scope


def _check_unchanged(job: Job, content: Callable[..., dict[str, Any]]) -> None:
    if validate_call(content)(**job.local) != job.content:
        raise UserError(f"The files behind {job.folder} changed during this launch. Run the study again.")


def model_origin(job: Job, out: Path) -> dict[str, Any]:
    _check_unchanged(job, model_content)
    model = read_json(out / "model.json")
    return {"name": job.content.get("name"), "revision": model["revision"], "weights": model["weights"]}


def data_origin(job: Job, out: Path) -> dict[str, Any]:
    _check_unchanged(job, data_content if "sources" in job.local else corpus_content)
    return {file["name"]: file["sha256"] for file in read_json(out / "summary.json")["files"]}


def _before_runs(function: str, **more: Any) -> Stage:
    return Stage(function, priority=BEFORE_RUNS, feeds_runs=True, **more)


@_before_runs("models.fetch:fetch_model", memory_mb=8000, keeps_places=True, origin=f"{__name__}:model_origin")
def fetch(scope: Scope) -> Call:
    setups, folder = scope.sweep.setups, f"models/{scope.wildcards['checkpoint']}"
    sources = [*((own.fetched, own.source) for own in setups), *((own.judge_fetched, own.judge) for own in setups)]
    source = next(source for fetched, source in sources if fetched == folder)
    return Call({}, {"source": source, "cache_dir": scope.sweep.study.compute.cache_dir}, model_content(source))


@_before_runs("data.prepare:prepare", quotes_data=True, origin=f"{__name__}:data_origin")
def prepare(scope: Scope) -> Call:
    setup, task, split = scope.setup, scope.setup.task, scope.wildcards["split"]
    settings = {"kind": setup.kind, "labels": setup.sources.labels, "columns": task.columns} | task.limit_of(split)
    if task.exposure and split == "train":
        settings["planting"] = task.exposure.model_dump(exclude={"rivals"})
    local = {"sources": setup.sources.splits[split], "data_dir": setup.study.data_folder}
    return Call(settings, local, scope.sweep.contents[setup.data[split]])


@_before_runs("data.corpora:prepare_corpus", quotes_data=True, origin=f"{__name__}:data_origin")
def prepare_corpus(scope: Scope) -> Call:
    setup, part = scope.setup, scope.wildcards["corpus"]
    local = {"source": setup.corpora[part], "data_dir": setup.study.data_folder}
    return Call({}, local, scope.sweep.contents[f"corpora/{setup.name}/{part}"])


@_before_runs("tasks.encode:encode", preload=READS_MODEL)
def encode(scope: Scope) -> Call:
    return Call({"kind": scope.setup.kind, "windows": scope.setup.windows})


@_before_runs("tasks.corpus:encode_corpus", preload=READS_MODEL)
def encode_corpus(scope: Scope) -> Call:
    return Call({"max_length": scope.setup.settings.training.max_length})
