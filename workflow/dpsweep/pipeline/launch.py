"""What the rules are written with.

Snakemake decides by dates, and dpsweep by content. So the inputs of a job that is up to date are `ancient`, and any
other job has a further input that is newer than all results.
"""

import atexit
import os
import re
import secrets
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake.settings.types import DeploymentMethod

from dpsweep.code_digest import PACKAGE
from dpsweep.errors import UserError, explain
from dpsweep.files import hash_value, read_json, write_json
from dpsweep.pipeline import stages
from dpsweep.pipeline.cluster import fail_preempted_jobs
from dpsweep.pipeline.config import Given, read_config
from dpsweep.pipeline.job import PAGE, RUN, STATE, Job, folders_in
from dpsweep.pipeline.locking import lock_results
from dpsweep.pipeline.reasons import Reasons
from dpsweep.pipeline.resources import Resources
from dpsweep.pipeline.spending import before_launch
from dpsweep.pipeline.starter import WORKER, Starters
from dpsweep.pipeline.sweep import CELL_NAME, Wildcards
from dpsweep.provenance import FILE_NAME, SPARE, Provenance, amend

# Set while Snakemake is only asked which jobs there are.
LISTING: ContextVar["Launch"] = ContextVar("listing")
_CHANGED = Path(".snakemake/dpsweep/settings-data-or-code-changed")
_WILDCARD = re.compile(r"\{(\w+)\}")


