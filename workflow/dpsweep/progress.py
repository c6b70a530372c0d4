"""Progress lines with the time left, sparse enough for a log file."""

import logging
import time

_log = logging.getLogger("dpsweep")
_SECONDS_BETWEEN_LINES = 30


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    """Only the progress of a `whole_job` says how long jobs of its stage take."""

    def __init__(self, unit: str, total: int, done: int = 0, whole_job: bool = True) -> None:
        self._unit, self._total, self._first, self._whole_job = unit, total, done, whole_job
        self._started = self._shown = time.monotonic()

    def reach(self, done: int) -> None:
        now = time.monotonic()
        if now - self._shown >= _SECONDS_BETWEEN_LINES and done > self._first:
            self._shown = now
            each = (now - self._started) / (done - self._first)
            left = each * (self._total - done)
            times = (
                {"started": time.time() - each * done, "expected_end": time.time() + left} if self._whole_job else {}
            )
            _log.info(f"{self._unit} {done:,} of {self._total:,}, about {duration(left)} left", extra={"times": times})
