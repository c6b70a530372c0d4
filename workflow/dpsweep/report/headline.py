"""The main result of a study, for the terminal."""

from dataclasses import replace
from pathlib import Path

from dpsweep.report.notes import Notes
from dpsweep.report.results import Results
from dpsweep.report.tables.cells import SPREAD
from dpsweep.report.tables.layout import one_line
from dpsweep.report.tables.scores import score_table


def headline(tables: Path) -> str:
    """The total epsilon, each task's main score on its test split or else on validation, and the warnings."""
    results = Results(tables)
    parts = [one_line(total) for total in results.statement.get("totals", [])]
    for task in results.tasks:
        table = score_table(results, task, results.main_metric(task), [results.final_split(task)])
        parts.append(replace(table, notes=[]).text())
    parts.append(SPREAD)
    notes = Notes(results)
    if warnings := [*notes.warnings(), *notes.on_the_best()]:
        parts.append("\n".join(["Warnings", *(f"  {one_line(warning)}" for warning in warnings)]))
    return "\n\n".join(parts)
