"""One language of one split: where it comes from, and a name for its content."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from dpsweep.data.catalog import DATASETS, Part
from dpsweep.data.content import hash_content
from dpsweep.data.download import fetch_file, require
from dpsweep.data.readers.imdb import hash_reviews, is_imdb
from dpsweep.data.storage import fingerprint, locate
from dpsweep.errors import UserError, suggest
from dpsweep.files import hash_value


class Source(BaseModel):
    """Catalog data (`dataset`) or a user's own file (`path`)."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    split: str
    language: str = "und"
    dataset: str | None = None
    path: Path | None = None


def catalog_part(source: Source) -> Part:
    if source.dataset not in DATASETS:
        raise UserError(f"The catalog has no '{source.dataset}'. {suggest(str(source.dataset), DATASETS)}")
    parts = DATASETS[source.dataset].parts.get(source.split, {})
    if source.language not in parts:
        raise UserError(
            f"'{source.dataset}' has no {source.split} data in '{source.language}'. It has: {', '.join(parts)}."
        )
    return parts[source.language]


def find(source: Source, data_dir: Path) -> Path:
    """The file that holds the source, which must be there."""
    if source.path is None:
        return require(catalog_part(source).file, data_dir)
    if not source.path.exists():
        raise UserError(f"The {source.split} file {source.path} does not exist.")
    if source.split == "validation" and is_imdb(source.path):
        raise UserError(
            f"{source.path} is a folder or an archive, not a validation file. For IMDb, name the catalog's "
            "'imdb', which holds out a part of train."
        )
    return source.path


def imdb_half(source: Source) -> str:
    return "test" if source.split == "test" else "train"


def content_hash(source: Source, path: Path) -> str:
    return hash_reviews(path)[imdb_half(source)] if is_imdb(path) else hash_content(path)


def identity(source: Source, data_dir: Path) -> str:
    """Changes when the content does, and not when we download it. Needs no network."""
    if source.path is not None:
        return hash_value(content_hash(source, find(source, data_dir)))
    part = catalog_part(source)
    path = locate(part.file, data_dir)
    content = content_hash(source, path) if path and is_imdb(path) else fingerprint(part.file, path)
    return hash_value([content, source.split] if part.holdout else content)


def is_available(source: Source, data_dir: Path) -> bool:
    if source.path is not None:
        return source.path.exists()
    return locate(catalog_part(source).file, data_dir) is not None


def fetch(source: Source, data_dir: Path) -> None:
    if source.path is None:
        fetch_file(catalog_part(source).file, data_dir)
    find(source, data_dir)
