"""Keeping finished runs when the code that made them has changed."""

from pathlib import Path

from dpsweep.pipeline.graph import Graph
from dpsweep.pipeline.provenance import amend, changed_keys, read_provenance

_COSTLY = ("train", "evaluate")


def keep_finished(graph: Graph, root: Path) -> int:
    """Let the runs stand for which only the code differs. Returns how many were made by older code."""
    kept = set()
    for job in graph.jobs.values():
        old = read_provenance(root / job.folder) if job.stage in _COSTLY else None
        if old is None or job.code in (old["code"], old.get("kept_for")):
            continue
        # A setting that the older code did not have cannot have been changed by the user.
        if not changed_keys(old["settings"], job.settings, only_old_keys=True):
            amend(root / job.folder, kept_for=job.code, settings=job.settings)
            kept.add(job.name)
    for cell in graph.cells:
        if kept.intersection(run.name for run in cell.runs):
            amend(root / "cells" / cell.name / "score", outdated=True)  # So that the tables mark them.
    return len(kept)
