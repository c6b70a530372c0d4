"""A parallel corpus: which files hold each pair of languages, and fetching them."""

import gzip
import heapq
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from dpsweep.data.content import hash_content, open_content, seeded_rank
from dpsweep.data.sources.corpus_catalog import CORPORA, SAMPLE_FILE, WIDE_TED, moses_files, ntrex_file, wikimatrix_file
from dpsweep.data.sources.download import download, downloading, fetch_file, read_stream, saving
from dpsweep.data.sources.storage import CatalogFile, fingerprint, locate
from dpsweep.errors import UserError
from dpsweep.files import hash_value

Pair = tuple[str, str]
MIN_SCORE = 1.04


class CorpusSource(BaseModel):
    """This is a catalog corpus, or with `path` (a wide TSV, or a folder of Moses files) or `files` a user's own."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    languages: list[str]
    sentences: PositiveInt
    sampling: Literal["random", "first"] = "random"
    seed: int = 0
    path: Path | None = None
    files: dict[str, Path] | None = None

    @property
    def shuffle_seed(self) -> int | None:
        return self.seed if self.sampling == "random" else None


@dataclass(frozen=True)
class PairFiles:
    layout: Literal["lines", "wide", "scored"]
    """Two files of aligned lines; one with a column per language; or WikiMatrix's."""
    files: tuple[CatalogFile | Path, ...]
    columns: tuple[str, ...] = ()


