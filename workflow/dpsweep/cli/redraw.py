"""`dpsweep redraw`, and what is printed when a study has finished."""

from pathlib import Path

from dpsweep.code_digest import code_digest
from dpsweep.errors import UserError
from dpsweep.pipeline.execute import execute
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.launch import lock_results
from dpsweep.pipeline.provenance import amend, read_provenance
from dpsweep.report.headline import headline


def show_results(root: Path) -> None:
    print(f"\n{headline(root / 'tables')}\n")
    print(f"Tables:  {(root / 'tables').resolve()}\nFigures: {(root / 'figures').resolve()}")


def redraw(root: Path) -> None:
    """Run the last two stages again as their provenance describes them, with no study file, data or weights."""
    tables = read_provenance(root / "tables")
    if tables is None:
        raise UserError(f"{root} holds no tables/provenance.json. Name the results folder of a finished study.")
    jobs = [
        Job(
            "tabulate",
            "tables",
            "dpsweep.report.gather:tabulate",
            "tables",
            settings=tables["settings"],
            inputs=tables["folders"],
        ),
        Job("plot", "figures", "dpsweep.report.figures:plot", "figures", inputs={"tables": "tables"}),
    ]
    with lock_results(root):
        for job in jobs:
            job.code = code_digest(job.function.partition(":")[0])
            amend(root / job.folder, outdated=True)
            execute(job, root)
    show_results(root)
