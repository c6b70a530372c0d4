"""A lock that holds across the nodes of a shared file system, and that no crash leaves behind.

Processes on one host exclude each other with `flock`, which the kernel releases when they die. Since `flock` does
not reach other hosts on every file system, a host also keeps a claim file fresh, and a claim gone stale is ignored.
"""

import random
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

EXPIRY_SECONDS = 120.0


class Busy(Exception):
    """Another process holds the lease."""


def _live_claims(folder: Path, now: float) -> Iterator[Path]:
    for claim in folder.glob("*.claim"):
        with suppress(FileNotFoundError):
            if now - claim.stat().st_mtime < EXPIRY_SECONDS:
                yield claim


def _claim(claim: Path, wait: bool) -> None:
    """Claim first and look second, so that of two hosts at least one sees the other."""
    while True:
        claim.touch()
        # The new claim's date is the file server's time, which all hosts share.
        others = set(_live_claims(claim.parent, claim.stat().st_mtime)) - {claim}
        if not others:
            return
        claim.unlink()
        if not wait:
            raise Busy(others.pop().stem)
        time.sleep(random.uniform(0.5, 1.5) * EXPIRY_SECONDS / 60)


def _keep_fresh(claim: Path, released: threading.Event) -> None:
    while not released.wait(EXPIRY_SECONDS / 12):
        with suppress(OSError):
            claim.touch()


@contextmanager
def lease(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lease that `folder` stands for. Without `wait`, raise `Busy` with the holder's host."""
    host, released = socket.gethostname(), threading.Event()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        on_this_host = FileLock(folder / f"{host}.lock").acquire(blocking=wait)
    except Timeout:
        raise Busy(host) from None
    with on_this_host:
        claim = folder / f"{host}.claim"
        _claim(claim, wait)
        heartbeat = threading.Thread(target=_keep_fresh, args=(claim, released), daemon=True)
        heartbeat.start()
        try:
            yield
        finally:
            released.set()
            heartbeat.join()
            claim.unlink(missing_ok=True)


def is_held(folder: Path) -> bool:
    for claim in _live_claims(folder, time.time()):
        if claim.stem != socket.gethostname():
            return True
        try:
            with FileLock(claim.with_suffix(".lock")).acquire(blocking=False):
                continue
        except Timeout:
            return True
    return False
