"""The figures."""

from dpsweep.moved import forwarding_to

__getattr__ = forwarding_to("dpsweep.report.figures.write")
