"""Carrying out one job, unless its result is up to date, and the lock that keeps other launches away."""

import inspect
import logging
import os
import pkgutil
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import validate_call

from dpsweep import __version__
from dpsweep.data.notes import NOTES
from dpsweep.engine import reasons
from dpsweep.engine.job import FINISHED, RUN, STATE, Job, finished_work, folders_in, map_folders
from dpsweep.engine.reasons import Reasons, identity
from dpsweep.errors import UserError
from dpsweep.files import hash_file, hash_value, is_intact, read_json, write_json
from dpsweep.lease import EXPIRY_SECONDS, Busy, lease
from dpsweep.privacy.ledger import void_run
from dpsweep.provenance import FILE_NAME, LOCAL, SPARE, Provenance
from dpsweep.registry import load_plugins
from dpsweep.training.run import DROPPED, KEY, RESUME
from dpsweep.training.secret import kept_secret, ledger_id


@cache
def _versions() -> dict[str, str]:
    packages = ("numpy", "opacus", "pandas", "tokenizers", "torch", "transformers")
    return {"python": sys.version.split()[0], "dpsweep": __version__} | {name: version(name) for name in packages}


@contextmanager
def lock_results(root: Path, private: bool = False) -> Iterator[None]:
    """A `private` folder is closed to other users before anything of the data is written to it."""
    if private:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        root.chmod(0o700)
    with ExitStack() as stack:
        try:
            stack.enter_context(lease(root / STATE / "leases" / "launch", wait=False))
        except Busy as host:
            raise UserError(
                f"Another launch, on {host}, is working in {root}. Wait for it, or give this study another name. "
                f"If that machine has crashed, its lock expires within {EXPIRY_SECONDS / 60:g} minutes."
            ) from None
        yield


def execute(job: Job, root: Path) -> None:
    folder = root / job.folder
    # A job can outlive the Snakemake that started it, and must not meet its own duplicate.
    with lease(job.state(root, "leases")):
        for workspace in finished_work(root, job.folder):
            _install(workspace, folder)
        earlier = {needed: Provenance.checked(root / needed) for needed in job.needs}
        results = {needed: provenance.result for needed, provenance in earlier.items()}
        # Earlier jobs have run since the launch asked, and may have given the results that they gave before.
        now = Reasons(root, lambda _: job, results=dict(results))
        reason, old = now.of(job.folder), now.records.get(job.folder)
        if old and reason == reasons.TO_RESTORE:
            old.write(folder)
        if reason in (None, reasons.TO_RESTORE):
            return
        origins = {key: value for provenance in earlier.values() for key, value in provenance.origins.items()}
        unasked = _is_unasked(job, reason, old, earlier, origins)
        if unasked and job.charged and not job.retrain:
            raise retraining_refused(folder, reason)
        out, started = _workspace(job, root, hash_value(identity(job, results))), time.monotonic()
        parts = _execute_for_selected(job, root, out) if job.for_selected else {}
        device = None if job.for_selected else _call(job, root, out)
        if job.origin:
            origins[job.folder] = pkgutil.resolve_name(job.origin)(job, out)
        if job.keeps_places:
            write_json(folder / LOCAL, job.local)
        written = (file for file in sorted(out.rglob("*")) if file.is_file() and file.name != RESUME)
        files = {file.relative_to(out).as_posix(): hash_file(file) for file in written if file.name[0] != "."}
        provenance = Provenance(
            function=job.function,
            **identity(job, results),
            folders=job.inputs,
            origins=origins,
            result=hash_value([{name: digest for name, digest in files.items() if name != NOTES}, parts]),
            files=files,
            # Weights and vectors may be deleted to save space: their absence alone reruns nothing.
            required=[name for name in files if not name.endswith(".safetensors")]
            + [f"{part}/{FILE_NAME}" for part in parts],
            device=device or "CPU",
            seconds=round(time.monotonic() - started, 2),
            made=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=_versions(),
            unasked=unasked,
        )
        write_json(out / FINISHED, {"provenance": provenance.model_dump(), "replaces": [*old.files] if old else []})
        _install(out, folder)


