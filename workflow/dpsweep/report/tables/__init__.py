"""The presentation tables, and their three formats."""

from dpsweep.moved import forwarding_to

__getattr__ = forwarding_to("dpsweep.report.tables.write")
