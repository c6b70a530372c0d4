"""What a stage is. Each one is found in a module of this package, under the name of its rule."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from dpsweep.code_digest import PREFIX, code_digest, code_run_by
from dpsweep.engine.job import Job, Traits, folders_in, plain
from dpsweep.files import hash_once, hash_value, read_json
from dpsweep.models.source import weights_path
from dpsweep.registry import row_reader, task_kind
from dpsweep.sweep.setup import Setup
from dpsweep.sweep.sweep import Scope, Sweep
from dpsweep.tasks.tokenizer import Tokenizer

# Priorities: what runs wait for comes first, and then what decides a cell.
BEFORE_RUNS, DECIDING = 50, 10


@dataclass
class Call:
    """What differs between the jobs of one stage. `Job` says what each field means.

    A finished run is recognised by its `settings`, so a new setting must be left out while it has its default.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    local: dict[str, Any] = field(default_factory=dict)
    content: dict[str, Any] = field(default_factory=dict)
    code: str = ""
    charged: bool = False
    feeds_runs: bool = False


@dataclass
class Stage(Traits):
    """Used as a decorator, it takes the function that gives each job's `Call`."""

    function: str
    call: Callable[[Scope], Call] = lambda scope: Call()
    # The folders that a study makes for their own sake. Any other is made when a later rule needs it.
    targets: Callable[[Sweep], Iterable[str]] = lambda sweep: ()
    name: str = ""

    # What a job asks for at its first attempt. With `estimated`, its memory follows from its model's size.
    memory_mb: int = 2000
    estimated: bool = False
    minutes: int = 60
    threaded: bool = False
    gpu: bool = False
    stays_on_cpu: Callable[[Scope], bool] = lambda scope: False
    # By default, earlier cells and runs come first, so that each can drop its weights before many more begin.
    priority: int | None = None

    def __call__(self, call: Callable[[Scope], Call]) -> "Stage":
        return replace(self, call=call)

    def job(self, folder: str, call: Call, inputs: dict[str, Any], setups: tuple[Setup, ...] = ()) -> Job:
        """`setups` are those whose kinds of task the job may meet."""
        roles = {role: folders for role, folders in inputs.items() if folders is not None}
        traits = {trait.name: getattr(self, trait.name) for trait in fields(Traits)}
        traits["feeds_runs"] |= call.feeds_runs
        return Job(
            stage=self.name,
            name="",
            function=f"dpsweep.{self.function}",
            folder=folder,
            code=call.code or job_code(self.function, setups, tuple(call.settings.get("added_metrics", ()))),
            **plain({"settings": call.settings, "content": call.content, "local": call.local}),
            after=[*folders_in(roles.pop("after", None))],
            for_selected=roles.pop("for_selected", None),
            inputs=roles,
            plugins={str(plugin.path): plugin.digest for setup in setups[:1] for plugin in setup.plugins},
            charged=call.charged,
            **traits,
        )


def all_stages() -> dict[str, Stage]:
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)], "dpsweep.stages."))
    found = (item for name in names for item in vars(importlib.import_module(name)).items())
    return {name: replace(stage, name=name) for name, stage in found if isinstance(stage, Stage)}


def _read_model(job: Job, root: Path) -> None:
    """A large tokenizer and the check of the weights take longer than a small job's own work. Both are remembered."""
    Tokenizer(folder := root / job.inputs["model"])
    if compute := job.local.get("compute"):
        hash_once(weights_path(Path(compute["cache_dir"]), read_json(folder / "model.json")["weights"]))


READS_MODEL = f"{__name__}:_read_model"


def on_the_model(function: str, **more: Any) -> Stage:
    """Make a stage whose jobs load the model, on a GPU if there is one."""
    return Stage(function, memory_mb=8000, threaded=True, gpu=True, preload=READS_MODEL, **more)


def on_device(setup: Setup) -> dict[str, Any]:
    """Give the `local` arguments of such a job."""
    return {"source": setup.source, "compute": setup.study.compute.model_dump(exclude={"cluster"})}


def _code_of_kind(setup: Setup, name: str, without: tuple[str, ...]) -> Iterator[str]:
    """A user's module counts whole, and with it the classes of dpsweep that it builds on."""
    reached = code_run_by(name, without)
    for lookup in (row_reader, task_kind):
        if f"dpsweep.registry.{lookup.__name__}" in reached:
            ours = (base for base in lookup(setup.kind).__mro__ if base.__module__.startswith("dpsweep."))
            yield from (code_digest(f"{base.__module__}.{base.__name__}", without) for base in ours)
            yield from (plugin.digest for plugin in setup.plugins if setup.kind in plugin.kinds)


@lru_cache(1024)
def job_code(
    function: str, setups: tuple[Setup, ...] = (), metrics: tuple[str, ...] = (), without: tuple[str, ...] = ()
) -> str:
    """Digest a function with the kinds of task that it looks up, and the plug-ins' `metrics` that it computes."""
    name = f"dpsweep.{function.replace(':', '.')}"
    found = {digest for setup in setups for digest in _code_of_kind(setup, name, without)}
    found |= {plugin.digest for setup in setups for plugin in setup.plugins if plugin.metrics.keys() & set(metrics)}
    return PREFIX + hash_value([code_digest(name, without), *sorted(found)])
