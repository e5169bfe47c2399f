"""Polarimetric matrices held as float32 planes (9 or 4, ...): their decompositions, and the steps
that filter speckle and take logarithms."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from rsclust.core.block import Block, trim
from rsclust.core.errors import Note, warning
from rsclust.core.parts import Part, require
from rsclust.core.polarimetry import DIAGONAL
from rsclust.features.step import Corner, Step
from rsclust.kernels.box import box_mean
from rsclust.kernels.radar import eigen, refined_lee, summarise_eigen
from rsclust.settings.fields import OddWindow
from rsclust.settings.fitting import Speckle

_TINY = np.float32(1e-35)
ZONE_ENTROPIES = (0, 0.5, 0.9, 1)
ZONE_ALPHAS = ((42, 48), (40, 50), (40, 55))


def span_of(planes: np.ndarray) -> np.ndarray:
    first, *others = DIAGONAL[len(planes)]
    return sum((planes[plane] for plane in others), planes[first])


def per_date(
    function: Callable[[np.ndarray], np.ndarray], planes: np.ndarray, dates: int
) -> np.ndarray:
    """The planes that `function` makes of each date's matrix, one date after another."""
    if dates == 1:
        return function(planes)
    return np.concatenate([function(own) for own in np.split(planes, dates)])


def as_matrices(elements: np.ndarray) -> np.ndarray:
    """Complex Hermitian matrices from rows of elements (matrices, 9 or 4)."""
    size = len(DIAGONAL[elements.shape[1]])
    matrices, columns = np.zeros((len(elements), size, size), complex), iter(elements.T)
    for row, column in zip(*np.triu_indices(size), strict=True):
        value = next(columns) if row == column else next(columns) + 1j * next(columns)
        matrices[:, row, column], matrices[:, column, row] = value, np.conj(value)
    return matrices


def as_elements(matrices: np.ndarray) -> np.ndarray:
    parts = []
    for row, column in zip(*np.triu_indices(matrices.shape[1]), strict=True):
        value = matrices[:, row, column]
        parts += [value.real] if row == column else [value.real, value.imag]
    return np.array(parts).T


def pauli(t3: np.ndarray) -> np.ndarray:
    """The powers |HH - VV|^2 / 2, 2 |HV|^2 and |HH + VV|^2 / 2, shown as red, green and blue."""
    return t3[[5, 8, 0]]


def h_a_alpha(t3: np.ndarray) -> np.ndarray:
    """Cloude and Pottier's entropy, anisotropy and mean alpha in degrees, for (9, pixels)."""
    summary = np.zeros((3, t3.shape[1]), np.float32)
    summarise_eigen(*eigen(t3), summary)
    return summary


def dual_h_a_alpha(c2: np.ndarray) -> np.ndarray:
    """Cloude's dual-pol entropy, (l1 - l2) / (l1 + l2) and mean alpha in degrees, for (4, pixels)
    with the co-pol channel first."""
    c11, c12_real, c12_imag, c22 = c2 / np.maximum(span_of(c2), _TINY)
    along, across = c11 - c22, 2 * np.hypot(c12_real, c12_imag)
    anisotropy = np.minimum(np.hypot(along, across), 1)  # A negative eigenvalue counts as 0.
    shares = np.array([1 + anisotropy, 1 - anisotropy]) / 2
    entropy = (shares * np.log2(1 / np.maximum(shares, _TINY))).sum(axis=0)
    # The eigenvectors are orthogonal, so their alphas add up to 90 degrees.
    first = np.degrees(np.arctan2(across, along)) / 2
    return np.array([entropy, anisotropy, shares[0] * first + shares[1] * (90 - first)])


