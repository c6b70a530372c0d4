"""Reading and hashing what a file holds, gzipped or not."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dpsweep.errors import UserError
from dpsweep.files import once_per_version

MAX_BYTES = 2**31
MAX_ROWS = 5_000_000
MAX_UNPACKING = 200
"""Text packs to a tenth or so. A small file that swells far more is refused before it fills the memory."""
SMALL_BYTES = 2**24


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


def check_size(path: Path, unpacked: int) -> None:
    stored = path.stat().st_size
    if max(stored, unpacked) > MAX_BYTES:
        raise UserError(f"{path} holds more than {MAX_BYTES / 2**30:g} GiB, the limit. Use a part of it.")
    if unpacked > max(SMALL_BYTES, MAX_UNPACKING * stored):
        raise UserError(
            f"{path} unpacks to over {MAX_UNPACKING} times its size, the limit. If it is sound, save it unpacked."
        )


def check_rows(path: Path, count: int) -> None:
    if count > MAX_ROWS:
        raise UserError(f"{path} has more than {MAX_ROWS:,} rows or lines, the limit. Use a part of it.")


def _chunks_within_limits(path: Path) -> Iterator[bytes]:
    with open_content(path) as file:
        while chunk := file.read(2**22):
            check_size(path, file.tell())
            yield chunk


def read_content(path: Path) -> bytes:
    content = io.BytesIO()  # Joining the chunks would hold them twice.
    content.writelines(_chunks_within_limits(path))
    return content.getvalue()


@once_per_version
def hash_content(path: Path) -> str:
    with open_content(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@once_per_version
def hash_data(path: Path) -> str:
    """As `hash_content`, but a file that is too large to read is refused at once."""
    digest = hashlib.sha256()
    for chunk in _chunks_within_limits(path):
        digest.update(chunk)
    return digest.hexdigest()


def seeded_rank(key: object, seed: object) -> bytes:
    """Sorting by this shuffles keys, alike in every library version and whichever other keys there are."""
    return hashlib.blake2b(f"{seed}\0{key}".encode(), digest_size=8).digest()
