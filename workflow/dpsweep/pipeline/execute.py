"""Carrying out one job, unless its result already stands."""

import importlib
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

from pydantic import validate_call

from dpsweep.errors import UserError
from dpsweep.files import hash_value, read_json, write_json
from dpsweep.lease import lease
from dpsweep.pipeline.job import RUN, Job, map_folders
from dpsweep.pipeline.provenance import Provenance, identity, install, read_provenance, reason_to_run, results_of
from dpsweep.training.run import LOCAL

STATE = ".state"
# An export has no study file, and finds the model and the ledger through these. Provenance names no path.
_KEEP_THEIR_PLACES = ("fetch", "warm", "statement")


def _finished(folder: Path) -> Provenance:
    provenance = read_provenance(folder)
    if provenance is None:
        raise UserError(f"{folder} holds no finished result. Run the study again to make it.")
    return provenance


def lease_folder(job: Job, root: Path) -> Path:
    return root / STATE / "leases" / hash_value(job.folder)


def work_folder(job: Job, root: Path) -> Path:
    return root / STATE / "work" / hash_value(job.folder)


def _workspace(place: Path, key: str) -> Path:
    """Where a job works until it is done. What an attempt with the same identity left is kept, to resume from."""
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    for other in place.iterdir():
        if other.name != key:
            shutil.rmtree(other)
    (place / key).mkdir(exist_ok=True)
    return place / key


def execute(job: Job, root: Path) -> None:
    folder, place = root / job.folder, work_folder(job, root)
    # A job can outlive the Snakemake that started it, and must not meet its own duplicate.
    with lease(lease_folder(job, root)):
        earlier = {needed: _finished(root / needed) for needed in job.needs}
        if reason_to_run(job, folder, read_provenance(folder), results_of(earlier)) is None:
            return
        out, started = _workspace(place, hash_value(identity(job, results_of(earlier)))), time.monotonic()
        parts, device = {}, None
        if job.selection:
            parts = _execute_for_selected(job, root, root / job.selection, out)
        else:
            module, name = job.function.split(":")
            function = validate_call(getattr(importlib.import_module(module), name))
            inputs = map_folders(job.inputs, lambda needed: root / needed)
            device = function(**job.settings, **job.local, **inputs, out=out)
        if job.stage in _KEEP_THEIR_PLACES:
            write_json(folder / LOCAL, job.local)
        install(job, out, folder, earlier, parts, device=device or "CPU", seconds=round(time.monotonic() - started, 2))
        shutil.rmtree(place)


def _execute_for_selected(job: Job, root: Path, selection: Path, out: Path) -> dict[str, str]:
    places, parts = {}, {}
    for run in read_json(selection / "selection.json")["selected"]:
        inputs = map_folders(job.inputs, lambda folder, run=run: folder.replace(RUN, run))  # type: ignore[misc]
        folder = f"runs/{run}/{Path(job.folder).name}"
        execute(replace(job, folder=folder, inputs=inputs, after=[], selection=None), root)
        places[run] = os.path.relpath(folder, job.folder)
        parts[places[run]] = _finished(root / folder)["result"]
    write_json(out / "runs.json", places)
    return parts
