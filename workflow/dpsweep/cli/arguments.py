"""Arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, get_args

from dpsweep.errors import UserError, suggest
from dpsweep.study.load import find_study, load_study
from dpsweep.study.model import Role

if TYPE_CHECKING:
    from dpsweep.pipeline.graph import Graph


def open_study(name: str, data_dir: Path | None, retrain: bool = False, **overrides: object) -> "Graph":
    from dpsweep.pipeline.graph import Graph  # It imports Snakemake, which most commands do without.

    if data_dir:
        overrides["data_dir"] = data_dir.expanduser().resolve()
    return Graph(*load_study(find_study(name), overrides), retrain=retrain)


def parse_columns(options: list[str]) -> dict[str, str]:
    columns = {}
    for option in options:
        role, _, name = option.partition("=")
        if role not in get_args(Role) or not name:
            raise UserError(f"--column takes ROLE=NAME, not '{option}'. {suggest(role, get_args(Role))}")
        columns[role] = name
    return columns
