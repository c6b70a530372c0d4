"""Measure what differential privacy costs a language model."""

__version__ = "0.1.0"
