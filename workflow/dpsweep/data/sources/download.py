"""Putting catalog files in the data folder: whole or not at all, and once when processes race."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from dpsweep.data.content import hash_content
from dpsweep.data.sources.storage import CatalogFile, locate, receipt_path
from dpsweep.errors import UserError
from dpsweep.files import atomic, write_json

RETRIES = 2
TIMEOUT_SECONDS = 30
T = TypeVar("T")


def downloading(files: list[CatalogFile], data_dir: Path) -> AbstractContextManager[None]:
    """Hold the lock on files that come from one address."""
    first = files[0]
    folder = data_dir / first.folder
    names = " and ".join(file.native_name for file in files)
    return locked_download(folder / first.saved_as, str(first.address), f"Put {names} (gzipped or not) in {folder}")


@contextmanager
def locked_download(path: Path, address: str, by_hand: str) -> Iterator[None]:
    """Hold the lock on `path`, and tell the user what to do if the block fails."""
    folder = path.parent
    lock = FileLock(folder / f".{path.name}.lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise UserError(
            f"Cannot save a download in {folder}: {error.strerror}. {by_hand}, from {address}, "
            "or choose a data folder that you can write to."
        ) from None
    try:
        yield
    except Exception as error:  # The HTTP and Hub libraries share no base class of errors.
        cause = str(error).strip().split("\n")[0][:300] or type(error).__name__
        raise UserError(f"Could not download {address}: {cause}\n{by_hand}, and run again.") from error
    finally:
        lock.release()


@contextmanager
def saving(file: CatalogFile, data_dir: Path) -> Iterator[Path]:
    """Yield the path to write. The receipt lands first, so that no process sees the file without it."""
    path = data_dir / file.folder / file.saved_as
    with atomic(path) as temporary:
        yield temporary
        write_json(receipt_path(path), {"address": file.address, "sha256": hash_content(temporary)})


def download(url: str, path: Path, sha256: str | None = None) -> None:
    import pooch

    print(f"Downloading {url}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    registry = pooch.create(
        path.parent, "", registry={path.name: sha256}, urls={path.name: url}, retry_if_failed=RETRIES
    )
    registry.fetch(path.name, downloader=pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS))
    # pooch leaves a file that only its owner can read, and data folders are often shared.
    path.chmod(path.parent.stat().st_mode & 0o666)


def read_stream(url: str, read: Callable[[Any], T]) -> T:
    """Let `read` take as much of a download as it needs, and start it again if the connection fails."""
    import requests
    import urllib3
    from tqdm import tqdm

    print(f"Reading {url}", file=sys.stderr)
    attempt = 0
    while True:
        try:
            with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
                response.raise_for_status()
                with tqdm.wrapattr(response.raw, "read") as stream:
                    return read(stream)
        except (OSError, EOFError, urllib3.exceptions.HTTPError):
            attempt += 1
            if attempt > RETRIES:
                raise
            time.sleep(attempt)


def fetch_file(file: CatalogFile, data_dir: Path) -> None:
    if locate(file, data_dir):
        return
    if file.address is None:
        raise UserError(f"The bundled file {file.saved_as} is missing. Install dpsweep again.")
    with downloading([file], data_dir):
        if locate(file, data_dir):
            return
        with saving(file, data_dir) as path:
            if hub := file.hub:
                from datasets import load_dataset

                # The Parquet file keeps the data set's features, and with them the names of its labels.
                load_dataset(hub.repository, hub.config, revision=hub.revision, split=hub.split).to_parquet(path)
            else:
                download(file.address, path, file.sha256)


def require(file: CatalogFile, data_dir: Path) -> Path:
    path = locate(file, data_dir)
    if path is None:
        name = file.native_name
        raise UserError(f"{name} is not in {data_dir / file.folder}. Put it there, or run `dpsweep fetch`.")
    return path
