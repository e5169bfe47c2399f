"""Print the accuracy of `change` on real floods and on three real pairs, as Markdown.

RSCLUST_TEST_DATA names the folder that holds floods and change.
"""

import os
import warnings
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter
from sklearn.metrics import cohen_kappa_score
from support.floods import flooded, pooled_ious
from support.rasters import read

import rsclust
from rsclust.core.counting import otsu_threshold


def darker(before: Path, after: Path) -> np.ndarray:
    return np.asarray(rsclust.change(before, after, rsclust.Change(method="log-ratio"))) == 2


def dark_by_otsu(before: Path, after: Path) -> np.ndarray:
    means = uniform_filter(read(after)[0].astype(float), 5)
    return means < otsu_threshold(means)


def main() -> None:
    if not os.environ.get("RSCLUST_TEST_DATA"):
        raise SystemExit("Set RSCLUST_TEST_DATA to the folder that holds floods and change.")
    data = Path(os.environ["RSCLUST_TEST_DATA"])
    warnings.simplefilter("ignore")
    mappers = {"`flood`": flooded, "`log-ratio`": darker, "Otsu on the later date": dark_by_otsu}
    for number, (name, mapper) in enumerate(mappers.items()):
        ious = pooled_ious(data / "floods", mapper)
        if not number:
            print(f"| IoU | {' | '.join(ious)} |\n|---|{'--:|' * len(ious)}")
        print(f"| {name} | {' | '.join(f'{iou:.3f}' for iou in ious.values())} |")
    print("\n| Pair | Kappa | Mapped over labelled area |\n|---|--:|--:|")
    for folder in sorted((data / "change").iterdir()):
        labels = read(folder / "labels.tif")[0]
        codes = np.asarray(rsclust.change(folder / "before.tif", folder / "after.tif"))
        found, truth = codes[labels > 0] > 1, labels[labels > 0] == 2
        kappa = cohen_kappa_score(found, truth)
        print(f"| {folder.name} | {kappa:.3f} | {found.sum() / truth.sum():.2f} |")


if __name__ == "__main__":
    main()