def retraining_refused(folder: Path, reason: str | None) -> UserError:
    problem = "is incomplete or damaged"
    if reason != reasons.DAMAGED:
        problem = "was trained on inputs that have been made anew, and came out otherwise"
    return UserError(
        f"The secret run in {folder} {problem}. Training it again would spend its budget again. Restore the results "
        "from a copy, or add --retrain."
    )


def _is_unasked(
    job: Job, reason: str | None, old: Provenance | None, earlier: Mapping[str, Provenance], origins: dict[str, Any]
) -> bool:
    """Say whether the job runs although the user has changed neither the study, nor data, nor a model."""
    if old and reason == reasons.EARLIER_CHANGED:
        known = set(folders_in(old.inputs))
        changed = [provenance for provenance in earlier.values() if provenance.result not in known]
        return bool(changed) and all(made.unasked for made in changed) and origins.items() <= old.origins.items()
    # What a finished run was trained from is new only if it was deleted.
    return reason in (reasons.CODE_CHANGED, reasons.DAMAGED) or (reason == reasons.NEW and not job.trains)


def _workspace(job: Job, root: Path, key: str) -> Path:
    """Give the place where a job works until it is done. It resumes from an attempt of the same identity."""
    (place := job.state(root, "work")).mkdir(mode=0o700, parents=True, exist_ok=True)
    for other in place.iterdir():
        if other.name != key:
            given_up = ledger_id(kept_secret(other)) if job.charged and is_intact(other / KEY) else None
            shutil.rmtree(other)
            if given_up:  # Nothing of that attempt is left to export or to choose.
                void_run(Path(job.local["account"]["folder"]), given_up)
    (place / key).mkdir(exist_ok=True)
    if (state := place / key / RESUME).exists() and not is_intact(state):
        logging.getLogger("dpsweep").info("its saved state is damaged: starting over, with the same randomness")
        state.unlink()
    return place / key


def _call(job: Job, root: Path, out: Path) -> str | None:
    """A function of many arguments takes them in three groups."""
    for plugin in load_plugins(list(map(Path, job.plugins))):
        if plugin.digest != job.plugins[str(plugin.path)]:
            raise UserError(f"{plugin.path} changed during this launch. Run the study again.")
    function = pkgutil.resolve_name(job.function)
    groups = {"settings": job.settings, "local": job.local, "inputs": map_folders(job.inputs, root.joinpath)}
    flat = {name: value for group in groups.values() for name, value in group.items()}
    return validate_call(function)(**groups if "inputs" in inspect.signature(function).parameters else flat, out=out)


def _install(made: Path, folder: Path) -> None:
    """Move a finished result into place. After a kill at any point, calling this again completes it."""
    finished = read_json(made / FINISHED)
    provenance = Provenance(**finished["provenance"])
    for name in (RESUME, KEY):
        (made / name).unlink(missing_ok=True)
    for name in {FILE_NAME, SPARE, DROPPED, *finished["replaces"]} - provenance.files.keys():  # A user's files stay.
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)
    for name in provenance.files:
        if (made / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (made / name).replace(folder / name)
    provenance.write(folder)
    shutil.rmtree(made.parent)


def _execute_for_selected(job: Job, root: Path, out: Path) -> dict[str, str]:
    """Return the digest of each run's result, by its path from the job's own folder."""
    places, parts = {}, {}
    for run in read_json(root / str(job.for_selected) / "selection.json")["selected"]:
        inputs = map_folders(job.inputs, lambda folder, run=run: folder.replace(RUN, run))  # type: ignore[misc]
        folder = f"runs/{run}/{Path(job.folder).name}"
        execute(replace(job, folder=folder, inputs=inputs, after=[], for_selected=None), root)
        places[run] = os.path.relpath(folder, job.folder)
        parts[places[run]] = Provenance.checked(root / folder).result
    write_json(out / "runs.json", places)
    return parts
