"""What a launch would add to the ledger, and what it may not replace."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dpsweep.analysis.noisy_scores import planned_scores
from dpsweep.analysis.spent import catch_up, unentered
from dpsweep.engine.execute import retraining_refused
from dpsweep.engine.job import Job, plain
from dpsweep.engine.reasons import CONTENT_CHANGED, DAMAGED, ONLY_IF, SETTINGS_CHANGED, TO_RESTORE
from dpsweep.errors import UserError, suggest
from dpsweep.planning.graph import Graph, make_here
from dpsweep.privacy.entries import Entry, Scored, read_entries
from dpsweep.privacy.ledger import Account, scored_before
from dpsweep.privacy.overlap import People, rows_mark
from dpsweep.provenance import Provenance
from dpsweep.sweep.setup import BY_RECORD, Setup
from dpsweep.sweep.sweep import Sweep
from dpsweep.training.run import KEY, RECORD, Guarantee, read_run
from dpsweep.training.secret import kept_secret, ledger_id


@dataclass
class Spending:
    jobs: Mapping[str, Job]
    pending: Mapping[str, str]
    root: Path

    def will_train(self, folder: str) -> bool:
        """An input that is only mended gives the same result, or else the run refuses to train."""
        job, reason = self.jobs[folder], self.pending.get(folder)
        if reason == DAMAGED and job.charged and not job.retrain:
            raise retraining_refused(self.root / folder, reason)
        if reason == ONLY_IF and not job.retrain:
            return any(self.pending.get(needed) not in (None, ONLY_IF, DAMAGED, TO_RESTORE) for needed in job.needs)
        return reason not in (None, TO_RESTORE)

    def remarks(self) -> Iterator[str]:
        runs = [(job, Provenance.read(self.root / job.folder)) for job in self.jobs.values() if job.trains]
        again = [job for job, old in runs if old and self.will_train(job.folder)]
        if secret := sum(job.charged for job in again):
            yield f"{secret:,} finished secret run(s) will be trained again. The total above counts both times."
        if kept := sum(bool(old and old.code != job.code and not self.will_train(job.folder)) for job, old in runs):
            yield (
                f"{kept:,} run(s) were made by older code, and are kept with the data as it was then prepared. "
                "`dpsweep plan --retrain` shows what training them again would spend."
            )

    def changes(self, setup: Setup) -> list[str]:
        """Say what the user has changed since the setup's finished runs were trained."""
        found = _changed_files(setup, {folder for folder, why in self.pending.items() if why == CONTENT_CHANGED})
        for folder in (*setup.data.values(), *setup.encoded.values(), *setup.plans.values(), *setup.runs.values()):
            if (reason := self.pending.get(folder, "")).startswith(SETTINGS_CHANGED):
                found.append(f"the study's {reason.replace(' changed', '')}")
        return list(dict.fromkeys(found))

    def entries(self, setup: Setup, people: People, guarantees: Mapping[tuple[str, str], Guarantee]) -> Iterator[Entry]:
        """A run that was interrupted keeps its id, and so counts once."""
        for cell in setup.cells:
            for run in cell.runs if cell.budget.private else ():
                if self.will_train(folder := setup.runs[run.name]):
                    started = next(self.jobs[folder].state(self.root, "work").glob(f"*/{KEY}"), None)
                    key = ledger_id(kept_secret(started.parent)) if started else run.name
                    mechanisms = guarantees[cell.name, setup.stated.likely_variant(run)].plan.mechanisms
                    yield setup.account.entry(key, run.name, people, mechanisms=mechanisms)

    def scores(self, setup: Setup, splits: Mapping[str, Path], forecast: Guarantee) -> Iterator[Entry]:
        """Yield the entries that a release covers beside a run that is yet to train."""
        ((name, folder),), account = setup.runs.items(), setup.account
        people, entered = account.people(splits["test"]), read_entries(account.folder)
        if not self.will_train(folder) and (self.root / folder / RECORD).exists():
            run = str(read_run(self.root / folder).ledger_id)
            yield from (entry for entry in entered if entry.id == run)
            if drawn := scored_before(entered, run, people.rows):
                yield drawn
                return
        mechanisms = planned_scores(forecast, setup.cells[0].budget.epsilon or 0)
        scored = Scored(run=name, apart_from=rows_mark(splits["train"]))
        yield account.entry(f"{name}+scores", name, people, mechanisms=mechanisms, scores=scored)


