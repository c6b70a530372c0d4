"""What `dpsweep run` and `fetch` do."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from dpsweep.data.notes import without_repeats
from dpsweep.engine.execute import lock_results
from dpsweep.engine.job import STATE
from dpsweep.engine.reasons import CODE_CHANGED, Reasons
from dpsweep.errors import UserError
from dpsweep.files import usable_folder
from dpsweep.pipeline.command import Command
from dpsweep.pipeline.config import save_launch
from dpsweep.planning.graph import Graph, make_here
from dpsweep.planning.preflight import MADE_HERE, Preflight
from dpsweep.planning.resources import visible_gpus
from dpsweep.provenance import amend

# With one of these, Snakemake only reports.
_REPORTING = ("dryrun", "dag", "rulegraph", "filegraph", "lint", "summary", "detailed_summary", "list_rules")
_SET_BY_US = {"--config", "-C", "--configfile", "--configfiles", "--directory", "-d", "--snakefile", "-s"}


def run_study(graph: Graph, profile: str, options: list[str], smoke: bool = False, keep: bool = False) -> int | None:
    """Return None if the study is finished, and else the exit status: 0 if the options asked for less."""
    if ours := sorted(_SET_BY_US & {option.partition("=")[0] for option in options}):
        raise UserError(f"`dpsweep run` sets {ours[0]} itself. Put settings in the study file.")
    command = Command(graph, profile, options)
    if any(map(command.given, _REPORTING)):
        with TemporaryDirectory() as scratch:
            return subprocess.run(command.line(launch=save_launch(graph, {}, Path(scratch))), check=False).returncode
    if command.given("report") and graph.pending():
        raise UserError("With --report, Snakemake runs nothing. Finish the study without it first.")
    if smoke:
        if not _run(Command(Graph(graph.study, graph.document, smoke=True), profile, options)):
            return 1
        print("The smoke test passed. Starting the study.", flush=True)
    if not _run(command, keep):
        return 1
    return 0 if options and graph.pending() else None


def keep_finished(graph: Graph, root: Path) -> int:
    """Let the runs stay for which only the code differs, until it changes again. Return how many there are."""
    older = [graph.jobs[folder] for folder, reason in graph.pending(root).items() if reason == CODE_CHANGED]
    for job in older:
        if job.trains or job.weights_from:
            amend(root / job.folder, kept_for=job.code)
    return sum(job.trains for job in older)


def _run(command: Command, keep: bool = False) -> bool:
    graph, memory_mb = command.graph, {}
    with lock_results(graph.root, graph.private):
        if keep:
            print(f"Keeping {keep_finished(graph, graph.root):,} runs that older code made.")
        forced = command.given("forceall") or "train" in (command.given("forcerun") or ())
        if pending := graph.pending():
            _check_replicas(command)
            memory_mb = _check(graph, pending).estimates.memory_mb
            # The checks may have prepared data and plans, and only those are looked at again.
            reasons = Reasons(graph.root, graph.job_of)
            due = [job for job in map(graph.job_of, pending) if job.stage not in MADE_HERE or reasons.of(job.folder)]
            print(f"{len(due):,} jobs to run, {sum(job.trains for job in due):,} of them training", flush=True)
        else:
            print(f"{graph.root.name}: everything is up to date.")
        if forced and graph.charges:
            outcome = "are trained again, and spend their budget again" if graph.retrain else "need --retrain as well"
            print(f"Note: finished secret runs that are forced {outcome}.", flush=True)
        return not (pending or command.options) or command.run_to_the_end(
            save_launch(graph, memory_mb, graph.root / STATE)
        )


def _check_replicas(command: Command) -> None:
    compute = command.graph.study.compute
    if not command.on_cluster and compute.device != "cpu" and 0 < visible_gpus() < compute.replicas:
        problem = f"each run would take {compute.replicas} GPUs, and this machine has {visible_gpus()}. Lower it."
        raise command.graph.document.error(("compute", "replicas"), problem)


def _check(graph: Graph, pending: dict[str, str]) -> Preflight:
    print(f"{graph.root.name}: checking data, models and budgets", flush=True)
    usable_folder(graph.study.compute.cache_dir, "HOME or DPSWEEP_CACHE_DIR")
    if graph.charges:
        usable_folder(graph.study.compute.ledger_dir.parent, "HOME or DPSWEEP_LEDGER_DIR")
    preflight = Preflight(graph, pending, rehearse=False)
    preflight.run()
    for line in (*preflight.totals, *(f"Note: {remark}" for remark in without_repeats(preflight.remarks))):
        print(line)
    if refusal := preflight.estimates.over_quota() or preflight.estimates.over_free_space():
        raise UserError(refusal)
    return preflight


def fetch_study(graph: Graph) -> None:
    from dpsweep.models.store import Pretrained

    with lock_results(graph.root, graph.private):
        for job in graph.jobs.values():
            if job.origin:
                print(job.folder, flush=True)
                make_here([job], graph.root)
        for setup in graph.setups:
            Pretrained(graph.root / setup.fetched, setup.source, graph.study.compute.cache_dir).weights_file()
