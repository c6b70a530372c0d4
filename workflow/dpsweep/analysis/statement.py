"""The `statement` stage: what can be claimed of each run, and of the study as a whole."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dpsweep.files import read_json, write_json
from dpsweep.privacy.accounting import prv_epsilon_if_any, run_epsilon
from dpsweep.privacy.composition import MAX_GROUP_SIZE, composed_epsilon
from dpsweep.privacy.ledger import Account, Entry, on_data_set, read_entries, total
from dpsweep.privacy.plan import Mechanism
from dpsweep.privacy.statement import (
    FORMAT_VERSION,
    NEIGHBOURS,
    NOT_COVERED,
    SAMPLING,
    Protection,
    Statement,
    Together,
    public_words,
    randomness_words,
)
from dpsweep.rounding import round_up
from dpsweep.study.settings import Privacy
from dpsweep.tasks.split import Split, load_task
from dpsweep.training.run import Guarantee, RunRecord, read_run

_EXAMPLES = {"classification": "one labelled text", "tagging": "one tagged sentence", "qa": "one question"}


class Subject(BaseModel):
    """A task with a model. `epsilons` holds each run's budget, or None for one given as noise.

    `public` names the data that shaped the weights without protection.
    """

    task: str
    model: str
    kind: str
    privacy: Privacy
    epsilons: dict[str, float | None]
    public: list[str] = []


@cache
def _group_epsilon(mechanism: Mechanism, delta: float, size: int) -> float | None:
    epsilon = composed_epsilon([mechanism], delta, size) if size <= MAX_GROUP_SIZE else math.inf
    return epsilon if math.isfinite(epsilon) else None


@dataclass
class _Trained:
    subject: Subject
    account: Account
    train: Path
    records: dict[str, RunRecord]

    @cached_property
    def marks(self) -> list[str]:
        return self.account.marks(self.train)

    def entries(self) -> Iterator[Entry]:
        """Seeded runs get one too, for the study's sum, but theirs never reach the ledger."""
        for run, record in self.records.items():
            if record.guarantee:
                yield self.account.entry(record.ledger_id or run, run, self.marks, record.guarantee.plan.mechanism)

    @cached_property
    def record_words(self) -> str:
        example = _EXAMPLES[self.subject.kind]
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
    def not_covered(self) -> list[str]:
        own = []
        if self.subject.kind == "qa":
            own += ["Whether any question is unanswerable, which decides if the model may decline to answer."]
            own += ["A passage that several questions share."] * (self.subject.privacy.unit == "example")
        elif read_json(self.train / "summary.json")["labels_from"] != "given":
            own += ["The list of labels, which was read from the training rows."]
        own += ["A person, or a text, that is behind several records."] * (self.subject.privacy.unit != "group")
        return [*NOT_COVERED, *own]

    def protection(self, guarantee: Guarantee) -> Protection:
        plan, size = guarantee.plan, self.group_size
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
            }
        )

    def statement(self, run: str, all_runs: Together) -> Statement:
        record = self.records[run]
        protection = self.protection(record.guarantee) if record.guarantee else None
        return Statement(
            run=run,
            steps_taken=record.steps,
            protection=protection,
            all_runs=all_runs if protection else None,
            not_covered=self.not_covered if protection else [],
            warnings=protection.warnings if protection else [],
            public=self.subject.public,
        )


def _sum_words(each: _Trained, in_study: Together, in_ledger: Together | None, unprotected: int) -> Iterator[str]:
    if in_study.runs:
        yield f"A record is {each.record_words}. {randomness_words(each.subject.privacy.randomness)}"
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
            terms = own.model_dump(exclude={"record", "neighbours", "sampling"})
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
    runs: dict[str, dict[str, Path]],
    out: Path,
) -> None:
    """Every argument is by pairing. `ledger.json` keeps what the sums counted, for an export on another machine."""
    trained = [
        _Trained(subject, accounts[name], data[name], {run: read_run(folder) for run, folder in runs[name].items()})
        for name, subject in subjects.items()
    ]
    ours = [entry for each in trained for entry in each.entries()]
    secret = {record.ledger_id for each in trained for record in each.records.values()}
    ledger = [entry for entry in ours if entry.id in secret]
    if any(each.subject.privacy.randomness == "secret" for each in trained):
        ledger += read_entries(trained[0].account.folder)
    study: dict[str, Any] = {"format": FORMAT_VERSION, "warnings": [], "mechanisms": [], "data_sets": []}
    sections: dict[str, list[str]] = {}
    counted: dict[str, Any] = {}
    for name, each in zip(subjects, trained, strict=True):
        delta, guarded = each.account.delta, each.subject.privacy.randomness == "secret"
        known = on_data_set(each.marks, ledger) if guarded else []
        in_study = Together.of(total(on_data_set(each.marks, ours), delta), delta)
        in_ledger = Together.of(total(known, delta), delta) if guarded else None
        unprotected = sum(
            record.ledger_id is None
            for other in trained
            if set(other.marks) & set(each.marks)
            for record in other.records.values()
        )
        statements = {run: each.statement(run, in_ledger or in_study) for run in each.records}
        for run, statement in statements.items():
            write_json(out / "runs" / f"{run}.json", statement.as_json())
        study["warnings"] += [warning for statement in statements.values() for warning in statement.warnings]
        study["mechanisms"] += _mechanisms(each, statements)
        sums = {"study": in_study.model_dump(), "ledger": in_ledger and in_ledger.model_dump()}
        row = {"task": each.subject.task, **sums, "runs_without_guarantee": unprotected}
        study["data_sets"] += [row] * (row not in study["data_sets"])
        sections.setdefault(f"Task {each.subject.task}", []).extend(_sum_words(each, in_study, in_ledger, unprotected))
        if guarded:
            counted[name] = {"marks": each.marks, "entries": [entry.model_dump() for entry in known]}
    sections["What is not covered"] = [item for each in trained for item in each.not_covered]
    study["warnings"] = list(dict.fromkeys(study["warnings"]))
    study["sections"] = [_guarantee_section()]
    study["sections"] += [{"title": title, "paragraphs": list(dict.fromkeys(text))} for title, text in sections.items()]
    write_json(out / "statement.json", study)
    write_json(out / "ledger.json", counted)
