"""The `statement` stage: what can be claimed of each run, and of the study as a whole."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dpsweep.analysis.spent import COUNTED, catch_up
from dpsweep.files import read_json, write_json
from dpsweep.privacy.accounting import prv_epsilon_if_any, run_epsilon
from dpsweep.privacy.composition import MAX_GROUP_SIZE, composed_epsilon
from dpsweep.privacy.ledger import Account, Entry, People, read_entries, total
from dpsweep.privacy.overlap import share_records
from dpsweep.privacy.plan import Mechanism
from dpsweep.privacy.risk import attack_curve
from dpsweep.privacy.scores import SCORES, SCORES_ENTRY, NoisyScores
from dpsweep.privacy.statement import (
    FIXED_BEFOREHAND,
    FORMAT_VERSION,
    NEIGHBOURS,
    NOT_COVERED,
    NOT_COVERED_BY_A_RELEASE,
    SAMPLING,
    Protection,
    Statement,
    Together,
    public_words,
    randomness_words,
)
from dpsweep.registry import task_kind
from dpsweep.rounding import round_up
from dpsweep.study.settings import Privacy
from dpsweep.tasks.split import Split, load_task
from dpsweep.training.run import Guarantee, RunRecord, read_run
from dpsweep.training.secret import used_cipher

_LIMITS = {
    "record": "The rough number of rows before `limit`, which set the share of people that it kept.",
    "position": "The rows that `limit` chose by their position: epsilon holds for that sample, not for the file.",
}
_COMPARED = (
    "The study also fitted models to this data without privacy, and compared scores with theirs. Any choice that "
    "rests on that comparison is not covered."
)
_CHOSEN_ON_TRAINING_PEOPLE = (
    "Validation scores chose the checkpoint or the run, and some records in training also have rows in validation. "
    "Epsilon does not hold for those records."
)


class Subject(BaseModel):
    """A task with a model. `epsilons` holds each run's budget, or None for one given as noise.

    `public` names the data that shaped the weights without protection. `limit_by` is set where the training
    rows are a sample of a user's own.
    """

    task: str
    model: str
    kind: str
    privacy: Privacy
    epsilons: dict[str, float | None]
    public: list[str] = []
    public_labels: bool = False
    references: bool = False
    limit_by: str | None = None


@cache
def _group_epsilon(mechanism: Mechanism, delta: float, size: int) -> float | None:
    epsilon = composed_epsilon([mechanism], delta, size) if size <= MAX_GROUP_SIZE else math.inf
    return epsilon if math.isfinite(epsilon) else None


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
        return self.account.marks(self.train)

    def entries(self) -> Iterator[Entry]:
        """Seeded runs get one too, for the study's sum, but theirs never reach the ledger."""
        for run, record in self.records.items():
            if record.guarantee:
                yield self.account.entry(record.ledger_id or run, run, self.people, record.guarantee.plan.mechanism)
        if self.scores:
            yield Entry(**read_json(self.scores / SCORES_ENTRY))

    @cached_property
    def record_words(self) -> str:
        example = task_kind(self.subject.kind).record
        wider = {"translation": f"{example} with its translations", "group": f"all rows of one {self.account.unit}"}
        return wider.get(str(self.subject.privacy.unit), example)

    @cached_property
    def group_size(self) -> int | None:
        """The most records that hold one group, or one example's translations."""
        split = Split.load(load_task(self.subject.kind, self.train), self.train)
        examples = split.examples.assign(record=split.records(str(self.subject.privacy.unit)))
        sizes = [examples.groupby(key)["record"].nunique().max() for key in ("group", "translation")]
        return max((int(size) for size in sizes if size > 1), default=None)

    @cached_property
    def shares_records(self) -> bool:
        return share_records(self.train, self.validation, str(self.subject.privacy.unit))

    def warnings(self, record: RunRecord) -> list[str]:
        chosen = record.settings.keep == "best" or sum(bool(each.guarantee) for each in self.records.values()) > 1
        return [_CHOSEN_ON_TRAINING_PEOPLE] if chosen and self.shares_records else []

    def not_covered(self, records: Iterable[RunRecord], beside_plain_runs: bool) -> list[str]:
        own = [_COMPARED] * (beside_plain_runs or self.subject.references)
        if any(record.settings.keep == "best" for record in records):
            own += ["The choice of the step whose weights were kept, which was made on the validation rows."]
        own += [_LIMITS[self.subject.limit_by]] if self.subject.limit_by else []
        own += task_kind(self.subject.kind).not_covered(str(self.subject.privacy.unit))
        if self.labels_from_rows:
            own += ["The list of labels, which was read from the training rows."]
        elif not self.subject.public_labels and read_json(self.train / "summary.json")["labels"]:
            own += ["The list of labels, if it was copied from the private rows, as `dpsweep init` does."]
        own += ["A person, or a text, that is behind several records."] * (self.subject.privacy.unit != "group")
        return [*(NOT_COVERED_BY_A_RELEASE if self.scores else NOT_COVERED), *own]

    @cached_property
    def labels_from_rows(self) -> bool:
        return bool(read_json(self.train / "summary.json")["labels_from"] != "given")

    def protection(self, guarantee: Guarantee, ledger_id: str | None) -> Protection:
        plan, size = guarantee.plan, self.group_size
        # A release is as exposed as the worse of its two parts.
        cases = (
            [[entry.mechanism] for entry in self.entries() if entry.mechanism] if self.scores else [[plan.mechanism]]
        )
        return Protection.model_validate(
            vars(plan)
            | guarantee.model_dump(include={"privacy_unit", "randomness"})
            | {
                "record": self.record_words,
                "sampling_rate": plan.sampling_rate,
                "epsilon_rdp": run_epsilon(plan.mechanism, plan.delta, "rdp"),
                "epsilon_prv": prv_epsilon_if_any(plan.mechanism, plan.delta),
                "group_size": size,
                "group_epsilon": size and _group_epsilon(plan.mechanism, plan.delta, size),
                "cryptographic": used_cipher(ledger_id),
                "attack_curve": attack_curve(cases, plan.delta),
            }
        )

    def statement(self, run: str, all_runs: Together, beside_plain_runs: bool) -> Statement:
        record = self.records[run]
        protection = self.protection(record.guarantee, record.ledger_id) if record.guarantee else None
        return Statement(
            run=run,
            steps_taken=record.steps,
            protection=protection,
            all_runs=all_runs if protection else None,
            not_covered=self.not_covered([record], beside_plain_runs) if protection else [],
            warnings=protection.warnings + self.warnings(record) if protection else [],
            public=self.subject.public,
            scores=NoisyScores(**read_json(self.scores / SCORES)) if self.scores else None,
        )


