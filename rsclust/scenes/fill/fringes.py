"""Warnings of borders that hold no one value, and so cannot be left out."""

from collections.abc import Mapping

import numpy as np

from rsclust.core.bands import Scale
from rsclust.core.block import Block, physical_values
from rsclust.core.errors import warning
from rsclust.scenes.fill.edges import outline
from rsclust.scenes.scene import Scene

_JPEG_NOISE = 12
# Far below the noise floor of any radar in orbit.
_BORDER_NOISE = {"dB": -35, "power": 10**-3.5, "amplitude": 10**-1.75}


def _lines_the_edge(marked: np.ndarray, valid: np.ndarray, sides: int) -> bool:
    """Whether the marked pixels take most of so many sides, and little of the scene."""
    taken = sum(2 * side.sum() > side.size for side in outline(marked[None], valid))
    return bool(taken >= sides and 3 * (marked & valid).sum() <= valid.sum())


def jpeg_notes(name: str, pixels: np.ndarray, valid: np.ndarray) -> list[str]:
    """`valid` is what is left after any exact collar."""
    if pixels.dtype != np.uint8 or len(pixels) < 3:
        return []
    edge = np.hstack(outline(pixels, valid))
    if 4 * (abs(edge - 127.5) > 127 - _JPEG_NOISE).all(axis=0).sum() < min(valid.shape):
        return []
    lows, highs = pixels.min(axis=0), pixels.max(axis=0)
    for colour, near, exact in (
        ("black", highs <= _JPEG_NOISE, highs == 0),
        ("white", lows >= 255 - _JPEG_NOISE, lows == 255),
    ):
        has_collar = exact[0].all() or exact[-1].all() or exact[:, 0].all() or exact[:, -1].all()
        if near.any() and _lines_the_edge(
            near, valid, 1 if has_collar and (exact & ~valid).any() else 3
        ):
            return [
                warning(
                    f"{name} seems to have a nearly {colour} collar, as JPEG compression leaves, "
                    "which is mapped as ground; leave it out with --aoi or --mask."
                )
            ]
    return []


def border_noise_notes(scene: Scene, surveyed: Block, scales: Mapping[int, Scale]) -> list[str]:
    """`scales` are those of the scene's backscatter, by the position of its band."""
    planes, valid = physical_values(surveyed, scene.bands), surveyed.valid
    dark = np.ones_like(valid)
    for band, scale in scales.items():
        dark &= planes[band] < _BORDER_NOISE[scale]
        valid &= scale == "dB" or planes[band] > 0
    if not _lines_the_edge(dark, valid, 1):
        return []
    return [
        warning(
            f"{scene.name} has a fringe below -35 dB along its edge, like Sentinel-1's border "
            "noise, which is mapped as ground; leave it out with --aoi or --mask."
        )
    ]
