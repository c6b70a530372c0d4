"""The data, corpora and models that a study names, checked against the catalogs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dpsweep.data.columns import roles_of
from dpsweep.data.division import Division
from dpsweep.data.sources import corpus_sources, vectors
from dpsweep.data.sources.catalog import DATASETS
from dpsweep.data.sources.corpus_sources import CORPORA, CorpusSource
from dpsweep.data.sources.hub import HubData
from dpsweep.data.sources.splits import Source, identity
from dpsweep.errors import suggest
from dpsweep.files import hash_once
from dpsweep.models.source import ModelSource
from dpsweep.registry import OWN_KINDS, row_reader
from dpsweep.study.document import Document, KeyPath
from dpsweep.study.model import BILSTM, NO_LANGUAGE, SPLITS, Data, Model, Task
from dpsweep.study.settings import Corpus

_MODEL_FILES = (".json", ".safetensors", ".bin", ".txt", ".model")


@dataclass(frozen=True)
class TaskSources:
    kind: str
    labels: list[str] | None
    splits: dict[str, list[Source]]


def _own_sources(data: Data, split: str, secret: bool) -> dict[str, Source]:
    """The split's sources by language, unless it comes from the catalog or there is none."""
    files, division, hub = getattr(data, split), None, None
    if split == "train" or split in data.held_out:
        files = data.file or data.train
        if data.held_out or data.split.set_aside:
            division = Division.model_validate(data.split.model_dump(exclude={"validation", "test"}) | data.held_out)
        if data.hub:
            hub = HubData(repository=data.hub, config=data.config, revision=data.revision, names=data.hub_splits)
            files = {NO_LANGUAGE: None}
    key: Literal["layout", "layouts"] = "layouts" if len(data.files) > 1 else "layout"
    return {
        language: Source(
            split=split,
            language=language,
            path=path,
            hub=hub,
            division=division,
            layout=data.layouts.get(path.name if path else "", data.layout).model_dump(exclude_unset=True),
            must_state=key if secret and split != "validation" else None,  # No epsilon covers validation.
        )
        for language, path in (files or {}).items()
    }


def task_sources(
    task: Task, keys: KeyPath, document: Document, kinds: Sequence[str] = OWN_KINDS, secret: bool = False
) -> TaskSources:
    """`kinds` are dpsweep's own and those of the study's plug-ins. `secret` says that the task has secret runs."""
    dataset, kind, labels = None, task.kind, task.labels
    if task.data.catalog is not None:
        dataset = DATASETS.get(task.data.catalog)
        if dataset is None:
            problem = f"'{task.data.catalog}' is not in the catalog. {suggest(task.data.catalog, DATASETS)}"
            raise document.error((*keys, "data"), f"{problem} For your own data, write {{file: ...}} or {{hub: ...}}.")
        if kind and kind in kinds and row_reader(kind) is not row_reader(dataset.kind):
            raise document.error((*keys, "kind"), f"'{task.data.catalog}' is {dataset.kind} data. Remove this key.")
        kind, labels = kind or dataset.kind, labels or list(dataset.labels) or None
    if kind is None:
        raise document.error((*keys, "kind"), f"missing. Choose from: {', '.join(kinds)}.")
    if kind not in kinds:
        raise document.error((*keys, "kind"), f"'{kind}' is not allowed. {suggest(kind, kinds)}")
    for role in (role for role in task.columns if role not in roles_of(kind)):
        raise document.error((*keys, "columns", role), f"{kind} has no role '{role}'. {suggest(role, roles_of(kind))}")
    unnamed = [role for role in row_reader(kind).required if role not in task.columns]
    if unnamed and any(layout.format for layout in (task.data.layout, *task.data.layouts.values())):
        problem = f"under a layout with a format, only named columns are read. Add '{unnamed[0]}: NAME'."
        raise document.error((*keys, "columns"), problem)
    splits = {}
    for split in SPLITS:
        own = _own_sources(task.data, split, secret)
        wanted = next((languages for name, languages in task.languages.items() if name == split), None)
        if own or dataset is None:
            offered, wanted = tuple(own), wanted or list(own)
        else:
            offered, wanted = dataset.languages(split), wanted or list(dataset.default_languages(split))
        for language in wanted:
            if language not in offered:
                named = offered and offered != (NO_LANGUAGE,)
                advice = suggest(language, offered) if named else "Give one file per language under 'data'."
                raise document.error((*keys, "languages", split), f"there is no {split} data in '{language}'. {advice}")
        if wanted:
            splits[split] = [
                own.get(language) or Source(split=split, language=language, dataset=task.data.catalog)
                for language in sorted(wanted)
            ]
    return TaskSources(kind, labels, splits)


def corpus_source(corpus: Corpus, train: list[Source], keys: KeyPath, document: Document) -> CorpusSource:
    """A corpus is taken in the training languages unless it names its own."""
    languages = corpus.languages or list(corpus.files or ()) or [source.language for source in train]
    if len(languages) < 2:
        raise document.error((*keys, "languages"), "a corpus needs two languages or more. List them.")
    offered = corpus.files or languages
    if not (corpus.path or corpus.files):
        if corpus.name not in CORPORA:
            problem = f"'{corpus.name}' is not in the catalog. {suggest(corpus.name, CORPORA)}"
            raise document.error(keys, f"{problem} For your own corpus, add 'path' or 'files'.")
        offered = list(CORPORA[corpus.name].languages)
    for language in languages:
        if language not in offered:
            problem = f"'{corpus.name}' has no '{language}'. List its languages, from: {', '.join(offered)}."
            raise document.error((*keys, "languages"), problem)
    return CorpusSource.model_validate(corpus.model_dump() | {"languages": sorted(languages)})


def model_source(model: Model, data_dir: Path, reader: bool = False) -> ModelSource:
    if model.name != BILSTM:
        stated = model.model_dump(include={"name", "revision", "layers", "head", *["prefix"] * reader})
        return ModelSource(**stated, reader=reader, data_dir=data_dir)
    if model.vectors:
        return ModelSource(name=BILSTM, vectors=model.vectors, data_dir=data_dir)
    return ModelSource(name=model.vocabulary, revision=model.revision, dimensions=model.dimensions, data_dir=data_dir)


def data_content(sources: list[Source], data_dir: Path) -> dict[str, Any]:
    return {source.language: [source.dataset, identity(source, data_dir)] for source in sources}


def corpus_content(source: CorpusSource, data_dir: Path) -> dict[str, Any]:
    settings = source.model_dump(mode="json", exclude={"path", "files"})
    return settings | {"text": corpus_sources.identity(source, data_dir)}


def model_content(source: ModelSource, **_places: Path) -> dict[str, Any]:
    """A folder counts by its content. A Hub name is pinned to a commit when it is first fetched."""
    if source.vectors:
        return {"vectors": vectors.identity(source.vectors, source.data_dir)}
    folder = Path(source.name)
    taken = source.model_dump(include={"layers", "head", "reader", "prefix"}, exclude_defaults=True)
    if not folder.is_absolute():
        return {"name": source.name, "revision": source.revision, "dimensions": source.dimensions, **taken}
    modules = [*folder.glob("[0-9]*_*/*")] * source.reader  # sentence-transformers numbers the folders of its modules.
    files = [file for file in sorted([*folder.glob("*"), *modules]) if file.suffix in _MODEL_FILES and file.is_file()]
    hashes = {file.relative_to(folder).as_posix(): hash_once(file) for file in files}
    return {"files": hashes, "dimensions": source.dimensions, **taken}
