"""The record beside each result, and whether a result is still the one that its job would make."""

import sys
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dpsweep import __version__
from dpsweep.errors import UserError
from dpsweep.files import hash_file, hash_value, read_json, write_json
from dpsweep.pipeline.job import RUN, Job, map_folders
from dpsweep.training.run import DROPPED

FORMAT_VERSION = 1
FILE_NAME = "provenance.json"
CODE_CHANGED, ONLY_IF = "code changed", "if an earlier job's result changes"
_PACKAGES = ("numpy", "opacus", "pandas", "tokenizers", "torch", "transformers")

Provenance = dict[str, Any]


def read_provenance(folder: Path) -> Provenance | None:
    try:
        provenance = read_json(folder / FILE_NAME)
    except (FileNotFoundError, ValueError):
        return None
    if provenance["format"] > FORMAT_VERSION:
        raise UserError(f"{folder} was written by a newer dpsweep. Upgrade, or use another study name.")
    return provenance


def results_of(provenances: Mapping[str, Provenance]) -> dict[str, str]:
    return {folder: provenance["result"] for folder, provenance in provenances.items()}


def _inputs(job: Job, results: Mapping[str, str]) -> dict[str, Any]:
    named = map_folders(job.inputs, lambda folder: None if RUN in folder else results[folder])
    others = [results[folder] for folder in (*job.after, job.selection) if folder]
    return named | ({"after": hash_value(others)} if others else {})


def identity(job: Job, results: Mapping[str, str]) -> dict[str, Any]:
    """`results` holds the content digest of each folder that the job needs."""
    return {"settings": job.settings, "content": job.content, "code": job.code, "inputs": _inputs(job, results)}


def changed_keys(old: Any, new: Any, only_old_keys: bool = False, name: str = "") -> list[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [name]
    keys = old if only_old_keys else old | new
    return [each for key in keys for each in changed_keys(old.get(key), new.get(key), only_old_keys, key or name)]


def amend(folder: Path, **changes: Any) -> None:
    if provenance := read_provenance(folder):
        write_json(folder / FILE_NAME, provenance | changes)


def reason_to_run(job: Job, folder: Path, old: Provenance | None, results: Mapping[str, str]) -> str | None:
    """None if the result in `folder` stands. `results` lacks the jobs that have yet to run."""
    if old is None:
        return "new"
    if changed := changed_keys(old["settings"], job.settings):
        return f"settings changed ({', '.join(list(dict.fromkeys(changed))[:4])})"
    if old["content"] != job.content:
        return "data or model changed"
    if job.code not in (old["code"], old.get("kept_for")):
        return CODE_CHANGED
    if old.get("outdated"):
        return "asked for"
    if not all((folder / name).exists() for name in old["required"]):
        return "files are missing"
    if any(needed not in results for needed in job.needs):
        return ONLY_IF
    return None if old["inputs"] == _inputs(job, results) else "an earlier job's result changed"


def pending_jobs(jobs: Iterable[Job], root: Path) -> dict[str, str]:
    """Why each job that is not up to date would run, by its folder. `jobs` come after those they need."""
    results: dict[str, str] = {}
    reasons = {}
    for job in jobs:
        old = read_provenance(root / job.folder)
        reason = reason_to_run(job, root / job.folder, old, results)
        if reason is None and old is not None:
            results[job.folder] = old["result"]
        else:
            reasons[job.folder] = str(reason)
    return reasons


def _origins(job: Job, made: Path, earlier: Iterable[Provenance]) -> dict[str, Any]:
    """The hash of every data file and the revision of every model that went into a result."""
    origins = {key: value for provenance in earlier for key, value in provenance["origins"].items()}
    if job.stage == "prepare":
        origins[job.folder] = {file["name"]: file["sha256"] for file in read_json(made / "summary.json")["files"]}
    if job.stage == "fetch":
        model = read_json(made / "model.json")
        origins[job.folder] = {"name": job.content.get("name")} | {key: model[key] for key in ("revision", "weights")}
    return origins


def install(
    job: Job, made: Path, folder: Path, earlier: Mapping[str, Provenance], parts: Mapping[str, str], **facts: Any
) -> None:
    """Move the files in `made` to `folder`, in place of the earlier result's, and write their provenance last.

    `parts` are results elsewhere that this one stands for: their digests by their paths from `folder`.
    """
    written = [file for file in sorted(made.rglob("*")) if file.is_file() and not file.name.startswith(".")]
    files = {file.relative_to(made).as_posix(): hash_file(file) for file in written}
    old, origins = read_provenance(folder), _origins(job, made, earlier.values())
    (folder / FILE_NAME).unlink(missing_ok=True)
    for name in old["files"] if old else ():  # Files that a user added stay.
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)
    (folder / DROPPED).unlink(missing_ok=True)
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (made / name).replace(folder / name)
    # Weights and vectors may be deleted to save space: their absence alone reruns nothing.
    small = [name for name in files if not name.endswith(".safetensors")]
    provenance = {
        "format": FORMAT_VERSION,
        "function": job.function,
        **identity(job, results_of(earlier)),
        "folders": job.inputs,
        "origins": origins,
        "result": hash_value([files, parts]),
        "files": files,
        "required": small + [f"{part}/{FILE_NAME}" for part in parts],
        **facts,
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"python": sys.version.split()[0], "dpsweep": __version__}
        | {name: version(name) for name in _PACKAGES},
    }
    write_json(folder / FILE_NAME, provenance)
