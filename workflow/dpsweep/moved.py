"""Imports that were released, and whose modules have since moved into a folder."""

import importlib
import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_SOURCES = ("catalog", "checksums", "corpus_catalog", "corpus_sources", "download", "hub", "storage", "vectors")
_MOVED = {
    "data.kinds": "data.detection",
    **{f"tasks.{name}": f"tasks.kinds.{name}" for name in ("classification", "qa", "tagging")},
    **{f"data.{name}": f"data.sources.{name}" for name in _SOURCES},
    **{f"report.{name}": f"report.tables.{name}" for name in ("cells", "cost", "layout", "tradeoffs")},
    "report.analysis_tables": "report.tables.analyses",
    "report.class_tables": "report.tables.classes",
    "report.privacy_tables": "report.tables.privacy",
    "report.run_tables": "report.tables.runs",
    "report.score_tables": "report.tables.scores",
    "report.drawing": "report.figures.drawing",
    "report.analysis_figures": "report.figures.analyses",
    "report.decision_figures": "report.figures.decisions",
    "report.score_figures": "report.figures.scores",
}


class Finder(MetaPathFinder, Loader):
    """Gives the module itself under its old name."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        ours = name.startswith("dpsweep.") and name.removeprefix("dpsweep.") in _MOVED
        return ModuleSpec(name, self) if ours else None

    def exec_module(self, module: ModuleType) -> None:
        moved = _MOVED[module.__name__.removeprefix("dpsweep.")]
        sys.modules[module.__name__] = importlib.import_module(f"dpsweep.{moved}")


def forwarding_to(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a package that has taken the name of `module`."""
    return lambda name: getattr(importlib.import_module(module), name)
