"""The rules of tree ensembles, and the default forest's features: a pixel's own values, and its
surroundings at four scales."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rsclust.core.block import trim
from rsclust.core.limits import MAX_CLASSES, MAX_TREES, SLAB_BYTES
from rsclust.core.parts import Part, require, require_shape
from rsclust.kernels.box import box_moments
from rsclust.kernels.edge_aware import edge_aware_mean
from rsclust.kernels.gaussian import highest
from rsclust.kernels.jit import PIXELS
from rsclust.kernels.linear import LinearMap, normalised_differences
from rsclust.kernels.trees import Voter
from rsclust.model.exceptions import Exceptions
from rsclust.model.head import fused
from rsclust.model.rule import Rule
from rsclust.settings.fields import NonNegative, Share

TREE = np.dtype([("root", "<i4"), ("weight", "<f4")])
SPLIT = np.dtype([("feature", "<u2"), ("threshold", "<f4"), ("children", "<i4", 2)])
LEAF_SIZE = np.dtype("<u2")
SHARE = np.dtype([("class", "<u2"), ("share", "<f4")])
HALO = 15
# Each window's side, and how many principal components it gives the mean and deviation of.
_TEXTURES = {3: 5, 7: 5, 15: 5, 31: 3}
_BAND_WINDOW = 7
# Steps of 1 and 2 pixels span 7, and one more of 4 spans 15.
_NEAR_STEPS, _FAR_STEP = (1, 2), 4
_EDGE_HALO = sum(_NEAR_STEPS) + _FAR_STEP

Described = tuple[str, np.ndarray]
"""A feature's name, and the share that each band has in it."""
_Rows = Callable[[np.ndarray, range, np.ndarray | None], np.ndarray]
"""Gives some rows of the rotated bands, also in any array that is given, from bands or all rows."""
# A hundred features of so many pixels stay in the processor's cache.
_STRIP_PIXELS = 10 * PIXELS


class Tables(NamedTuple):
    trees: np.ndarray
    splits: np.ndarray
    leaf_sizes: np.ndarray
    shares: np.ndarray


