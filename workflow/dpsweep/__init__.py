"""Measure what differential privacy costs a language model."""

import importlib
import sys
from typing import Any

from dpsweep.moved import Finder

__version__ = "0.1.0"
_PUBLIC = {"Study": "dpsweep.api", "Results": "dpsweep.api", "UserError": "dpsweep.errors"}

sys.meta_path.append(Finder())


def __getattr__(name: str) -> Any:
    """On first use, since every job imports this package."""
    if name not in _PUBLIC:
        raise AttributeError(f"module 'dpsweep' has no attribute '{name}'")
    return getattr(importlib.import_module(_PUBLIC[name]), name)
