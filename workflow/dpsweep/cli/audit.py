"""`dpsweep audit`."""

import json
import logging
from pathlib import Path
from typing import Any

import pandas as pd

from dpsweep.cli.plan import open_study, print_table
from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.pipeline.execute import execute
from dpsweep.pipeline.graph import Graph
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.launch import lock_results
from dpsweep.pipeline.preflight import Preflight
from dpsweep.pipeline.provenance import pending_jobs

_BEFORE_TRAINING = ("fetch", "encode")


def _rows(graph: Graph, job: Job, table: str) -> list[dict[str, Any]]:
    folder = graph.root / job.folder
    places = read_json(folder / "runs.json") if job.selection else {folder.parent.name: "."}
    files = {name: folder / place / f"{table}.parquet" for name, place in places.items()}
    return [
        {"run" if job.selection else "cell": name} | row
        for name, file in files.items()
        if file.exists()
        for row in pd.read_parquet(file).to_dict("records")
    ]


def _carry_out(graph: Graph) -> dict[str, list[dict[str, Any]]]:
    """Every audit, and the membership scores of the cells that are trained. Nothing else trains."""
    to_train = {folder for folder, job in graph.jobs.items() if job.stage == "train"}
    pending = pending_jobs(graph.jobs.values(), graph.root)
    Preflight(graph, {folder: why for folder, why in pending.items() if folder not in to_train}, rehearse=False).run()
    audits = [job for job in graph.jobs.values() if job.stage == "audit" and job.selection not in pending]
    needed = {folder for job in audits for folder in job.needs}
    for job in graph.jobs.values():
        if job.folder in pending and (job in audits or (job.folder in needed and job.stage in _BEFORE_TRAINING)):
            logging.getLogger("dpsweep").info(f"{job.stage} {job.name}")
            execute(job, graph.root)
    return {table: [row for job in audits for row in _rows(graph, job, table)] for table in ("audit", "membership")}


def audit_study(name: str, data_dir: Path | None, as_json: bool) -> None:
    graph = open_study(name, data_dir, audit={})
    if not any(cell.budget.private for cell in graph.cells):
        raise UserError(f"{graph.document.path} has no private budget to audit. Add a finite epsilon.")
    logging.getLogger("dpsweep").addHandler(logging.StreamHandler())
    logging.getLogger("dpsweep").setLevel(logging.INFO)
    with lock_results(graph.root, graph.private):
        found = _carry_out(graph)
    if as_json:
        print(json.dumps(found))
    else:
        _show(found["audit"], found["membership"])
    if broken := [row["cell"] for row in found["audit"] if row["lower_bound"] > row["claimed_epsilon"]]:
        raise UserError(f"The audit contradicts the epsilon of {', '.join(broken)}. Release none of these models.")


def _show(audits: list[dict[str, Any]], memberships: list[dict[str, Any]]) -> None:
    def audit_line(row: dict[str, Any]) -> list[str]:
        figures = [
            f"{row['claimed_epsilon']:.4g}",
            f"{row['lower_bound']:.3g}",
            f"{row['highest_bound']:.3g}",
            f"{row['correct']} of {row['guesses']}",
        ]
        return [f"{row['cell']} {row['variant']}".strip(), *figures]

    header = ["cell", "claimed epsilon", "lower bound (95%)", "highest possible", "right guesses"]
    print_table("Canaries", header, map(audit_line, audits))
    if all(row["highest_bound"] <= row["claimed_epsilon"] for row in audits):
        print("Even perfect guesses could contradict none of these claims. Add a small epsilon, or lower delta.")
    if memberships:
        lines = ([row["run"], row["metric"], f"{row['value']:.3f}", row["members"]] for row in memberships)
        print_table("Membership by loss", ["run", "measure", "value", "examples a side"], lines)
    else:
        print("\nMembership scores need trained runs, and held-out examples in a training language.")
