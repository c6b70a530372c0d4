"""The `statement` stage: what can be claimed of each run, and of the study as a whole."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dpsweep.analysis.spent import catch_up
from dpsweep.files import read_json, write_json
from dpsweep.privacy.accounting import prv_epsilon_if_any, run_epsilon
from dpsweep.privacy.composition import MAX_GROUP_SIZE, composed_epsilon
from dpsweep.privacy.departures import COUNTED, departure_words
from dpsweep.privacy.entries import Entry
from dpsweep.privacy.ledger import Account, on_the_same_people
from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.privacy.mechanisms.mean import MEAN
from dpsweep.privacy.mechanisms.scores import NoisyScores
from dpsweep.privacy.overlap import People, share_records
from dpsweep.privacy.risk import attack_curve, filtered_attack_curve
from dpsweep.privacy.statement import (
    BEYOND_SOFTWARE,
    FORMAT_VERSION,
    NEIGHBOURS,
    NOT_COVERED_IN_A_SWEEP,
    SAMPLING,
    Protection,
    Statement,
    Together,
    public_words,
    randomness_words,
)
from dpsweep.privacy.totals import Total, departed, total
from dpsweep.registry import task_kind
from dpsweep.rounding import round_up
from dpsweep.study.settings import Privacy
from dpsweep.tasks.split import Split, load_task
from dpsweep.training.run import SCORES, SCORES_ENTRY, Guarantee, RunRecord, read_run
from dpsweep.training.secret import used_cipher

_LIMITS = {
    "record": "The rough number of rows before `limit`, which set the share of people that it kept.",
    "position": "The rows that `limit` chose by their position: epsilon holds for that sample, not for the file.",
}
_CHOSEN_ON_TRAINING_PEOPLE = (
    "Validation scores chose the checkpoint or the run, and some records in training also have rows in validation. "
    "Epsilon does not hold for those records."
)
_GUARANTEE = [
    "The weights of a private run are (epsilon, delta)-differentially private: adding or removing one training "
    f"record changes the chance of any outcome by at most a factor of exp(epsilon), plus delta. {NEIGHBOURS}",
    f"{SAMPLING} Each record's gradient is clipped, and the sum gets Gaussian noise. Every planned step is charged.",
    "Secret runs are accounted by a privacy filter, which holds for runs that were chosen after others. Seeded "
    "runs have upper bounds by the RDP and PRV accountants, of which the lower holds.",
]


class Subject(BaseModel):
    """This is a task with a model. `epsilons` holds each run's budget, or None for one given as noise.

    `public` names the data that shaped the weights without protection. `limit_by` is set where the training rows are
    a sample of a user's own. `person` is the group column, as the user wrote it.
    """

    task: str
    model: str
    kind: str
    privacy: Privacy
    epsilons: dict[str, float | None]
    person: str | None = None
    public: list[str] = []
    public_labels: bool = False
    limit_by: str | None = None


@cache
def _group_epsilon(mechanisms: tuple[Mechanism, ...], delta: float, size: int) -> float | None:
    epsilon = composed_epsilon(mechanisms, delta, size) if size <= MAX_GROUP_SIZE else math.inf
    return epsilon if math.isfinite(epsilon) else None


def _accounted(guarantee: Guarantee, group_size: int | None) -> dict[str, Any]:
    """Give the fields of `Protection` that an accountant gives."""
    mechanisms, delta, accountant = guarantee.plan.mechanisms, guarantee.plan.delta, guarantee.filter
    if accountant is None:
        bounds = {
            "epsilon_rdp": run_epsilon(mechanisms, delta, "rdp"),
            "epsilon_prv": prv_epsilon_if_any(mechanisms, delta),
        }
        return bounds | {
            "epsilon_spent": min(bound for bound in bounds.values() if bound is not None),
            "attack_curve": attack_curve([mechanisms], delta),
            "group_epsilon": group_size and _group_epsilon(mechanisms, delta, group_size),
        }
    # Under Gaussian differential privacy, a group of k records has k times the mu. The threshold has no such rule.
    has_group_bound = group_size and accountant.gaussian and not accountant.reserved
    return {
        "epsilon_spent": guarantee.epsilon_spent,
        "accountant": accountant.name,
        "attack_curve": filtered_attack_curve(accountant, guarantee.epsilon_spent),
        "group_epsilon": accountant.epsilon(mechanisms * group_size**2) if group_size and has_group_bound else None,
    }


@dataclass
class _Trained:
    subject: Subject
    account: Account
    train: Path
    validation: Path
    records: dict[str, RunRecord]
    scores: Path | None

    @cached_property
    def people(self) -> People:
        return self.account.people(self.train)

    @cached_property
    def entries(self) -> list[Entry]:
        """Seeded runs get one too, for the study's sum, but theirs never reach the ledger."""
        return [
            self.account.entry(record.ledger_id or run, run, self.people, mechanisms=record.guarantee.plan.mechanisms)
            for run, record in self.records.items()
            if record.guarantee
        ] + ([Entry(**read_json(self.scores / SCORES_ENTRY))] if self.scores else [])

    @property
    def is_secret(self) -> bool:
        return self.subject.privacy.randomness == "secret"

    @cached_property
    def record_words(self) -> str:
        example, person = task_kind(self.subject.kind).record, self.subject.person
        wider = {"translation": f"{example} with its translations", "group": f"all rows with the same '{person}'"}
        return wider.get(str(self.subject.privacy.unit), example)

    @cached_property
    def group_size(self) -> int | None:
        """Give the most records that hold one group, or one example's translations."""
        split = Split.load(load_task(self.subject.kind, self.train), self.train)
        examples = split.examples.assign(record=split.records(str(self.subject.privacy.unit)))
        sizes = [examples.groupby(key)["record"].nunique().max() for key in ("group", "translation")]
        return max((int(size) for size in sizes if size > 1), default=None)

    @cached_property
    def shares_records(self) -> bool:
        return share_records(self.train, self.validation, str(self.subject.privacy.unit))

    def warnings(self, record: RunRecord) -> list[str]:
        chosen = record.settings.keep == "best" or sum(bool(run.guarantee) for run in self.records.values()) > 1
        return [_CHOSEN_ON_TRAINING_PEOPLE] if chosen and self.shares_records else []

    def not_covered(self, records: Iterable[RunRecord]) -> list[str]:
        subject, kind, records = self.subject, task_kind(self.subject.kind), list(records)
        own = [] if self.scores else [*NOT_COVERED_IN_A_SWEEP]
        own += ["A person who is behind several records."] * (subject.privacy.unit != "group")
        own += kind.not_covered(str(subject.privacy.unit))
        if any(record.settings.keep == "best" for record in records):
            own += ["The choice of the step whose weights were kept, which was made on the validation rows."]
        own += [_LIMITS[subject.limit_by]] if subject.limit_by else []
        if any(record.guarantee and not record.guarantee.filter for record in records):  # Seeded, or from before 0.3.
            own += ["The exact number of training records, and any setting that was fitted to the rows."]
            own += ["The list of labels."] * (kind.most_labels("example") != 0 and not subject.public_labels)
        return [*own, *BEYOND_SOFTWARE]

    def protection(self, guarantee: Guarantee, ledger_id: str | None) -> Protection:
        plan, mean = guarantee.plan, guarantee.plan.named(MEAN)
        return Protection.model_validate(
            vars(plan)
            | guarantee.model_dump(include={"privacy_unit", "randomness"})
            | _accounted(guarantee, self.group_size)
            | {
                "record": self.record_words,
                "sampling_rate": plan.sampling_rate,
                "mean_noise_multiplier": mean and mean.noise_multiplier,
                "mechanisms": plan.mechanisms,
                "group_size": self.group_size,
                "cryptographic": used_cipher(ledger_id),
            }
        )

    def statement(self, run: str, all_runs: Together) -> Statement:
        record = self.records[run]
        protection = self.protection(record.guarantee, record.ledger_id) if record.guarantee else None
        return Statement(
            run=run,
            data_set=self.subject.privacy.data_set or self.subject.task,
            steps_taken=record.steps,
            protection=protection,
            not_covered=self.not_covered([record]) if protection else [],
            warnings=protection.warnings + self.warnings(record) if protection else [],
            public=self.subject.public,
            scores=NoisyScores(**read_json(self.scores / SCORES)) if self.scores else None,
        ).among(all_runs)

    def in_the_study(self, entries: list[Entry]) -> Total:
        ours = on_the_same_people(self.account.entry("-", "", self.people), entries)
        if self.is_secret or not ours:
            return total(ours, self.account.delta)
        return Total.of_fixed([entry.mechanisms for entry in ours], self.account.delta)


