"""Which warnings concern which cells."""

import math
from typing import Any

from dpsweep.report.results import CELL, Results


class Notes:
    def __init__(self, results: Results) -> None:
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

    def on(self, cell: dict[str, Any]) -> list[str]:
        """The narrower warnings that take in this cell."""
        notes = (note for scope, note in self._notes if set(scope) - {"task"} and scope.items() <= cell.items())
        return list(dict.fromkeys(notes))


def _is_empty(value: str | float) -> bool:
    return not value if isinstance(value, str) else math.isnan(value)
