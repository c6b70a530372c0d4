"""The public parallel corpora that a study can name."""

from dataclasses import dataclass, field

from dpsweep.data.sources.checksums import SHA256
from dpsweep.data.sources.storage import CatalogFile

COMMON = tuple("ar bg de el en es fr hi id it ja ko nl pl pt ru sw th tr ur vi zh".split())  # noqa: SIM905
NTREX_CODES = {
    "ar": "arb", "bg": "bul", "de": "deu", "el": "ell", "en": "eng", "es": "spa", "fr": "fra", "hi": "hin",
    "id": "ind", "it": "ita", "ja": "jpn", "ko": "kor", "nl": "nld", "pl": "pol", "pt": "por", "ru": "rus",
    "sw": "swa", "th": "tha", "tr": "tur", "ur": "urd", "vi": "vie", "zh": "zho-CN",
}  # fmt: skip


@dataclass(frozen=True)
class Corpus:
    languages: tuple[str, ...]
    url: str = ""
    codes: dict[str, str] = field(default_factory=dict)
    """The corpus's own code, where it differs from a study's."""
    prefix: str = ""
    absent_pairs: tuple[tuple[str, str], ...] = ()

    def code(self, language: str) -> str:
        return self.codes.get(language, language)


CORPORA: dict[str, Corpus] = {
    "ted2020": Corpus(
        (*COMMON, "bn", "ca", "cs", "yue"),
        "https://object.pouta.csc.fi/OPUS-TED2020/v1/moses/{}.txt.zip",
        {"zh": "zh_cn", "yue": "zh"},
        "TED2020",
    ),
    "wikimatrix": Corpus(
        tuple(code for code in COMMON if code not in ("th", "ur")),
        "https://dl.fbaipublicfiles.com/laser/WikiMatrix/v1/WikiMatrix.{}.tsv.gz",
        absent_pairs=(("hi", "sw"), ("ko", "sw")),
    ),
    "tatoeba": Corpus(
        COMMON,
        "https://object.pouta.csc.fi/OPUS-Tatoeba/v2021-07-22/moses/{}.txt.zip",
        {"zh": "cmn", "sw": "swh"},
        "Tatoeba",
    ),
    "ntrex": Corpus(
        COMMON,
        "https://raw.githubusercontent.com/MicrosoftTranslator/NTREX/"
        "8561f6a622db9edad1217683e5c83daefd8bb2bf/NTREX-128/{}",
        NTREX_CODES,
    ),
    "sample": Corpus(("en", "es", "de", "ru", "fr")),
}
SAMPLE_FILE = CatalogFile(".", "parallel.tsv")
WIDE_TED = CatalogFile("ted2020", "ted2020.tsv", ("ted2020*.tsv",), url="withdrawn by its makers")


def ntrex_file(language: str) -> CatalogFile:
    corpus = CORPORA["ntrex"]
    name = f"newstest2019-{'src' if language == 'en' else 'ref'}.{corpus.code(language)}.txt"
    return CatalogFile("ntrex", name, url=corpus.url.format(name), sha256=SHA256.get(name), examples=1997)


def moses_files(name: str, languages: tuple[str, str]) -> tuple[CatalogFile, ...]:
    """Give the two members of an OPUS zip file."""
    corpus = CORPORA[name]
    codes = [corpus.code(language) for language in languages]
    pair = "-".join(sorted(codes))
    return tuple(CatalogFile(name, f"{corpus.prefix}.{pair}.{code}", url=corpus.url.format(pair)) for code in codes)


def wikimatrix_file(languages: tuple[str, str], count: int, seed: int | None) -> CatalogFile:
    """Give the whole file if the user has it; else the lines that we keep of it."""
    pair = "-".join(languages)
    choice = f"first-{count}" if seed is None else f"random-{count}-seed-{seed}"
    url = CORPORA["wikimatrix"].url.format(pair)
    return CatalogFile("wikimatrix", f"WikiMatrix.{pair}.{choice}.tsv", (f"WikiMatrix.{pair}.tsv",), url=url)
