"""What a launch would add to the ledger."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from dpsweep.analysis.spent import catch_up
from dpsweep.errors import UserError
from dpsweep.pipeline.execute import work_folder
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.pairing import BY_RECORD, PairingJobs
from dpsweep.pipeline.provenance import CODE_CHANGED, ONLY_IF, read_provenance
from dpsweep.privacy.ledger import Account, Entry, People, Scored, read_entries, rows_mark, scored_before
from dpsweep.privacy.scores import scores_mechanism
from dpsweep.training.run import RECORD, Guarantee, read_run
from dpsweep.training.secret import KEY, kept_secret, ledger_id


def will_train(job: Job, pending: Mapping[str, str]) -> bool:
    """New code for an earlier stage mostly gives the same result. If not, the run itself checks the budget."""
    if pending.get(job.folder) != ONLY_IF:
        return job.folder in pending
    return any(pending.get(needed) not in (None, ONLY_IF, CODE_CHANGED) for needed in job.needs)


def planned_entries(
    each: PairingJobs, people: People, guarantees: Mapping[tuple[str, str], Guarantee], pending: Mapping[str, str]
) -> Iterator[Entry]:
    """A run that was interrupted keeps its id, and so counts once."""
    for cell in each.cells:
        for run in cell.runs if cell.budget.private else ():
            job = each.graph.jobs[each.runs[run.name]]
            if will_train(job, pending):
                started = next(work_folder(job, each.graph.root).glob(f"*/{KEY}"), None)
                key = ledger_id(kept_secret(started.parent)) if started else run.name
                guarantee = guarantees[cell.name, each.pairing.likely_variant(run)]
                yield each.account.entry(key, run.name, people, guarantee.plan.mechanism)


def planned_scores(each: PairingJobs, splits: Mapping[str, Path], pending: Mapping[str, str]) -> Iterator[Entry]:
    """The entry for a release's noisy scores, unless the ledger holds them already."""
    if each.noisy_scores is None or each.noisy_scores not in pending:
        return
    ((name, folder),), people = each.runs.items(), each.account.marks(splits["test"])
    if not will_train(each.graph.jobs[folder], pending):
        run = str(read_run(each.graph.root / folder).ledger_id)
        if scored_before(read_entries(each.account.folder), run, people.rows):
            return
    mechanism = scores_mechanism(each.graph.jobs[each.noisy_scores].settings["epsilon"], each.privacy.delta)
    yield each.account.entry(
        f"{name}+scores", name, people, mechanism, Scored(run=name, apart_from=rows_mark(splits["train"]))
    )


def refuse_resampling(jobs: Mapping[str, Job], root: Path) -> None:
    """Where `limit` chose a finished secret run's rows by position, choosing by record would train it again."""
    for job in jobs.values():
        old = read_provenance(root / job.folder) if job.content == BY_RECORD else None
        finished = old and old["content"] != BY_RECORD and (root / job.folder / RECORD).exists()
        if finished and read_run(root / job.folder).ledger_id:
            raise UserError(
                f"'{job.name}' was trained on other rows than 'limit' now chooses, and training it again would spend "
                "more. If it had a limit, add 'limit_by: position' to its task to keep it: its epsilon then holds for "
                f"that sample, not for the file. To train anew, delete {root / 'runs'} or rename the study."
            )


def before_launch(jobs: Mapping[str, Job], root: Path) -> None:
    """Runs that were copied here enter the ledger before any other asks it for budget."""
    refuse_resampling(jobs, root)
    accounts = {
        job.inputs["data"]["train"]: job.local["account"]
        for job in jobs.values()
        if job.stage == "train" and "account" in job.local
    }
    for train, account in accounts.items():
        if read_provenance(root / train):
            catch_up(Account(**account), root / train)
