"""`dpsweep redraw`, and what is printed when a study has finished."""

from pathlib import Path

from dpsweep.errors import UserError
from dpsweep.pipeline.execute import execute
from dpsweep.pipeline.graph import PAGE, report_jobs
from dpsweep.pipeline.launch import lock_results
from dpsweep.pipeline.provenance import amend, read_provenance
from dpsweep.report.headline import headline


def show_results(root: Path) -> None:
    print(f"\n{headline(root / 'tables')}\n")
    for what, name in (("Report: ", "report.html"), ("Tables: ", "tables"), ("Figures:", "figures")):
        print(what, (root / name).resolve())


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
