"""`change` on two class maps."""

from rsclust.pipeline.pairing import TwoDates


class MapChange(TwoDates):
    name = "maps"
    reads_imagery = False
