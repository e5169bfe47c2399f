"""How well `change` maps the real floods and the real pairs, for tests and benchmarks alike."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import rsclust
from support.rasters import read

Mapper = Callable[[Path, Path], np.ndarray]


def flooded(before: Path, after: Path) -> np.ndarray:
    return np.asarray(rsclust.change(before, after, rsclust.Change(method="flood"))) == 2


def pooled_ious(folder: Path, mapper: Mapper = flooded) -> dict[str, float]:
    """Each chip is mapped by itself, and the pixels of each group of chips are pooled."""
    counts = []
    for path in sorted((folder / "labels").glob("*.tif")):
        truth = read(path)[0] == 2
        found = mapper(folder / "before" / path.name, folder / "after" / path.name)
        counts.append([(found & truth).sum(), (found | truth).sum(), truth.mean()])
    both, either, share = np.transpose(counts)
    groups = {
        "All": np.s_[:],
        "Under 10% flooded": share < 0.1,
        "Over a third": share > 1 / 3,
        "Odd chips": np.s_[::2],
        "Even chips": np.s_[1::2],
    }
    return {name: both[chips].sum() / either[chips].sum() for name, chips in groups.items()}
