"""Write series/: two simulated seasons of fields under clouds, with labelled points."""

import csv
import datetime
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from scipy import ndimage

FOLDER = Path(__file__).parent / "series"
FIELD, FIELDS = 8, 8
SIDE = FIELD * FIELDS
GRID = {"crs": "EPSG:32633", "transform": from_origin(500_000, 5_600_000, 10, 10)}
# The day of the year on which each crop is greenest, and for how many days it stays so.
CROPS = {"wheat": (140, 35), "maize": (215, 35), "beet": (225, 60), "grass": (180, 150)}
SOIL, LEAF = np.array([1800, 2400]), np.array([400, 4600])  # Red and near infrared.


def season(year: int, first_day: int, rng: np.random.Generator) -> np.ndarray:
    """Write a file for every 18th day from April to October, and give each pixel's crop."""
    crops = rng.permutation(np.arange(FIELDS**2) % len(CROPS)).reshape(FIELDS, FIELDS)
    peak, length = np.array(list(CROPS.values()))[crops].transpose(2, 0, 1)
    peak = peak + rng.normal(0, 5, peak.shape)
    (FOLDER / str(year)).mkdir(parents=True, exist_ok=True)
    for number, day in enumerate(range(first_day, 300, 18)):
        green = np.kron(np.exp(-(((day - peak) / length) ** 2)), np.ones((FIELD, FIELD)))
        pixels = SOIL[:, None, None] + (LEAF - SOIL)[:, None, None] * green
        pixels = (pixels + rng.normal(0, 150, pixels.shape)).round(-2).clip(100)
        sky = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), 6)
        pixels[:, sky <= np.quantile(sky, 1 if number == 3 else rng.uniform(0, 0.5))] = 0
        date = datetime.date(year, 1, 1) + datetime.timedelta(day - 1)
        profile = {"count": 2, "dtype": "uint16", "nodata": 0, "compress": "deflate", **GRID}
        with rasterio.open(
            FOLDER / f"{year}/{date}.tif", "w", "GTiff", SIDE, SIDE, **profile
        ) as file:
            file.write(pixels.astype("uint16"))
            file.descriptions, file.scales = ("red", "nir"), (1e-4, 1e-4)
    return np.kron(crops, np.ones((FIELD, FIELD), int))


def write_points(name: str, crops: np.ndarray, count: int, rng: np.random.Generator) -> None:
    with open(FOLDER / name, "w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["x", "y", "class"])
        for row, column in zip(*np.divmod(rng.choice(SIDE**2, count, False), SIDE), strict=True):
            x, y = GRID["transform"] * (column + 0.5, row + 0.5)
            table.writerow([x, y, list(CROPS)[crops[row, column]]])


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    write_points("training_2023.csv", season(2023, 95, generator), 120, generator)
    write_points("reference_2024.csv", season(2024, 101, generator), 200, generator)