def _sum_words(setup: _Trained, in_study: Together, in_ledger: Together | None, unprotected: int) -> Iterator[str]:
    if in_study.runs:
        private = [run for run in setup.records.values() if run.guarantee]
        cryptographic = all(used_cipher(run.ledger_id) for run in private)
        yield f"A record is {setup.record_words}. {randomness_words(setup.subject.privacy.randomness, cryptographic)}"
        before = {part.name: None for run in private if run.guarantee for part in run.guarantee.plan.before}
        if before:
            yield f"Every epsilon here includes what a run draws with noise before its first step: {', '.join(before)}."
        yield from public_words(setup.subject.public)
        yield (
            f"The study holds {in_study.runs:,} private run(s) on this data. Released together, or as a choice "
            f"among them, they have {in_study.outcome}."
        )
    if in_ledger and in_ledger.runs:
        which = "that leave or have left" if setup.scores else "from any study or attempt"
        budget = setup.subject.privacy.total_epsilon
        yield (
            f"When this was written, the ledger knew {in_ledger.runs:,} private run(s) on this data {which}, which "
            f"together have {in_ledger.outcome}." + (f" The study's budget is {budget:g}." if budget else "")
        )
    if unprotected:
        yield (
            f"{unprotected:,} run(s) on this data have no guarantee: they had no noise, or seeded noise. If one is "
            "released too, epsilon is unbounded. Their scores are not covered either."
        )


