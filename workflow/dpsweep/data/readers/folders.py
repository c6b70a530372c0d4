"""Folders of texts: one for each class, brat's, and the `aclImdb` tree of reviews, which may be a tar archive."""

import hashlib
import re
import tarfile
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

from dpsweep.data.content import check_size, hash_data, open_content, read_content
from dpsweep.data.readers.text import Text, tidy
from dpsweep.data.table import Row, Table
from dpsweep.errors import UserError
from dpsweep.files import hash_value, once_per_version

REVIEW = re.compile(r"(?:^|/)((?:train|test)/(?:neg|pos)/\d+_\d+\.txt)$")
_TEXT_SUFFIX = re.compile(r"(\.(txt|text|md|eml|html?|\d+))?", re.IGNORECASE)
_BRAT_ENTITY = re.compile(r"T\d+\t(\S+) (\d{1,9} \d{1,9}(?:;\d{1,9} \d{1,9})*)\t(.*)")


def _review_files(folder: Path) -> Iterator[tuple[str, Path]]:
    for pattern in ("t*/[np]*/*.txt", "aclImdb/t*/[np]*/*.txt"):
        yield from ((match[1], file) for file in folder.glob(pattern) if (match := REVIEW.search(file.as_posix())))


def is_imdb(path: Path) -> bool:
    return any(_review_files(path)) if path.is_dir() else path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def files_in(folder: Path) -> dict[str, Path]:
    """Give the files by their places in the folder.

    Hidden files are left out, and so are the caches that `datasets` adds.
    """
    files = {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()}
    return {name: file for name, file in files.items() if not re.search(r"(^|/)(\.|__MACOSX|cache-\w+\.arrow)", name)}


def text_files(folder: Path) -> dict[str, Path]:
    return {name: file for name, file in files_in(folder).items() if _TEXT_SUFFIX.fullmatch(file.suffix)}


def hash_folder(folder: Path) -> str:
    return hash_value({name: hash_data(file) for name, file in files_in(folder).items()})


def reviews_of(path: Path) -> list[tuple[str, bytes]]:
    found = {name: file.read_bytes() for name, file in _review_files(path)}
    if not path.is_dir():
        try:
            with open_content(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
                for member in archive:
                    check_size(path, member.offset_data + member.size)
                    if member.isfile() and (match := REVIEW.search(member.name)):
                        found[match[1]] = archive.extractfile(member).read()  # type: ignore[union-attr]
        except tarfile.TarError as error:
            raise UserError(f"{path} is a damaged tar archive ({error}). Copy it again.") from None
    if not found:
        raise UserError(
            f"{path} holds no reviews such as train/pos/0_9.txt. Only IMDb is read from a tar "
            "archive. Unpack any other, and name its folder or its file."
        )
    return sorted(found.items())


@once_per_version
def hash_reviews(path: Path) -> dict[str, str]:
    """Give a digest of each half that ignores the dates and order of an archive's members."""
    digests = {"train": hashlib.sha256(), "test": hashlib.sha256()}
    for name, review in reviews_of(path):
        digests[name.split("/")[0]].update(f"{name} {len(review)}\n".encode() + review)
    return {half: digest.hexdigest() for half, digest in digests.items()}


def _tidied(text: str) -> str:
    text = tidy(text)
    return tidy(text, text.count("\r") > text.count("\n"))


def read_imdb(table: Table, half: str | None) -> None:
    """Read the reviews of `train` or `test`, or of both."""
    reviews = [(name, review) for name, review in reviews_of(table.path) if half in (None, name.split("/")[0])]

    def row(name: str, review: bytes) -> Row:
        text = _tidied(review.decode(table.layout.encoding, "replace"))
        return Row(name, {"text": text, "label": name.split("/")[1]})

    table.columns, table.rows = ["text", "label"], lambda: starmap(row, reviews)


def read_class_folders(table: Table) -> None:
    """Read a text for each file, labelled by the folder that holds it."""
    files = text_files(table.path)
    if others := len(files_in(table.path)) - len(files):
        table.notes.append(f"{table.name}: {others:,} files are not read, since their names do not end as a text's do.")

    def row(name: str, file: Path) -> Row:
        *folders, _ = name.split("/")
        labels = {"label": folders[-1] if folders else None, "outer_folder": folders[0] if folders else None}
        return Row(name, {"text": _tidied("".join(Text(file, table.layout).blocks())), "file": name} | labels)

    depth = max((name.count("/") for name in files), default=0)
    table.columns = ["text", *["label", "outer_folder"][:depth], "file"]
    table.rows = lambda: starmap(row, files.items())


def _brat_spans(annotations: Text, text: str) -> Iterator[dict[str, object]]:
    for number, line in enumerate(annotations, 1):
        if not line.strip() or line[0] in "REAMN#*":  # Relations, events, attributes and remarks.
            continue
        if not (match := _BRAT_ENTITY.fullmatch(line)):
            raise UserError(f"{annotations.path}, line {number}: expected an id, a type with offsets, and a text.")
        start, *inner, end = map(int, re.split("[ ;]", match[2]))
        if any(text[stop:resume].strip() for stop, resume in zip(inner[::2], inner[1::2], strict=True)):
            raise UserError(f"{annotations.path}, line {number}: the entity has a gap. Mark its parts one by one.")
        yield {"start": start, "end": end, "label": match[1], "text": match[3]}


def read_brat(table: Table) -> None:
    """Read a row for each `.txt` file, with the entities of the `.ann` file beside it."""

    def row(name: str, file: Path) -> Row:
        try:  # The offsets count every character, so the line ends stay as they are.
            text = read_content(file).decode(table.layout.encoding).replace("\ufeff", " ")
        except UnicodeError:
            raise UserError(f"{file} is not valid {table.layout.encoding}. Save it as UTF-8.") from None
        values = {"text": text, "file": name, "folder": name.rpartition("/")[0]}
        if not (annotations := file.with_suffix(".ann")).is_file():
            return Row(name, values, left_out="no annotation")
        return Row(name, values | {"spans": list(_brat_spans(Text(annotations, table.layout), text))})

    files = [(name, file) for name, file in text_files(table.path).items() if file.suffix == ".txt"]
    table.columns, table.rows = ["text", "spans", "file", "folder"], lambda: starmap(row, files)
