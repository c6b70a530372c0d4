"""`dpsweep run` and `fetch`."""

from pathlib import Path

from dpsweep.cli.arguments import open_study
from dpsweep.cli.output import show_results
from dpsweep.cli.privacy import show_releases
from dpsweep.errors import UserError
from dpsweep.pipeline import run


def run_study(
    name: str, data_dir: Path | None, profile: str, smoke: bool, keep: bool, options: list[str], retrain: bool = False
) -> int:
    if keep and retrain:
        raise UserError("Give --keep-finished or --retrain, not both.")
    graph = open_study(name, data_dir, retrain)
    if (status := run.run_study(graph, profile, options, smoke, keep)) is not None or graph.pending():
        return status or 0
    if graph.releases:
        show_releases(graph.root, graph.releases)
    else:
        show_results(graph.root)
    return 0


def fetch_study(name: str, data_dir: Path | None) -> None:
    run.fetch_study(graph := open_study(name, data_dir))
    print(f"Everything is here. Compute nodes need {graph.root.resolve()} and {graph.study.compute.cache_dir}.")
