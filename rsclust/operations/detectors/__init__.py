"""The methods of change between two images, one a file."""

from rsclust.operations.detectors.base import Detector
from rsclust.operations.detectors.flood import Flood
from rsclust.operations.detectors.index import IndexChange
from rsclust.operations.detectors.irmad import Irmad
from rsclust.operations.detectors.log_ratio import RadarRatio

_LISTED: list[type[Detector]] = [
    IndexChange,
    Irmad,
    RadarRatio,
    Flood,
]
DETECTORS = {detector.name: detector for detector in _LISTED}
