"""What can be claimed of one run, as data and in plain words."""

import math
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from dpsweep.privacy.ledger import Total
from dpsweep.privacy.risk import Curve, attack_curve, attack_words
from dpsweep.privacy.scores import NoisyScores
from dpsweep.rounding import round_up

FORMAT_VERSION = 1
NEIGHBOURS = "Two training sets are neighbours if one has one record more than the other."
SAMPLING = "Poisson: at each step, each record joins the batch independently."
SEEDED = "The noise came from a published seed. Whoever knows it can subtract the noise, so epsilon protects nothing."
NOT_COVERED = [
    "Anything but the trained weights: scores, losses, counts, predictions, influence, cached features and logs.",
    "The people in the validation and test data, and in any data set aside for tuning.",
    "The number of training records, which is treated as public.",
    "Settings that were chosen by looking at the training data, and the data of the pretrained model.",
    "An attacker who exploits the rounding of floating-point noise, or who can time the run or read its memory.",
]
NOT_COVERED_BY_A_RELEASE = [
    "Anything but the weights and the test scores given here: the report, its exact scores and all other results.",
    "A decision to publish, or to train again, that rests on those exact results, or on whether the run finished.",
    *NOT_COVERED[2:],
]
FIXED_BEFOREHAND = (
    "The total assumes that the number of runs, and each one's noise, sampling rate and steps, did not depend on the "
    "results of earlier runs. Learning rates, models and the choice of a run may depend on them."
)


def rounded_up(epsilon: float) -> str:
    """Three significant digits, never below what was spent."""
    return f"{round_up(epsilon, 3):g}"


class Together(BaseModel):
    """Several runs on one data set, all released. Without an `epsilon`, `obstacle` says why there is no bound."""

    runs: int
    epsilon: float | None
    delta: float
    obstacle: str | None
    attack_curve: Curve | None = None

    @classmethod
    def of(cls, total: Total, delta: float) -> "Together":
        epsilon = total.epsilon if math.isfinite(total.epsilon) else None
        curve = attack_curve(total.cases, delta) if epsilon else None
        return cls(runs=total.runs, epsilon=epsilon, delta=delta, obstacle=total.obstacle, attack_curve=curve)

    @property
    def outcome(self) -> str:
        if self.epsilon is None:
            return f"no finite epsilon, because {self.obstacle or 'the accountant finds none'}"
        return f"epsilon {rounded_up(self.epsilon)} at delta {self.delta:g}"

    @property
    def meaning(self) -> str:
        """With a space before it, or empty."""
        return f" At that total, {attack_words(self.attack_curve)}." if self.attack_curve else ""

    def words(self, task: str, seeded: bool) -> str:
        """The sentence that `init`, `plan`, `run` and the report lead with."""
        runs = f"{self.runs:,} private run{'s' * (self.runs != 1)}"
        if seeded:
            return f"Total for '{task}', if its seeded noise were secret: {self.outcome}, over {runs}."
        return f"Total for '{task}', over {runs} on its data: {self.outcome}.{self.meaning}"


class Protection(BaseModel):
    """`group_size` is the most training examples that belong together, where they are not one record.

    `attack_curve` pairs shares of outsiders that a test flags with the most members that it can then find.
    """

    privacy_unit: str
    record: str
    neighbours: str = NEIGHBOURS
    sampling: str = SAMPLING
    records: int
    sampling_rate: float
    steps: int
    noise_multiplier: float
    clip_norm: float
    mean_noise_multiplier: float | None = None
    delta: float
    epsilon_rdp: float
    epsilon_prv: float | None
    randomness: Literal["secret", "seeded"]
    group_size: int | None
    group_epsilon: float | None
    cryptographic: bool = False
    attack_curve: Curve | None = None

    @property
    def epsilon(self) -> float:
        """Both accountants give upper bounds, so the lower one holds."""
        return min(self.epsilon_rdp, self.epsilon_prv or math.inf)

    @property
    def warnings(self) -> list[str]:
        found = [SEEDED] if self.randomness == "seeded" else []
        if self.delta * self.records >= 1:
            found.append(
                f"Delta {self.delta:g} is not below 1 / {self.records:,} records, which allows for publishing "
                "a whole record. Lower it."
            )
        return found

    def words(self) -> list[str]:
        prv = f" and {rounded_up(self.epsilon_prv)} by the PRV accountant" if self.epsilon_prv else ""
        paragraphs = [
            f"A record is {self.record}. {self.neighbours}",
            f"At each of {self.steps:,} steps, each of the {self.records:,} records joined the batch independently "
            f"with probability {self.sampling_rate:.4g}. Its gradient was clipped to norm {self.clip_norm:g}, and "
            f"the sum got Gaussian noise with multiplier {self.noise_multiplier:g}.",
            *mean_words(self.mean_noise_multiplier),
            f"At delta {self.delta:g}, epsilon is at most {rounded_up(self.epsilon_rdp)} by the RDP accountant{prv}.",
            randomness_words(self.randomness, self.cryptographic),
        ]
        return [*paragraphs, self._group_words()] if self.group_size else paragraphs

    def _group_words(self) -> str:
        bound = f"at most {rounded_up(self.group_epsilon)}" if self.group_epsilon else "not bounded here"
        return (
            f"Up to {self.group_size:,} examples belong together, as a group or as translations, and were sampled "
            f"separately. For all of them at once, epsilon is {bound}."
        )


