"""One language of one split: where it comes from, and a name for its content."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from dpsweep.data.content import hash_data, seeded_rank
from dpsweep.data.division import Division
from dpsweep.data.example_types import Example
from dpsweep.data.readers.folders import hash_folder, hash_reviews, is_imdb
from dpsweep.data.sources.catalog import DATASETS, Holdout, Part
from dpsweep.data.sources.download import fetch_file, require
from dpsweep.data.sources.hub import HubData
from dpsweep.data.sources.storage import fingerprint, locate
from dpsweep.errors import UserError
from dpsweep.files import hash_value


class Source(BaseModel):
    """This is catalog data (`dataset`), a user's own file (`path`) or a Hub data set (`hub`)."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    split: str
    language: str = "und"
    dataset: str | None = None
    path: Path | None = None
    hub: HubData | None = None
    division: Division | None = None
    """Set where the split is only a share of the file."""
    layout: dict[str, Any] = {}
    """The keys of its `Layout` that the study states."""
    must_state: Literal["layout", "layouts"] | None = None
    """Set where secret runs read it: the key of the study that must say what would else be guessed from its rows."""


def catalog_part(source: Source) -> Part:
    return DATASETS[str(source.dataset)].parts[source.split][source.language]


def find(source: Source, data_dir: Path) -> Path:
    """Give the catalog's or the user's file that holds the source, which must be there."""
    if source.path is None:
        return require(catalog_part(source).file, data_dir)
    if not source.path.exists():
        raise UserError(f"The {source.split} file {source.path} does not exist.")
    if is_imdb(source.path) and (source.division.test if source.division else source.split == "validation"):
        raise UserError(
            f"{source.path} is laid out as IMDb, and has its own splits. Name the catalog's "
            "'imdb', which holds out a part of train, or only its folder 'train'."
        )
    return source.path


def imdb_half(source: Source) -> str:
    return "test" if source.split == "test" else "train"


def content_hash(source: Source, path: Path) -> str:
    if is_imdb(path):
        return hash_reviews(path)[imdb_half(source)]
    return hash_folder(path) if path.is_dir() else hash_data(path)


def identity(source: Source, data_dir: Path) -> str:
    """Give a digest that changes when the content does, and not when we download it. It needs no network."""
    if source.dataset is None:
        own: object = source.hub.model_dump() if source.hub else content_hash(source, find(source, data_dir))
        own = [own, source.layout] if source.layout else own
        return hash_value([own, source.division.model_dump()] if source.division else own)
    part = catalog_part(source)
    path = locate(part.file, data_dir)
    content = content_hash(source, path) if path and is_imdb(path) else fingerprint(part.file, path)
    return hash_value([content, source.split] if part.holdout else content)


def is_available(source: Source, data_dir: Path) -> bool:
    if source.hub:
        return source.hub.is_fetched(data_dir)
    if source.path is not None:
        return source.path.exists()
    return locate(catalog_part(source).file, data_dir) is not None


def fetch(source: Source, data_dir: Path) -> None:
    if source.hub:
        source.hub.fetch(data_dir)
        return
    if source.path is None:
        fetch_file(catalog_part(source).file, data_dir)
    find(source, data_dir)


def hold_out(examples: list[Example], holdout: Holdout, split: str) -> list[Example]:
    """Give the train or the validation part of a file that serves both."""
    if holdout.by == "text":
        # Ranked by content, so that the Hub's copy and the archive divide alike.
        keys = [example.inputs["text"] for example in examples]
        order = sorted(keys, key=lambda text: seeded_rank(text, "validation"))
    else:
        keys = [example.origin if holdout.by == "article" else example.shared_text for example in examples]
        order = list(dict.fromkeys(keys))
    held_out = set(order[len(order) - holdout.size(len(order)) :])
    return [e for e, key in zip(examples, keys, strict=True) if (key in held_out) == (split == "validation")]


def mark_translations(examples: list[Example], part: Part) -> None:
    seen = set()
    for example in examples:
        key = f"{part.rows_of}-{example.number}" if part.aligned_by == "row" else example.origin
        if not key or key in seen:
            raise UserError(f"{example.where()}: a sentence of a parallel treebank needs a sent_id of its own.")
        seen.add(key)
        example.translation = key


def check_translations(files: list[list[Example]], part: Part) -> None:
    """Refuse files that should be translations of each other and are not."""
    first = {str(example.translation): example for example in files[0]}
    for examples in files[1:]:
        keys = {str(example.translation) for example in examples}
        if keys != first.keys():
            raise UserError(
                f"{files[0][0].path} ({len(first):,} examples) and {examples[0].path} ({len(keys):,}) "
                f"should be translations, but '{min(keys ^ first.keys())}' is in only one. "
                "Use files of one release."
            )
        for example in examples if part.aligned_by == "row" else []:
            other = first[str(example.translation)]
            if isinstance(example.gold, str) and example.gold != other.gold:  # Tags move with the word order.
                raise UserError(
                    f"{example.where()} and {other.where()} should be translations, but their labels differ. "
                    "The rows must be in the same order in every language."
                )
