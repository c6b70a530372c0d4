"""`dpsweep run`: check the study, start Snakemake, and say how it goes."""

import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

from dpsweep.cli.plan import open_study
from dpsweep.errors import UserError
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.launch import Launch, lock_results
from dpsweep.pipeline.preflight import Preflight
from dpsweep.pipeline.provenance import pending_jobs
from dpsweep.progress import duration
from dpsweep.report.headline import headline
from dpsweep.study.load import workflow_root

# With one of these, Snakemake only reports.
_REPORTING = {
    "-n",
    "--dry-run",
    "--dryrun",
    "--dag",
    "--rulegraph",
    "--filegraph",
    "--lint",
    "--summary",
    "-S",
}
_SET_BY_US = {"--config", "-C", "--configfile", "--configfiles", "--directory", "-d", "--snakefile", "-s"}
_SECONDS_BETWEEN_LINES = 60


def run_study(name: str, data_dir: Path | None, options: list[str]) -> int:
    flags = {option.partition("=")[0] for option in options}
    if ours := sorted(flags & _SET_BY_US):
        raise UserError(f"`dpsweep run` sets {ours[0]} itself. Put settings in the study file.")
    graph = open_study(name, data_dir)
    reporting = bool(flags & _REPORTING) or any(flag.startswith("-n") for flag in flags)
    lock = None if reporting else lock_results(graph.root)
    try:
        pending = pending_jobs(graph.jobs.values(), graph.root)
        if pending and not reporting:
            print(f"{graph.study.name}: checking data, models and budgets", flush=True)
            preflight = Preflight(graph, pending, rehearse=False)
            preflight.run()
            for remark in preflight.remarks:
                print(f"Note: {remark}")
            pending = pending_jobs(graph.jobs.values(), graph.root)
        launch = Launch.of(graph)
        if reporting:
            return subprocess.run(_command(launch, options), check=False).returncode
        if not pending:
            print(f"{graph.study.name}: everything is up to date.")
        jobs = [graph.jobs[folder] for folder in pending]
        if (pending or options) and not _run_snakemake(launch, jobs, options, verbose="--verbose" in flags):
            return 1
    finally:
        if lock:
            lock.release()
    if not pending_jobs(graph.jobs.values(), graph.root):
        print(f"\n{headline(graph.root / 'tables')}\n")
        print(f"Tables:  {(graph.root / 'tables').resolve()}\nFigures: {(graph.root / 'figures').resolve()}")
    return 0


def _command(launch: Launch, options: list[str]) -> list[str]:
    """The user's options come last, so that they win."""
    return [
        *(sys.executable, "-m", "snakemake", "--snakefile", str(workflow_root() / "Snakefile")),
        *("--config", f"launch={launch.save()}", "--cores", "all", "--scheduler", "greedy"),
        # Results carry their own provenance and locks, which a kill cannot leave stale.
        *("--rerun-triggers", "mtime", "--nolock", "--drop-metadata", "--rerun-incomplete", "--keep-going"),
        *options,
    ]


def _run_snakemake(launch: Launch, jobs: list[Job], options: list[str], verbose: bool) -> bool:
    """Jobs print to the terminal. Snakemake's own account goes to a log, unless `verbose`."""
    log = launch.root / "logs" / "snakemake.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    if jobs:
        print(
            f"{len(jobs):,} jobs to run, {sum(job.stage == 'train' for job in jobs):,} of them training",
            flush=True,
        )
    started = time.monotonic()
    with nullcontext() if verbose else log.open("w") as errors:
        snakemake = subprocess.Popen(_command(launch, options), stderr=errors)
        signal.signal(signal.SIGTERM, lambda *_: snakemake.terminate())
        while snakemake.poll() is None:
            try:
                snakemake.wait(_SECONDS_BETWEEN_LINES)
            except subprocess.TimeoutExpired:
                print(_progress(launch, jobs, time.monotonic() - started), flush=True)
            except KeyboardInterrupt:
                snakemake.wait()
                raise UserError("Interrupted. The same command continues from what was saved.") from None
    if snakemake.returncode:
        print(_failures(launch, None if verbose else log), file=sys.stderr)
    return snakemake.returncode == 0


def _progress(launch: Launch, jobs: list[Job], seconds: float) -> str:
    done = [job for job in jobs if Path(launch.file(job, "done")).exists()]
    trained, to_train = (sum(job.stage == "train" for job in group) for group in (done, jobs))
    line = f"== {len(done):,} of {len(jobs):,} jobs done after {duration(seconds)}"
    if 0 < trained < to_train:
        line += f"; at this pace, about {duration(seconds / trained * (to_train - trained))} of training left"
    return line


def _failures(launch: Launch, log: Path | None) -> str:
    causes = {job.folder: Path(launch.file(job, "failed")) for job in launch.jobs.values()}
    lines = [f"  {folder}: {cause.read_text(encoding='utf-8')}" for folder, cause in causes.items() if cause.exists()]
    if lines:
        return "\n".join([f"\n{len(lines):,} job(s) failed. What finished is kept.", *lines[:20]])
    tail = log.read_text(errors="replace").splitlines()[-25:] if log else []
    return "\n".join(
        [*tail, "Snakemake stopped. A job that ends without a message was killed, often for lack of memory."]
    )
