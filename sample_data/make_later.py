"""Simulate the ground of make_scene.py some years on, with patches of its forest cleared."""

from pathlib import Path

import numpy as np
from make_scene import BARE_SOIL, CROPLAND, FOREST, SUBPIXELS, observe, painted_ground, write

CLEARINGS = 14


def main():
    ground, rng = painted_ground(), np.random.default_rng(8)
    rows, columns = np.indices(ground.classes.shape)
    forest = ground.classes == FOREST
    for number, (row, column) in enumerate(rng.choice(np.argwhere(forest), CLEARINGS)):
        height, width = rng.integers(5, 14, 2) * SUBPIXELS
        patch = forest & (abs(rows - row) < height) & (abs(columns - column) < width)
        code = BARE_SOIL if number % 3 == 0 else CROPLAND
        like = tuple(rng.choice(np.argwhere(ground.classes == code)))
        ground.classes[patch], ground.spectra[patch] = code, ground.spectra[like]
    write(Path(__file__).parent, *observe(ground), ending="_later")


if __name__ == "__main__":
    main()
