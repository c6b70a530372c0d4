"""The prepare stage: one split of one task, from any source to `examples.parquet` and `summary.json`."""

from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dpsweep.data.columns import Roles
from dpsweep.data.examples import Example, read_examples
from dpsweep.data.labels import hold_to_labels, labels_of_rows
from dpsweep.data.selection import check_translations, divide, mark_translations, sample
from dpsweep.data.sources import Source, catalog_part, content_hash, fetch, find, imdb_half
from dpsweep.data.storage import provenance
from dpsweep.data.tags import are_entity_tags
from dpsweep.errors import UserError
from dpsweep.files import atomic, read_json, write_json

TEXT, TEXTS = pa.string(), pa.list_(pa.string())
COMMON = {"id": TEXT, "language": TEXT, "translation": TEXT, "group": TEXT}
FIELDS = {
    "tagging": {"words": TEXTS, "tags": TEXTS},
    "classification": {"text": TEXT, "text_pair": TEXT, "label": TEXT},
    "qa": {"question": TEXT, "context": TEXT, "answers": TEXTS, "answer_starts": pa.list_(pa.int64())},
}


def _read(source: Source, roles: Roles, data_dir: Path, summary: dict[str, Any]) -> list[Example]:
    """The source's examples. What there is to say about its file is added to the summary."""
    path = find(source, data_dir)
    examples, table = read_examples(path, roles, half=imdb_half(source), find_language=source.language == "und")
    pinned = None
    if source.path is None:
        part = catalog_part(source)
        pinned, notes = provenance(part.file, path, len(examples))
        table.notes += notes
        if part.holdout:
            examples = divide(examples, part.holdout, source.split)
        if part.aligned_by:
            mark_translations(examples, part)
    for example in examples:
        example.fields["language"] = example.fields["language"] or source.language
    summary["dropped"].update(table.dropped)
    summary["notes"] += table.notes
    summary["files"].append(
        {
            "name": table.name,
            "language": source.language,
            "sha256": content_hash(source, path),
            "examples": len(examples),
            "pinned": pinned,
        }
    )
    return examples


def _label_set(
    kind: str, examples: list[Example], labels: list[str] | None, train: Path | None
) -> tuple[list[str], str]:
    if kind == "qa":
        return [], "given"
    given = labels is not None
    if labels is None:
        labels = read_json(train / "summary.json")["labels"] if train else labels_of_rows(examples, kind)
    hold_to_labels(examples, labels, given)
    return list(labels), "given" if given else "training rows"


def _count(examples: list[Example]) -> dict[str, dict[str, Any]]:
    languages: dict[str, dict[str, Any]] = {}
    for example in examples:
        counts = languages.setdefault(example.fields["language"], {"examples": 0, "words": 0, "labels": Counter()})
        counts["examples"] += 1
        counts["words"] += example.words
        counts["labels"].update(example.labels)
    return {code: {**counts, "labels": dict(sorted(counts["labels"].items()))} for code, counts in languages.items()}


def prepare(
    *,
    kind: str,
    sources: list[Source],
    labels: list[str] | None,
    columns: dict[str, str],
    limit: int | None,
    data_dir: Path,
    out: Path,
    train: Path | None = None,
) -> None:
    """Without `labels`, they come from the prepared split in `train`, or else from these rows."""
    for source in sources:
        fetch(source, data_dir)
    roles = Roles(kind, columns)
    about: dict[str, Any] = {"dropped": Counter(), "files": [], "notes": []}
    files = [_read(source, roles, data_dir, about) for source in sources]
    if sources and all(source.path is None and catalog_part(source).aligned_by for source in sources):
        check_translations(files, catalog_part(sources[0]))
    examples = [example for file in files for example in file]
    numbers: Counter[str] = Counter()
    for example in examples:
        language = example.fields["language"]
        numbers[language] += 1
        example.fields["id"] = f"{language}-{numbers[language]}"
    if not examples or (limit is not None and limit < 1):
        names = ", ".join(file["name"] for file in about["files"]) or "no file is named"
        raise UserError(f"A split has no examples ({names}). Give it more data.")
    is_train = sources[0].split == "train"
    labels, labels_from = _label_set(kind, examples, labels, None if is_train else train)
    if limit is not None:
        examples = sample(examples, limit)

    schema = pa.schema({**COMMON, **FIELDS[kind]})
    with atomic(out / "examples.parquet") as temporary:
        pq.write_table(pa.Table.from_pylist([example.fields for example in examples], schema), temporary)
    summary = {
        "labels": labels,
        "labels_from": labels_from,
        "entities": kind == "tagging" and are_entity_tags(labels),
        "examples": len(examples),
        "languages": _count(examples),
        **about,
    }
    write_json(out / "summary.json", summary)