def mean_words(noise_multiplier: float | None) -> Iterator[str]:
    if noise_multiplier is not None:
        yield (
            "Before the first step, the features were centred on a noisy mean: each record's mean feature vector was "
            f"clipped to norm 1, and their sum got Gaussian noise with multiplier {noise_multiplier:g}. Epsilon "
            "includes it."
        )


def public_words(public: list[str]) -> Iterator[str]:
    if public:
        yield f"This was taken as public, and has no protection: {'; '.join(public)}."


def randomness_words(randomness: str, cryptographic: bool) -> str:
    if randomness == "seeded":
        return "Sampling, noise and dropout came from the run's seed."
    how = "through AES in counter mode" if cryptographic else "through generators that are not cryptographic"
    return f"Sampling, noise and dropout came {how}, from a random 256-bit key that has since been deleted."


class Statement(BaseModel):
    """Of one run. `all_runs` covers every private run on its data, and so also the choice among them.

    A run that is released has `scores`, taken on other people than it was trained on.
    """

    format: int = FORMAT_VERSION
    run: str
    steps_taken: int
    protection: Protection | None
    all_runs: Together | None
    not_covered: list[str]
    warnings: list[str]
    public: list[str] = []
    scores: NoisyScores | None = None

    @property
    def epsilon(self) -> float | None:
        return max(self.protection.epsilon, self.scores.epsilon if self.scores else 0) if self.protection else None

    def _lead(self, own: Protection) -> Iterator[str]:
        if own.randomness != "secret":
            return
        if self.scores is None:
            yield f"The weights are ({rounded_up(own.epsilon)}, {own.delta:g})-differentially private."
        else:
            everyone = "person" if own.privacy_unit == "group" else "record"
            yield (
                f"The weights and the test scores below are together ({rounded_up(self.epsilon or 0)}, {own.delta:g})-"
                f"differentially private, for every {everyone} in the data. Nobody is in both training and test, and "
                "the validation rows shape nothing here, so the larger of two epsilons holds: "
                f"{rounded_up(own.epsilon)} for the weights and {rounded_up(self.scores.epsilon)} for the scores."
            )
        if own.attack_curve:
            yield f"Whatever else an attacker knows, {attack_words(own.attack_curve)}."
        yield from self.scores.words() if self.scores else ()

    def words(self) -> list[str]:
        own = self.protection
        if own is None:
            return ["This model was trained without differential privacy. Its weights may reveal its training data."]
        paragraphs = [*self._lead(own), *own.words(), *public_words(self.public)]
        if self.steps_taken < own.steps:
            paragraphs.append(f"The run stopped after {self.steps_taken:,} steps, and is charged for all.")
        if self.all_runs and self.all_runs.runs == 1 and (self.all_runs.epsilon or math.inf) <= (self.epsilon or 0):
            paragraphs.append("It is the only private run known on this data, so there is no other epsilon to add.")
        elif self.all_runs:
            paragraphs.append(
                f"{self.all_runs.runs:,} private run(s) on this data are known, this one included. Together they "
                f"have {self.all_runs.outcome}. Claim that figure if this model was chosen among them, or if "
                f"others are released.{self.all_runs.meaning}"
            )
            paragraphs += [FIXED_BEFOREHAND] * (self.all_runs.epsilon is not None)
        return paragraphs

    def as_json(self) -> dict[str, object]:
        return self.model_dump() | {"epsilon": self.epsilon, "words": self.words()}
