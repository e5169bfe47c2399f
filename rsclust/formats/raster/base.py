"""What every holder of pixels offers, be it a file or an array, and the simplest of them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from rsclust.core.errors import BrokenFileError
from rsclust.core.grid import Grid, Window
from rsclust.formats.raster.checks import require_length


class Raster:
    """Bands on a grid, numbered from 1, that any thread may read. It pickles, and a read after
    `close` opens it again.

    `block_shape` is the piece that is decoded at once, and one such piece starts at `block_origin`.
    It is `compressed` if reading a pixel twice is costly, and `remote` if reads wait for a server.
    It `declares_gaps` if it has said what is missing by other means than `nodata` or a mask.
    `variable` is its name if it is one of several in a file, and `stem` what its file's name says.
    """

    path: str
    name: str
    grid: Grid
    count: int
    dtypes: tuple[str, ...]
    nodata: tuple[float | None, ...]
    block_shape: tuple[int, int]
    block_origin = (0, 0)
    compressed, remote, declares_gaps = False, False, False
    variable = stem = ""

    @property
    def files(self) -> list[str]:
        """The file and its sidecars."""
        return []

    @cached_property
    def own_tags(self) -> dict[str, str]:
        """The tags that rsclust gives its rasters."""
        return {}

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        """Bands (bands, rows, columns), in a type that holds them all."""
        raise NotImplementedError

    def masked_bands(self, numbers: Sequence[int]) -> list[int]:
        """Those of the bands whose mask says more than their nodata value or an alpha band does."""
        return []

    def read_mask(self, number: int, window: Window) -> np.ndarray:
        """Where one of the `masked_bands` is hidden."""
        raise NotImplementedError

    def is_wholly_masked(self, number: int) -> bool:
        """Only where that can be told without decoding anything."""
        return False

    def overview(self) -> "Raster | None":
        """The smallest stored overview that still shows the scene."""
        return None

    def pass_over(self, numbers: Sequence[int], window: Window) -> None:
        """Count a window as read, so that no decoded tile waits for it."""

    def keep_decoded(self, keep: bool) -> None:
        """Say whether the windows read from now on will be read again."""

    def release_handles(self, keep_light: bool = False) -> None:
        """Close the handles that no thread is using. With `keep_light`, one that holds no tile stays."""

    def close(self) -> None:
        self.release_handles()


class RawFile(Raster):
    """A flat binary file of one band, which GDAL cannot read without a header.

    Its values are of the `stored` type and byte order, and follow `offset` other bytes.
    """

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
            raise BrokenFileError(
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
                raise BrokenFileError(f"{self.name} was cut short during the run; run again.")
        return rows[:, :, window.left : window.right].astype(self.dtypes[0], copy=False)
