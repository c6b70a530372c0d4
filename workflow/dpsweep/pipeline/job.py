"""One call of a stage function, which owns one folder of the results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

RUN = "{run}"


@dataclass
class Job:
    """The function gets `settings`, `local`, `inputs` and `out` as keyword arguments, all plain JSON here.
    It may return the name of the device that it used.

    A result's identity is its `settings`, its `content` (hashes of files outside the results), its `code` and the
    results in `inputs` and `after`. `local` holds what must not matter, such as paths and thread counts.
    `inputs` are folders of other jobs, or dictionaries of them.

    A job with a `selection` folder is carried out once for each selected run, whose name replaces `RUN` in `inputs`.
    Those results are stored under the run, so they outlast a change of its rank.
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
    selection: str | None = None

    @property
    def needs(self) -> list[str]:
        """The folders of the jobs that must finish first."""
        folders = [*_leaves(self.inputs), *self.after, *filter(None, [self.selection])]
        return list(dict.fromkeys(folder for folder in folders if RUN not in folder))


def _leaves(inputs: Any) -> Iterator[str]:
    if isinstance(inputs, str):
        yield inputs
    else:
        for value in inputs.values():
            yield from _leaves(value)


def map_folders(inputs: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(inputs, str):
        return change(inputs)
    return {key: map_folders(value, change) for key, value in inputs.items()}
