"""Between the coordinates of an xarray object and a grid."""

from typing import Any, NamedTuple

import numpy as np

from rsclust.core.errors import Note, UnsuitableError, warning
from rsclust.core.grid import Grid, Transform
from rsclust.formats.crs import WGS84, pixel_offset, user_crs

_AXES = (("y", "x"), ("latitude", "longitude"), ("lat", "lon"), ("northing", "easting"))
_IDENTITY = (1, 0, 0, 0, 1, 0)
# In pixels. Coordinates may have been rounded or stored as float32.
_SLACK = 0.05
Centres = dict[str, np.ndarray]


class Axes(NamedTuple):
    """The names of the `dims` down and across, the `steps` (1 or -1) that turn them the way of
    `grid`, and the pixel `centres` along each in that order, where the object gives them."""

    dims: tuple[str, str]
    steps: tuple[int, int]
    grid: Grid
    centres: Centres
    notes: list[Note]

    def turned(self, pixels: Any) -> Any:
        """Pixels (..., rows, columns) the way of the grid, or back."""
        return pixels if self.steps == (1, 1) else pixels[..., :: self.steps[0], :: self.steps[1]]

    def coordinates(self, grid: Grid) -> dict[str, Any]:
        """The coordinates of a result. On the object's pixels they are its own, so the two align."""
        offset, made = pixel_offset(self.grid, grid), dict[str, Any]()
        a, b, c, d, e, f = grid.transform or _IDENTITY
        lines = zip(self.dims, grid.window.shape, (f, c), (e, a), offset or (-1, -1), strict=True)
        for (dim, size, edge, step, start), way, axis in zip(lines, self.steps, "YX", strict=True):
            values = self.centres.get(dim, np.empty(0))[start : start + size]
            if (start < 0 or len(values) < size) and grid.transform and not (b or d):
                values = edge + step * (np.arange(size) + 0.5)
            if len(values) == size:
                made[dim] = dim, values[::way], {"axis": axis}
        if self.steps[0] < 0:
            e, f = -e, f + e * grid.height
        if self.steps[1] < 0:
            a, c = -a, c + a * grid.width
        about = {"crs_wkt": grid.crs, "spatial_ref": grid.crs} if grid.crs else {}
        about["GeoTransform"] = " ".join(repr(float(n)) for n in (c, a, b, f, d, e))
        return made | ({"spatial_ref": ((), 0, about)} if grid.transform else {})


def spatial_dims(data: Any, name: str) -> tuple[str, str]:
    lower = {str(dim).lower(): dim for dim in data.dims}
    for down, across in _AXES:
        if down in lower and across in lower:
            return lower[down], lower[across]
    marked = {data[dim].attrs.get("axis"): dim for dim in data.dims}
    if "Y" in marked and "X" in marked:
        return marked["Y"], marked["X"]
    raise UnsuitableError(
        f"{name} has the dimensions {', '.join(map(str, data.dims)) or 'none'}; rename its rows "
        "and columns to y and x."
    )


def axes_of(data: Any, variable: Any, name: str) -> Axes:
    """`variable` is the DataArray `data` itself, or a band of that Dataset."""
    dims = spatial_dims(data, name)
    about = _attributes(data, variable)
    crs = _crs(about, data)
    stored, notes, steps = _stored_transform(about), list[Note](), (1, 1)
    centres = {dim: np.asarray(data[dim]) for dim in dims if dim in data.coords}
    if len(centres) == 2:
        # stackstac gives each pixel's corner unless told otherwise, and its `epsg` outlasts attributes.
        corners = "spec" in about or "epsg" in data.coords
        if corners and not stored:
            stored, notes = _lost_transform(centres[dims[0]], centres[dims[1]], name)
        stored, steps, centres = _placed(centres, stored, corners, bool(crs), name)
    elif stored and {"xc", "yc"} <= set(data.coords):
        stored = _rotated(data, dims, stored)
    elif stored:
        said = f"{name} has no coordinates, so its stored transform places it."
        notes.append(Note(said, "position-assumed"))
    if not crs and stored and str(dims[0]).lower().startswith("lat"):
        crs = WGS84
        said = f"{name} has no CRS, so its degrees were taken as WGS 84."
        notes.append(Note(said, "crs-assumed"))
    position = () if stored in (None, _IDENTITY) else (stored, user_crs(crs, f"{name}'s CRS"))
    return Axes(
        dims, steps, Grid(data.sizes[dims[0]], data.sizes[dims[1]], *position), centres, notes
    )


def _attributes(data: Any, variable: Any) -> dict[str, Any]:
    named = variable.encoding.get("grid_mapping") or variable.attrs.get("grid_mapping")
    known = data.variables if hasattr(data, "data_vars") else data.coords
    mappings = (known[key].attrs for key in (named, "spatial_ref", "crs") if key in known)
    return {**data.attrs, **variable.attrs, **next(mappings, {})}


