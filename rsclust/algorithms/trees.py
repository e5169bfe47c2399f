"""Decision trees, grown by scikit-learn within a budget of time and size, and packed as data."""

import warnings
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from rsclust.algorithms.problem import Training
from rsclust.core.counting import ranks_in_class
from rsclust.core.limits import MIB
from rsclust.core.workers import Workers
from rsclust.model.forest import LEAF_SIZE, SHARE, SPLIT, TREE, Tables, Trees

# With two shares a leaf, this many leaves take 15 MB of a model file.
_LEAVES_A_MODEL = 400_000
_SHARES_A_LEAF = 2
# As a share of all labels: with only a handful, the trees must still be able to split.
_LARGEST_LEAF = 0.05
# What all trees together may learn from, and the most for one of them.
_PIXELS_A_MODEL = 4_000_000
_PIXELS_A_TREE = 100_000
# scikit-learn keeps a number for each node and class, and visits each class at each threshold.
_PIXELS_BY_CLASSES = 2_000_000
_TINY_STEP = 1e-5
# Randomised trees grow quickly, so those that take more than this grow one at a time.
_BYTES_A_TREE = 20 * MIB
_FEATURES_AT_ONCE = 16


class Grown(NamedTuple):
    """`importances` is each feature's share of the fall in Gini impurity. `pixels_a_tree` is about
    how many of the training pixels each tree drew from."""

    trees: Trees
    importances: np.ndarray
    pixels_a_tree: int


