"""What the rules are written with.

Snakemake decides by dates, and dpsweep by content. So the inputs of a job that is up to date are `ancient`, and any
other job has a further input that is newer than all results.
"""

import atexit
import gc
import inspect
import os
import re
import secrets
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake.settings.types import DeploymentMethod

from dpsweep.code_digest import PACKAGE
from dpsweep.engine.execute import lock_results
from dpsweep.engine.job import PAGE, STATE, Job, folders_in
from dpsweep.engine.reasons import Reasons
from dpsweep.engine.starter import WORKER, Starters
from dpsweep.errors import UserError, explain
from dpsweep.files import hash_value, read_json, write_json
from dpsweep.pipeline.cluster import fail_preempted_jobs
from dpsweep.pipeline.config import Given, read_config
from dpsweep.planning.graph import READING, RULES, Rule, resolve
from dpsweep.planning.resources import Resources
from dpsweep.planning.spending import before_launch
from dpsweep.provenance import FILE_NAME, SPARE, Provenance, amend
from dpsweep.stages.stage import Stage, all_stages
from dpsweep.sweep.sweep import Scope, Wildcards

_CHANGED = Path(".snakemake/dpsweep/settings-data-or-code-changed")


@dataclass
class _Needs:
    """This is the one input function of a rule. `folder` is the rule's own, and is known once all rules are read."""

    launch: "Launch"
    inputs: dict[str, Any]
    folder: str = ""

    def __post_init__(self) -> None:
        self.__signature__ = inspect.signature(self.__call__)  # Snakemake asks for it twice for each job.

    def __call__(self, wildcards: Wildcards) -> list[str]:
        folders = dict.fromkeys(folders_in(resolve(self.inputs, Scope(self.launch.graph, wildcards))))
        return self.launch.dated([*map(self.launch.result, folders), str(_CHANGED)], self.folder.format_map(wildcards))


