"""Measure what differential privacy costs a language model."""

import sys

from dpsweep.moved import Finder

__version__ = "0.1.0"

sys.meta_path.append(Finder())
