"""Carrying out a study's audits alone, without Snakemake."""

import logging
from typing import Any

from dpsweep.pipeline.execute import execute
from dpsweep.pipeline.graph import Graph
from dpsweep.pipeline.preflight import Preflight
from dpsweep.report.gather import read_frames

_AUDITS, _BEFORE_TRAINING = ("audit", "membership"), ("fetch", "encode")


def run_audits(graph: Graph) -> dict[str, list[dict[str, Any]]]:
    """The rows of every audit, and the membership scores of the cells that are trained. Nothing else trains."""
    to_train = {folder for folder, job in graph.jobs.items() if job.stage == "train"}
    pending = graph.pending()
    Preflight(graph, {folder: why for folder, why in pending.items() if folder not in to_train}, rehearse=False).run()
    audits = [job for job in graph.jobs.values() if job.stage in _AUDITS and job.for_selected not in pending]
    needed = {folder for job in audits for folder in job.needs}
    for job in graph.jobs.values():
        if job.folder in pending and (job in audits or (job.folder in needed and job.stage in _BEFORE_TRAINING)):
            logging.getLogger("dpsweep").info(f"{job.stage} {job.name}")
            execute(job, graph.root)
    found: dict[str, list[dict[str, Any]]] = {"audit": [], "membership": []}
    for job in audits:
        folder = graph.root / job.folder
        for table, frame in read_frames(folder):
            if table in found:
                found[table] += (frame if job.for_selected else frame.assign(cell=folder.parent.name)).to_dict(
                    "records"
                )
    return found
