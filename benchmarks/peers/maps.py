"""Editing and comparing class maps with SciPy and NumPy, as whole jobs from file to file."""

import argparse
from pathlib import Path

import numpy as np
import rasterio
from scipy import ndimage

from benchmarks.peers.files import write_map


def majority(codes: np.ndarray, side: int) -> np.ndarray:
    """One exact box count a class, all in uint8, with the tie rule of rsclust. Nodata is 0."""
    winners, most, ones = np.zeros_like(codes), np.zeros_like(codes), np.ones(side)
    for code in range(1, int(codes.max()) + 1):
        member = (codes == code).view(np.uint8)
        votes = ndimage.correlate1d(member, 2 * ones, axis=0, mode="constant")
        ndimage.correlate1d(votes, ones, axis=1, output=votes, mode="constant")
        votes += member
        np.putmask(winners, votes > most, code)
        np.maximum(most, votes, out=most)
    winners *= codes != 0
    return winners


def transitions(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A from-to map of up to 15 classes, whose matrix is printed. Nodata is 0."""
    count = int(max(before.max(), after.max()))
    codes = (before - 1) * np.uint8(count) + after
    codes *= (before != 0) & (after != 0)
    sizes = sum(np.bincount(row, minlength=count**2 + 1) for row in codes)
    print(np.reshape(sizes, -1)[1:].reshape(count, count))
    return codes


def read_map(path: Path) -> tuple[np.ndarray, dict]:
    with rasterio.open(path, num_threads="all_cpus") as file:
        return file.read(1), {
            key: file.profile[key] for key in ("width", "height", "crs", "transform")
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["majority", "transitions"])
    parser.add_argument("map", type=Path)
    parser.add_argument("after", type=Path, nargs="?")
    parser.add_argument("--side", type=int, default=5, choices=range(3, 12, 2))
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    codes, grid = read_map(args.map)
    if args.peer == "majority":
        write_map(args.output, majority(codes, args.side), grid)
    else:
        write_map(args.output, transitions(codes, read_map(args.after)[0]), grid)


if __name__ == "__main__":
    main()
