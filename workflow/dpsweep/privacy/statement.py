"""What can be claimed of one run, as data and in plain words."""

from typing import Literal

from pydantic import BaseModel

from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.privacy.mechanisms.count import COUNT
from dpsweep.privacy.mechanisms.scores import NoisyScores
from dpsweep.privacy.risk import Curve, attack_words
from dpsweep.privacy.totals import Total
from dpsweep.rounding import round_up

FORMAT_VERSION = 2
NEIGHBOURS = "Two data sets are neighbours if one has one record more than the other."
SAMPLING = "Poisson: at each step, each record joins the batch independently."
SEEDED = "The noise came from a published seed. Whoever knows it can subtract the noise, so epsilon protects nothing."
BEYOND_SOFTWARE = [
    "What the owner chose, or decided to publish, after looking at the data or at exact results.",
    "The data of the pretrained model.",
    "An attacker who reaches the owner's files or memory, times the run, or exploits the rounding of its noise.",
]
NOT_COVERED_IN_A_SWEEP = [
    "The study's exact results: scores, losses, counts, predictions, influence, cached features and logs.",
    "The people in the validation and test data, and in any data set aside for tuning.",
]


def rounded_up(epsilon: float) -> str:
    """Write three significant digits, never below what was spent."""
    return f"{round_up(epsilon, 3):g}"


class Together(BaseModel):
    """This totals several runs on one set of people. Without an `epsilon`, `obstacle` says why there is no bound."""

    runs: int
    epsilon: float | None
    delta: float
    obstacle: str | None
    attack_curve: Curve | None = None
    accountant: str | None = None

    @classmethod
    def of(cls, total: Total) -> "Together":
        return cls(
            runs=total.runs,
            epsilon=total.bound,
            delta=total.delta,
            obstacle=total.obstacle,
            attack_curve=total.curve,
            accountant=total.filter.name if total.filter else None,
        )

    @property
    def outcome(self) -> str:
        if self.epsilon is None:
            return f"no finite epsilon, because {self.obstacle or 'the accountant finds none'}"
        return f"epsilon {rounded_up(self.epsilon)} at delta {self.delta:g}"

    def words(self, task: str, of: Literal["seeded", "sweep", "release"]) -> str:
        """Give the sentence that `plan`, `run` and the report give."""
        runs = f"{self.runs:,} private run{'s' * (self.runs != 1)}"
        meaning = f" At that total, {attack_words(self.attack_curve)}." if self.attack_curve else ""
        if of == "seeded":
            return f"Total for '{task}', if its seeded noise were secret: {self.outcome}, over {runs}."
        if of == "release":
            return f"Total for '{task}', of all that leaves its people with this release: {self.outcome}.{meaning}"
        return (
            f"Total for '{task}', over {runs} on its data: {self.outcome}. Only a run that is exported from this "
            "sweep has to claim that. The sweep itself stays with you, and blocks no `dpsweep release`."
        )


