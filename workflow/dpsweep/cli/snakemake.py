"""Starting Snakemake on a launch, and reporting how it goes."""

import signal
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil

from dpsweep.cli.status import Status
from dpsweep.errors import UserError
from dpsweep.pipeline.execute import STATE
from dpsweep.pipeline.launch import Launch
from dpsweep.study.load import workflow_root
from dpsweep.training.run import RESUME

_SECONDS_BETWEEN_LINES = 60
_SECONDS_TO_SAVE = 120
_FORCING = {"--forcerun", "-R", "--forceall", "-F"}


def _profile(name: str) -> str:
    shipped = workflow_root() / "workflow" / "profiles" / name
    return str(shipped) if shipped.is_dir() and not Path(name).is_dir() else name


def command(launch: Launch, profile: str, options: list[str]) -> list[str]:
    """The user's options come last, so that they win."""
    resources = launch.resources
    if resources.on_cluster:
        limits = ["--jobs", str(resources.compute.cluster.jobs)]
    else:
        limits = ["--resources", f"mem_mb={resources.local_mb}", f"gpu={resources.local_gpus}"]
    return [
        *(sys.executable, "-m", "snakemake", "--snakefile", str(workflow_root() / "Snakefile")),
        *("--config", f"launch={launch.save()}", *limits, "--profile", _profile(profile), "--scheduler", "greedy"),
        # Results carry their own provenance and locks, which a kill cannot leave stale.
        *("--rerun-triggers", "mtime", "--nolock", "--drop-metadata", "--rerun-incomplete", "--keep-going"),
        *options,
    ]


def _saved_states(launch: Launch) -> set[tuple[Path, int]]:
    return {(file, file.stat().st_mtime_ns) for file in (launch.root / STATE / "work").glob(f"*/*/{RESUME}")}


def run_to_the_end(launch: Launch, profile: str, options: list[str]) -> bool:
    """On a cluster, a job that outlasts its retries is submitted again for as long as it gets further."""
    log = None if "--verbose" in options else launch.root / "logs" / "snakemake.log"
    while True:
        before = _saved_states(launch)
        if _run_once(launch, command(launch, profile, options), log):
            return True
        if not (launch.resources.on_cluster and _saved_states(launch) - before):
            print(_failures(Status(launch), log), file=sys.stderr)
            return False
        if _FORCING.intersection(options):
            raise UserError("Some jobs ran out of time. To continue them, run the command again without forcing.")
        print("Some jobs ran out of time. Continuing from what they saved.", flush=True)


def _run_once(launch: Launch, line: list[str], log: Path | None) -> bool:
    """Jobs print to the terminal. Snakemake's own account goes to `log`, if there is one."""
    (launch.root / "logs").mkdir(exist_ok=True)
    reported: set[str] = set()
    with log.open("a") if log else nullcontext() as errors:
        # A shell starts a background command with SIGINT ignored, and Snakemake would inherit that.
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, signal.default_int_handler)
        snakemake = subprocess.Popen(line, stderr=errors)
        try:
            while _still_runs(snakemake):
                status = Status(launch)
                print(f"== {status.summary()}", flush=True)
                # A cluster's jobs cannot reach this terminal themselves.
                for job in status.jobs("failed") if launch.resources.on_cluster else ():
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
    try:
        process.wait(_SECONDS_BETWEEN_LINES)
    except subprocess.TimeoutExpired:
        return True
    return False


def _failures(status: Status, log: Path | None) -> str:
    if lines := [f"  {job.folder}: {status.cause(job)}" for job in status.jobs("failed")]:
        return "\n".join([f"\n{len(lines):,} job(s) failed. What finished is kept.", *lines[:20]])
    tail = log.read_text(errors="replace").splitlines()[-25:] if log else []
    advice = "Snakemake stopped. A job that ends without a message was killed, often for lack of memory or disk."
    return "\n".join([*tail, advice])
