"""What a launch would add to the ledger."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from dpsweep.pipeline.execute import work_folder
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.pairing import PairingJobs
from dpsweep.pipeline.provenance import CODE_CHANGED, ONLY_IF
from dpsweep.privacy.ledger import Entry
from dpsweep.training.run import Guarantee
from dpsweep.training.secret import KEY, kept_secret, ledger_id


def _will_train(job: Job, pending: Mapping[str, str]) -> bool:
    """New code for an earlier stage mostly gives the same result. If not, the run itself checks the budget."""
    if pending.get(job.folder) != ONLY_IF:
        return job.folder in pending
    return any(pending.get(needed) not in (None, ONLY_IF, CODE_CHANGED) for needed in job.needs)


def planned_entries(
    each: PairingJobs, train: Path, guarantees: Mapping[tuple[str, str], Guarantee], pending: Mapping[str, str]
) -> Iterator[Entry]:
    """A run that was interrupted keeps its id, and so counts once."""
    marks = each.account.marks(train)
    for cell in each.cells:
        for run in cell.runs if cell.budget.private else ():
            job = each.graph.jobs[each.runs[run.name]]
            if _will_train(job, pending):
                started = next(work_folder(job, each.graph.root).glob(f"*/{KEY}"), None)
                key = ledger_id(kept_secret(started.parent)) if started else run.name
                guarantee = guarantees[cell.name, each.pairing.likely_variant(run)]
                yield each.account.entry(key, run.name, marks, guarantee.plan.mechanism)
