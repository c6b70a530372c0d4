"""Encoders, heads and the strategies that decide which weights are trained."""
