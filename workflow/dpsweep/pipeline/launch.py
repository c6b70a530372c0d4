"""What the Snakefile sees: for each job, a file that describes it and a marker that says it is done.

Snakemake decides by dates, and dpsweep by content. So the markers are derived from the provenance files before
each launch, and Snakemake schedules exactly the jobs that have none.
"""

import os
import shutil
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from dpsweep.errors import UserError, explain
from dpsweep.files import hash_value, read_json, write_json
from dpsweep.pipeline.execute import STATE
from dpsweep.pipeline.graph import Graph
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.provenance import FILE_NAME, pending_jobs
from dpsweep.study.load import find_study, load_study

_LONG_AGO = (1e9, 1e9)


def lock_results(root: Path) -> FileLock:
    """Held until it is released or the process ends, however it ends."""
    (root / STATE).mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / STATE / "launch.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another launch is working in {root}. Wait for it, or give this study another name.") from None
    return lock


@dataclass
class Launch:
    """`folder` is named after the jobs, so a dry run of an edited study cannot disturb a live launch."""

    root: Path
    folder: Path
    jobs: dict[str, Job]
    threads: int
    lock: FileLock | None = None
    locked_by_caller: bool = False

    @classmethod
    def of(cls, graph: Graph) -> Self:
        folder = graph.root / STATE / f"launch-{hash_value([vars(job) for job in graph.jobs.values()])}"
        return cls(graph.root, folder, graph.jobs, graph.study.compute.threads)

    @classmethod
    def from_snakemake(cls, config: dict[str, Any], files: Sequence[Path], overrides: dict[str, Any]) -> Self:
        """The jobs that `dpsweep run` saved, or else those of the --configfile, or else the demo's."""
        try:
            if "launch" in config:
                return cls._load(Path(config["launch"]))
            if len(files) > 1:
                raise UserError("Give one --configfile: a study is one file.")
            overrides = dict(overrides)
            if "data_dir" in overrides:
                overrides["data_dir"] = Path(str(overrides["data_dir"])).expanduser().resolve()
            return cls.of(Graph(*load_study(files[0] if files else find_study("demo"), overrides)))
        except (UserError, OSError) as error:
            sys.exit(f"Error: {explain(error)}")

    def save(self) -> Path:
        saved = {
            "root": str(self.root),
            "threads": self.threads,
            "jobs": [vars(job) for job in self.jobs.values()],
        }
        write_json(self.folder / "jobs.json", saved)
        return self.folder / "jobs.json"

    @classmethod
    def _load(cls, path: Path) -> Self:
        saved = read_json(path)
        jobs = {job["folder"]: Job(**job) for job in saved["jobs"]}
        return cls(Path(saved["root"]), path.parent, jobs, saved["threads"], locked_by_caller=True)

    def file(self, job: Job, suffix: str) -> str:
        return f"{self.folder}/{job.stage}/{job.name}.{suffix}"

    def done(self, stage: str) -> str:
        return f"{self.folder}/{stage}/{{name}}.done"

    def log(self, stage: str) -> str:
        return f"{self.root}/logs/{stage}/{{name}}.log"

    def needs(self, stage: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: self._markers(self._by_name[stage, wildcards.name].needs)

    @property
    def everything(self) -> list[str]:
        return self._markers(self.jobs)

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Job]:
        return {(job.stage, job.name): job for job in self.jobs.values()}

    def _markers(self, folders: Collection[str]) -> list[str]:
        return [self.file(self.jobs[folder], "done") for folder in folders]

    def derive_markers(self) -> None:
        pending = pending_jobs(self.jobs.values(), self.root)
        for folder, job in self.jobs.items():
            marker = Path(self.file(job, "done"))
            if folder in pending:
                marker.unlink(missing_ok=True)
            else:
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
                os.utime(marker, _LONG_AGO)

    def start(self, forced: Collection[str], force_all: bool) -> None:
        """Called once Snakemake is about to run jobs. `forced` are the rules of --forcerun."""
        if not self.locked_by_caller:
            try:
                self.lock = lock_results(self.root)
            except UserError as error:
                sys.exit(f"Error: {error}")
        for earlier in self.folder.parent.glob("launch-*"):
            if earlier != self.folder:
                shutil.rmtree(earlier, ignore_errors=True)
        for job in self.jobs.values():
            write_json(Path(self.file(job, "json")), {"root": str(self.root), "job": vars(job)})
            Path(self.file(job, "failed")).unlink(missing_ok=True)
            if force_all or job.stage in forced:
                self._forget(self.root / job.folder)

    def _forget(self, folder: Path) -> None:
        """Make a result count as outdated, with those of the selected runs that it stands for."""
        if (folder / "runs.json").exists():
            for part in read_json(folder / "runs.json").values():
                self._forget(folder / part)
        if (folder / FILE_NAME).exists():
            write_json(folder / FILE_NAME, read_json(folder / FILE_NAME) | {"code": "forced"})
