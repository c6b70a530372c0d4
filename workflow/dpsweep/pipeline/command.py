"""Starting Snakemake on a study, and reporting how it goes."""

import signal
import subprocess
import sys
from argparse import Namespace
from contextlib import nullcontext, redirect_stderr, suppress
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

import psutil
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from dpsweep.engine.job import STATE
from dpsweep.errors import UserError
from dpsweep.files import write_json
from dpsweep.planning.graph import Graph
from dpsweep.planning.resources import visible_gpus
from dpsweep.planning.status import Status
from dpsweep.study.load import workflow_root
from dpsweep.training.run import RESUME

_SECONDS_BETWEEN_LINES = 60
_SECONDS_TO_SAVE = 120
_KILLED = "It was killed without a message, which often means that memory, disk or time ran out."


class Command:
    """`profile` is a shipped one or the user's. The user's `options` come last, so that they win."""

    def __init__(self, graph: Graph, profile: str, options: list[str]) -> None:
        shipped = workflow_root() / "workflow" / "profiles" / profile
        self._is_shipped = shipped.is_dir() and not Path(profile).is_dir()
        self.graph, self.options, profile = graph, options, str(shipped) if self._is_shipped else profile
        self._start = ["--snakefile", str(workflow_root() / "Snakefile"), "--profile", profile]

    @cached_property
    def parsed(self) -> Namespace:
        from snakemake.cli import parse_args  # It loads every plug-in, which a launch with nothing to do is spared.

        try:
            with redirect_stderr(said := StringIO()):  # It announces the profile, which is news only on a failure.
                return parse_args([*self._start, "--nolock", *self.options])[1]
        except SystemExit:
            raise UserError(f"Snakemake refuses the options: {said.getvalue().strip().splitlines()[-1]}") from None

    def given(self, option: str) -> Any:
        """Give the value of one of Snakemake's options that no shipped profile sets."""
        return getattr(self.parsed, option) if self.options or not self._is_shipped else None

    @cached_property
    def on_cluster(self) -> bool:
        executor = self.parsed.executor
        return bool(executor) and not ExecutorPluginRegistry().get_plugin(executor).common_settings.local_exec

    def line(self, **config: object) -> list[str]:
        if self.on_cluster:
            limits = [] if self.parsed.jobs else ["--jobs", str(self.graph.study.compute.cluster.jobs)]
        else:
            limits = ["--resources", f"mem_mb={int(psutil.virtual_memory().available / 1e6)}", f"gpu={visible_gpus()}"]
        return [
            *(sys.executable, "-m", "snakemake", *self._start, *limits, "--scheduler", "greedy"),
            *("--config", *(f"{key}={value}" for key, value in config.items())),
            # Results carry their own provenance and locks, which a kill cannot leave stale.
            *("--rerun-triggers", "mtime", "--nolock", "--drop-metadata", "--rerun-incomplete", "--keep-going"),
            *self.options,
        ]

    def _saved_states(self) -> set[tuple[Path, int]]:
        return {(file, file.stat().st_mtime_ns) for file in (self.graph.root / STATE / "work").glob(f"*/*/{RESUME}")}

    def run_to_the_end(self, launch: Path) -> bool:
        """On a cluster, a job that outlasts its retries is submitted again for as long as it gets further."""
        log = None if self.parsed.verbose else self.graph.root / "logs" / "snakemake.log"
        while True:
            before = self._saved_states()
            if self._run_once(launch, log):
                return True
            if not (self.on_cluster and self._saved_states() - before):
                print(_failures(self.graph, log), file=sys.stderr)
                return False
            if self.parsed.forceall or self.parsed.forcerun:
                raise UserError("Some jobs ran out of time. To continue them, run the command again without forcing.")
            print("Some jobs ran out of time. Continuing from what they saved.", flush=True)

    def _run_once(self, launch: Path, log: Path | None) -> bool:
        """Jobs print to the terminal. Snakemake's own account goes to `log`, if there is one."""
        (self.graph.root / "logs").mkdir(exist_ok=True)
        reported: set[str] = set()
        with log.open("a") if log else nullcontext() as errors:
            # A shell starts a background command with SIGINT ignored, and Snakemake would inherit that.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.default_int_handler)
            snakemake = subprocess.Popen(self.line(launch=launch), stderr=errors)
            try:
                while _still_runs(snakemake):
                    status = Status(self.graph)
                    print(f"== {status.summary()}", flush=True)
                    # A cluster's jobs cannot reach this terminal themselves.
                    for job in status.jobs("failed") if self.on_cluster else ():
                        if job.folder not in reported:
                            reported.add(job.folder)
                            print(f"{job.stage} {job.name}: {status.cause(job)}", flush=True)
            except KeyboardInterrupt:
                _stop(snakemake)
                raise UserError("Interrupted. The same command continues from what was saved.") from None
        return snakemake.returncode == 0


def _stop(snakemake: subprocess.Popen[bytes]) -> None:
    """Snakemake cancels a cluster's jobs, but would wait for local ones. Those save their state on SIGTERM."""
    jobs: list[psutil.Process] = []
    with suppress(psutil.NoSuchProcess):
        jobs = psutil.Process(snakemake.pid).children(recursive=True)
    snakemake.send_signal(signal.SIGINT)
    for job in jobs:
        with suppress(psutil.NoSuchProcess):
            job.terminate()
    snakemake.wait()
    psutil.wait_procs(jobs, _SECONDS_TO_SAVE)


def _still_runs(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_BETWEEN_LINES)
    return process.returncode is None


def _failures(graph: Graph, log: Path | None) -> str:
    for job in Status(graph).jobs("waiting"):
        if job.state(graph.root, "progress").exists():
            write_json(job.state(graph.root, "failure"), _KILLED)
    status = Status(graph)
    if lines := [f"  {job.folder}: {status.cause(job)}" for job in status.jobs("failed")]:
        return "\n".join([f"\n{len(lines):,} job(s) failed. What finished is kept.", *lines[:20]])
    last = log.read_text(errors="replace").strip().splitlines()[-5:] if log else []
    return "\n".join(["Snakemake stopped" + (f". {log} ends:" if log else "."), *last])
