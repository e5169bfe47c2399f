"""Stand in for the analyst: fill in a CSV sample of a change map from the simulated truth."""

import csv
import sys
from pathlib import Path

import rasterio

NAMES = ["", "water", "forest", "grassland", "cropland", "bare soil", "built-up"]


def true_classes(name, points):
    with rasterio.open(Path(__file__).with_name(name)) as truth:
        codes = truth.read(1)
        return [NAMES[codes[truth.index(float(p["x"]), float(p["y"]))]] for p in points]


def main(path):
    points = list(csv.DictReader(path.read_text().splitlines()))
    dates = (true_classes(name, points) for name in ("truth.tif", "truth_later.tif"))
    for point, before, after in zip(points, *dates, strict=True):
        point["reference"] = "no change" if before == after else f"{before} to {after}"
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, list(points[0]))
        table.writeheader()
        table.writerows(points)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
