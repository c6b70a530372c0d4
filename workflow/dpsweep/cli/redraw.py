"""`dpsweep redraw`."""

from pathlib import Path

from dpsweep.cli.output import show_results
from dpsweep.errors import UserError
from dpsweep.pipeline.execute import execute
from dpsweep.pipeline.graph import PAGE, report_jobs
from dpsweep.pipeline.launch import lock_results
from dpsweep.pipeline.provenance import amend, read_provenance


def redraw(root: Path) -> None:
    """Run the last three stages again as their provenance describes them, with no study file, data or weights."""
    tables, page = read_provenance(root / "tables"), read_provenance(root / PAGE)
    if tables is None:
        raise UserError(f"{root} holds no tables/provenance.json. Name the results folder of a finished study.")
    training_text = page is not None and page["settings"]["training_text"]
    with lock_results(root):
        for job in report_jobs(tables["settings"], tables["folders"], training_text):
            amend(root / job.folder, outdated=True)
            execute(job, root)
    show_results(root)
