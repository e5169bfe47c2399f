"""Results as xarray DataArrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rsclust.core.grid import Grid
from rsclust.core.legend import Legend
from rsclust.formats.raster.class_names import colours_tag
from rsclust.readers.arrays import RasterArray
from rsclust.readers.coordinates import Axes


def data_array(
    pixels: Any,
    grid: Grid,
    axes: Axes,
    legend: Legend | None,
    tags: Mapping[str, str],
    names: Sequence[str] = (),
) -> Any:
    """Pixels on `grid`, laid out as the object with these `axes` is. rioxarray writes the
    attributes as tags, from which rsclust reads a map's classes."""
    import xarray

    coordinates = axes.coordinates(grid)
    about: dict[str, Any] = {key: text for key, text in tags.items() if "RSCLUST" in key}
    about |= colours_tag(legend)
    if (nodata := legend.nodata if legend else np.nan) is not None:
        about["_FillValue"] = pixels.dtype.type(nodata)
    if pixels.ndim == 3 and names:
        coordinates["band"], about["long_name"] = list(names), tuple(names)
    dims = ("band", *axes.dims)[-pixels.ndim :]
    result = xarray.DataArray(axes.turned(pixels), coordinates, dims, attrs=about)
    result.name = "class" if legend else None
    if grid.transform:
        result.encoding["grid_mapping"] = "spatial_ref"
    return result


def from_result(array: RasterArray, axes: Axes) -> Any:
    """What is no tag of a file goes into the `encoding`, which arithmetic drops."""
    assert array.grid
    result = data_array(np.asarray(array), array.grid, axes, array.legend, array.tags, array.names)
    for name in ("classes", "unmapped_ha", "accuracy", "notes"):
        result.encoding[name] = getattr(array, name)
    layers = getattr(array, "layers", {}).items()
    result.encoding["layers"] = {name: from_result(layer, axes) for name, layer in layers}
    return result
