"""Print the overlap (IoU) of mapped burns with fire perimeters, as Markdown.

Each folder of the data set `fires` holds before.tif and after.tif, with Sentinel-2's B2, B3, B4, B8
and B12, and labels.tif, which is 2 inside the perimeter.
"""

from pathlib import Path

import numpy as np
from support.datasets import DATASETS
from support.rasters import read

import rsclust


def burn_maps(before: Path, after: Path) -> dict[str, np.ndarray]:
    nir, swir2 = np.stack([read(before)[3:], read(after)[3:]], axis=1)
    with np.errstate(invalid="ignore"):
        earlier, later = (nir - swir2) / (nir + swir2)
    return {
        "`--index nbr`": rsclust.change(before, after, rsclust.Change(index="nbr")) == 2,
        "dNBR over 0.1": earlier - later > 0.1,
    }


def main() -> None:
    scores: dict[str, dict[str, float]] = {}
    for labels in DATASETS["fires"].inputs:
        fire, truth = labels.parent, read(labels)[0] == 2
        for method, burnt in burn_maps(fire / "before.tif", fire / "after.tif").items():
            iou = np.count_nonzero(burnt & truth) / np.count_nonzero(burnt | truth)
            scores.setdefault(method, {})[fire.name] = iou
    fires = next(iter(scores.values()))
    print(f"| IoU | {' | '.join(fires)} | Mean |\n|---|{'--:|' * (len(fires) + 1)}")
    for method, by_fire in scores.items():
        row = [*by_fire.values(), np.mean([*by_fire.values()])]
        print(f"| {method} | {' | '.join(f'{iou:.2f}' for iou in row)} |")


if __name__ == "__main__":
    main()
