"""The privacy plan, sampling, clipping and noise."""