def _mechanisms(setup: _Trained, statements: dict[str, Statement]) -> Iterator[dict[str, Any]]:
    rows: Counter[tuple[tuple[str, Any], ...]] = Counter()
    for run, record in setup.records.items():
        if record.guarantee and (own := statements[run].protection):
            budget = setup.subject.epsilons[run] or round_up(record.guarantee.epsilon_spent, 3)
            keys = {"task": setup.subject.task, "model": setup.subject.model, "epsilon": budget}
            terms = own.model_dump(exclude={"record", "neighbours", "sampling", "cryptographic", "mechanisms"})
            terms["attack_curve"] = tuple(terms["attack_curve"])
            rows[tuple((keys | {"variant": record.variant} | terms).items())] += 1
    return (dict(row) | {"runs": count} for row, count in rows.items())


def state(
    *,
    subjects: dict[str, Subject],
    accounts: dict[str, Account],
    data: dict[str, Path],
    validation: dict[str, Path],
    runs: dict[str, dict[str, Path]],
    scores: dict[str, Path],
    out: Path,
) -> None:
    """Every argument is by setup. `ledger.json` keeps what the sums counted, for use on another machine."""
    trained = {}
    for name, subject in subjects.items():
        records = {run: read_run(folder) for run, folder in runs[name].items()}
        trained[name] = _Trained(subject, accounts[name], data[name], validation[name], records, scores.get(name))
        if trained[name].is_secret:
            catch_up(accounts[name], data[name])
    ours = [entry for setup in trained.values() for entry in setup.entries]
    secret = [entry for setup in trained.values() if setup.is_secret for entry in setup.entries]
    study: dict[str, Any] = {"format": FORMAT_VERSION, "totals": [], "warnings": [], "mechanisms": [], "data_sets": []}
    sections = {"The guarantee": _GUARANTEE}
    not_covered: list[str] = []
    counted: dict[str, Any] = {}
    for name, setup in trained.items():
        account, task, left = setup.account, setup.subject.task, []
        in_study, in_ledger = Together.of(setup.in_the_study(ours)), None
        if setup.is_secret:
            known = account.concerning(setup.people, secret)
            counted[name] = {"marks": setup.people.marks, "entries": [entry.stored() for entry in known]}
            claimed = departed(known, [entry.id for entry in setup.entries]) if setup.scores else known
            in_ledger = Together.of(spent := total(claimed, account.delta))
            left = [f"What has left these people: {phrase}." for phrase in departure_words(known)]
            if account.is_over(spent) and not setup.scores:
                study["warnings"].append(f"In task '{task}', {account.over_words(spent)}")
        on_this_data = (other for other in trained.values() if set(other.people.marks) & set(setup.people.marks))
        unprotected = sum(record.ledger_id is None for other in on_this_data for record in other.records.values())
        together = in_ledger or in_study
        statements = {run: setup.statement(run, together) for run in setup.records}
        for run, statement in statements.items():
            write_json(out / "runs" / f"{run}.json", statement.as_json())
        if in_study.runs:
            study["totals"].append(
                together.words(task, "release" if setup.scores else "sweep" if in_ledger else "seeded")
            )
        study["warnings"] += [warning for statement in statements.values() for warning in statement.warnings]
        study["mechanisms"] += _mechanisms(setup, statements)
        sums = {"study": in_study.model_dump(), "ledger": in_ledger and in_ledger.model_dump()}
        row = {"task": task, **sums, "runs_without_guarantee": unprotected}
        study["data_sets"] += [row] * (row not in study["data_sets"])
        sections.setdefault(f"Task {task}", []).extend([*_sum_words(setup, in_study, in_ledger, unprotected), *left])
        not_covered += setup.not_covered(setup.records.values())
    sections["What is not covered"] = not_covered
    study |= {key: list(dict.fromkeys(study[key])) for key in ("totals", "warnings")}
    study["sections"] = [{"title": title, "paragraphs": list(dict.fromkeys(text))} for title, text in sections.items()]
    write_json(out / "statement.json", study)
    write_json(out / COUNTED, counted)