class Launch:
    """A rule is known here by the name of its function in `stages`."""

    workflow: Any
    rules: Any

    def __init__(self, given: Given) -> None:
        self.sweep, self.root, self._given = given.sweep, given.sweep.root, given
        self._inputs: dict[str, dict[str, Any]] = {}
        self._folders: dict[str, str] = {}
        self._patterns: dict[str, re.Pattern[str]] = {}
        self._jobs: dict[str, Job] = {}
        self._reasons = Reasons(self.root, self.job_of, self._is_forced)
        self._deciding = self._started = False

    @classmethod
    def of(cls, config: dict[str, Any], workflow: Any, rules: Any) -> "Launch":
        if (launch := LISTING.get(None)) is None:
            try:
                launch = cls(read_config(config, workflow))
                if workflow.is_main_process:
                    launch._begin_deciding()
            except (UserError, OSError) as error:
                sys.exit(f"Error: {explain(error)}")
        launch.workflow, launch.rules = workflow, rules
        return launch

    def _begin_deciding(self) -> None:
        self._deciding = bool(self.sweep.contents)  # Unreadable data is refused here, and not inside a rule.
        _CHANGED.parent.mkdir(parents=True, exist_ok=True)
        _CHANGED.write_text(secrets.token_hex())  # Snakemake overlooks a newer file whose content is the same.
        fail_preempted_jobs()

    def path(self, folder: str, file: str = FILE_NAME) -> str:
        return f"{self.root}/{file}" if folder == PAGE else f"{self.root}/{folder}/{file}"

    def needs(self, stage: str, **inputs: Any) -> dict[str, Callable[[Any], list[str]]]:
        """A rule's `input`. Each is a folder, a dictionary of folders, or a function that gives one of these."""
        self._inputs[stage] = inputs

        def files(role: str, wildcards: Wildcards) -> list[str]:
            paths = [self.path(folder) for folder in dict.fromkeys(folders_in(_resolve(inputs[role], wildcards)))]
            return self._dated(paths, self._folders[stage].format_map(wildcards))

        def changed(wildcards: Wildcards) -> list[str]:
            folder = self._folders[stage].format_map(wildcards)
            if self._deciding:
                self._look_after(self.root / folder)
            return self._dated([str(_CHANGED)], folder) if LISTING.get(None) is None else []

        named = {role: lambda wildcards, role=role: files(role, wildcards) for role in inputs}
        return {**named, "changed": changed}

    def record(self, stage: str, folder: str) -> str:
        """A rule's `output`: the provenance of its folder, which lists the other files and is written last."""
        self._folders[stage], constraints = folder, self.sweep.constraints
        literal = re.escape(folder).replace(r"\{", "{").replace(r"\}", "}")
        self._patterns[stage] = re.compile(_WILDCARD.sub(lambda m: f"(?P<{m[1]}>{constraints[m[1]]})", literal) + "/")
        return self.path(_WILDCARD.sub(lambda m: f"{{{m[1]},{constraints[m[1]]}}}", folder))

    def _name(self, stage: str) -> str:
        return "_".join(part for part in self._folders[stage].split("/") if "{" in part) or stage

    def log(self, stage: str) -> str:
        name = _WILDCARD.sub(lambda m: f"{{{m[1]},{self.sweep.constraints[m[1]]}}}", self._name(stage))
        return f"{self.root}/logs/{stage}/{name}.log"

    def resources(self, stage: str) -> dict[str, Callable[..., Any]]:
        machine = Resources(self.sweep.study.compute, self._given.memory_mb, lambda: self.workflow.non_local_exec)
        return machine.of(stage, self._name(stage), lambda wildcards: stages.stays_on_cpu(self.sweep, stage, wildcards))

    def priority(self, wildcards: Wildcards) -> int:
        """Earlier cells first, so that each is decided, and can drop its weights, before the next begins."""
        return -self.sweep.cell_order[CELL_NAME.format_map(wildcards)]

    def _find(self, folder: str) -> tuple[str, dict[str, str]] | None:
        matches = ((stage, pattern.fullmatch(f"{folder}/")) for stage, pattern in self._patterns.items())
        return next(((stage, match.groupdict()) for stage, match in matches if match), None)

    def job_of(self, folder: str) -> Job:
        if folder not in self._jobs:
            if (found := self._find(folder)) is None:
                raise UserError(f"No rule makes {self.root / folder}.")
            stage, wildcards = found
            resolved = {role: _resolve(each, wildcards) for role, each in self._inputs[stage].items()}
            inputs = {role: each for role, each in resolved.items() if each is not None}
            self._jobs[folder] = getattr(stages, stage)(self.sweep, wildcards).job(
                [self.sweep.setup(wildcards)] if "task" in wildcards else self.sweep.setups,
                stage,
                self._name(stage).format_map(wildcards),
                folder,
                after=[*folders_in(inputs.pop("after", None))],
                for_selected=inputs.pop("for_selected", None),
                inputs=inputs,
                retrain=self.sweep.retrain,
            )
        return self._jobs[folder]

    @property
    def other_files(self) -> str:
        """Matches the files in the folders of the rules so far, but for their records."""
        tops = sorted({folder.partition("/")[0] for folder in self._folders.values()} - {PAGE})
        return f"(?:{'|'.join(tops)})/.+(?<!/{re.escape(FILE_NAME)})"

    def owner(self, wildcards: Wildcards) -> list[str]:
        """The `input` of the rule for any other file among the results."""
        if self.sweep.private:  # Snakemake keeps a copy of the file there while the rule runs.
            Path(".snakemake/backups").mkdir(mode=0o700, exist_ok=True)
        folders = [folder.as_posix() for folder in Path(wildcards["file"]).parents]
        # What is stored under a selected run is made by its cell's job.
        folders += [re.sub(r"^runs/(.*)_(?:lr[^_/]+|tuned)_seed[^/]*", r"cells/\1", each) for each in folders]
        folder = max((each for each in folders if self._find(each)), key=len)
        return self._dated([self.path(folder)], folder)

    def _dated(self, paths: list[str], folder: str) -> list[str]:
        return paths if not self._deciding or self._reasons.of(folder) else [ancient(path) for path in paths]

    def _look_after(self, folder: Path) -> None:
        """A record of the first release has no spare, and one from another machine may be dated in the future."""
        with suppress(OSError):
            if (folder / FILE_NAME).stat().st_mtime >= (launched := _CHANGED.stat().st_mtime):
                os.utime(folder / FILE_NAME, (launched - 1, launched - 1))
            if (record := Provenance.read(folder, (FILE_NAME,))) and record != Provenance.read(folder, (SPARE,)):
                record.write(folder, (SPARE,))

    def _is_forced(self, job: Job) -> bool:
        """A secret run needs `retrain` as well."""
        dag, inside = self.workflow.dag, self.path(job.folder, "")
        by_file = any(str(file).startswith(inside) for file in dag.forcefiles) and job.folder != PAGE
        forced = by_file or getattr(self.rules, job.stage).rule in dag.forcerules
        return forced and (job.retrain or not job.charged)

    def worker(self, stage: str) -> Callable[..., str]:
        """A rule's `params`: the command that carries out a job. It takes `output`, so it triggers no rerun."""

        def command(wildcards: Wildcards, output: Any, threads: int) -> str:
            job = self.job_of(self._folders[stage].format_map(wildcards))
            order = {"root": str(self.root), "job": vars(job)}
            file = self.root / STATE / "orders" / f"{hash_value(order)}.json"
            if self.workflow.executor_plugin and not self.workflow.dryrun:
                self.start()
                if self._deciding and not file.exists() and self._is_forced(job):
                    _forget(self.root / job.folder)
                write_json(file, order)
            return f"{self._start_worker(threads)} {shlex.quote(str(file))}"

        return command

    def _start_worker(self, threads: int) -> str:
        """In a conda environment it takes that one's Python, with this copy of dpsweep."""
        if DeploymentMethod.CONDA in self.workflow.deployment_settings.deployment_method:
            return f"PYTHONPATH={shlex.quote(str(self.root / STATE / 'code'))} python -m {WORKER}"
        if self._started and not self.workflow.non_local_exec:
            return self._starters.command(threads)
        return shlex.join([sys.executable, "-m", WORKER])

    @cached_property
    def _starters(self) -> Starters:
        return Starters()

    def start(self) -> None:
        """Before the first job. A workflow that includes this one has its own `onstart`, so the jobs call it too."""
        if self._started or not self._deciding:
            return
        self._started, held = True, ExitStack()
        atexit.register(held.close)
        try:
            if not self._given.locked:
                held.enter_context(lock_results(self.root, self.sweep.private))
            before_launch(self.sweep, self.root)
        except UserError as error:
            sys.exit(f"Error: {error}")
        for kind in ("orders", "progress", "failure", "code"):
            shutil.rmtree(self.root / STATE / kind, ignore_errors=True)
        (self.root / STATE / "code").mkdir(parents=True)
        (self.root / STATE / "code" / "dpsweep").symlink_to(PACKAGE)


def _resolve(given: Any, wildcards: Wildcards) -> Any:
    if callable(given):
        return _resolve(given(wildcards), wildcards)
    if isinstance(given, dict):
        return {key: _resolve(value, wildcards) for key, value in given.items()}
    return given if given is None or RUN in given else given.format_map(wildcards)


def _forget(folder: Path) -> None:
    """Make a result count as outdated, with those of the selected runs that it stands for."""
    for part in read_json(folder / "runs.json").values() if (folder / "runs.json").exists() else ():
        _forget(folder / part)
    amend(folder, outdated=True)
