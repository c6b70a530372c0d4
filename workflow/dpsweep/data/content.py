"""Reading and hashing what a file holds, gzipped or not."""

import gzip
import hashlib
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from dpsweep.errors import UserError

MAX_BYTES = 2**31
SETTLED_NS = 2 * 10**9
T = TypeVar("T")


@contextmanager
def open_content(path: Path) -> Iterator[Any]:
    """The file as a binary stream. Gzip is known by its first bytes, since names can mislead."""
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            yield gzip.GzipFile(fileobj=file) if zipped else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is a damaged or incomplete gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None


def read_content(path: Path) -> bytes:
    chunks: list[bytes] = []
    with open_content(path) as file:
        size = path.stat().st_size
        while size <= MAX_BYTES and (chunk := file.read(2**22)):
            chunks.append(chunk)
            size = max(size, file.tell())
    if size > MAX_BYTES:
        raise UserError(f"{path} holds more than {MAX_BYTES / 2**30:g} GiB, the limit. Use a part of it.")
    return b"".join(chunks)


def once_per_version(function: Callable[[Path], T]) -> Callable[[Path], T]:
    """Remember a function of a file's content until the file changes."""
    known: dict[tuple[int, ...], T] = {}

    @wraps(function)
    def remembering(path: Path) -> T:
        if not path.is_file():
            return function(path)
        stat = path.stat()
        # Two writes within one tick of the file system's clock leave the same dates.
        if time.time_ns() - max(stat.st_ctime_ns, stat.st_mtime_ns) < SETTLED_NS:
            return function(path)
        version = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if version not in known:
            known[version] = function(path)
        return known[version]

    return remembering


@once_per_version
def hash_content(path: Path) -> str:
    digest = hashlib.sha256()
    with open_content(path) as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def seeded_rank(key: object, seed: object) -> bytes:
    """Sorting by this shuffles keys, alike in every library version and whichever other keys there are."""
    return hashlib.blake2b(f"{seed}\0{key}".encode(), digest_size=8).digest()
