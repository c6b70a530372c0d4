"""`dpsweep run` and `fetch`."""

import subprocess
from pathlib import Path

import psutil

from dpsweep.cli.arguments import open_study
from dpsweep.cli.output import show_results
from dpsweep.cli.privacy import show_releases
from dpsweep.cli.snakemake import command, run_to_the_end
from dpsweep.errors import UserError
from dpsweep.pipeline.execute import execute
from dpsweep.pipeline.graph import Graph
from dpsweep.pipeline.launch import Launch, lock_results
from dpsweep.pipeline.preflight import Preflight
from dpsweep.pipeline.provenance import pending_jobs
from dpsweep.pipeline.resources import Resources, visible_gpus
from dpsweep.pipeline.upgrade import keep_finished

# With one of these, Snakemake only reports.
_REPORTING = ("-n", "--dry-run", "--dryrun", "--dag", "--rulegraph", "--filegraph", "--lint", "--summary", "--list")
_SET_BY_US = {"--config", "-C", "--configfile", "--configfiles", "--directory", "-d", "--snakefile", "-s"}


def run_study(name: str, data_dir: Path | None, profile: str, smoke: bool, keep: bool, options: list[str]) -> int:
    names = {option.partition("=")[0] for option in options}
    if ours := sorted(_SET_BY_US & names):
        raise UserError(f"`dpsweep run` sets {ours[0]} itself. Put settings in the study file.")
    graph = open_study(name, data_dir)
    if any(option.startswith(_REPORTING) for option in options):
        return subprocess.run(command(_launch(graph, {}, profile).aside(), profile, options), check=False).returncode
    if "--report" in names and pending_jobs(graph.jobs.values(), graph.root):
        raise UserError("With --report, Snakemake runs nothing. Finish the study without it first.")
    if smoke:
        if not _run(Graph(graph.study, graph.document, smoke=True), profile, options):
            return 1
        print("The smoke test passed. Starting the study.", flush=True)
    if not _run(graph, profile, options, keep):
        return 1
    if pending_jobs(graph.jobs.values(), graph.root):
        return 0
    if graph.releases:
        show_releases(graph.root, graph.releases)
    else:
        show_results(graph.root)
    return 0


def _launch(graph: Graph, memory_mb: dict[str, int], profile: str) -> Launch:
    megabytes = int(psutil.virtual_memory().available / 1e6)
    return Launch.of(graph, Resources(graph.study.compute, memory_mb, profile == "slurm", megabytes, visible_gpus()))


def _run(graph: Graph, profile: str, options: list[str], keep: bool = False) -> bool:
    with lock_results(graph.root, graph.private):
        if keep:
            print(f"Keeping {keep_finished(graph, graph.root):,} runs that older code made.")
        pending, memory_mb = pending_jobs(graph.jobs.values(), graph.root), {}
        if pending:
            memory_mb = _check(graph, pending).estimates.memory_mb
            stages = [graph.jobs[folder].stage for folder in pending_jobs(graph.jobs.values(), graph.root)]
            print(f"{len(stages):,} jobs to run, {stages.count('train'):,} of them training", flush=True)
        else:
            print(f"{graph.root.name}: everything is up to date.")
        return not (pending or options) or run_to_the_end(_launch(graph, memory_mb, profile), profile, options)


def _check(graph: Graph, pending: dict[str, str]) -> Preflight:
    print(f"{graph.root.name}: checking data, models and budgets", flush=True)
    preflight = Preflight(graph, pending, rehearse=False)
    preflight.run()
    for total in preflight.totals:
        print(total)
    for remark in preflight.remarks:
        print(f"Note: {remark}")
    if refusal := preflight.estimates.over_quota() or preflight.estimates.over_free_space():
        raise UserError(refusal)
    return preflight


def fetch_study(name: str, data_dir: Path | None) -> None:
    from dpsweep.models.store import Pretrained

    graph = open_study(name, data_dir)
    with lock_results(graph.root, graph.private):
        for job in graph.jobs.values():
            if job.stage in ("prepare", "fetch"):
                print(job.folder, flush=True)
                execute(job, graph.root)
        for each in graph.pairings:
            Pretrained(graph.root / each.fetched, each.source, graph.study.compute.cache_dir).weights_file()
    print(f"Everything is here. Compute nodes need {graph.root.resolve()} and {graph.study.compute.cache_dir}.")
