"""Which warnings concern which cells."""

import math
from functools import lru_cache
from typing import Any

from dpsweep.report.labels import budget_label
from dpsweep.report.quality import quality_notes
from dpsweep.report.results import CELL, Results
from dpsweep.report.run_notes import LARGE_DELTA, SEEDED


@lru_cache(maxsize=1)  # Every table asks again.
def _quality(results: Results) -> list[tuple[dict[str, Any], str]]:
    return list(quality_notes(results))


class Notes:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._notes = [
            ({key: row[key] for key in CELL if not _is_empty(row[key])}, row["note"])
            for row in results.notes.to_dict("records")
        ]
        self._notes += _quality(results)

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

    def narrow(self, cells: list[dict[str, Any]] | None = None) -> list[str]:
        """The warnings about single models or cells, or about any of `cells`, after the name of what they concern."""
        return [
            ", ".join(budget_label(name) if key == "epsilon" else name for key, name in scope.items()) + f": {note}"
            for scope, note in self._notes
            if set(scope) - {"task"} and (cells is None or any(scope.items() <= cell.items() for cell in cells))
        ]

    def on_the_best(self) -> list[str]:
        """The narrow warnings about the cells that the answer rests on: the best of each task and budget."""
        results = self._results
        bests = (results.ranked(task, epsilon)[:1] for task in results.tasks for epsilon in results.epsilons(task))
        return self.narrow([cell for best in bests for cell in best])

    def on(self, cell: dict[str, Any]) -> list[str]:
        """The narrower warnings that take in this cell."""
        notes = (note for scope, note in self._notes if set(scope) - {"task"} and scope.items() <= cell.items())
        return list(dict.fromkeys(notes))


def _is_empty(value: str | float) -> bool:
    return not value if isinstance(value, str) else math.isnan(value)
