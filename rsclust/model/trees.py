"""An ensemble of decision trees as plain data."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rsclust.core.limits import MAX_CLASSES, MAX_TREES
from rsclust.core.parts import Part, require
from rsclust.kernels.trees import Voter

TREE = np.dtype([("root", "<i4"), ("weight", "<f4")])
SPLIT = np.dtype([("feature", "<u2"), ("threshold", "<f4"), ("children", "<i4", 2)])
LEAF_SIZE = np.dtype("<u2")
SHARE = np.dtype([("class", "<u2"), ("share", "<f4")])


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
