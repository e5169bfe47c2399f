"""A flat binary file of one band. It is read here because GDAL cannot without a header."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.checks import require_length


class RawFile(Raster):
    """Values of the `stored` type and byte order, which follow `offset` other bytes."""

    count = 1

    def __init__(
        self,
        path: Path,
        grid: Grid,
        stored: np.dtype,
        offset: int = 0,
        sidecars: Sequence[str] = (),
    ) -> None:
        self.path = self.name = str(path)
        self.grid, self.block_shape, self.stored = grid, (1, grid.width), stored
        self.dtypes, self.nodata = (stored.name,), (None,)
        self._offset, self._sidecars = offset, sidecars
        expected = offset + grid.window.size * stored.itemsize
        require_length(path, expected)
        if (size := path.stat().st_size) > expected:
            raise InputError(
                f"{path} has {size:,} bytes, but {grid.height} x {grid.width} pixels need "
                f"{expected:,}; correct the size in config.txt or the header."
            )

    @property
    def files(self) -> list[str]:
        return [self.path, *self._sidecars]

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        rows = np.empty((1, window.height, self.grid.width), self.stored)
        with open(self.path, "rb") as file:
            file.seek(self._offset + window.top * self.grid.width * self.stored.itemsize)
            if file.readinto(rows.view(np.uint8).data) < rows.nbytes:
                raise InputError(f"{self.name} was cut short during the run; run again.")
        return rows[:, :, window.left : window.right].astype(self.dtypes[0], copy=False)