def _sum_words(each: _Trained, in_study: Together, in_ledger: Together | None, unprotected: int) -> Iterator[str]:
    if in_study.runs:
        cryptographic = all(used_cipher(run.ledger_id) for run in each.records.values() if run.guarantee)
        yield f"A record is {each.record_words}. {randomness_words(each.subject.privacy.randomness, cryptographic)}"
        if any(run.guarantee and run.guarantee.plan.mean_noise_multiplier for run in each.records.values()):
            yield "Features were centred on a noisy mean of the training records. Every epsilon here includes it."
        yield from public_words(each.subject.public)
        yield (
            f"The study holds {in_study.runs:,} private run(s) on this data. Released together, or as a choice "
            f"among them, they have {in_study.outcome}."
        )
    if in_ledger and in_ledger.runs:
        budget = each.subject.privacy.total_epsilon
        yield (
            f"When this was written, the ledger knew {in_ledger.runs:,} private run(s) on this data, from any study "
            f"or attempt, which together have {in_ledger.outcome}." + (f" The budget is {budget:g}." if budget else "")
        )
    if (in_ledger or in_study).runs > 1:
        yield FIXED_BEFOREHAND
    if unprotected:
        yield (
            f"{unprotected:,} run(s) on this data have no guarantee: they had no noise, or seeded noise. If one is "
            "released too, epsilon is unbounded. Their scores are not covered either."
        )


