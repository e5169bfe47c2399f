"""An analyst's labels in the terms of a change map, and the area of change that they give.

Change is rare, so a large stratum shows only a few missed changes, and the usual symmetric interval
is then too short above. These intervals join each stratum's Wilson limits instead (Zou and Donner 2008).
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from msgspec import Struct

from rsclust.accuracy.stratified import Z95, Observations, Strata
from rsclust.core.legend import (
    CHANGE,
    NO_CHANGE,
    STABLE,
    TO,
    LabelClass,
    class_key,
    transition_name,
)

_PLAIN = {
    **dict.fromkeys([NO_CHANGE, "no-change", "nochange", "unchanged", "stable"], NO_CHANGE),
    **dict.fromkeys([CHANGE, "changed"], CHANGE),
}


class AreaEstimate(Struct, kw_only=True):
    """`low` and `high` bound the 95% interval. NaN stands for undefined."""

    name: str
    mapped_ha: float
    area_ha: float
    low_ha: float
    high_ha: float
    share: float
    low_share: float
    high_share: float


class ChangeEstimates(Struct):
    """Losses and gains are by class, and need labels that name the transitions."""

    total: AreaEstimate
    losses: list[AreaEstimate] = []
    gains: list[AreaEstimate] = []
    transitions: list[AreaEstimate] = []

    def titled(self) -> list[tuple[str, AreaEstimate]]:
        """All change, each class's loss and gain, and the transitions from the largest down."""
        return [
            ("All change", self.total),
            *((f"{entry.name} loss", entry) for entry in self.losses),
            *((f"{entry.name} gain", entry) for entry in self.gains),
            *((entry.name, entry) for entry in sorted(self.transitions, key=lambda e: -e.share)),
        ]


class Vocabulary:
    """What the names of a change map's classes, and of labels, mean."""

    def __init__(self, names: Mapping[int, str | None], unchanged: Collection[int]) -> None:
        self._names = {code: name or str(code) for code, name in names.items()}
        self._changed = {class_key(n): code not in unchanged for code, n in self._names.items()}
        stable = (name for code, name in self._names.items() if code in unchanged)
        covers = (name.removeprefix(STABLE) for name in stable if name.startswith(STABLE))
        self._covers = {class_key(cover): cover for cover in covers}

    def ends(self, name: str) -> tuple[str, str] | None:
        """The classes before and after. A class's own name may hold a "to"."""
        key, covers = class_key(re.sub(r"-*>|→", TO, name)), self._covers
        bare = key.removeprefix(STABLE).removesuffix(" unchanged")
        if cover := covers.get(key) or covers.get(bare):
            return cover, cover
        splits = [(key[: to.start()], key[to.end() :]) for to in re.finditer(TO, key)]
        if not splits:
            return (bare, bare) if bare != key else None
        before, after = max(splits, key=lambda pair: sum(end in covers for end in pair))
        return covers.get(before, before), covers.get(after, after)

    def is_change(self, name: str) -> bool | None:
        if (key := class_key(name)) in self._changed:
            return self._changed[key]
        if key in _PLAIN:
            return _PLAIN[key] == CHANGE
        return (ends := self.ends(name)) and ends[0] != ends[1]

    def _worded(self, label: LabelClass) -> str | None:
        if not label.name:
            return None if label.code is None else self._names.get(label.code)
        if (key := class_key(label.name)) in self._changed:
            return label.name
        if key in _PLAIN:
            return _PLAIN[key]
        if not (ends := self.ends(label.name)):
            return label.name
        if self._covers:
            return transition_name(*ends)
        return NO_CHANGE if ends[0] == ends[1] else CHANGE

    def terms(
        self, labels: Mapping[int, LabelClass], used: set[int], pixels: np.ndarray
    ) -> tuple[dict[int, str | None], dict[int, LabelClass]]:
        """The map's names and the labels, reworded so that they meet by name.

        Where labels say only "no change", all stable classes become that; where any says only
        "change", so do all transitions. Classes that are neither mapped nor labelled are dropped."""
        worded = {key: self._worded(labels[key]) for key in used}
        said = {class_key(name) for name in worded.values() if name}
        merged = {False: NO_CHANGE} if said & {NO_CHANGE, CHANGE} else {}
        merged |= {True: CHANGE} if CHANGE in said else {}

        def final(name: str) -> str:
            return name if (changed := self.is_change(name)) is None else merged.get(changed, name)

        def reworded(label: LabelClass, name: str | None) -> LabelClass:
            """A name that is understood goes without its code, which may be another map's."""
            understood = name and self.is_change(name := final(name)) is not None
            return LabelClass(None, name) if understood else label

        return (
            {c: final(n) for c, n in self._names.items() if pixels[c] or class_key(n) in said},
            {key: reworded(labels[key], name) for key, name in worded.items()},
        )


