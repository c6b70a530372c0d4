"""The process that a rule starts: `python -m dpsweep.pipeline.worker MARKER LOG`."""

import gc
import importlib
import logging
import sys
import traceback
from pathlib import Path

from dpsweep.errors import UserError, explain
from dpsweep.files import read_json
from dpsweep.pipeline.execute import execute
from dpsweep.pipeline.job import Job


def _logger(job: Job, path: Path) -> logging.Logger:
    terminal, file = logging.StreamHandler(sys.stdout), logging.FileHandler(path, encoding="utf-8")
    terminal.setLevel(logging.INFO)
    terminal.setFormatter(logging.Formatter(f"{job.stage} {job.name}: %(message)s"))
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log = logging.getLogger("dpsweep")
    log.handlers, log.propagate = [terminal, file], False
    log.setLevel(logging.DEBUG)
    return log


def _import_quickly(module: str) -> None:
    """Without the garbage collector, which would spend a third of the time scanning objects that all stay."""
    gc.disable()
    importlib.import_module(module)
    gc.freeze()
    gc.enable()


def main(marker: Path, log_file: Path) -> int:
    """Carry out the job that is described beside `marker`."""
    order = read_json(marker.with_suffix(".json"))
    job = Job(**order["job"])
    log, failure = _logger(job, log_file), marker.with_suffix(".failed")
    failure.unlink(missing_ok=True)
    try:
        _import_quickly(job.function.partition(":")[0])
        execute(job, Path(order["root"]))
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        cause = explain(error) if isinstance(error, UserError | OSError) else f"{explain(error)} (see {log_file})"
        log.debug(traceback.format_exc())
        log.error(f"FAILED: {cause}")
        failure.write_text(cause, encoding="utf-8")
        return 1
    marker.touch()
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