def h_alpha_zones(entropy: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Zones 1 to 9 as PolSARpro numbers them. A boundary belongs to its lower side."""
    row = (entropy > ZONE_ENTROPIES[1]).astype(int) + (entropy > ZONE_ENTROPIES[2])
    low, high = np.array(ZONE_ALPHAS).T[:, row]
    return 3 * row + 3 - (alpha > low) - (alpha > high)


def zone_edges() -> list[tuple[float, float, float, float]]:
    """The lines between the zones, from one (entropy, alpha) to another."""
    lines = [(edge, 0.0, edge, 90.0) for edge in map(float, ZONE_ENTROPIES)]
    for left, right, edges in zip(ZONE_ENTROPIES, ZONE_ENTROPIES[1:], ZONE_ALPHAS, strict=False):
        lines += [(left, edge, right, edge) for edge in edges]
    return lines


def freeman(t3: np.ndarray) -> np.ndarray:
    """Freeman and Durden's surface, volume and dihedral powers."""
    span = span_of(t3)
    # Shares of the span keep the squares of very small or large powers within float32.
    t11, t12_real, t12_imag, t22, t33 = t3[[0, 1, 2, 5, 8]] / np.maximum(span, _TINY)
    rest = (t11 + t22) / 2 - 1.5 * t33
    hh, vv, real = rest + t12_real, rest - t12_real, (t11 - t22 - t33) / 2
    square, product = real * real + t12_imag * t12_imag, np.maximum(hh * vv, 0)
    # A correlation that is too large shrinks to the limit, which leaves no minor power.
    minor = 2 * np.maximum(product - square, 0) / np.maximum(hh + vv + 2 * np.abs(real), _TINY)
    major = hh + vv - minor
    fits, odd = (hh > 0) & (vv > 0), real >= 0
    surface, dihedral = np.where(odd, major, minor), np.where(odd, minor, major)
    powers = np.array(
        [np.where(fits, surface, 0), np.where(fits, 4 * t33, 1), np.where(fits, dihedral, 0)]
    )
    return np.maximum(powers, 0) * span


def deoriented(t3: np.ndarray) -> np.ndarray:
    """The matrices turned about the line of sight until T33 is least."""
    half, turned = (t3[5] - t3[8]) / 2, t3.copy()
    angle, reach = np.arctan2(t3[6], half) / 2, np.hypot(half, t3[6])
    cosine, sine = np.cos(angle), np.sin(angle)
    turned[1:3], turned[3:5] = t3[1:3] * cosine + t3[3:5] * sine, t3[3:5] * cosine - t3[1:3] * sine
    turned[5], turned[6] = t3[8] + half + reach, 0
    turned[8] = np.maximum(t3[8] + half - reach, 0)
    return turned


def power_fractions(t3: np.ndarray) -> np.ndarray:
    """T11 and the deoriented T22 as shares of the span."""
    t11, t22, t23_real, t33 = t3[[0, 5, 6, 8]] / np.maximum(span_of(t3), _TINY)
    half = (t22 - t33) / 2
    return np.array([t11, t33 + half + np.sqrt(half * half + t23_real * t23_real)])


def log_features(planes: np.ndarray) -> np.ndarray:
    """Each element as ordinary methods can use it: ln Tii, and Tij / sqrt(Tii Tjj)."""
    diagonal = DIAGONAL[len(planes)]
    # Real pixels can have a power at or below zero.
    powers = np.maximum(planes[diagonal], 1e-4 * span_of(planes) + _TINY)
    features, roots = np.empty_like(planes), np.sqrt(powers)
    features[diagonal] = np.log(powers)
    for row, column in zip(*np.triu_indices(len(diagonal), 1), strict=True):
        first = diagonal[row] + 2 * (column - row) - 1
        features[first : first + 2] = np.clip(
            planes[first : first + 2] / (roots[row] * roots[column]), -1, 1
        )
    return features


class SpeckleFilter(Part, frozen=True):
    kind: Literal["boxcar", "refined-lee"]
    window: OddWindow
    looks: Annotated[float, Meta(gt=0)] = 1.0

    def __post_init__(self) -> None:
        require(self.window % 2, "the window must be odd")

    @classmethod
    def of(cls, settings: Speckle, backscatter: bool = False) -> "SpeckleFilter":
        # With no phase to go by, a boxcar lets bright banks and buildings eat into dark water.
        kind = settings.filter or ("refined-lee" if backscatter else "boxcar")
        return cls(kind, settings.window or (5 if kind == "boxcar" else 7), settings.enl)

    @property
    def notes(self) -> list[Note]:
        note = "With --window 1 nothing is averaged; unless the data already is, results are noise."
        return [] if self.window > 1 else [warning(note, "speckle")]

    def __call__(self, planes: np.ndarray, valid: np.ndarray, diagonal: bool = False) -> np.ndarray:
        """Filter planes that hold 0 at invalid pixels. The result lacks the halo."""
        if self.window == 1:
            return planes
        if self.kind == "boxcar":
            return box_mean(planes, valid, self.window)
        span = planes.sum(axis=0) if diagonal else span_of(planes)
        return refined_lee(planes, span, valid, self.window, self.looks)


class Despeckle(Step, frozen=True):
    """Filters each of a PolSAR scene's `matrices` or else, for backscatter, the `channels` of each
    date, which it then gives in dB."""

    filter: SpeckleFilter
    matrices: int
    channels: list[list[int]]

    @property
    def halo(self) -> int:
        return self.filter.window // 2

    def __call__(self, block: Block, corner: Corner) -> Block:
        planes, valid, status = block.pixels, block.valid, trim(block.status, self.halo)
        if not self.channels:
            return Block(per_date(partial(self.filter, valid=valid), planes, self.matrices), status)
        result = trim(planes, self.halo).copy()
        for date in self.channels:
            powers = np.maximum(self.filter(planes[date], valid, diagonal=True), np.float32(1e-20))
            np.log(powers, out=powers)
            powers *= trim(valid, self.halo) * np.float32(10 / np.log(10))
            result[date] = powers
        return Block(result, status)


class LogFeatures(Step, frozen=True):
    """Replaces each of the `matrices` by its `log_features`."""

    matrices: int

    def __call__(self, block: Block, corner: Corner) -> Block:
        planes = per_date(log_features, block.pixels, self.matrices)
        return Block(planes * block.valid, block.status)
