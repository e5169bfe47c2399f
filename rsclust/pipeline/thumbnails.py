"""Small copies of a scene, gathered from its blocks as they pass."""

import numpy as np

from rsclust.core.grid import Grid, Window


class Thumbnail:
    """Every n-th pixel each way, at most about `pixels` of them. Threads may add at once."""

    def __init__(self, grid: Grid, pixels: int, planes: int, dtype: str, fill: float) -> None:
        self.step = max(1, int(np.ceil(np.sqrt(grid.window.size / pixels))))
        shape = (planes, -(-grid.height // self.step), -(-grid.width // self.step))
        self.values = np.full(shape, fill, dtype)

    def add(self, window: Window, planes: np.ndarray, chosen: list[int] | None = None) -> None:
        """Take this thumbnail's pixels from `planes` (planes, rows, columns), or the chosen ones."""
        step = self.step
        picked = planes[:, -window.top % step :: step, -window.left % step :: step]
        top, left = -(-window.top // step), -(-window.left // step)
        rows, columns = slice(top, top + picked.shape[1]), slice(left, left + picked.shape[2])
        self.values[:, rows, columns] = picked[chosen] if chosen else picked[: len(self.values)]
