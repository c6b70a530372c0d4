"""Writing files whole or not at all, and hashing content."""

import hashlib
import json
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, TypeVar

from dpsweep.errors import UserError

SETTLED_NS = 2 * 10**9
T = TypeVar("T")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a new folder that takes the place of `folder`, if that is absent or empty, once the block has succeeded."""
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".part-", dir=folder.resolve().parent) as scratch:
        (made := Path(scratch, "folder")).mkdir()
        yield made
        made.replace(folder.resolve())


def copy_folder(source: Path, folder: Path) -> None:
    with atomic_folder(folder) as made:
        shutil.copytree(source, made, dirs_exist_ok=True, copy_function=shutil.copyfile)


def usable_folder(path: Path, setting: str) -> None:
    """Make a folder that lies under the user's home by default."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path).close()
    except OSError as error:
        raise UserError(f"Cannot write to {path}: {error.strerror}. Set {setting} to a folder of yours.") from None


def check_new_folder(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder. Name a new one.")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _seal(path: Path, digest: str) -> Path:
    return path.with_name(f".seal-{path.name}-{digest}")


@contextmanager
def sealed(path: Path) -> Iterator[Path]:
    """Like `atomic`, and a file beside it is named after its hash. The old seal lasts as long as the old content."""
    with atomic(path) as temporary:
        yield temporary
        (seal := _seal(path, hash_file(temporary))).touch()
    for other in set(path.parent.glob(_seal(path, "*").name)) - {seal}:
        other.unlink()


def is_intact(path: Path) -> bool:
    """Say whether the file is there, and as `sealed` wrote it."""
    return path.exists() and _seal(path, hash_file(path)).exists()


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


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


hash_once = once_per_version(hash_file)


def hash_value(value: Any) -> str:
    """Give a short digest of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
