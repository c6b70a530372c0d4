"""Measure what differential privacy costs a language model."""
