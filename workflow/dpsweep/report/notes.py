"""Which warnings concern which cells."""

import math
from typing import Any

from dpsweep.report.labels import budget_label
from dpsweep.report.results import CELL, Results
from dpsweep.report.run_notes import LARGE_DELTA, SEEDED


class Notes:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._notes = [
            ({key: row[key] for key in CELL if not _is_empty(row[key])}, row["note"])
            for row in results.notes.to_dict("records")
        ]

    def general(self, *tasks: str) -> list[str]:
        """The warnings about the whole study or the whole of one of these tasks."""
        notes = (
            f"{scope['task']}: {note}" if scope and len(tasks) > 1 else note
            for scope, note in self._notes
            if not scope or any(scope == {"task": task} for task in tasks)
        )
        return list(dict.fromkeys(notes))

    def warnings(self) -> list[str]:
        """What every reader should know: the general warnings of all tasks, and those of the privacy statement."""
        general, stated = self.general(*self._results.tasks), self._results.statement.get("warnings", [])
        # The statement gives these two in its own words.
        return [*(note for note in general if not (stated and note.endswith((SEEDED, LARGE_DELTA)))), *stated]

    def narrow(self) -> list[str]:
        """The warnings about single models or cells, each after the name of what it concerns."""
        return [
            ", ".join(budget_label(name) if key == "epsilon" else name for key, name in scope.items()) + f": {note}"
            for scope, note in self._notes
            if set(scope) - {"task"}
        ]

    def on(self, cell: dict[str, Any]) -> list[str]:
        """The narrower warnings that take in this cell."""
        notes = (note for scope, note in self._notes if set(scope) - {"task"} and scope.items() <= cell.items())
        return list(dict.fromkeys(notes))


def _is_empty(value: str | float) -> bool:
    return not value if isinstance(value, str) else math.isnan(value)