def column_key(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _own_moses(folder: Path, pair: Pair) -> tuple[Path, ...]:
    names = {path.name.removesuffix(".gz"): path for path in sorted(folder.iterdir(), reverse=True)}
    spellings = [("zh_cn", "cmn", "zh") if language == "zh" else (language,) for language in pair]
    for a, b in ((a, b) for a in spellings[0] for b in spellings[1]):
        endings = (f".{a}-{b}.{a}", f".{b}-{a}.{a}")
        stems = [name.removesuffix(a) for name in names if f".{name}".endswith(endings)]
        stems = [stem for stem in stems if stem + b in names]
        if len(stems) > 1:
            raise UserError(f"{folder} has several corpora for {a}-{b}: {', '.join(stems)} Keep one there.")
        if stems:
            return names[stems[0] + a], names[stems[0] + b]
    a, b = pair
    raise UserError(f"{folder} has no files for {a}-{b}, such as corpus.{a}-{b}.{a} and corpus.{a}-{b}.{b}.")


def _own_pair(source: CorpusSource, pair: Pair) -> PairFiles:
    if source.files:
        return PairFiles("lines", tuple(source.files[language] for language in pair))
    assert source.path
    if source.path.is_dir():
        return PairFiles("lines", _own_moses(source.path, pair))
    return PairFiles("wide", (source.path,), pair)


def _wide_ted_columns(data_dir: Path) -> set[str]:
    if (path := locate(WIDE_TED, data_dir)) is None:
        return set()
    with open_content(path) as stream:
        return {column_key(name) for name in stream.readline().decode("utf-8-sig", "replace").split("\t")}


def _catalog_pair(source: CorpusSource, pair: Pair, data_dir: Path) -> PairFiles:
    corpus = CORPORA[source.name]
    for language in pair:
        if language not in corpus.languages:
            raise UserError(f"Corpus '{source.name}' has no '{language}'. It has: {', '.join(corpus.languages)}.")
    if pair in corpus.absent_pairs:
        raise UserError(f"Corpus '{source.name}' has no pair {'-'.join(pair)}. List its languages without one of them.")
    codes = tuple(map(corpus.code, pair))
    if source.name == "sample":
        return PairFiles("wide", (SAMPLE_FILE,), codes)
    if source.name == "ntrex":
        return PairFiles("lines", tuple(map(ntrex_file, pair)))
    if source.name == "wikimatrix":
        return PairFiles("scored", (wikimatrix_file(pair, source.sentences, source.shuffle_seed),))
    if source.name == "ted2020" and set(codes) <= _wide_ted_columns(data_dir):
        return PairFiles("wide", (WIDE_TED,), codes)
    return PairFiles("lines", moses_files(source.name, pair))


def pair_files(source: CorpusSource, data_dir: Path) -> dict[Pair, PairFiles]:
    """`sweep/sources.py` has checked the corpus's name and its languages."""
    pairs = combinations(sorted(set(source.languages)), 2)
    is_own = source.path or source.files
    return {pair: _own_pair(source, pair) if is_own else _catalog_pair(source, pair, data_dir) for pair in pairs}


def _is_there(file: CatalogFile | Path, data_dir: Path) -> bool:
    return file.is_file() if isinstance(file, Path) else locate(file, data_dir) is not None


def identity(source: CorpusSource, data_dir: Path) -> str:
    """Give a digest that changes when the files' content does, and not when we download them. It needs no network."""
    pairs = pair_files(source, data_dir)
    content = {
        file: hash_content(file) if isinstance(file, Path) else fingerprint(file, locate(file, data_dir))
        for file in {file for found in pairs.values() for file in found.files}
    }
    return hash_value({"-".join(pair): [content[file] for file in found.files] for pair, found in pairs.items()})


def is_available(source: CorpusSource, data_dir: Path) -> bool:
    return all(_is_there(file, data_dir) for found in pair_files(source, data_dir).values() for file in found.files)


def _fetch_zipped(files: list[CatalogFile], data_dir: Path) -> None:
    with downloading(files, data_dir):
        if not (missing := [file for file in files if not locate(file, data_dir)]):
            return
        with tempfile.TemporaryDirectory(dir=data_dir / files[0].folder, prefix=".") as folder:
            download(str(files[0].url), Path(folder, "pair.zip"))
            with zipfile.ZipFile(Path(folder, "pair.zip")) as archive:
                for file in missing:
                    with saving(file, data_dir) as path, archive.open(file.saved_as) as member, path.open("wb") as copy:
                        shutil.copyfileobj(member, copy)


def _good_lines(stream: Iterable[bytes], name: object) -> Iterator[tuple[int, list[str]]]:
    """WikiMatrix has a score and two sentences on each line, best first."""
    for number, line in enumerate(stream, 1):
        if not line.strip():
            continue
        try:
            score, first, second = line.decode("utf-8-sig").rstrip("\r\n").split("\t")
            if float(score) < MIN_SCORE:
                return
        except ValueError:
            raise UserError(
                f"{name}, line {number}: expected a score and two sentences, in UTF-8 and separated by tabs."
            ) from None
        yield number, [score, first, second]


def choose_lines(stream: Iterable[bytes], name: object, count: int, seed: int | None) -> list[list[str]]:
    """Give the first good lines, or with a seed a sample of them. Reads no further than it must."""
    lines = _good_lines(stream, name)
    if seed is not None:
        lines = iter(sorted(heapq.nsmallest(count, lines, key=lambda line: seeded_rank(line[0], seed))))
    return [cells for _, cells in islice(lines, count)]


def _fetch_scored(file: CatalogFile, source: CorpusSource, data_dir: Path) -> None:
    with downloading([file], data_dir):
        if locate(file, data_dir):
            return
        lines = read_stream(
            str(file.url),
            lambda stream: choose_lines(gzip.GzipFile(fileobj=stream), file.url, source.sentences, source.shuffle_seed),
        )
        with saving(file, data_dir) as path:
            path.write_bytes("".join("\t".join(cells) + "\n" for cells in lines).encode())


def fetch(source: CorpusSource, data_dir: Path) -> None:
    for found in pair_files(source, data_dir).values():
        missing = [file for file in found.files if not _is_there(file, data_dir)]
        for file in missing:
            if isinstance(file, Path):
                raise UserError(f"The file {file} of corpus '{source.name}' does not exist.")
            if found.layout == "scored":
                _fetch_scored(file, source, data_dir)
            elif str(file.url).endswith(".zip"):
                _fetch_zipped([member for member in found.files if isinstance(member, CatalogFile)], data_dir)
            else:
                fetch_file(file, data_dir)
