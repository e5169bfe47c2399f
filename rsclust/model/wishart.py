"""Rules for radar: the Wishart distance, alone, within scattering groups or on backscatter."""

from functools import cached_property

import numpy as np

from rsclust.core.errors import Note
from rsclust.core.parts import require
from rsclust.core.polarimetry import DIAGONAL
from rsclust.features.scattering import as_elements, as_matrices, freeman, power_fractions
from rsclust.kernels.gaussian import highest
from rsclust.kernels.linear import LinearMap
from rsclust.model.rule import Centred, Gaussian, Rule, posteriors

_BARRED = 1e30


def wishart_terms(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ln det S + tr(S^-1 T) is linear in T's elements: its weights and its constant, a centre."""
    matrices = as_matrices(centres)
    weights = 2 * as_elements(np.linalg.inv(matrices))
    weights[:, DIAGONAL[centres.shape[1]]] /= 2
    return weights, np.linalg.slogdet(matrices)[1]


def positive_definite(centres: np.ndarray, dates: int = 1) -> tuple[np.ndarray, list[Note]]:
    """The centres with eigenvalues of at least a millionth of their span, and a note if any rose."""
    elements = centres.reshape(len(centres) * dates, -1)
    values, vectors = np.linalg.eigh(as_matrices(elements))
    floors = 1e-6 * values.sum(axis=1, keepdims=True)
    singular = (values < floors).any(axis=1)
    raised = (vectors * np.maximum(values, floors)[:, None]) @ vectors.conj().swapaxes(1, 2)
    note = "A class mean was not positive definite, so its smallest eigenvalue was raised."
    mended = np.where(singular[:, None], as_elements(raised), elements).reshape(centres.shape)
    return mended, [Note(note, "fit-adjusted")] if singular.any() else []


def wishart_map(
    centres: np.ndarray, groups: np.ndarray | None = None, group_count: int = 0, dates: int = 1
) -> LinearMap:
    """Distances to centres, less a constant. With `groups` it takes features made by `with_groups`,
    and a centre is out of reach for the pixels of other groups."""
    weights, constants = wishart_terms(centres.reshape(len(centres) * dates, -1))
    weights, constants = weights.reshape(centres.shape), constants.reshape(-1, dates).sum(axis=1)
    if groups is not None:
        weights = np.hstack([weights, _BARRED * (groups[:, None] != np.arange(group_count))])
    # What the constants share is only the calibration, and would use up float32's digits.
    return LinearMap.of(np.zeros(weights.shape[1]), weights, constants - constants.min())


def with_groups(planes: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    return np.concatenate([planes, groups == np.arange(group_count)[:, None]], dtype=np.float32)


class NearestByWishart(Centred, frozen=True):
    """The nearest of `centres`, by a distance that is linear in the planes.

    `looks` sharpens only the memberships.
    """

    looks: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.looks < 1e6, "the looks must be positive")

    @cached_property
    def _distances(self) -> LinearMap:
        raise NotImplementedError

    def _planes(self, features: np.ndarray) -> np.ndarray:
        return features

    def label(self, features: np.ndarray) -> np.ndarray:
        return self._distances.lowest(self._planes(features))

    def memberships(self, features: np.ndarray) -> np.ndarray:
        return posteriors(self._distances(self._planes(features)) * np.float32(-self.looks))[0]


class Wishart(NearestByWishart, frozen=True, tag="wishart"):
    """`centres` are (clusters, 9 or 4 for each of `dates`), and the dates' distances add up."""

    dates: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = [width * self.dates for width in DIAGONAL]
        require(self.dates > 0 and self.shape[1] in widths, "a centre needs 9 or 4 elements a date")
        matrices = as_matrices(self.centres.reshape(-1, self.shape[1] // self.dates))
        require(np.linalg.eigvalsh(matrices).min() > 0, "a centre is singular")

    @cached_property
    def _distances(self) -> LinearMap:
        return wishart_map(self.centres, dates=self.dates)


class MixtureGate(Rule, frozen=True, tag="mixture-gate"):
    """Scattering groups by a Gaussian mixture on two power fractions."""

    mixture: Gaussian

    def __post_init__(self) -> None:
        require(self.mixture.shape[1] == 2, "the mixture needs two features")

    @property
    def shape(self) -> tuple[int, int]:
        return self.mixture.shape[0], 9

    def label(self, features: np.ndarray) -> np.ndarray:
        return self.mixture.label(power_fractions(features))


class FreemanGate(Rule, frozen=True, tag="freeman-gate"):
    """Scattering groups by the largest of the listed Freeman powers."""

    mechanisms: tuple[int, ...]

    def __post_init__(self) -> None:
        require(self.mechanisms and set(self.mechanisms) <= {0, 1, 2}, "mechanisms are 0, 1 and 2")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.mechanisms), 9

    def label(self, features: np.ndarray) -> np.ndarray:
        return highest(freeman(features)[list(self.mechanisms)])


Gate = MixtureGate | FreemanGate | Wishart


class GatedWishart(Rule, frozen=True, tag="gated-wishart"):
    """A gate gives each pixel a group, and only that group's centres compete for it."""

    gate: Gate
    groups: tuple[int, ...]
    wishart: Wishart

    def __post_init__(self) -> None:
        require(self.gate.shape[1] == self.shape[1], "the gate needs the same matrix")
        require(len(self.groups) == self.shape[0], "every centre needs a group")
        require(set(self.groups) == set(range(self.gate.shape[0])), "every group needs a centre")

    @property
    def shape(self) -> tuple[int, int]:
        return self.wishart.shape

    @cached_property
    def _distances(self) -> LinearMap:
        return wishart_map(self.wishart.centres, np.array(self.groups), self.gate.shape[0])

    def _gated(self, features: np.ndarray) -> np.ndarray:
        return with_groups(features, self.gate.label(features), self.gate.shape[0])

    def label(self, features: np.ndarray) -> np.ndarray:
        return self._distances.lowest(self._gated(features))

    def memberships(self, features: np.ndarray) -> np.ndarray:
        distances = self._distances(self._gated(features))
        return posteriors(distances * np.float32(-self.wishart.looks))[0]


def powers_of(decibels: np.ndarray) -> np.ndarray:
    return np.exp(decibels * np.float32(np.log(10) / 10))


def diagonal_map(centres: np.ndarray) -> LinearMap:
    """The sums of ln s + x / s from powers x to centres s, less a constant."""
    constants = np.log(centres).sum(axis=1)
    return LinearMap.of(np.zeros(centres.shape[1]), 1 / centres, constants - constants.min())


class DiagonalWishart(NearestByWishart, frozen=True, tag="diagonal-wishart"):
    """For backscatter, whose matrix has only a diagonal. `centres` are mean powers
    (clusters, channels), and features are in dB."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.centres.min() > 1e-35, "every power must be positive")

    @cached_property
    def _distances(self) -> LinearMap:
        return diagonal_map(self.centres)

    def _planes(self, features: np.ndarray) -> np.ndarray:
        return powers_of(features)
