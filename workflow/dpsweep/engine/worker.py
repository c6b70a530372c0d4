"""The process that a rule starts: `python -m dpsweep.engine.worker ORDER LOG`."""

import gc
import importlib
import logging
import os
import socket
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from dpsweep.engine.execute import execute
from dpsweep.engine.job import Job
from dpsweep.errors import UserError, explain
from dpsweep.files import read_json, write_json
from dpsweep.interruption import Stopped

# Huge pages halve the time of a job's first steps. torch reads this once, before it allocates anything.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


class _Latest(logging.Handler):
    """This keeps the latest line where `dpsweep status` finds it."""

    def __init__(self, path: Path) -> None:
        super().__init__(logging.INFO)
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            write_json(self._path, {"message": record.getMessage()} | getattr(record, "times", {}))


def _logger(job: Job, progress: Path, log_file: Path) -> logging.Logger:
    terminal = logging.StreamHandler(sys.stdout)
    terminal.setLevel(logging.INFO)
    terminal.setFormatter(logging.Formatter(f"{job.stage} {job.name}: %(message)s"))
    log = logging.getLogger("dpsweep")
    log.handlers, log.propagate = [terminal, _Latest(progress)], False
    # Snakemake deletes a job's own log before a retry, so every attempt also goes to the study's history.
    for path in (log_file, log_file.parents[1] / "history.log"):
        log.addHandler(logging.FileHandler(path, encoding="utf-8", delay=True))
        log.handlers[-1].setFormatter(logging.Formatter(f"%(asctime)s {job.stage} {job.name}: %(message)s"))
    log.setLevel(logging.DEBUG)
    logging.raiseExceptions = False  # On a full disk, the terminal still gets the cause.
    return log


def _import_quickly(module: str) -> None:
    """The garbage collector would spend a third of the time scanning objects that all stay."""
    gc.disable()
    importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _report(error: Exception, job: Job, log: logging.Logger, log_file: Path) -> None:
    """A reader's message, or an unforeseen one, may quote the data. It goes to the terminal, never to a log."""
    foreseen = isinstance(error, UserError | OSError)
    if foreseen and not job.quotes_data:
        log.error(explain(error) if isinstance(error, Stopped) else f"FAILED: {explain(error)}")
        return
    log.debug(f"FAILED with {type(error).__name__}; `dpsweep status` shows the message")
    if not foreseen:
        log.debug("".join(traceback.format_tb(error.__traceback__)))
    if "SLURM_JOB_ID" not in os.environ:  # There, standard output is a log too.
        print(f"{job.stage} {job.name}: FAILED: {explain(error)}" + ("" if foreseen else f" (see {log_file})"))


def read_order(file: Path) -> tuple[Job, Path]:
    """Give the job and the results folder."""
    order = read_json(file)
    return Job(**order["job"]), Path(order["root"])


def main(order_file: Path, log_file: Path, started: float) -> int:
    """A job that leaves its note of progress behind was killed."""
    job, root = read_order(order_file)
    progress, failure = job.state(root, "progress"), job.state(root, "failure")
    log = _logger(job, progress, log_file)
    failure.unlink(missing_ok=True)
    try:
        write_json(progress, {"message": "starting"})
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        log.debug(f"started on {socket.gethostname()}" + (f" with CUDA_VISIBLE_DEVICES={gpus}" if gpus else ""))
        _import_quickly(job.function.partition(":")[0])
        log.debug(f"ready after {time.time() - started:.2f} s")
        execute(job, root)
        log.debug(f"done after {time.time() - started:.2f} s")
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        with suppress(OSError):
            _report(error, job, log, log_file)
            write_json(failure, explain(error))
        return 1
    finally:
        progress.unlink(missing_ok=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), psutil.Process().create_time()))
