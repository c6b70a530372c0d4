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
    def __init__(self, unit: str, total: int, done: int = 0) -> None:
        self._unit, self._total, self._first = unit, total, done
        self._started = self._shown = time.monotonic()

    def reach(self, done: int) -> None:
        now = time.monotonic()
        if now - self._shown >= _SECONDS_BETWEEN_LINES and done > self._first:
            self._shown = now
            left = (now - self._started) / (done - self._first) * (self._total - done)
            _log.info(
                f"{self._unit} {done:,} of {self._total:,}, about {duration(left)} left", extra={"seconds_left": left}
            )
