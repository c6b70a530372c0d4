"""What a launch would add to the ledger."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dpsweep.analysis.spent import catch_up
from dpsweep.errors import UserError
from dpsweep.pipeline.execute import retraining_refused
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.reasons import DAMAGED, ONLY_IF, TO_RESTORE
from dpsweep.pipeline.setup import BY_RECORD, Setup
from dpsweep.pipeline.sweep import Sweep
from dpsweep.privacy.ledger import Entry, People, Scored, read_entries, rows_mark, scored_before
from dpsweep.privacy.scores import scores_mechanism
from dpsweep.provenance import Provenance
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
        runs = [(job, Provenance.read(self.root / job.folder)) for job in self.jobs.values() if job.stage == "train"]
        again = [job for job, old in runs if old and self.will_train(job.folder)]
        if secret := sum(job.charged for job in again):
            yield f"{secret:,} finished secret run(s) will be trained again. The total above counts both times."
        if kept := sum(bool(old and old.code != job.code and job not in again) for job, old in runs):
            yield (
                f"{kept:,} run(s) were made by older code, and are kept with the data as it was then prepared. "
                "`dpsweep plan --retrain` shows what training them again would spend."
            )

    def entries(self, each: Setup, people: People, guarantees: Mapping[tuple[str, str], Guarantee]) -> Iterator[Entry]:
        """A run that was interrupted keeps its id, and so counts once."""
        for cell in each.cells:
            for run in cell.runs if cell.budget.private else ():
                if self.will_train(folder := each.runs[run.name]):
                    started = next(self.jobs[folder].state(self.root, "work").glob(f"*/{KEY}"), None)
                    key = ledger_id(kept_secret(started.parent)) if started else run.name
                    guarantee = guarantees[cell.name, each.pairing.likely_variant(run)]
                    yield each.account.entry(key, run.name, people, guarantee.plan.mechanism)

    def scores(self, each: Setup, splits: Mapping[str, Path]) -> Iterator[Entry]:
        """The entry for a release's noisy scores, unless the ledger holds them already."""
        if each.noisy_scores is None or each.noisy_scores not in self.pending:
            return
        ((name, folder),), people = each.runs.items(), each.account.marks(splits["test"])
        if not self.will_train(folder) and (self.root / folder / RECORD).exists():
            run = str(read_run(self.root / folder).ledger_id)
            if scored_before(read_entries(each.account.folder), run, people.rows):
                return
        mechanism = scores_mechanism(self.jobs[each.noisy_scores].settings["epsilon"], each.privacy.delta)
        scored = Scored(run=name, apart_from=rows_mark(splits["train"]))
        yield each.account.entry(f"{name}+scores", name, people, mechanism, scored)


def refuse_resampling(sweep: Sweep, root: Path) -> None:
    """Where `limit` chose a finished secret run's rows by position, choosing by record would train it again."""
    setups = [each for each in sweep.setups if each.limit_by == "record" and each.privacy.randomness == "secret"]
    for name, folder in ((name, root / folder) for each in setups for name, folder in each.runs.items()):
        old = None if sweep.retrain else Provenance.read(folder)
        if old and old.content != BY_RECORD and (folder / RECORD).exists() and read_run(folder).ledger_id:
            raise UserError(
                f"'{name}' was trained on other rows than 'limit' now chooses, and training it again would spend "
                "more. If it had a limit, add 'limit_by: position' to its task to keep it: its epsilon then holds for "
                "that sample, not for the file. To train anew, add --retrain."
            )


def before_launch(sweep: Sweep, root: Path) -> None:
    """Runs that were copied here enter the ledger before any other asks it for budget."""
    refuse_resampling(sweep, root)
    for each in sweep.setups:
        train = root / each.data["train"]
        if any(map(each.charges, each.cells)) and Provenance.read(train) and (train / "examples.parquet").exists():
            catch_up(each.account, train)