class Launch:
    """This is one reading of the Snakefile.

    Only Snakemake's main process decides; its processes on a cluster do as told.
    """

    def __init__(self, config: dict[str, Any], workflow: Any) -> None:
        self._workflow = workflow
        self._starters: Starters | None = None  # They exist once the launch has started.
        self._deciding = workflow.is_main_process and READING.get(None) is None
        try:
            self._given = Given(graph) if (graph := READING.get(None)) else read_config(config, workflow)
            self.graph, self.root = self._given.graph, self._given.graph.root
            if self._deciding:
                self._prepare_to_decide()
        except (UserError, OSError) as error:
            sys.exit(f"Error: {explain(error)}")
        self.resources = Resources(self.graph.study.compute, self._given.memory_mb, lambda: workflow.non_local_exec)
        self._reasons = Reasons(self.root, self.graph.job_of, self._is_forced)
        # Another workflow may rename our rules.
        self._stages: dict[str, Stage] = {}
        self._rules: dict[str, Any] = {}

    def _prepare_to_decide(self) -> None:
        gc.set_threshold(100_000)  # The graph's objects all stay, so collecting often would only cost time.
        _ = self.graph.contents  # Unreadable data is refused here, and not inside a rule.
        _CHANGED.parent.mkdir(parents=True, exist_ok=True)
        _CHANGED.write_text(secrets.token_hex())  # Snakemake overlooks a newer file whose content is the same.
        launched = _CHANGED.stat().st_mtime
        for record in self.root.rglob(FILE_NAME):
            with suppress(OSError):
                if record.stat().st_mtime >= launched:  # It came from a machine whose clock is ahead.
                    os.utime(record, (launched - 1, launched - 1))
        if self.graph.private:  # Snakemake keeps a copy of a result's file there while `result_file` runs.
            Path(".snakemake/backups").mkdir(mode=0o700, exist_ok=True)
        fail_preempted_jobs()

    def needs(self, **inputs: Any) -> _Needs:
        """Give a rule's `input`. The stage's function gets each folder under its role, but for two roles.

        The job only waits for what is `after`. With `for_selected`, it is carried out for each run selected there.
        """
        return _Needs(self, inputs)

    def result(self, folder: str, file: str = FILE_NAME) -> str:
        """Give a rule's `output`: the provenance of its folder, which lists the other files and is written last."""
        return f"{self.root}/{file}" if folder == PAGE else f"{self.root}/{folder}/{file}"

    def log_file(self, name: str) -> str:
        return f"{self.root}/logs/{name}.log"

    def connect(self, rules: Any) -> None:
        """Join each stage with the rule of its name, once all rules are read."""
        for name, stage in all_stages().items():
            written = getattr(rules, name)
            needs, self._rules[name], self._stages[written.rule.name] = written.rule.input[0], written.rule, stage
            needs.folder = Path(str(written.output[0])).parent.relative_to(self.root).as_posix()
            RULES[name] = Rule(stage, needs.folder, needs.inputs)

    def by_job(self, value: Callable[[Stage, Scope, int], Any]) -> Callable[..., Any]:
        """Make a directive out of a function of the job's stage, scope and attempt."""

        def directive(wildcards: Wildcards, rulename: str, attempt: int) -> Any:
            return value(self._stages[rulename], Scope(self.graph, wildcards), attempt)

        directive.__signature__ = inspect.signature(directive)  # type: ignore[attr-defined]  # Snakemake asks each time.
        return directive

    def dated(self, paths: list[str], folder: str) -> list[str]:
        return paths if not self._deciding or self._reasons.of(folder) else [ancient(path) for path in paths]

    def _is_forced(self, job: Job) -> bool:
        """A secret run needs `retrain` as well."""
        dag, inside = self._workflow.dag, self.result(job.folder, "")
        by_file = any(str(file).startswith(inside) for file in dag.forcefiles) and job.folder != PAGE
        return (by_file or self._rules[job.stage] in dag.forcerules) and (job.retrain or not job.charged)

    @property
    def attachments(self) -> list[tuple[str, str]]:
        """List the files for Snakemake's report by category. The tidy tables stay out, since one quotes the data."""
        if self._workflow.executor_plugin is not None:  # Snakemake writes its report without one.
            return []
        files = [("Figures", path) for path in self.root.glob("figures/*.png")]
        files += [("Tables", path.with_suffix(".csv")) for path in self.root.glob("tables/*.tex")]
        return [(category, str(path)) for category, path in sorted(files) if path.is_file()]

    @property
    def other_files(self) -> str:
        """This pattern matches the files in the rules' folders, but for their provenance."""
        tops = sorted({rule.folder.partition("/")[0] for rule in RULES.values()} - {PAGE})
        return f"(?:{'|'.join(tops)})/.+(?<!/{re.escape(FILE_NAME)})"

    def owner(self, wildcards: Wildcards) -> list[str]:
        """Give the provenance of the job that writes one of the `other_files`."""
        folders = [folder.as_posix() for folder in Path(wildcards["file"]).parents]
        # What is stored under a selected run is made by its cell's job.
        folders += [re.sub(r"^runs/(.*)_(?:lr[^_/]+|tuned)_seed[^/]*", r"cells/\1", folder) for folder in folders]
        folder = max(filter(self.graph.find, folders), key=len)
        return self.dated([self.result(folder)], folder)

    def worker(self, wildcards: Wildcards, output: list[str], threads: int) -> str:
        """Give the command that carries out a job. Since this takes `output`, Snakemake reruns nothing for it."""
        if not self._workflow.executor_plugin or self._workflow.dryrun:
            return f"{self._start_worker(threads)} ORDER"
        self.start()
        job = self.graph.job_of(Path(output[0]).parent.relative_to(self.root).as_posix())
        order = {"root": str(self.root), "job": vars(job)}
        file = self.root / STATE / "orders" / f"{hash_value(order)}.json"
        if self._deciding and not file.exists() and self._is_forced(job):
            _forget(self.root / job.folder)
        write_json(file, order)
        return f"{self._start_worker(threads)} {shlex.quote(str(file))}"

    def _start_worker(self, threads: int) -> str:
        """In a conda environment it takes that one's Python, with this copy of dpsweep."""
        if DeploymentMethod.CONDA in self._workflow.deployment_settings.deployment_method:
            return f"PYTHONPATH={shlex.quote(str(self.root / STATE / 'code'))} python -m {WORKER}"
        if self._starters and not self._workflow.non_local_exec:
            return self._starters.command(threads)
        return shlex.join([sys.executable, "-m", WORKER])

    def start(self) -> None:
        """This comes before the first job. A workflow that includes ours has its own `onstart`, so jobs call it too."""
        if self._starters or not self._deciding:
            return
        self._starters, held = Starters(), ExitStack()
        atexit.register(held.close)
        try:
            if not self._given.locked:
                held.enter_context(lock_results(self.root, self.graph.private))
            before_launch(self.graph, self.root)
        except UserError as error:
            sys.exit(f"Error: {error}")
        # Under its default limit on the rate of jobs, Snakemake weighs all waiting jobs again every second.
        scheduling = self._workflow.scheduling_settings
        if (limit := scheduling.max_jobs_per_timespan) and (limit.max_jobs, limit.timespan) == (100, 1):
            scheduling.max_jobs_per_timespan = limit if self._workflow.non_local_exec else None
        # Snakemake is about to delete provenance, and version 0.1 or a copy from elsewhere may have left no spare.
        for place in (file.parent for file in self.root.rglob(FILE_NAME)):
            if (record := Provenance.read(place)) and record != Provenance.read(place, (SPARE,)):
                record.write(place, (SPARE,))
        for kind in ("orders", "progress", "failure", "code"):
            shutil.rmtree(self.root / STATE / kind, ignore_errors=True)
        (self.root / STATE / "code").mkdir(parents=True)
        (self.root / STATE / "code" / "dpsweep").symlink_to(PACKAGE)


def _forget(folder: Path) -> None:
    """Make a result count as outdated, with those of the selected runs that it stands for."""
    for part in read_json(folder / "runs.json").values() if (folder / "runs.json").exists() else ():
        _forget(folder / part)
    amend(folder, outdated=True)