class Trees(Part, frozen=True):
    """Four packed tables, whose records are `TREE`, `SPLIT`, `LEAF_SIZE` and `SHARE`.

    A pixel goes to a split's second child if its feature exceeds the threshold. A root or child n is
    a split if n >= 0, and else leaf -1 - n. The first leaves are the pure ones, one a class. Each
    further leaf is mixed, and takes as many of the next `shares` as its size says.
    """

    classes: int
    features: int
    trees: bytes
    splits: bytes
    leaf_sizes: bytes
    shares: bytes

    def __post_init__(self) -> None:
        """The kernel checks no index, so every one is checked here."""
        require(1 <= self.classes <= MAX_CLASSES, "the number of classes is out of range")
        require(1 <= self.features < 2**16, "the number of features is out of range")
        trees, splits, sizes, shares = self.tables
        require(1 <= len(trees) <= MAX_TREES, "the number of trees is out of range")
        weights = trees["weight"]
        require(((weights > 1e-12) & (weights < 1e12)).all(), "a tree's weight is out of range")
        require((splits["feature"] < self.features).all(), "a split's feature does not exist")
        require((np.abs(splits["threshold"]) < 1e38).all(), "a threshold is out of range")
        children = splits["children"]
        nodes = np.append(trees["root"], children)
        require(nodes.min() >= -self.classes - len(sizes), "a leaf does not exist")
        once = np.array_equal(np.sort(nodes[nodes >= 0]), np.arange(len(splits)))
        require(once, "every split must be one tree's root or one split's child")
        later = children > np.arange(len(splits))[:, None]
        require((later | (children < 0)).all(), "a split must come before its children")
        require(((sizes > 0) & (sizes <= self.classes)).all(), "a leaf's size is out of range")
        require(sizes.sum() == len(shares), "the shares do not fit the leaves")
        require((shares["class"] < self.classes).all(), "a leaf's class does not exist")
        parts = shares["share"]
        require(((parts >= 0) & (parts <= 1)).all(), "a leaf's share is out of range")
        totals = np.bincount(np.repeat(np.arange(len(sizes)), sizes), parts)
        require((np.abs(totals - 1) < 1e-4).all(), "a leaf's shares must sum to 1")

    @cached_property
    def tables(self) -> Tables:
        packed = self.trees, self.splits, self.leaf_sizes, self.shares
        return Tables(*map(np.frombuffer, packed, (TREE, SPLIT, LEAF_SIZE, SHARE)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.classes, self.features

    @classmethod
    def packed(cls, classes: int, features: int, tables: Sequence[Tables]) -> "Trees":
        """The trees of several tables, each of which numbers its own splits and mixed leaves."""
        trees, splits, sizes, shares = map(np.concatenate, zip(*tables, strict=True))
        first_tree = first_split = first_leaf = 0
        for table in tables:
            roots = trees["root"][first_tree : first_tree + len(table.trees)]
            for nodes in roots, splits["children"][first_split : first_split + len(table.splits)]:
                nodes += np.where(nodes >= 0, first_split, (nodes < -classes) * -first_leaf)
            first_tree += len(table.trees)
            first_split += len(table.splits)
            first_leaf += len(table.leaf_sizes)
        return cls(classes, features, *(part.tobytes() for part in (trees, splits, sizes, shares)))

    @classmethod
    def joined(cls, parts: Sequence["Trees"], weights: Sequence[float]) -> "Trees":
        """One ensemble whose memberships are the weighted mean of those of `parts`."""
        require(len({part.shape for part in parts}) == 1, "the ensembles differ in shape")
        tables = []
        for part, weight in zip(parts, weights, strict=True):
            trees = part.tables.trees.copy()
            trees["weight"] *= weight / trees["weight"].sum()
            tables.append(part.tables._replace(trees=trees))
        return cls.packed(*parts[0].shape, tables)

    @cached_property
    def _voter(self) -> Voter:
        return Voter(self.classes, *self.tables)

    def memberships(self, features: np.ndarray) -> np.ndarray:
        """The weighted mean of the leaves' class shares, float32 (classes, pixels)."""
        return self._voter.memberships(self._checked(features))

    def label(self, features: np.ndarray) -> np.ndarray:
        """The uint16 class with the most votes."""
        return self._voter.label(self._checked(features))

    def _checked(self, features: np.ndarray) -> np.ndarray:
        require(len(features) == self.features, "the trees were grown on other features")
        return features


class Multiscale(Part, frozen=True):
    """`components` (principal) and `noise_components` (minimum noise fraction) are (planes, bands),
    about the bands' `mean`.

    `key_bands` have their local means taken. Every pair of `ratio_bands` gives a normalised
    difference, once `ratio_units` (2, ratio bands) has undone their scaling: value * first + second.
    Edge-aware means ignore neighbours at a squared distance of `limit` between `components`.
    """

    mean: np.ndarray
    components: np.ndarray
    noise_components: np.ndarray
    key_bands: tuple[int, ...]
    limit: NonNegative
    ratio_bands: tuple[int, ...] = ()
    ratio_units: np.ndarray | None = None

    def __post_init__(self) -> None:
        require_shape("mean", self.mean, None)
        require_shape("components", self.components, None, self.bands)
        require_shape("noise_components", self.noise_components, None, self.bands)
        used = self.key_bands + self.ratio_bands
        require(self.key_bands and 0 <= min(used) <= max(used) < self.bands, "a band is missing")
        require(len(used) <= 32, "there are too many key bands")
        require(bool(self.ratio_bands) == (self.ratio_units is not None), "a ratio lacks its units")
        if self.ratio_units is not None:
            require_shape("ratio_units", self.ratio_units, 2, len(self.ratio_bands))

    @property
    def bands(self) -> int:
        return len(self.mean)

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        return list(itertools.combinations(range(len(self.ratio_bands)), 2))

    @cached_property
    def own_count(self) -> int:
        """How many features, the first ones, need no neighbours."""
        return self.bands + len(self.components) + len(self._pairs)

    @cached_property
    def count(self) -> int:
        return sum(1 for _ in self.described([""] * self.bands))

    @cached_property
    def _linear(self) -> LinearMap:
        """Gives the noise components, the principal ones, and the ratio bands in their own units."""
        axes, chosen = np.vstack([self.noise_components, self.components]), list(self.ratio_bands)
        scales, shifts = np.empty((2, 0)) if self.ratio_units is None else self.ratio_units
        weights = np.vstack([axes, np.eye(self.bands)[chosen] * scales[:, None]])
        bias = np.append(np.zeros(len(axes)), self.mean[chosen] * scales + shifts)
        return LinearMap.of(self.mean, weights, bias)

    @cached_property
    def _spans(self) -> tuple[range, range, range]:
        """The rows of `_linear` for all components, for the principal ones and for the ratio bands."""
        first, end = len(self.noise_components), len(self.noise_components) + len(self.components)
        return range(end), range(first, end), range(end, self._linear.rows)

    def _spectral(self, rows: _Rows, planes: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` with the principal components and the normalised differences."""
        _, principal, ratios = self._spans
        flat = out.reshape(len(out), -1)
        rows(planes, principal, flat[: len(principal)])
        normalised_differences(rows(planes, ratios, None), flat[len(principal) :])

    def _rotated(self, bands: np.ndarray, span: range, out: np.ndarray | None) -> np.ndarray:
        """Those rows of `_linear`, (rows, pixels)."""
        return self._linear.some(span)(bands.reshape(len(bands), -1), out)

    def own(self, bands: np.ndarray) -> np.ndarray:
        """The first `own_count` features, for scaled bands (bands, pixels)."""
        stack = np.empty((self.own_count, bands.shape[1]), np.float32)
        stack[: self.bands] = bands
        self._spectral(self._rotated, bands, stack[self.bands :])
        return stack

    def __call__(self, bands: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Every feature of a block of scaled bands (bands, rows, columns), without `HALO`."""
        return next(self.strips(bands, valid, len(valid)))

    def strips(self, bands: np.ndarray, valid: np.ndarray, rows: int) -> Iterator[np.ndarray]:
        """The same, so many rows at a time. Each strip is written over the one before."""
        # Means and rotation commute, so the fewer planes are averaged.
        (components, principal, _), every = self._spans, range(self._linear.rows)
        planes = bands
        rotated: _Rows = self._rotated
        if len(bands) >= len(every):
            planes, rotated = rotated(bands, every, None).reshape(-1, *valid.shape), _copied
        guide = rotated(planes, principal, None).reshape(-1, *valid.shape)
        near = trim(planes, HALO - _EDGE_HALO)
        near = edge_aware_mean(near, guide, valid, _NEAR_STEPS, self.limit)
        far = edge_aware_mean(near, guide, valid, [_FAR_STEP], self.limit)
        textured, keys = guide[: max(_TEXTURES.values())], bands[list(self.key_bands)]
        if not valid.all():
            textured, keys = textured * valid, keys * valid
        height, width = far.shape[1:]
        spectral = self.own_count - self.bands
        moments = [2 * len(textured[:count]) for count in _TEXTURES.values()]
        ends = np.cumsum([0, self.bands, spectral, spectral, len(components), *moments, len(keys)])
        spans = [slice(*pair) for pair in itertools.pairwise(ends.tolist())]
        room = np.empty(self.count * min(rows, height) * width, np.float32)
        for top in range(0, height, rows):
            strip = np.s_[:, top : top + rows]
            stack = room[: self.count * far[strip][0].size].reshape(self.count, -1, width)
            own, at_pixel, at_near, at_far, *textures, at_keys = (stack[span] for span in spans)
            own[:] = trim(bands, HALO)[strip]
            self._spectral(rotated, own if planes is bands else trim(planes, HALO)[strip], at_pixel)
            self._spectral(rotated, trim(near, _FAR_STEP)[strip].copy(), at_near)
            rotated(far[strip], components, at_far.reshape(len(at_far), -1))
            for (side, count), out in zip(_TEXTURES.items(), textures, strict=True):
                box_moments(textured[:count], valid, side, out, top)
            box_moments(keys, valid, _BAND_WINDOW, at_keys, top)
            yield stack

    def described(self, names: Sequence[str]) -> Iterator[Described]:
        """The features in their order, given the bands' names."""
        unit = np.eye(self.bands)
        bands = list(zip(names, unit, strict=True))
        principal = _numbered("principal component", self.components)
        pairs = [[self.ratio_bands[position] for position in pair] for pair in self._pairs]
        ratios = [
            (f"normalised difference of {names[a]} and {names[b]}", (unit[a] + unit[b]) / 2)
            for a, b in pairs
        ]
        yield from bands + principal + ratios
        yield from _local("edge-aware mean", 7, principal + ratios)
        noise = _numbered("MNF component", self.noise_components)
        yield from _local("edge-aware mean", 15, noise + principal)
        for side, count in _TEXTURES.items():
            yield from _local("mean", side, principal[:count])
            yield from _local("deviation", side, principal[:count])
        yield from _local("mean", _BAND_WINDOW, [bands[band] for band in self.key_bands])


def _copied(rotated: np.ndarray, span: range, out: np.ndarray | None) -> np.ndarray:
    chosen = rotated[span.start : span.stop].reshape(len(span), rotated[0].size)
    if out is not None:
        out[:] = chosen
    return np.ascontiguousarray(chosen)


def _numbered(kind: str, weights: np.ndarray) -> list[Described]:
    shares = weights**2 / np.maximum(np.sum(weights**2, axis=1, keepdims=True), 1e-300)
    return [(f"{kind} {number}", row) for number, row in enumerate(shares, 1)]


def _local(statistic: str, side: int, planes: list[Described]) -> list[Described]:
    return [(f"{side} x {side} {statistic} of {name}", shares) for name, shares in planes]


class PixelForest(Rule, frozen=True, tag="trees"):
    """The class for which most trees vote, from the pixel's own features."""

    trees: Trees

    @property
    def shape(self) -> tuple[int, int]:
        return self.trees.shape

    def memberships(self, features: np.ndarray) -> np.ndarray:
        return self.trees.memberships(features)

    def label(self, features: np.ndarray) -> np.ndarray:
        return self.trees.label(features)


class MultiscaleForest(Rule, frozen=True, tag="multiscale-trees"):
    """The votes of `trees` on all of `features`, blended with those of `pixel_trees`, which see no
    neighbours. Each class's votes are then multiplied by its entry in `class_weights`, and the
    `exceptions` have the last word."""

    features: Multiscale
    trees: Trees
    pixel_trees: Trees
    pixel_weight: Share
    class_weights: np.ndarray
    exceptions: Exceptions | None = None

    halo = HALO

    # Its fit leaves scikit-learn in memory, and so less room for slabs.
    slab_divisor = 4

    def __post_init__(self) -> None:
        classes, features = self.trees.classes, self.features
        require(self.trees.features == features.count, "the trees do not fit the features")
        require(self.pixel_trees.shape == (classes, features.own_count), "the pixel trees differ")
        require_shape("class_weights", self.class_weights, classes)
        require(self.class_weights.min() > 1e-12, "every class weight must be positive")
        if boxes := self.exceptions:
            require_shape("lows", boxes.lows, None, features.count)
            require(max(boxes.classes) < classes, "an exception's class does not exist")

    @property
    def shape(self) -> tuple[int, int]:
        return self.trees.classes, self.features.bands

    def memberships(self, features: np.ndarray) -> np.ndarray:
        own = self.features.own(features)
        return self._weighted(self.pixel_trees.memberships(own))

    def label(self, features: np.ndarray) -> np.ndarray:
        step = SLAB_BYTES // (4 * (self.trees.classes + self.features.own_count))
        parts = np.split(features, range(step, features.shape[1], step), axis=1)
        return np.concatenate([highest(self.memberships(part)) for part in parts])

    def memberships_with_neighbours(
        self, features: np.ndarray, valid: np.ndarray, scores: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`scores` are those of any head, inside the halo."""
        height, width = trim(valid, HALO).shape
        shares, own = np.empty((2, self.trees.classes, height, width), np.float32)
        rows = max(_STRIP_PIXELS // width, 1)
        for number, stack in enumerate(self.features.strips(features, valid, rows)):
            strip = np.s_[:, number * rows : (number + 1) * rows]
            given = None if scores is None else scores[strip]
            votes, alone = self.votes(stack.reshape(len(stack), -1), given)
            for target, source in (shares, votes), (own, alone):
                target[strip] = source.reshape(len(source), -1, width)
        return shares, own

    def votes(
        self, pixels: np.ndarray, scores: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """From all of `features` (features, pixels): the memberships, and the pixel trees' own."""
        alone = self.pixel_trees.memberships(pixels[: self.features.own_count])
        votes = self.trees.memberships(pixels)
        votes *= np.float32(1 - self.pixel_weight)
        votes += np.float32(self.pixel_weight) * alone
        votes, alone = self._weighted(votes), self._weighted(alone)
        if scores is not None:  # Lines are then restored only where the head does not deny them.
            scores = scores.reshape(votes.shape)
            votes, alone = fused(votes, scores), fused(alone, scores)
        if self.exceptions:  # Last, or a sure head would overrule checked labels.
            self.exceptions.impose(pixels, votes, alone)
        return votes, alone

    def _weighted(self, votes: np.ndarray) -> np.ndarray:
        votes *= self.class_weights.astype(np.float32)[:, None]
        votes /= votes.sum(axis=0)
        return votes
