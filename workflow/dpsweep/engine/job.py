"""One call of a stage function, which owns one folder of the results."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from dpsweep.files import hash_value

RUN = "{run}"
STATE = ".state"
# The page's job owns the results folder itself, so report.html stands at its top and is made again if deleted.
PAGE = "."
# This is written to a job's workspace once all its work is done.
FINISHED = ".finished.json"


@dataclass(kw_only=True)
class Traits:
    """This is what a stage says of its jobs, so that the engine need not know it by name."""

    # Its result is a run.
    trains: bool = False
    # It makes what private runs start from, so it is kept as long as they are.
    feeds_runs: bool = False
    # Its `local` is stored beside its result, where an export finds the model and the ledger.
    keeps_places: bool = False
    # Its messages may quote the data, so they reach no log.
    quotes_data: bool = False
    # It cannot be repeated once the run in this input has lost its weights.
    weights_from: str | None = None
    # It reads files outside the results. This function checks that they are still its `content`, and names them.
    origin: str | None = None
    # Its function imports these modules only once it runs.
    imports: tuple[str, ...] = ()
    # The fork server calls this function with the job and the results folder, to read once what many jobs need.
    preload: str | None = None


@dataclass
class Job(Traits):
    """The function gets `settings`, `local`, `inputs` and `out` as keyword arguments, all plain JSON here.
    It may return the name of the device that it used.

    A result's identity is its `settings`, its `content` (hashes of files outside the results), its `code` and the
    results in `inputs` and `after`. `local` holds what must not matter, such as paths and thread counts.
    `inputs` are folders of other jobs, or dictionaries of them.

    A job with a `for_selected` folder is carried out once for each run that is selected there, whose name replaces
    `RUN` in `inputs`. Those results are stored under the run, so they outlast a change of its rank.
    """

    stage: str
    name: str
    function: str
    folder: str
    code: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    content: dict[str, Any] = field(default_factory=dict)
    local: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    after: list[str] = field(default_factory=list)
    for_selected: str | None = None
    # The digest of each module of the user's, by its path.
    plugins: dict[str, str] = field(default_factory=dict)
    # The user lets the runs go that older code made, also secret ones.
    retrain: bool = False
    # Carrying it out spends budget.
    charged: bool = False

    @property
    def needs(self) -> list[str]:
        """These are the folders of the jobs that must finish first."""
        return list(dict.fromkeys(folders_in([self.inputs, self.after, self.for_selected])))

    def state(self, root: Path, kind: str) -> Path:
        """Give its place among the `leases`, the `work` in progress, or the notes of its `progress` or `failure`."""
        return root / STATE / kind / hash_value(self.folder)


def finished_work(root: Path, folder: str) -> list[Path]:
    """Give the workspaces in which the job of a folder was done, but was killed before it had moved its result."""
    place = root.joinpath(STATE, "work", hash_value(folder))
    return [file.parent for file in place.glob(f"*/{FINISHED}")] if place.exists() else []


def plain(value: Any) -> Any:
    """Give the value as it reads back from JSON."""
    return json.loads(to_json(value, inf_nan_mode="strings"))


def folders_in(inputs: Any) -> Iterator[str]:
    """Yield the folders, without those of a run that has yet to be selected."""
    if isinstance(inputs, dict | list):
        for value in inputs.values() if isinstance(inputs, dict) else inputs:
            yield from folders_in(value)
    elif inputs and RUN not in inputs:
        yield inputs


def map_folders(inputs: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(inputs, str):
        return change(inputs)
    return {key: map_folders(value, change) for key, value in inputs.items()}