def _changed_files(setup: Setup, changed: set[str]) -> list[str]:
    splits = (split for split, folder in setup.data.items() if folder in changed)
    sources = (source for split in splits for source in setup.sources.splits[split])
    return list(dict.fromkeys(source.path.name if source.path else "the data" for source in sources))


def refuse_replacing(setup: Setup, root: Path, changes: list[str]) -> None:
    """A results folder that holds a release never trains or scores another in its place."""
    if setup.release and (root / setup.release / "model").is_dir():
        what = f"Changed since: {'; '.join(changes)}. Undo that to keep these results" if changes else "Leave it be"
        raise UserError(
            f"{root / setup.release / 'model'} is a release, which is never overwritten, and nothing was changed. "
            f"{what}, or release anew into another folder: dpsweep release {setup.account.file} FOLDER --epsilon "
            f"{setup.cells[0].budget.epsilon:g}"
        )


def refuse_resampling(sweep: Sweep, root: Path) -> None:
    """Where `limit` chose a finished secret run's rows by position, choosing by record would train it again."""
    setups = [setup for setup in sweep.setups if setup.limit_by == "record" and setup.privacy.randomness == "secret"]
    for name, folder in ((name, root / folder) for setup in setups for name, folder in setup.runs.items()):
        old = None if sweep.retrain else Provenance.read(folder)
        if old and old.content != BY_RECORD and (folder / RECORD).exists() and read_run(folder).ledger_id:
            raise UserError(
                f"'{name}' was trained on other rows than 'limit' now chooses, and training it again would spend "
                "more. If it had a limit, add 'limit_by: position' to its task to keep it: its epsilon then holds for "
                "that sample, not for the file. To train anew, add --retrain."
            )


def before_launch(sweep: Sweep, root: Path) -> None:
    """This holds under Snakemake alone too. Runs that were copied here enter the ledger before any other asks it."""
    refuse_resampling(sweep, root)
    for setup in sweep.setups:
        old = {folder: Provenance.read(root / folder) for folder in setup.data.values()} if setup.release else {}
        changed = {folder for folder, made in old.items() if made and made.content != plain(sweep.contents[folder])}
        if changed or sweep.retrain or not all((root / run).exists() for run in setup.runs.values()):
            refuse_replacing(setup, root, _changed_files(setup, changed))
        train = root / setup.data["train"]
        if any(map(setup.charges, setup.cells)) and Provenance.read(train) and (train / "examples.parquet").exists():
            catch_up(setup.account, train)


@contextmanager
def accounts_of(graph: Graph, task: str | None) -> Iterator[dict[str, tuple[Account, People]]]:
    """Give the people of each private task, or of the one that is named, as its files are now. No result is touched."""
    setups = {setup.task.name: setup for setup in graph.setups}
    if task is not None and task not in setups:
        raise UserError(f"--task: the study has no '{task}'. {suggest(task, setups)}")
    public, found = {setup.task.warm_start for setup in graph.setups}, {}
    with TemporaryDirectory() as scratch:
        for name in [task] if task else [name for name in setups if name not in public]:
            account, train = setups[name].account, setups[name].data["train"]
            make_here([graph.job_of(train)], Path(scratch))
            found[name] = account, account.people(Path(scratch, train))
            for entry in unentered(*found[name], graph.root):
                account.enter(entry)
        yield found