def grow(
    training: Training,
    count: int,
    rng: np.random.Generator,
    workers: Workers,
    *,
    randomised: bool = False,
    among: np.ndarray | None = None,
    leaf_weight: float = 0,
    pure_leaves: bool = False,
    trees_in_model: int | None = None,
) -> Grown:
    """Grow `count` trees on the training pixels.

    They are Breiman's (2001), each on a bootstrap sample, or the extremely `randomised` ones of Geurts
    et al. (2006). No leaf holds less of the pixels' weights than `leaf_weight`. `pure_leaves` vote
    for their largest class alone, which is much faster to apply. Ensembles that will be
    joined share one budget by giving `trees_in_model`. With `among`, only those pixels teach.
    """
    from sklearn import config_context
    from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

    # It takes few pixels a class for a sign of regression. catch_warnings is not safe in threads.
    warnings.filterwarnings("ignore", "The number of unique classes", UserWarning)
    features, classes, class_count = training.features, training.classes, len(training.names)
    total = max(count, trees_in_model or 0)
    leaves = _LEAVES_A_MODEL // total
    most = min(_PIXELS_A_TREE, _PIXELS_A_MODEL // total, _PIXELS_BY_CLASSES // class_count)
    among = np.arange(len(classes)) if among is None else among
    # scikit-learn takes values within 1e-7 as equal, so tiny ones are enlarged, which loses no digit.
    groups = np.split(features, range(_FEATURES_AT_ONCE, len(features), _FEATURES_AT_ONCE))
    steps = np.concatenate([_level_steps(np.ascontiguousarray(own[:, among])) for own in groups])
    steps = steps if randomised else np.where(steps < _TINY_STEP, steps, np.float32(1))
    given = training.weights[among].astype(np.float64)
    classes = classes[among]
    draw = _Draw(classes, most)
    if randomised and draw.quotas.sum() * (4 * len(features) + 16 * class_count) > _BYTES_A_TREE:
        workers = Workers()

    def grow_one(seed: int) -> tuple[Tables, np.ndarray]:
        own = np.random.default_rng(seed)
        chosen, mass = draw(own)
        if not randomised:
            drawn = own.integers(len(chosen), size=len(chosen))
            repeats = np.bincount(drawn, minlength=len(chosen))
            chosen, mass = chosen[repeats > 0], (mass * repeats)[repeats > 0]
        rows = np.ascontiguousarray(features.T[among[chosen]], np.float32)
        rows /= steps
        if randomised:
            np.ceil(rows, out=rows)
        learner = (ExtraTreeClassifier if randomised else DecisionTreeClassifier)(
            max_features="sqrt",
            min_weight_fraction_leaf=min(leaf_weight / given.sum(), _LARGEST_LEAF),
            max_leaf_nodes=leaves if len(chosen) > leaves else None,
            random_state=seed,
        )
        # The checks would take longer than a small tree does.
        with config_context(assume_finite=True, skip_parameter_validation=True):
            learner.fit(rows, classes[chosen], mass * given[chosen], check_input=False)
        del rows
        tree = _by_majority(learner.tree_) if pure_leaves else learner.tree_
        tables = tables_of(tree, learner.classes_, class_count, _SHARES_A_LEAF * leaves)
        thresholds = tables.splits["threshold"]
        if randomised:
            np.floor(thresholds, out=thresholds)
        thresholds *= steps[tables.splits["feature"]]
        return tables, learner.feature_importances_

    seeds = rng.integers(2**31, size=count).tolist()
    tables, importances = zip(*workers.map(grow_one, seeds), strict=True)
    summed = np.sum(importances, axis=0)
    trees = Trees.packed(int(class_count), len(features), tables)
    return Grown(trees, summed / (summed.sum() or 1), int(draw.quotas.sum()))


def _level_steps(features: np.ndarray) -> np.ndarray:
    """For each feature, a power of two that cuts its usual range into 128 to 256 levels.

    Random thresholds lose nothing by lying on such levels, and the kernel then needs no search.
    """
    some = features[:, :: features.shape[1] // 20_000 + 1]
    low, high = np.percentile(some, [1, 99], axis=1)
    spans = np.where(high > low, high - low, np.ptp(features, axis=1))
    spans = np.maximum(spans, np.maximum(np.abs(features).max(axis=1) * 1e-6, 1e-20))
    return np.exp2(np.floor(np.log2(spans / 128))).astype(np.float32)


class _Draw:
    """About `most` pixels for one tree, and how many each stands for. Small classes keep more."""

    def __init__(self, classes: np.ndarray, most: int) -> None:
        sizes = np.bincount(classes)
        shares = np.maximum(sizes * most // len(classes), most // len(sizes) // 4 + 1)
        self.quotas = np.minimum(sizes, shares)
        self._order = np.argsort(classes, kind="stable")
        slots = np.repeat(np.arange(len(sizes)), self.quotas)
        # Each slot draws from its own run of its class's pixels, so no pixel comes twice.
        size, quota, rank = sizes[slots], self.quotas[slots], ranks_in_class(slots)
        first = (sizes.cumsum() - sizes)[slots]
        self._starts, self._ends = first + rank * size // quota, first + (rank + 1) * size // quota

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self._order[rng.integers(self._starts, self._ends)], self._ends - self._starts


def _by_majority(tree: Any) -> SimpleNamespace:
    """A scikit-learn tree with one class a leaf, and without the splits that then change nothing."""
    winners, left, right = tree.value[:, 0].argmax(axis=1), tree.children_left, tree.children_right
    inner = left >= 0
    while (idle := inner & ~inner[left] & ~inner[right] & (winners[left] == winners[right])).any():
        inner[idle], winners[idle] = False, winners[left[idle]]
    return SimpleNamespace(
        children_left=np.where(inner, left, -1),
        children_right=right,
        feature=tree.feature,
        threshold=tree.threshold,
        value=(winners[:, None] == np.arange(tree.value.shape[2]))[:, None],
    )


def tables_of(tree: Any, classes: np.ndarray, class_count: int, most_shares: int) -> Tables:
    """A scikit-learn tree, whose outputs are `classes`. Past `most_shares`, its mixed leaves lose
    their smallest classes."""
    inner = tree.children_left >= 0
    values = tree.value[:, 0]
    node, position = np.nonzero((values > 0) & ~inner[:, None])
    share = values[node, position]
    if len(node) > most_shares:
        order = np.lexsort((-share, node))
        ranks = ranks_in_class(node[order])
        kept = np.sort(order[np.lexsort((-share[order], ranks > 0))[:most_shares]])
        node, position, share = node[kept], position[kept], share[kept]
    sizes = np.bincount(node, minlength=len(inner))
    mixed = sizes > 1
    numbers = np.empty(len(inner), np.int32)
    numbers[node] = -1 - classes[position]
    numbers[inner] = np.arange(inner.sum())
    numbers[mixed] = -1 - class_count - np.arange(mixed.sum())

    splits = np.empty(inner.sum(), SPLIT)
    splits["feature"] = tree.feature[inner]
    # Rounded down, a threshold parts float32 values exactly as it did in float64.
    exact = tree.threshold[inner]
    near = exact.astype(np.float32)
    splits["threshold"] = np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near)
    splits["children"] = numbers[np.stack([tree.children_left, tree.children_right], 1)[inner]]
    shares = np.empty(sizes[mixed].sum(), SHARE)
    shares["class"] = classes[position[mixed[node]]]
    shares["share"] = (share / np.bincount(node, share)[node])[mixed[node]]
    return Tables(np.array([(numbers[0], 1)], TREE), splits, sizes[mixed].astype(LEAF_SIZE), shares)