def change_estimates(
    vocabulary: Vocabulary,
    names: Sequence[str],
    seen: Observations,
    strata: Strata,
    mapped_ha: np.ndarray | None,
) -> ChangeEstimates:
    """`names` are those of the classes that `seen` numbers, and `mapped_ha` follows them."""
    counts = seen.table(seen.strata, seen.reference, (len(strata.pixels), len(names)))
    sizes = np.asarray(strata.pixels if strata.hectares is None else strata.hectares, float)
    points = np.maximum(strata.points, 1)
    assessed, hectares = sizes @ (counts.sum(axis=1) / points), np.nan
    if mapped_ha is not None and strata.hectares is not None:
        # A map that covers part of what was sampled has its own area.
        hectares = min(assessed, mapped_ha.sum())
    changes = [n for n, name in enumerate(names) if vocabulary.is_change(name)]
    shown = seen.table(seen.strata, seen.mapped, counts.shape)
    stable = (shown[:, changes].sum(axis=1) == 0) & (strata.points > 0)
    # Drawing without replacement leaves less to chance, and a stratum without labels is unknown.
    unseen = 1 - strata.points / np.maximum(strata.pixels, 1)
    unseen = np.where(strata.points > 0, unseen.clip(0), np.where(strata.pixels > 0, np.nan, 0))
    areas = counts * (weights := sizes / points)[:, None]
    if stable.any():
        # Stable strata are pooled, or each would add its own allowance for change that went unseen.
        # All their points count as the heaviest, which errs on the safe side (Fay and Feuer 1997).
        areas = np.vstack([areas[~stable], areas[stable].sum(axis=0)])
        sizes = np.append(sizes[~stable], sizes[stable].sum())
        points = np.append(points[~stable], sizes[-1] / weights[stable].max())
        unseen = np.append(unseen[~stable], unseen[stable].max())
    pull = Z95**2 * unseen / points

    def estimate(name: str, members: list[int]) -> AreaEstimate:
        rates = (areas[:, members].sum(axis=1) / np.where(sizes > 0, sizes, 1)).clip(0, 1)
        shift = (0.5 - rates) * pull / (1 + pull)
        reach = np.sqrt(pull * rates * (1 - rates) + pull**2 / 4) / (1 + pull)
        below, above = (np.linalg.norm(sizes * (reach + side * shift)) for side in (-1, 1))
        shares = ((sizes @ rates + np.array([0, -below, above])) / assessed).clip(0, 1)
        (share, low, high), (area, low_ha, high_ha) = shares.tolist(), (shares * hectares).tolist()
        mapped = np.nan if mapped_ha is None else float(mapped_ha[members].sum())
        return AreaEstimate(
            name=name, mapped_ha=mapped, area_ha=area, low_ha=low_ha, high_ha=high_ha,
            share=share, low_share=low, high_share=high,
        )  # fmt: skip

    found = ChangeEstimates(estimate(CHANGE, changes))
    ends = {n: pair for n in changes if (pair := vocabulary.ends(names[n]))}
    if len(ends) == len(changes):
        for side, estimates in enumerate((found.losses, found.gains)):
            groups = defaultdict(list)
            for n, pair in ends.items():
                groups[pair[side]].append(n)
            estimates += (estimate(cover, members) for cover, members in groups.items())
    if len(changes) > 1:
        found.transitions = [estimate(names[n], [n]) for n in changes]
    return found
