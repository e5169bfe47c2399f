"""Halving a class map for an overview, since any averaging would invent classes."""

import numpy as np


def halved(codes: np.ndarray, nodata: float | None) -> np.ndarray:
    """The commonest class in each 2 x 2 pixels of whole numbers; nodata only where there is none."""
    height, width = codes.shape
    if height % 2 or width % 2:
        codes = np.pad(codes, ((0, height % 2), (0, width % 2)), "edge")
    a, b, c, d = (codes[row::2, column::2].copy() for row in (0, 1) for column in (0, 1))
    missing = nodata if nodata is None or nodata % 1 else int(nodata)
    has_a, has_b, has_c = (np.True_ if missing is None else x != missing for x in (a, b, c))
    pairs = (c, has_c & (c == d)), (b, has_b & ((b == c) | (b == d)))
    for candidate, wins in (c, has_c), (b, has_b), (a, has_a), *pairs:
        # On speckled maps this is several times as fast as `np.where`.
        d ^= (d ^ candidate) * wins
    return d
