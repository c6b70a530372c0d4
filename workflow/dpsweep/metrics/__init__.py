"""Pure functions on NumPy arrays, computed in float64. Rows are sentences or points."""

from dpsweep.metrics.compression import isoscore, linear_cka, retrieval_precision, rsa
from dpsweep.metrics.uniformity import influence_uniformity

__all__ = ["influence_uniformity", "isoscore", "linear_cka", "retrieval_precision", "rsa"]