def _mechanisms(each: _Trained, statements: dict[str, Statement]) -> Iterator[dict[str, Any]]:
    rows: Counter[tuple[tuple[str, Any], ...]] = Counter()
    for run, record in each.records.items():
        if record.guarantee and (own := statements[run].protection):
            budget = each.subject.epsilons[run] or round_up(record.guarantee.epsilon_spent, 3)
            keys = {"task": each.subject.task, "model": each.subject.model, "epsilon": budget}
            terms = own.model_dump(exclude={"record", "neighbours", "sampling", "cryptographic"})
            terms["attack_curve"] = tuple(terms["attack_curve"])
            rows[tuple((keys | {"variant": record.variant} | terms).items())] += 1
    return (dict(row) | {"runs": count} for row, count in rows.items())


def _guarantee_section() -> dict[str, Any]:
    meaning = (
        "The weights of a private run are (epsilon, delta)-differentially private: adding or removing one training "
        "record changes the chance of any outcome by at most a factor of exp(epsilon), plus delta."
    )
    method = "Each record's gradient is clipped, and the sum gets Gaussian noise. Every planned step is charged."
    accountants = "The RDP and PRV accountants both give upper bounds on epsilon, so the lower one holds."
    return {"title": "The guarantee", "paragraphs": [f"{meaning} {NEIGHBOURS}", f"{SAMPLING} {method}", accountants]}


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
    """Every argument is by pairing. `ledger.json` keeps what the sums counted, for use on another machine."""
    trained = {}
    for name, subject in subjects.items():
        records = {run: read_run(folder) for run, folder in runs[name].items()}
        trained[name] = _Trained(subject, accounts[name], data[name], validation[name], records, scores.get(name))
        if subject.privacy.randomness == "secret":
            catch_up(accounts[name], data[name])
    ours = [entry for each in trained.values() for entry in each.entries()]
    study: dict[str, Any] = {"format": FORMAT_VERSION, "totals": [], "warnings": [], "mechanisms": [], "data_sets": []}
    sections: dict[str, list[str]] = {}
    not_covered: list[str] = []
    counted: dict[str, Any] = {}
    for name, each in trained.items():
        account, task, guarded = each.account, each.subject.task, each.subject.privacy.randomness == "secret"
        in_study, in_ledger = (
            Together.of(total(account.concerning(each.people, ours), account.delta), account.delta),
            None,
        )
        if guarded:
            secret = {record.ledger_id for other in trained.values() for record in other.records.values()}
            entries = [entry for entry in ours if entry.id in secret] + read_entries(account.folder)
            known = account.concerning(each.people, entries)
            in_ledger = Together.of(spent := total(known, account.delta), account.delta)
            counted[name] = {"marks": each.people.marks, "entries": [entry.model_dump() for entry in known]}
            if account.is_over(spent):
                study["warnings"].append(f"In task '{task}', {account.over_words(spent)}")
        on_this_data = [
            record
            for other in trained.values()
            if set(other.people.marks) & set(each.people.marks)
            for record in other.records.values()
        ]
        unprotected = sum(record.ledger_id is None for record in on_this_data)
        plain = not all(record.guarantee for record in on_this_data)
        together = in_ledger or in_study
        statements = {run: each.statement(run, together, plain) for run in each.records}
        for run, statement in statements.items():
            write_json(out / "runs" / f"{run}.json", statement.as_json())
        study["totals"] += [together.words(task, seeded=not guarded)] * bool(in_study.runs)
        study["warnings"] += [warning for statement in statements.values() for warning in statement.warnings]
        study["mechanisms"] += _mechanisms(each, statements)
        sums = {"study": in_study.model_dump(), "ledger": in_ledger and in_ledger.model_dump()}
        row = {"task": task, **sums, "runs_without_guarantee": unprotected}
        study["data_sets"] += [row] * (row not in study["data_sets"])
        sections.setdefault(f"Task {task}", []).extend(_sum_words(each, in_study, in_ledger, unprotected))
        not_covered += each.not_covered(each.records.values(), plain)
    sections["What is not covered"] = not_covered
    study |= {key: list(dict.fromkeys(study[key])) for key in ("totals", "warnings")}
    study["sections"] = [_guarantee_section()]
    study["sections"] += [{"title": title, "paragraphs": list(dict.fromkeys(text))} for title, text in sections.items()]
    write_json(out / "statement.json", study)
    write_json(out / COUNTED, counted)
