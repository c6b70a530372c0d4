"""The shape of a study file."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from dpsweep.study.fields import (
    Count,
    ExistingPath,
    Fraction,
    Location,
    Name,
    Natural,
    NonNegative,
    Positive,
    Section,
    Several,
    Some,
    from_name,
    key_error,
)
from dpsweep.study.settings import Exposure, Settings

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")
NO_LANGUAGE = "und"
BILSTM = "bilstm"
MAX_LABELS = 5_000

Split = Literal["train", "validation", "test"]

FilesByLanguage = Annotated[
    dict[Name, ExistingPath],
    Field(min_length=1),
    BeforeValidator(lambda value: {NO_LANGUAGE: value} if isinstance(value, str) else value),
]


def _local_or_name(text: str, info: ValidationInfo) -> str:
    """An absolute path if `text` names something on disk; else it stays a Hub or catalog name."""
    path = (info.context["folder"] if info.context else Path.cwd()) / Path(text).expanduser()
    if path.exists():
        return str(path.resolve())
    if text.startswith((".", "/", "~")):
        raise ValueError(f"{path} does not exist. Paths are relative to the study file.")
    return text


LocalOrName = Annotated[Name, AfterValidator(_local_or_name)]


class Model(Settings):
    name: LocalOrName
    label: Name | None = None
    revision: Name | None = None
    layers: Count | None = None
    prefix: Annotated[str, Field(max_length=200)] | None = None
    head: bool = False
    vectors: LocalOrName | None = None
    vocabulary: LocalOrName = "google-bert/bert-base-uncased"
    dimensions: Count = 100

    @model_validator(mode="after")
    def _word_vectors_belong_to_the_bilstm(self) -> Self:
        for key in sorted(self.model_fields_set & {"vectors", "vocabulary", "dimensions"}):
            if self.name != BILSTM:
                raise key_error(key, f"only the model '{BILSTM}' takes this key. Remove it.")
        if self.head and (self.layers or self.name == BILSTM):
            raise key_error("head", "a head reads the last layer of a whole transformer. Remove this key.")
        if self.layers and self.name == BILSTM:
            raise key_error("layers", f"the model '{BILSTM}' always has two. Remove this key.")
        return self

    @property
    def display_name(self) -> str:
        name = self.label or Path(self.name).name
        return f"{name}-random-vectors" if self.name == BILSTM and self.vectors is None else name


Models = Some[Annotated[Model, BeforeValidator(from_name)]]


class Shares(Section):
    """The shares of the people in the training data that are kept out of training."""

    validation: Annotated[Fraction, Field(gt=0)] = 0.1
    test: Fraction = 0.1
    set_aside: Fraction = 0.0
    train_on: Literal["rest", "set_aside"] = "rest"
    seed: Natural = 0

    @model_validator(mode="after")
    def _something_to_train_on(self) -> Self:
        if self.train_on == "set_aside" and not self.set_aside:
            raise key_error("set_aside", "missing. Give the share to train on, such as 0.2.")
        return self


def _hub_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
        raise ValueError(f"'{name}' is no name of a Hub data set. Write it as owner/name.")
    return name


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"'{name}' is no encoding. Write one such as utf-8, utf-16 or Windows-1252.") from None
    return name


def _one_character(mark: str) -> str:
    if len(mark) > 1 or mark in ("\n", "\r", '"'):
        raise ValueError('must be one character, and no quote or line end. Write a tab as "\\t", in double quotes.')
    return mark


Format = Literal[
    "csv",
    "json",
    "parquet",
    "xlsx",
    "fasttext",
    "lines",
    "conll",
    "conllu",
    "inline",
    "imdb",
    "arrow",
    "folders",
    "brat",
    "paragraphs",
]


class Layout(Section):
    """How a data file is read. Once it has a `format`, nothing is guessed, and so each row is read alone."""

    format: Format | None = None
    encoding: Annotated[Name, AfterValidator(_text_encoding)] = "utf-8"
    line_end: Literal["lf", "cr"] = "lf"
    sheet: Name | None = None
    header: Natural = 1
    skip: Natural = 0
    separator: Annotated[str, AfterValidator(_one_character)] = ","
    quotes: bool = True
    width: Annotated[Count, Field(le=10_000)] = 2
    numbered: bool = False
    word_tags: Several[Name] = []
    word_prefix: str = ""
    word_rows: bool = False
    sentence_id: Name | None = None
    spans: bool = False
    entities: bool = False
    missing: Several[Name] = []
    verdict: Name | None = None
    rejected: Several[Name] = []
    between_labels: Annotated[str, Field(max_length=20)] = ";|,"
    whole_labels: Several[Name] = []
    label_columns: Several[Name] = []
    flags: bool = False
    row_per_label: bool = False

    def filled(self, **guesses: Any) -> Self:
        """A copy that takes the guesses for those keys that have no value yet."""
        taken = {key for key in self.model_fields_set if getattr(self, key) is not None}
        return self.model_copy(update={key: guesses[key] for key in guesses.keys() - taken})


class Data(Section):
    catalog: Name | None = None
    file: FilesByLanguage | None = None
    train: FilesByLanguage | None = None
    validation: FilesByLanguage | None = None
    test: FilesByLanguage | None = None
    hub: Annotated[Name, AfterValidator(_hub_name)] | None = None
    config: Name | None = None
    revision: Name | None = None
    hub_splits: dict[Split, Name] = {}
    split: Shares = Shares()
    layout: Layout = Field(default_factory=Layout)
    layouts: dict[Name, Layout] = {}

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        stated = [key for key in ("file", "hub", "catalog", *SPLITS) if getattr(self, key)]
        if (self.file or self.hub) and len(stated) > 1:
            raise key_error(stated[1], f"'{stated[0]}' already gives every split. Remove one of the two.")
        if not {"file", "hub", "catalog", "train"} & set(stated):
            raise key_error("train", "missing. Name a file for each split, one 'file' to divide, or a 'hub' data set.")
        if stated == ["train"] and "split" not in self.model_fields_set:
            raise key_error("validation", "missing. Name a file, or write 'file' for 'train' to have it divided.")
        for key in ("config", "revision", "hub_splits"):
            if getattr(self, key) and not self.hub:
                raise key_error(key, "only a 'hub' data set takes this key. Remove it.")
        for name in sorted(self.layouts.keys() - {path.name for path in self.files}):
            raise key_error("layouts", f"the task has no file '{name}'. Name a file without its folder.")
        if self.layout.model_fields_set and stated == ["catalog"]:
            raise key_error("layout", "catalog data comes with its layout. Remove this key.")
        if len(set(self.hub_splits.values())) < len(self.hub_splits):
            raise key_error("hub_splits", "names one split twice. Name it once, and the other is held out of train.")
        return self

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.catalog and "split" in self.model_fields_set:
            raise key_error("split", "catalog data comes with its splits. Remove this key.")
        for split in ("validation", "test"):
            if split in self.split.model_fields_set and (getattr(self, split) or split in self.hub_splits):
                raise key_error("split", f"gives a share for {split}, whose data is named. Remove one of the two.")
        if round(sum(self.held_out.values()) + self.split.set_aside, 9) >= 1:
            raise key_error("split", "the shares leave nothing to train on. Lower them.")
        return self

    @property
    def files(self) -> set[Path]:
        return {path for key in ("file", *SPLITS) for path in (getattr(self, key) or {}).values()}

    @property
    def held_out(self) -> dict[str, float]:
        """The share of each split that is taken out of the training data."""
        shares = {}
        if not (self.catalog or self.validation):
            shares["validation"] = self.split.validation
        if self.split.test and (self.file or self.hub or "test" in self.split.model_fields_set):
            shares["test"] = self.split.test
        return shares


def _few_enough(labels: list[str]) -> list[str]:
    if len(labels) > MAX_LABELS:
        raise ValueError(f"lists {len(labels):,} labels; the limit is {MAX_LABELS:,}.")
    return labels


class Synthetic(Section):
    """How the kind `synthesis` writes its rows, and the encoder that chooses and judges them."""

    rows: Annotated[Count, Field(le=10**7)] | None = None
    temperature: Positive = 0.9
    judge: LocalOrName = "sentence-transformers/all-MiniLM-L6-v2"


class Task(Settings):
    name: Name
    kind: Name | None = None
    data: Data
    languages: dict[Split, Some[Name]] = {}
    limit: dict[Split, Count] = {}
    limit_by: Literal["record", "position"] = "record"
    labels: Annotated[Some[Name], AfterValidator(_few_enough)] | None = None
    public_labels: bool = False
    columns: dict[Name, Name] = {}
    models: Models | None = None
    warm_start: Name | None = None
    release: bool = False
    exposure: Exposure | None = None
    # It shapes no weight, so it is no part of what tells one release from another.
    synthesis: Annotated[Synthetic, Field(exclude=True)] = Synthetic()

    @model_validator(mode="after")
    def _public_labels_are_listed(self) -> Self:
        if self.public_labels and not self.labels:
            raise key_error("public_labels", "the task lists no 'labels'. List them, or remove this key.")
        return self

    def limit_of(self, split: str) -> dict[str, Any]:
        """As arguments of the `prepare` stage."""
        limit = next((count for name, count in self.limit.items() if name == split), None)
        return {"limit": limit} | ({"limit_by": self.limit_by} if limit and self.limit_by != "record" else {})

    @field_validator("data", mode="before")
    @classmethod
    def _catalog_name(cls, value: Any) -> Any:
        return {"catalog": value} if isinstance(value, str) else value


def _default_cache() -> Path:
    return Path(os.environ.get("DPSWEEP_CACHE_DIR") or platformdirs.user_cache_dir("dpsweep")).resolve()


def _default_ledger() -> Path:
    named = os.environ.get("DPSWEEP_LEDGER_DIR")
    return Path(named or platformdirs.user_data_path("dpsweep") / "ledger").resolve()


class Cluster(Section):
    partition: Name | None = None
    gpu_partition: Name | None = None
    account: Name | None = None
    jobs: Count = 50
    max_minutes: Count = 1440
    max_memory_gb: Positive = 64.0


class Compute(Section):
    """How jobs use the machine. None of it is part of a result's identity."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Count = 8
    replicas: Annotated[Count, Field(le=64)] = 1
    micro_batch_tokens: Count | None = None
    cache_dir: Location = Field(default_factory=_default_cache)
    ledger_dir: Location = Field(default_factory=_default_ledger)
    feature_cache_gb: NonNegative = 20.0
    save_every_minutes: Positive = 10.0
    drop_unselected_weights: bool = False
    drop_analysed_weights: bool = False
    disk_quota_gb: Positive | None = None
    cluster: Cluster = Cluster()


class Report(Section):
    training_text: bool = False
    paper: Literal["rust2023", "senge2022"] | None = None


class Study(Settings):
    version: Count = FORMAT_VERSION
    name: Name
    tasks: Some[Task]
    models: Models | None = None
    data_dir: Location | None = None
    plugins: Several[ExistingPath] = []
    report: Report = Report()
    compute: Compute = Field(default_factory=Compute)

    @field_validator("version")
    @classmethod
    def _readable(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"this dpsweep reads study files up to version {FORMAT_VERSION}. Upgrade it.")
        return version

    @property
    def data_folder(self) -> Path:
        return self.data_dir or self.compute.cache_dir / "data"
