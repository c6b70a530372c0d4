"""The kinds of task and the metrics that are known: dpsweep's own, and those that a user's module registers."""

import importlib
import importlib.util
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dpsweep.errors import UserError, suggest
from dpsweep.files import hash_file
from dpsweep.metric import Metric

if TYPE_CHECKING:
    from dpsweep.data.row_reader import RowReader
    from dpsweep.tasks.base import TaskKind

Scorer = TypeVar("Scorer", bound=Callable[[list[Any], list[Any]], float])
OWN_KINDS = tuple(module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "tasks" / "kinds")]))
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")


@dataclass(frozen=True)
class AddedMetric:
    metric: Metric
    kinds: tuple[str, ...]
    score: Callable[[list[Any], list[Any]], float]


@dataclass
class Plugin:
    """This holds what the user's module at `path` registers."""

    path: Path
    digest: str
    kinds: dict[str, tuple[type["RowReader"], type["TaskKind"]]] = field(default_factory=dict)
    metrics: dict[str, AddedMetric] = field(default_factory=dict)


_kinds: dict[str, tuple[type["RowReader"], type["TaskKind"]]] = {}
_added: dict[str, AddedMetric] = {}
_described: dict[str, Metric] = {"loss": Metric("loss", share=False, lower_is_better=True)}
_plugins: dict[Path, Plugin] = {}
_loading: list[Plugin] = []
_latest: list[Plugin] = []


def _check_name(name: str, taken: Iterable[str]) -> None:
    if not _PLAIN_NAME.fullmatch(name):
        raise UserError(f"'{name}' cannot be registered. Use up to 40 small letters, digits and underscores.")
    if name in taken:
        raise UserError(f"dpsweep has a '{name}' of its own. Choose another name.")


def register_kind(name: str, rows: type["RowReader"], task: type["TaskKind"]) -> None:
    """Make `kind: name` known. `rows` reads its examples from a file, and `task` does all that follows."""
    if not task.__module__.startswith("dpsweep.tasks.kinds.") or name in _kinds:
        _check_name(name, OWN_KINDS)
        for plugin in _loading:
            plugin.kinds[name] = rows, task
    _kinds[name] = rows, task
    describe_metrics(task.described)


def register_metric(
    *kinds: str, label: str = "", share: bool = True, lower_is_better: bool = False
) -> Callable[[Scorer], Scorer]:
    """Make a function of the gold values and the predictions, both lists, a score of these kinds of task.

    The score has the function's name. A `share` lies between 0 and 1, and is shown in %.
    """

    def register(score: Scorer) -> Scorer:
        name = score.__name__
        if not kinds:
            raise UserError(f"Say which kinds of task '{name}' scores, as in @register_metric('classification').")
        own = {metric.name for kind in {*OWN_KINDS, *kinds} for metric in task_kind(kind).described}
        _check_name(name, {"loss", *own})
        _added[name] = AddedMetric(Metric(name, label, share, lower_is_better), kinds, score)
        describe_metrics([_added[name].metric])
        for plugin in _loading:
            plugin.metrics[name] = _added[name]
        return score

    return register


def _kind(name: str) -> tuple[type["RowReader"], type["TaskKind"]]:
    if name in OWN_KINDS and name not in _kinds:
        importlib.import_module(f"dpsweep.tasks.kinds.{name}")
    if name not in _kinds:
        raise UserError(
            f"Unknown kind '{name}'. {suggest(name, sorted({*OWN_KINDS, *_kinds}))} "
            "For a kind of your own, name its module: with --plugin FILE, or in a study under plugins."
        )
    return _kinds[name]


def row_reader(kind: str) -> type["RowReader"]:
    return _kind(kind)[0]


def task_kind(kind: str) -> type["TaskKind"]:
    return _kind(kind)[1]


def added_metric(name: str) -> AddedMetric:
    return _added[name]


def describe_metrics(metrics: Iterable[Metric]) -> None:
    _described.update({metric.name: metric for metric in metrics})


def metric_of(name: str) -> Metric:
    """One that nobody has described is a share, of which more is better."""
    if name not in _described:
        for kind in OWN_KINDS:
            _kind(kind)
    return _described.get(name) or Metric(name)


def _run_module(plugin: Plugin) -> None:
    spec = importlib.util.spec_from_file_location(f"dpsweep_plugin_{plugin.digest[:16]}", plugin.path)
    if spec is None:
        raise UserError(f"{plugin.path} is no Python module. Name a file that ends in .py.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    _loading.append(plugin)
    try:  # From its source: cached bytecode would miss an edit within the same second.
        exec(compile(plugin.path.read_bytes(), plugin.path, "exec"), vars(module))
    except Exception as error:  # A user's code may raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(plugin.path)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        cause = error if isinstance(error, UserError) else f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        raise UserError(f"{plugin.path}, line {line}: {cause}") from None
    finally:
        _loading.pop()
    if not (plugin.kinds or plugin.metrics):
        raise UserError(f"{plugin.path} registers nothing. Call register_kind or register_metric from dpsweep.extend.")


def load_plugins(paths: Sequence[Path]) -> list[Plugin]:
    """Each module runs once for each of its versions.

    What it registers then outranks what others did under that name.
    """
    for path in paths:
        if path not in _plugins or _plugins[path].digest != hash_file(path):
            _run_module(plugin := Plugin(path, hash_file(path)))
            _plugins[path] = plugin
        _kinds.update(_plugins[path].kinds)
        _added.update(_plugins[path].metrics)
    _latest[:] = [_plugins[path] for path in paths]
    return loaded_plugins()


def loaded_plugins() -> list[Plugin]:
    """Give those of the last call to `load_plugins`."""
    return _latest.copy()
