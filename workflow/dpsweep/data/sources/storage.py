"""Where a catalog file lies in the data folder, and whether it is the pinned one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpsweep.data.content import hash_content
from dpsweep.data.sources.checksums import OTHER_RELEASES
from dpsweep.files import read_json

SAMPLE = Path(__file__).parents[1] / "sample"


@dataclass(frozen=True)
class HubSplit:
    repository: str
    config: str | None
    revision: str
    split: str


@dataclass(frozen=True)
class CatalogFile:
    """This is a file of a pinned release. One with neither `url` nor `hub` is bundled."""

    folder: str
    saved_as: str
    names: tuple[str, ...] = ()
    """Patterns of native files, which are used before a download."""
    plain_names: tuple[str, ...] = ()
    """Likewise, but too common (`train.txt`) to be trusted outside `folder`."""
    url: str | None = None
    hub: HubSplit | None = None
    sha256: str | None = None
    examples: int | None = None

    @property
    def native_name(self) -> str:
        return (*self.names, *self.plain_names, self.saved_as)[0].replace("*", "")

    @property
    def address(self) -> str | None:
        if hub := self.hub:
            return f"hf://datasets/{hub.repository}@{hub.revision} ({hub.config or 'default'}, {hub.split})"
        return self.url


def locate(file: CatalogFile, data_dir: Path) -> Path | None:
    if file.address is None:
        places = [(SAMPLE / file.folder, file.saved_as)]
    else:
        folder = data_dir / file.folder
        places = [(folder, name) for name in (*file.names, *file.plain_names)]
        places += [(data_dir, name) for name in file.names]
        places += [(folder, file.saved_as), (data_dir, file.saved_as)]
    for folder, name in places:
        for pattern in (name, name + ".gz"):
            # A pattern that ends in a slash names a folder.
            found = [p for p in folder.glob(pattern) if (p.is_dir() if name.endswith("/") else p.is_file())]
            if found:
                return min(found, key=lambda path: (len(path.name), path.name))
    return None


def receipt_path(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".gz") + ".download.json")


def receipt(file: CatalogFile, path: Path) -> dict[str, Any] | None:
    """Give the record of our own download of this file, unless the file has changed since."""
    try:
        record = read_json(receipt_path(path))
        intact = record["address"] == file.address and record["sha256"] == hash_content(path)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return record if intact else None


def fingerprint(file: CatalogFile, path: Path | None) -> str:
    """The result stands for the content. Where no checksum is known, the address stands for an untouched download."""
    if path is None or receipt(file, path):
        return file.sha256 or f"{file.address} {file.saved_as}"
    return hash_content(path)


def provenance(file: CatalogFile, path: Path, examples: int | None) -> tuple[bool | None, list[str]]:
    """Say whether `path` is the pinned release, or None if that cannot be told, and give the notes on it."""
    name = path.name.removesuffix(".gz")
    if file.address is None:
        return None, []
    if file.sha256 and hash_content(path) == file.sha256:
        return True, []
    if path.is_file() and (release := OTHER_RELEASES.get(hash_content(path))):
        return False, [f"{name} is not the pinned release: it is {release}."]
    counted = None not in (file.examples, examples)
    if counted and examples != file.examples:
        return False, [f"{name} has {examples:,} examples; the pinned release has {file.examples:,}."]
    if file.sha256:
        return False, [f"{name} differs from the pinned release: its SHA-256 is another."]
    downloaded = path.is_file() and receipt(file, path)
    if downloaded and file.hub:
        return True, []
    origin = "was downloaded from its pinned address" if downloaded else "was found in the data folder"
    count = " Its number of examples is that of the pinned release." if counted else ""
    return None, [f"{name} {origin}; no checksum is known to verify it.{count}"]
