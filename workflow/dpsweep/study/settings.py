"""The settings that a study states and that a task or a model may override."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from dpsweep.errors import suggest
from dpsweep.study.fields import (
    Count,
    Delta,
    Epsilon,
    ExistingPath,
    Fraction,
    Name,
    Natural,
    NonNegative,
    Positive,
    Section,
    Several,
    Some,
    from_name,
    key_error,
    number_or,
)

STRATEGIES = ("full", "encoder", "last2", "head", "lstm-head", "bias", "lora")
# Left out of a run's record at their defaults, so that the runs made before these keys existed stay up to date.
_ADDED_KEYS = (
    "pooling", "feature_length", "centring", "head_start", "head_learning_rate", "evaluate_at", "max_new_tokens",
    "features", "pairs", "balancing", "valid_tags", "beams", "label_counts", "label_centres",
)  # fmt: skip
# Only a linear head on the encoder's own features reads these.
HEAD_SETTINGS = ("pooling", "feature_length", "centring", "head_start", "features", "pairs", "balancing")
SPECIAL_TOKENS = 4  # The most that a tokenizer puts around two texts.

Rate = Annotated[Positive | Literal["auto"], number_or(Positive, "auto")]


def top_layers(strategy: str) -> int | None:
    """Give N for the strategy `lastN`, and None for any other."""
    match = re.fullmatch(r"last([1-9][0-9]{0,3})", strategy)
    return int(match[1]) if match else None


def _known_strategy(strategy: str) -> str:
    if strategy not in STRATEGIES and top_layers(strategy) is None:
        raise ValueError(f"'{strategy}' is no strategy. {suggest(strategy, STRATEGIES)}")
    return strategy


class Windows(Section):
    """How examples are cut into inputs."""

    max_length: Count = 128
    stride: Natural = 32
    max_question_length: Count = 64
    long_texts: Literal["truncate", "windows"] = "truncate"
    max_new_tokens: Count = 64
    features: Literal["last", "mixed"] = "last"
    pairs: Literal["joint", "apart"] = "joint"


class Training(Windows):
    """The settings of one run."""

    epochs: Positive = 10.0
    steps: Count | None = None
    batch_size: Count = 96
    clip_norm: Positive = 1.0
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    weight_decay: NonNegative | None = None
    adam_epsilon: Positive = 1e-8
    momentum: Fraction = 0.0
    schedule: Literal["linear", "constant"] = "linear"
    warmup_steps: Natural = 0
    dropout: Fraction | None = None
    precision: Literal["float32", "tf32", "bf16"] = "float32"
    evaluate_every: Count | None = None
    evaluate_at: Several[Count] = []
    keep: Literal["last", "best"] = "last"
    max_answer_length: Count = 30
    beams: Annotated[Count, Field(le=64)] = 1
    label_counts: Annotated[Fraction, Field(le=0.5)] = 0.0
    label_centres: Annotated[Fraction, Field(le=0.25)] = 0.0
    lstm_size: Count = 256
    lora_rank: Count = 8
    pooling: Literal["first", "mean"] = "first"
    feature_length: Positive | None = None
    centring: Annotated[Fraction, Field(le=0.5)] = 0.0
    balancing: Annotated[Fraction, Field(le=0.25)] = 0.0
    valid_tags: bool = False
    head_start: Literal["random", "zero", "labels"] = "random"
    head_learning_rate: Positive | None = None

    @model_serializer(mode="wrap")
    def _without_unused_additions(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unused = {key for key in _ADDED_KEYS if getattr(self, key) == Training.model_fields[key].default}
        return {key: value for key, value in dump(self).items() if key not in unused}


class StatedTraining(Training):
    """As a study states them. `study/automatic.py` puts values in place of the words."""

    steps: Annotated[Count | Literal["auto"], number_or(Count, "auto")] | None = None  # type: ignore[assignment]
    batch_size: Annotated[Count | Literal["auto", "full"], number_or(Count, "auto", "full")] = 96  # type: ignore[assignment]
    optimizer: Literal["adamw", "adam", "sgd", "auto"] = "adamw"  # type: ignore[assignment]

    def overridden_by(self, other: Section) -> Self:
        merged = super().overridden_by(other)
        # Whichever of the two was stated last decides the length of training.
        if "epochs" in other.model_fields_set and "steps" not in other.model_fields_set:
            return merged.model_copy(update={"steps": None})
        return merged


class Privacy(Section):
    delta: Delta = 1e-5
    accountant: Literal["prv", "rdp"] = "prv"
    randomness: Literal["secret", "seeded"] = "secret"
    unit: Literal["example", "translation", "group"] | None = None
    total_epsilon: Positive | None = None
    data_set: Name | None = None


class Selection(Section):
    policy: Literal["best_rate", "top_runs"] = "best_rate"
    runs: Count = 5
    metric: Name | None = None
    tune_at: Positive | None = None
    tune_seeds: Count | None = None


class Corpus(Section):
    name: Name
    languages: Some[Name] | None = None
    sentences: Count = 1000
    sampling: Literal["random", "first"] = "random"
    seed: Natural = 0
    path: ExistingPath | None = None
    files: dict[Name, ExistingPath] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.files:
            raise key_error("files", "give either 'path' or 'files', not both.")
        return self


NamedCorpus = Annotated[Corpus, BeforeValidator(from_name)]


class Compression(Section):
    layers: Some[Natural] = [0, 8]
    corpora: Some[NamedCorpus] | None = None


class RetrievalCurve(Section):
    corpus: NamedCorpus
    layer: Natural = 8


class Alignment(Section):
    corpus: NamedCorpus
    layer: Natural = 8
    weight: Positive = 0.1
    pairs: Annotated[Count, Field(ge=2, le=1024)] = 32


class Influence(Section):
    checkpoints: Count = 3
    every: Count = 100
    tuples: Natural = 1000
    test_examples: Natural = 0
    test_ids: Several[Name] = []
    candidates: Count | None = None
    top: Count = 5


class Audit(Section):
    canaries: Annotated[Count, Field(ge=100, le=100_000)] = 1000
    records: Natural = 100
    membership_examples: Natural = 1000


class Planting(Section):
    """So many different secrets occur at each number of `repeats`."""

    canaries: Annotated[Count, Field(le=100)] = 10
    repeats: Some[Annotated[Count, Field(le=1000)]] = [1, 10]


class Exposure(Planting):
    rivals: Annotated[Count, Field(ge=15, le=100_000)] = 1023


class Settings(Section):
    strategies: Some[Annotated[str, AfterValidator(_known_strategy)]] | None = None
    epsilons: Several[Epsilon] = []
    noise_multipliers: Several[Positive] = []
    learning_rates: Some[Rate] | None = None
    non_private_learning_rates: Some[Rate] | None = None
    seeds: Some[Natural] = [1]
    variants: dict[Name, StatedTraining] = {}
    training: StatedTraining = StatedTraining()
    privacy: Privacy = Privacy()
    selection: Selection = Selection()
    compression: Compression | None = None
    retrieval_curve: RetrievalCurve | None = None
    alignment: Alignment | None = None
    influence: Influence | None = None
    audit: Audit | None = None
    fairness: bool = True
    references: bool = True

    def overridden_by(self, other: Section) -> Self:
        merged = super().overridden_by(other)
        # Rates stated for a task or model hold for all its runs, unless it names non-private ones too.
        if other.model_fields_set & {"learning_rates", "non_private_learning_rates"} == {"learning_rates"}:
            return merged.model_copy(update={"non_private_learning_rates": None})
        return merged
