"""The rules of TSSFC: blends of two fitted models."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from rsclust.core.block import trim
from rsclust.core.parts import Part, require
from rsclust.kernels.box import roughness
from rsclust.kernels.edge_aware import dilations, edge_aware_mean
from rsclust.kernels.gaussian import class_posteriors
from rsclust.model.rule import Fuzzy, Gaussian, Rule
from rsclust.settings.fields import NonNegative, Share

SMOOTHING_STEPS = dilations(15)
SMOOTHING_HALO = sum(SMOOTHING_STEPS)


class FuzzyBlend(Rule, frozen=True, tag="fuzzy-blend"):
    """The published TSSFC: (final + weight * prior) / (1 + weight)."""

    prior: Fuzzy
    final: Fuzzy
    weight: NonNegative

    decisive_ratio = Fuzzy.decisive_ratio

    def __post_init__(self) -> None:
        require(self.prior.shape == self.final.shape, "both sets of centres need one shape")

    @property
    def shape(self) -> tuple[int, int]:
        return self.final.shape

    def memberships(self, features: np.ndarray) -> np.ndarray:
        shares = self.final.memberships(features) + self.weight * self.prior.memberships(features)
        return shares / (1 + self.weight)


class Prototypes(Part, frozen=True):
    """Gaussian components, each of one class. A fuzzifier above 2 softens their posteriors."""

    mixture: Gaussian
    classes: tuple[int, ...]
    fuzzifier: Annotated[float, Meta(gt=1, le=100)]

    def __post_init__(self) -> None:
        require(len(self.classes) == self.mixture.shape[0], "every component needs a class")
        require(min(self.classes) >= 0, "classes count from 0")

    def memberships(self, features: np.ndarray, class_count: int) -> np.ndarray:
        """(classes, ...) for features (features, ...)."""
        pixels, classes = features.reshape(len(features), -1), np.array(self.classes)
        shares = np.empty((class_count, pixels.shape[1]), np.float32)
        sharpness = np.float32(1 / (self.fuzzifier - 1))
        step = max(1024, 200_000 // len(classes))
        for start in range(0, pixels.shape[1], step):
            densities = self.mixture.log_densities(pixels[:, start : start + step])
            class_posteriors(densities, classes, sharpness, start, shares)
        return shares.reshape(class_count, *features.shape[1:])


def smoothed(features: np.ndarray, valid: np.ndarray, limit: float) -> np.ndarray:
    """Features averaged among similar neighbours, without `SMOOTHING_HALO`."""
    return edge_aware_mean(features, features, valid, SMOOTHING_STEPS, limit)


def surroundings(
    features: np.ndarray, valid: np.ndarray, limit: float, roughness_floor: float
) -> np.ndarray:
    """The smoothed features and then, unless its floor is 0, their roughness."""
    means = smoothed(features, valid, limit)
    if not roughness_floor:
        return means
    planes = np.empty((len(means) + 1, *means.shape[1:]), np.float32)
    planes[:-1] = means
    roughness(features, valid, roughness_floor, SMOOTHING_HALO, planes[-1])
    return planes


class SpatialBlend(Rule, frozen=True, tag="spatial-blend"):
    """The improved TSSFC: prototypes of lone pixels, blended with prototypes of smoothed ones.

    `density_error` is about how far too few labels may have put the log densities out. With a
    `roughness_floor`, the smoothed pixels have their roughness as one more feature.
    """

    pixel: Prototypes
    smooth: Prototypes
    pixel_weight: Share
    limit: NonNegative
    density_error: NonNegative
    roughness_floor: NonNegative = 0

    halo = SMOOTHING_HALO

    def __post_init__(self) -> None:
        planes = self.pixel.mixture.shape[1] + bool(self.roughness_floor)
        require(planes == self.smooth.mixture.shape[1], "the features differ")
        require(not 0 < self.roughness_floor < 1e-30, "roughness_floor is too small")

    @property
    def decisive_ratio(self) -> float:  # type: ignore[override]
        return Rule.decisive_ratio * float(np.exp(-self.density_error))

    @property
    def shape(self) -> tuple[int, int]:
        return 1 + max(self.pixel.classes + self.smooth.classes), self.pixel.mixture.shape[1]

    def memberships(self, features: np.ndarray) -> np.ndarray:
        return self.pixel.memberships(features, self.shape[0])

    def memberships_with_neighbours(
        self, features: np.ndarray, valid: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        own = self.memberships(trim(features, self.halo))
        around = surroundings(features, valid, self.limit, self.roughness_floor)
        shares = self.smooth.memberships(around, self.shape[0])
        shares *= np.float32(1 - self.pixel_weight)
        shares += np.float32(self.pixel_weight) * own
        return shares, own
