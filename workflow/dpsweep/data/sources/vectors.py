"""Word vectors as GloVe or word2vec text, from the catalog or a file."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dpsweep.data.content import hash_content, open_content
from dpsweep.data.sources.download import fetch_file, require
from dpsweep.data.sources.storage import CatalogFile, locate, receipt
from dpsweep.errors import UserError, suggest
from dpsweep.files import hash_value

if TYPE_CHECKING:
    import numpy as np

_GLOVE_REVISION = "1db2080b2d94def6e5b0386a523102f9d8849e9d"
VECTORS = {
    f"glove-6b-{size}": CatalogFile(
        "glove",
        "glove.6B.zip",
        (f"glove.6B.{size}d.txt",),
        url=f"https://huggingface.co/stanfordnlp/glove/resolve/{_GLOVE_REVISION}/glove.6B.zip",
        sha256="6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
        examples=400_001,
    )
    for size in (50, 100, 200, 300)
}


def _find(name_or_path: str, data_dir: Path) -> Path:
    if name_or_path in VECTORS:
        return require(VECTORS[name_or_path], data_dir)
    if not Path(name_or_path).is_file():
        raise UserError(f"The vectors '{name_or_path}' are no file or catalog name. {suggest(name_or_path, VECTORS)}")
    return Path(name_or_path)


@contextmanager
def _open(name_or_path: str, path: Path) -> Iterator[Any]:
    if path.suffix != ".zip":
        with open_content(path) as stream:
            yield stream
        return
    if name_or_path not in VECTORS:
        raise UserError(f"{path} is a zip file. Unzip it and name the file of vectors.")
    try:
        with zipfile.ZipFile(path) as archive, archive.open(VECTORS[name_or_path].names[0]) as member:
            yield member
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise UserError(f"{path} is damaged ({error}). Delete it and fetch it again.") from None


def identity(name_or_path: str, data_dir: Path) -> str:
    """Give a digest that changes when the content does, and not when we download it. It needs no network."""
    if file := VECTORS.get(name_or_path):
        found = locate(file, data_dir)
        if found is None or receipt(file, found):
            return hash_value([file.url, file.names])
    path = _find(name_or_path, data_dir)
    if path.suffix != ".zip":
        return hash_value(hash_content(path))
    with _open(name_or_path, path) as member:
        return hash_value(hashlib.file_digest(member, "sha256").hexdigest())


def fetch(name_or_path: str, data_dir: Path) -> None:
    if name_or_path in VECTORS:
        fetch_file(VECTORS[name_or_path], data_dir)
    _find(name_or_path, data_dir)


def _is_number(cell: bytes) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _parse(lines: Iterable[bytes], path: Path) -> "dict[str, np.ndarray]":
    import numpy as np

    vectors: dict[str, np.ndarray] = {}
    size, declared, count = 0, None, 0
    for number, line in enumerate(lines, 1):
        if number == 1 and b"\r" in line.strip():
            raise UserError(f"{path}, line 1: the lines end in CR alone. Save the file with LF or CRLF line ends.")
        # Split as bytes: real vocabularies hold no-break spaces and U+0085 as words.
        cells = line.removeprefix(b"\xef\xbb\xbf").split() if number == 1 else line.split()
        if not cells:
            continue
        if not size and len(cells) == 2 and all(cell.isdigit() for cell in cells):  # word2vec's header
            declared, size = map(int, cells)
            continue
        size = size or len(cells) - 1
        word, numbers = cells[: len(cells) - size], cells[len(cells) - size :]
        # A few words of the larger GloVe sets hold spaces, such as ". . .".
        if not size or len(cells) <= size or (len(word) > 1 and _is_number(word[-1])):
            raise UserError(
                f"{path}, line {number}: expected a word and {size or 'its'} numbers, "
                f"found {len(cells) - 1}. Vectors must be GloVe or word2vec text."
            )
        try:
            with np.errstate(over="ignore"):
                vector = np.array([float(cell) for cell in numbers], dtype=np.float32)
            vectors.setdefault(b" ".join(word).decode(), vector)
        except ValueError as error:
            raise UserError(f"{path}, line {number}: not a UTF-8 word and its numbers ({error}).") from None
        if not np.isfinite(vector).all():
            raise UserError(f"{path}, line {number}: a number is infinite or NaN. Remove the line.")
        count += 1
    if not vectors:
        raise UserError(f"{path} holds no vectors.")
    if declared not in (None, count):
        raise UserError(f"{path}, line 1: announces {declared:,} words, but {count:,} follow. Copy it again.")
    return vectors


def read_vectors(name_or_path: str, data_dir: Path) -> "tuple[list[str], np.ndarray]":
    """Give the words, and one float32 row for each. Of a repeated word the first vector is kept."""
    import numpy as np

    path = _find(name_or_path, data_dir)
    with _open(name_or_path, path) as stream:
        vectors = _parse(stream, path)
    matrix = np.stack(list(vectors.values()))
    if file := VECTORS.get(name_or_path):
        words, size = file.examples or 0, int(name_or_path.rpartition("-")[2])
        if matrix.shape not in ((words, size), (words - 1, size)):  # Other copies have 400,000 words.
            raise UserError(
                f"{path} holds {len(matrix):,} words of {matrix.shape[1]} numbers, but {name_or_path} has "
                f"{words:,} of {size}. Replace it, or give its path in place of the name."
            )
    return list(vectors), matrix
