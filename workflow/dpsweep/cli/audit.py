"""`dpsweep audit`."""

import json
import logging
from pathlib import Path
from typing import Any

from dpsweep.cli.arguments import open_study
from dpsweep.cli.output import print_table
from dpsweep.engine.execute import lock_results
from dpsweep.errors import UserError
from dpsweep.metrics.audit import contradicts, stronger
from dpsweep.planning.graph import Graph, make_here
from dpsweep.planning.preflight import Preflight
from dpsweep.report.gather import read_frames
from dpsweep.rounding import round_down, round_up

_log = logging.getLogger("dpsweep")
_BOUNDS = {
    "lower_bound": "lower bound (95%)",
    "highest_bound": "highest possible",
    "gaussian_lower_bound": "f-DP bound (95%)",
    "gaussian_highest_bound": "highest possible",
}


def audit_study(name: str, data_dir: Path | None, as_json: bool) -> None:
    graph = open_study(name, data_dir, audit={})
    if not any(cell.budget.private for cell in graph.cells):
        raise UserError(f"{graph.document.path} has no private budget to audit. Add a finite epsilon.")
    _log.addHandler(logging.StreamHandler())
    _log.setLevel(logging.INFO)
    with lock_results(graph.root, graph.private):
        found = _run_audits(graph)
    if as_json:
        print(json.dumps(found))
    else:
        _show(found["audit"], found["membership"])
    if broken := [row["cell"] for row in found["audit"] if contradicts(row)]:
        raise UserError(f"The audit contradicts the epsilon of {', '.join(broken)}. Release none of these models.")


def _run_audits(graph: Graph) -> dict[str, list[dict[str, Any]]]:
    """Give the rows of every audit, and the membership scores of the cells that are trained. Nothing else trains."""
    pending = graph.pending()
    Preflight(graph, {folder: why for folder, why in pending.items() if not graph.jobs[folder].trains}, False).run()
    found: dict[str, list[dict[str, Any]]] = {"audit": [], "membership": []}
    audits = [job for job in graph.jobs.values() if job.stage in found and job.for_selected not in pending]
    needed = {folder for job in audits for folder in job.needs if graph.jobs[folder].stage in ("fetch", "encode")}
    for job in map(graph.job_of, pending):
        if job in audits or job.folder in needed:
            _log.info(f"{job.stage} {job.name}")
            make_here([job], graph.root)
    for job in audits:
        cell = {} if job.for_selected else {"cell": Path(job.folder).parent.name}
        for table, frame in read_frames(graph.root / job.folder):
            if table in found:
                found[table] += frame.assign(**cell).to_dict("records")
    return found


def _show(audits: list[dict[str, Any]], memberships: list[dict[str, Any]]) -> None:
    def audit_line(row: dict[str, Any]) -> list[str]:
        name, claimed = f"{row['cell']} {row['variant']}".strip(), f"{round_up(row['claimed_epsilon'], 4):g}"
        bounds = (f"{round_down(row[bound], 4):g}" for bound in _BOUNDS)
        return [name, claimed, *bounds, f"{row['correct']} of {row['guesses']}"]

    print_table("Canaries", ["cell", "claimed epsilon", *_BOUNDS.values(), "right guesses"], map(audit_line, audits))
    if all(stronger(row, "highest_bound") <= row["claimed_epsilon"] for row in audits):
        print("Even perfect guesses could contradict none of these claims. Add a small epsilon, or lower delta.")
    if memberships:
        lines = ([row["run"], row["metric"], f"{row['value']:.3f}", row["members"]] for row in memberships)
        print_table("Membership by loss", ["run", "measure", "value", "examples a side"], lines)
    else:
        print("\nMembership scores need trained runs, and held-out examples in a training language.")
