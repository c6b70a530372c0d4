"""What the Snakefile sees: for each job, a file that describes it and a marker that says it is done.

Snakemake decides by dates, and dpsweep by content. So the markers are derived from the provenance files before
each launch, and Snakemake schedules exactly the jobs that have none.
"""

import atexit
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from dpsweep.code_digest import PACKAGE
from dpsweep.errors import UserError, explain
from dpsweep.files import hash_value, read_json, write_json
from dpsweep.lease import EXPIRY_SECONDS, Busy, is_held, lease
from dpsweep.pipeline.execute import STATE
from dpsweep.pipeline.graph import Graph
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.provenance import amend, pending_jobs
from dpsweep.pipeline.resources import Resources, visible_gpus
from dpsweep.pipeline.spending import before_launch
from dpsweep.study.load import find_study, load_study

_LONG_AGO = (1e9, 1e9)


def _launch_lease(root: Path) -> Path:
    return root / STATE / "leases" / "launch"


@contextmanager
def lock_results(root: Path, private: bool = False) -> Iterator[None]:
    """A `private` folder is closed to other users before anything of the data is written to it."""
    if private:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        root.chmod(0o700)
    with ExitStack() as stack:
        try:
            stack.enter_context(lease(_launch_lease(root), wait=False))
        except Busy as host:
            raise UserError(
                f"Another launch, on {host}, is working in {root}. Wait for it, or give this study another name. "
                f"If that machine has crashed, its lock expires within {EXPIRY_SECONDS / 60:g} minutes."
            ) from None
        yield


def _graph(files: Sequence[Path], overrides: Mapping[str, Any]) -> Graph:
    if len(files) > 1:
        raise UserError("Give one --configfile: a study is one file.")
    if "data_dir" in overrides:
        overrides = {**overrides, "data_dir": Path(str(overrides["data_dir"])).expanduser().resolve()}
    return Graph(*load_study(files[0] if files else find_study("demo"), dict(overrides)))


@dataclass
class Launch:
    """`folder` is named after the jobs, so a dry run of an edited study cannot disturb a live launch."""

    root: Path
    folder: Path
    jobs: dict[str, Job]
    resources: Resources
    private: bool = False
    locked_by_caller: bool = False

    @classmethod
    def of(cls, graph: Graph, resources: Resources | None = None) -> Self:
        name = hash_value([vars(job) | {"local": None} for job in graph.jobs.values()])
        resources = resources or Resources(graph.study.compute, {}, local_gpus=visible_gpus())
        return cls(graph.root, graph.root / STATE / f"launch-{name}", graph.jobs, resources, graph.private)

    @classmethod
    def from_snakemake(cls, config: dict[str, Any], workflow: Any) -> Self:
        """The jobs that `dpsweep run` saved, or else those of the --configfile, or else the demo's."""
        try:
            if "launch" in config:
                launch = cls._load(Path(config["launch"]))
            else:
                launch = cls.of(_graph(workflow.config_settings.configfiles, workflow.config_settings.config))
            if workflow.is_main_process:
                launch = launch if launch.locked_by_caller else launch.aside()
                launch._derive_markers()
        except (UserError, OSError) as error:
            sys.exit(f"Error: {explain(error)}")
        return launch

    def aside(self) -> Self:
        """The same jobs, with markers of their own if another launch is using these."""
        return replace(self, folder=self.folder.with_suffix(".aside")) if is_held(_launch_lease(self.root)) else self

    def save(self) -> Path:
        jobs, resources = [vars(job) for job in self.jobs.values()], to_jsonable_python(self.resources)
        write_json(self.folder / "jobs.json", {"root": str(self.root), "resources": resources, "jobs": jobs})
        return self.folder / "jobs.json"

    @classmethod
    def _load(cls, path: Path) -> Self:
        saved = read_json(path)
        jobs = {job["folder"]: Job(**job) for job in saved["jobs"]}
        resources = TypeAdapter(Resources).validate_python(saved["resources"])
        return cls(Path(saved["root"]), path.parent, jobs, resources, locked_by_caller=True)

    @property
    def threads(self) -> int:
        return self.resources.compute.threads

    def priority(self, stage: str) -> Callable[[Any], int]:
        """Earlier cells first, so that each is decided, and can drop its weights, before the next begins."""
        return lambda wildcards: -self._places[stage, wildcards.name]

    def python(self, conda: bool) -> str:
        """The shell words that start Python. In a conda environment it is that one's, with this copy of dpsweep."""
        return f"PYTHONPATH={shlex.quote(str(self.folder / 'code'))} python" if conda else shlex.quote(sys.executable)

    @cached_property
    def _places(self) -> dict[tuple[str, str], int]:
        return {key: place for place, key in enumerate(self._by_name)}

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

    def _derive_markers(self) -> None:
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
            held = ExitStack()
            atexit.register(held.close)
            try:
                held.enter_context(lock_results(self.root, self.private))
            except UserError as error:
                sys.exit(f"Error: {error}")
        try:
            before_launch(self.jobs, self.root)
        except UserError as error:
            sys.exit(f"Error: {error}")
        for earlier in self.folder.parent.glob("launch-*"):
            if earlier != self.folder:
                shutil.rmtree(earlier, ignore_errors=True)
        if not (link := self.folder / "code" / "dpsweep").is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(PACKAGE)
        for job in self.jobs.values():
            write_json(Path(self.file(job, "json")), {"root": str(self.root), "job": vars(job)})
            for leftover in ("failed", "progress"):
                Path(self.file(job, leftover)).unlink(missing_ok=True)
            if force_all or job.stage in forced:
                self._forget(self.root / job.folder)

    def _forget(self, folder: Path) -> None:
        """Make a result count as outdated, with those of the selected runs that it stands for."""
        if (folder / "runs.json").exists():
            for part in read_json(folder / "runs.json").values():
                self._forget(folder / part)
        amend(folder, outdated=True)
