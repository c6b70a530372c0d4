"""Where data comes from: the catalog, the Hub, downloads and their checksums."""

from dpsweep.moved import forwarding_to

__getattr__ = forwarding_to("dpsweep.data.sources.splits")
