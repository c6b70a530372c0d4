"""What `dpsweep plan` and `status` print."""

from collections import Counter
from pathlib import Path

from dpsweep.cli.arguments import open_study
from dpsweep.cli.output import print_table
from dpsweep.data.notes import without_repeats
from dpsweep.errors import UserError
from dpsweep.planning.estimates import gigabytes
from dpsweep.planning.preflight import Planned, Preflight
from dpsweep.planning.status import STATES, Status
from dpsweep.planning.timing import Timing
from dpsweep.progress import duration
from dpsweep.rounding import round_up


def _budget_row(planned: Planned) -> list[str]:
    row = [planned.task, f"{planned.budget} {planned.variant}".strip(), f"{planned.records:,}", f"{planned.steps:,}"]
    if planned.guarantee is None:
        return [*row, "", "", ""]
    plan = planned.guarantee.plan
    before = ", ".join(f"the {part.name}: {part.noise_multiplier:.4f}" for part in plan.before)
    noise = f"{plan.noise_multiplier:.4f}" + f" ({before})" * bool(before)
    return [*row, noise, f"{round_up(planned.guarantee.epsilon_spent, 5):g}", f"{plan.delta:.3g}"]


def _show_time(timing: Timing) -> None:
    title = f"Training and testing here ({timing.device}), by a short trial: {duration(sum(timing.seconds.values()))}"
    rows = ([*key, timing.runs[key], duration(seconds)] for key, seconds in timing.seconds.items())
    print_table(title, ["task", "model", "strategy", "runs to do", "time, one job after another"], rows)


def show_plan(name: str, data_dir: Path | None, trial: bool, retrain: bool = False) -> None:
    graph = open_study(name, data_dir, retrain)
    pending = graph.pending()
    timing = Timing(pending)
    preflight = Preflight(graph, pending, rehearse=True, timing=timing if trial else None)
    preflight.run()
    runs: Counter[tuple[str, str, str]] = Counter()
    for cell in graph.cells:
        runs[cell.setup.task.name, cell.setup.model.display_name, cell.strategy] += len(cell.runs)
    for total in preflight.totals:
        print(total, end="\n\n")
    print(f"{graph.study.name}: {runs.total():,} runs in {len(graph.cells):,} cells, written to {graph.root}")
    if (replicas := graph.study.compute.replicas) > 1:
        print(f"Each run trains as {replicas} replicas, which on a machine with GPUs take one each.")
    print_table("Runs", ["task", "model", "strategy", "runs"], ([*keys, count] for keys, count in runs.items()))
    header = ["task", "budget", "records", "steps", "noise multiplier", "epsilon spent", "delta"]
    print_table("Privacy of one run", header, map(_budget_row, preflight.planned))
    reasons = Counter((graph.jobs[folder].stage, reason) for folder, reason in pending.items())
    if reasons:
        rows = ([stage, count, reason] for (stage, reason), count in reasons.items())
        print_table(f"To run: {len(pending):,} of {len(graph.jobs):,} jobs", ["stage", "jobs", "why"], rows)
    else:
        print("\nEverything is up to date.")
    if timing.seconds:
        _show_time(timing)
    estimates = preflight.estimates
    if estimates.disk.total():
        rows = ([part, gigabytes(size)] for part, size in estimates.disk.items() if size)
        print_table(f"Disk still needed: about {gigabytes(estimates.disk.total())}", ["for", "size"], rows)
        if estimates.further_run >= 1e8:
            print(f"Each further run that trains at the same time takes up to {gigabytes(estimates.further_run)} more.")
    if refusal := estimates.over_quota():
        raise UserError(refusal)
    if refusal := estimates.over_free_space():  # A plan is often made on another machine than the runs.
        preflight.note(f"`dpsweep run` would be refused on this disk. {refusal}")
    if preflight.remarks:
        print("\nNotes", *without_repeats(preflight.remarks), sep="\n  ")


def show_status(name: str, data_dir: Path | None) -> None:
    status = Status(open_study(name, data_dir))
    print(status.summary())
    counts = Counter((status.graph.jobs[folder].stage, state) for folder, state in status.states.items())
    stages = dict.fromkeys(stage for stage, _ in counts)
    rows = ([stage, *(counts[stage, state] for state in STATES)] for stage in stages)
    print_table("Stages", ["stage", *STATES], rows)
    if running := status.jobs("running"):
        print_table("Running", ["job", "latest"], ([job.folder, status.latest(job)["message"]] for job in running))
    if failed := status.jobs("failed"):
        print_table("Failed", ["job", "cause"], ([job.folder, status.cause(job)] for job in failed))