class Protection(BaseModel):
    """`group_size` is the most training examples that belong together, where they are not one record.

    `attack_curve` pairs shares of outsiders that a test flags with the most members that it can then find. A run that
    counted its `records` with noise has no epsilon by RDP or PRV, but `epsilon_spent` by its `accountant`.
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
    mechanisms: list[Mechanism] = []
    delta: float
    epsilon_rdp: float | None = None
    epsilon_prv: float | None = None
    epsilon_spent: float | None = None
    accountant: str = "lower of the RDP and PRV accountants"
    randomness: Literal["secret", "seeded"]
    group_size: int | None
    group_epsilon: float | None
    cryptographic: bool = False
    attack_curve: Curve | None = None

    @property
    def epsilon(self) -> float:
        """Each accountant gives an upper bound, so the lowest holds."""
        return min(bound for bound in (self.epsilon_spent, self.epsilon_rdp, self.epsilon_prv) if bound is not None)

    @property
    def warnings(self) -> list[str]:
        found = [SEEDED] if self.randomness == "seeded" else []
        if self.delta * self.records >= 1:
            found.append(
                f"Delta {self.delta:g} is not below 1 / {self.records:,} records, which allows for publishing "
                "a whole record. Lower it."
            )
        return found

    @property
    def size(self) -> str:
        noisy = any(mechanism.name == COUNT for mechanism in self.mechanisms)
        return f"about {self.records:,} records, by a noisy count" if noisy else f"{self.records:,} records"

    @property
    def group_words(self) -> str:
        bound = f"at most {rounded_up(self.group_epsilon)}" if self.group_epsilon else "not bounded here"
        return (
            f"Up to {self.group_size:,} examples belong together, as a group or as translations, and were sampled "
            f"separately. For all of them at once, epsilon is {bound}."
        )


def public_words(public: list[str]) -> list[str]:
    return [f"This was taken as public, and has no protection: {'; '.join(public)}."] if public else []


def randomness_words(randomness: str, cryptographic: bool) -> str:
    if randomness == "seeded":
        return "Sampling, noise and dropout came from the run's seed."
    how = "a cipher (AES, or on a GPU ChaCha20)" if cryptographic else "generators that are not cryptographic"
    return f"Sampling, noise and dropout came through {how}, from a random 256-bit key that has since been deleted."


class Statement(BaseModel):
    """This is what can be claimed of one run.

    A run that is released has `scores`, taken on other people than it was trained on. For a release, `all_runs` is all
    that has left its people. For a run of a sweep it adds every private run on them, and so covers the choice among
    those. The fields from `made` on are filled in when the run leaves its owner.
    """

    format: int = FORMAT_VERSION
    run: str
    data_set: str = ""
    steps_taken: int
    protection: Protection | None
    all_runs: Together | None = None
    not_covered: list[str]
    warnings: list[str]
    public: list[str] = []
    scores: NoisyScores | None = None
    made: str | None = None
    seen: str | None = None
    left_before: list[str] = []
    cap: float | None = None

    @property
    def epsilon(self) -> float | None:
        """Give the epsilon of this run by itself."""
        return max(self.protection.epsilon, self.scores.epsilon if self.scores else 0) if self.protection else None

    @property
    def claim(self) -> Together | None:
        """This is the one figure to claim. Seeded noise has none."""
        return self.all_runs if self.protection and self.protection.randomness == "secret" else None

    def among(self, together: Together) -> "Statement":
        """Add that total. A run by itself keeps the epsilon of its budget, under which its filter admitted it."""
        if (own := self.protection) and together.runs == 1 and together.epsilon is not None:
            alone = {"epsilon": self.epsilon, "delta": own.delta, "attack_curve": own.attack_curve}
            together = together.model_copy(update=alone)
        return self.model_copy(update={"all_runs": together if own else None})

    def guarantee(self) -> list[str]:
        """Say what a reader must know, the figure to claim first."""
        own, claim = self.protection, self.claim
        if own is None:
            return ["This model was trained without differential privacy. Its weights may reveal its training data."]
        if claim is None:
            return []
        alone = f"epsilon {rounded_up(self.epsilon or 0)}"
        if claim.runs == 1 and claim.epsilon:
            lead = f"Every {'' if self.scores else 'training '}record is protected with {claim.outcome}."
        elif self.scores:
            lead = (
                f"Anyone who is also in what left before has {claim.outcome}, for all of it together. Everybody else "
                f"has {alone}, that of this release alone."
            )
        else:
            lead = (
                f"Every training record is protected with {claim.outcome}. That is the total of the {claim.runs:,} "
                f"private runs that this model could have been chosen among. This run alone has {alone}."
            )
        attack = [f"Whatever else an attacker knows, {attack_words(claim.attack_curve)}."] if claim.attack_curve else []
        return [lead, *attack]

    @property
    def covered(self) -> str:
        if self.scores:
            return "Everything in this folder: the weights, the labels, the number of records and the test scores."
        return "The weights, and all that the mechanisms below give, for the records in training."

    def method(self) -> dict[str, list[str]]:
        """Say how the guarantee comes about, by the items that Ponomareva et al. (2023) and NIST SP 800-226 ask for."""
        if (own := self.protection) is None:
            return {}
        mechanisms = [*own.mechanisms, *(self.scores.mechanisms if self.scores else ())]
        bound = f"({rounded_up(own.epsilon)}, {own.delta:g})"
        accounting = [f"By the {own.accountant}, the run is {bound}-differentially private."]
        if self.scores:
            accounting.append(
                f"The test scores take epsilon {rounded_up(self.scores.epsilon)}. Nobody is in both training and "
                "test, and the validation rows shape nothing here, so the larger of the two holds."
            )
        if self.steps_taken < own.steps:
            accounting.append(f"The run stopped after {self.steps_taken:,} steps, and is charged for all.")
        if (claim := self.claim) and claim.runs > 1 and claim.accountant:
            accounting.append(f"The total is by the {claim.accountant}, which allows for runs chosen after others.")
        if self.cap:
            accounting.append(
                f"The owner's ledger caps all that leaves these people at epsilon {rounded_up(self.cap)}."
            )
        return {
            "Setting": ["Central differential privacy: the owner holds the rows, and is trusted to run dpsweep as is."],
            "Unit and adjacency": [
                f"A record is {own.record}. {own.neighbours} Training had {own.size}.",
                *([own.group_words] if own.group_size else []),
            ],
            "Data accesses": [*(mechanism.words() for mechanism in mechanisms), *public_words(self.public)],
            "Accounting": accounting,
            "Randomness": [randomness_words(own.randomness, own.cryptographic)],
        }

    def history(self) -> list[str]:
        before = [f"What left these people before: {'; '.join(self.left_before)}."] * bool(self.left_before)
        return [*filter(None, [self.seen]), *before]

    def words(self) -> list[str]:
        scores = [self.scores.words()] if self.scores else []
        method = (line for part in self.method().values() for line in part)
        return [*self.guarantee(), *scores, *self.history(), *method]

    def as_json(self) -> dict[str, object]:
        claim = self.claim and self.claim.epsilon
        return self.model_dump() | {"epsilon": self.epsilon, "epsilon_to_claim": claim, "words": self.words()}