def _placed(
    centres: Centres, stored: Transform | None, corners: bool, has_crs: bool, name: str
) -> tuple[Transform | None, tuple[int, int], Centres]:
    """The transform that coordinates give, and the steps and centres of their `Axes`."""
    (y, ys), (x, xs) = centres.items()
    a, _, c, _, e, f = stored or (None,) * 6
    top, height, down = _line(ys, y, f, e, -1, corners, name)
    left, width, across = _line(xs, x, c, a, 1, corners, name)
    counted = stored or {ys[0], xs[0]} <= {0, 0.5}
    unit = stored in (None, _IDENTITY) and abs(width) == abs(height) == 1
    if unit and counted and x == "x" and not has_crs:  # Pixel numbers are no place.
        return None, (1, 1), centres
    # A result has centres, as rioxarray takes them to be, and so cannot keep corners.
    are_corners = abs((xs[::across][0] - left) / width) < _SLACK
    turned = {} if are_corners else {y: ys[::down], x: xs[::across]}
    return (width, 0.0, left, 0.0, height, top), (down, across), turned


def _lost_transform(
    ys: np.ndarray, xs: np.ndarray, name: str
) -> tuple[Transform | None, list[Note]]:
    """stackstac puts the edges of pixels on multiples of their size, which tells corners from centres."""
    if min(len(ys), len(xs)) > 1:
        height, width = (float(line[-1] - line[0]) / (len(line) - 1) for line in (ys, xs))
        positions = np.array([ys[0] / height, xs[0] / width])
        if (np.abs(positions - positions.round()) < _SLACK).all():
            note = (
                f"{name} has lost stackstac's transform, and its coordinates were taken as corners."
            )
            return (width, 0, float(xs[0]), 0, -abs(height), float(ys.max())), [
                Note(note, "position-assumed")
            ]
    doubt = (
        f"{name} has lost stackstac's transform, so the map may lie half a pixel to the north-west; "
        "keep its attributes with keep_attrs=True."
    )
    return None, [warning(doubt, "position-assumed")]


def _crs(about: dict[str, Any], data: Any) -> str | None:
    if stated := next((about[k] for k in ("crs_wkt", "spatial_ref", "crs") if about.get(k)), None):
        return str(stated).removeprefix("+init=")
    return f"EPSG:{data.epsg.item()}" if "epsg" in data.coords else None


def _stored_transform(about: dict[str, Any]) -> Any:
    if "GeoTransform" in about:
        c, a, b, f, d, e = map(float, about["GeoTransform"].split())
        return a, b, c, d, e, f
    return tuple(map(float, tuple(about["transform"])[:6])) if "transform" in about else None


def _line(
    line: np.ndarray, dim: str, edge: Any, size: Any, usual: int, corners: bool, name: str
) -> tuple[float, float, int]:
    """An axis's first edge and pixel size, and the step that turns it as its file was or the
    `usual` way. Any stored `edge` and `size` go stale in a slice, and only undo rounding."""
    if line.dtype.kind not in "iuf" or not (len(line) > 1 or size):
        raise UnsuitableError(
            f"{name} tells no pixel size along {dim}; give it numeric coordinates."
        )
    values, count = line.astype(float), len(line)
    step = (values[-1] - values[0]) / (count - 1) if count > 1 else size
    slack = max(_SLACK * abs(step), float(np.spacing(np.abs(line).max())))
    if not (step and (np.abs(values - values[0] - step * np.arange(count)) <= slack).all()):
        raise UnsuitableError(f"{name} is unevenly spaced along {dim}; put it on a regular grid.")
    way = 1 if step * (size or usual) > 0 else -1
    first, step = values[::way][0], step * way
    if size:
        position = (first - edge) / size
        if corners and abs(position - round(position)) < _SLACK:
            first, position = first + size / 2, position + 0.5
        on_lattice = abs(position - 0.5 - round(position - 0.5)) * abs(size) <= slack / 10
        if on_lattice and abs(step - size) * count <= slack:
            return edge + size * round(position - 0.5), size, way
    return float(first - step / 2), float(step), way


def _rotated(data: Any, dims: tuple[str, str], stored: Transform) -> Transform:
    """rioxarray gives a rotated raster's centres as `xc` and `yc`."""
    found: list[float] = []
    for key, (across, down, _) in ("xc", stored[:3]), ("yc", stored[3:]):
        corner = np.asarray(data[key].transpose(*dims)[:2, :2])
        across = corner[0, 1] - corner[0, 0] if corner.shape[1] > 1 else across
        down = corner[1, 0] - corner[0, 0] if corner.shape[0] > 1 else down
        found += across, down, corner[0, 0] - (across + down) / 2
    a, b, c, d, e, f = map(float, found)
    return stored if np.allclose(found, stored, 0, 1e-4 * np.hypot(a, d)) else (a, b, c, d, e, f)
