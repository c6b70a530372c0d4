"""The digest of the code that a job runs, with what it reaches only through the registry."""

from collections.abc import Iterator, Sequence
from functools import cache

from dpsweep.code_digest import PREFIX, code_digest, code_run_by
from dpsweep.files import hash_value
from dpsweep.pipeline.setup import Setup
from dpsweep.registry import row_reader, task_kind


@cache
def _lookups(name: str, without: tuple[str, ...]) -> tuple[bool, bool]:
    reached = code_run_by(name, without)
    return "dpsweep.registry.row_reader" in reached, "dpsweep.registry.task_kind" in reached


def _of_kind(setup: Setup, lookups: tuple[bool, bool], without: tuple[str, ...]) -> Iterator[str]:
    """A user's module counts whole, and with it the classes of dpsweep that it builds on."""
    kind = setup.sources.kind
    for used, found in zip(lookups, (row_reader(kind), task_kind(kind)), strict=True):
        if used:
            ours = (each for each in found.__mro__ if each.__module__.startswith("dpsweep."))
            yield from (code_digest(f"{each.__module__}.{each.__name__}", without) for each in ours)
            yield from (plugin.digest for plugin in setup.plugins if kind in plugin.kinds)


def job_code(function: str, setups: Sequence[Setup], metrics: Sequence[str] = (), without: tuple[str, ...] = ()) -> str:
    """`metrics` are those of plug-ins that the job computes."""
    name = f"dpsweep.{function.replace(':', '.')}"
    found = {digest for setup in setups for digest in _of_kind(setup, _lookups(name, without), without)}
    found |= {plugin.digest for setup in setups for plugin in setup.plugins if plugin.metrics.keys() & set(metrics)}
    return PREFIX + hash_value([code_digest(name, without), *sorted(found)])
