"""Between a grid's pixels and places on the ground, however the grid is placed."""

import functools
from typing import Any

import numpy as np
import rasterio.warp
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from rsclust.core.errors import OptionError
from rsclust.core.grid import ControlPoint, Grid, Window
from rsclust.formats.raster.gdal import GDAL_ERRORS

WGS84 = "EPSG:4326"
_POINTS_AT_ONCE = 100_000
Coordinates = tuple[np.ndarray, np.ndarray]


def grid_of(dataset: Any) -> Grid:
    height, width = dataset.shape
    if not dataset.transform.is_identity and not dataset.transform.is_degenerate:
        crs = dataset.crs.to_wkt() if dataset.crs else None
        return Grid(height, width, tuple(dataset.transform)[:6], crs)
    points, crs = dataset.gcps
    if points:
        tied = tuple(ControlPoint(p.row, p.col, p.x, p.y, p.z or 0.0) for p in points)
        return Grid(height, width, crs=crs.to_wkt() if crs else None, control_points=tied)
    if rpcs := dataset.tags(ns="RPC"):
        return Grid(height, width, crs=parse_crs(WGS84).to_wkt(), rpcs=tuple(sorted(rpcs.items())))
    return Grid(height, width)


def placement(grid: Grid) -> dict[str, Any]:
    """The keywords that make rasterio write a file on this grid."""
    size = {"height": grid.height, "width": grid.width}
    if grid.rpcs:
        return {**size, "rpcs": dict(grid.rpcs)}
    crs = parse_crs(grid.crs) if grid.crs else None
    if grid.control_points:
        points = [GroundControlPoint(*point) for point in grid.control_points]
        return {**size, "gcps": points, "crs": crs or CRS()}
    return {**size, "transform": Affine(*grid.transform) if grid.transform else None, "crs": crs}


@functools.lru_cache(64)
def parse_crs(text: str) -> Any:
    return CRS.from_user_input(text)


@functools.lru_cache(64)
def same_crs(first: str | None, second: str | None) -> bool:
    if first == second or first is None or second is None:
        return first == second
    return bool(parse_crs(first) == parse_crs(second))


@functools.lru_cache(64)
def crs_name(crs: str | None) -> str:
    """Its authority code where the WKT ends in one, and otherwise its title."""
    if crs is None:
        return "no CRS"
    wkt = parse_crs(crs).to_wkt()
    words = wkt.split('"')
    return f"{words[-4]}:{words[-2]}" if wkt.endswith('"]]') and "AUTH" in words[-5] else words[1]


def short_crs(crs: str | None) -> str | None:
    """The CRS by its EPSG code where it has one, since WKT is long."""
    return name if (name := crs_name(crs)).startswith("EPSG:") else crs


def reproject(x: np.ndarray, y: np.ndarray, source: str | None, target: str | None) -> Coordinates:
    """Coordinates in another CRS, NaN where they have none. A missing CRS changes nothing."""
    if source is None or target is None or same_crs(source, target) or not x.size:
        return x, y
    if x.size > _POINTS_AT_ONCE:  # rasterio answers in lists, which take four times the memory.
        return _in_halves(x, y, source, target)
    try:
        moved = np.array(rasterio.warp.transform(parse_crs(source), parse_crs(target), x, y))
    except GDAL_ERRORS:
        # One point outside the projection fails them all, so halve until it stands alone.
        if x.size == 1:
            return np.full(1, np.nan), np.full(1, np.nan)
        return _in_halves(x, y, source, target)
    moved[:, ~np.isfinite(moved).all(axis=0)] = np.nan
    return moved[0], moved[1]


def _in_halves(x: np.ndarray, y: np.ndarray, source: str, target: str) -> Coordinates:
    halves = zip(np.array_split(x, 2), np.array_split(y, 2), strict=True)
    moved = np.hstack([reproject(*half, source, target) for half in halves])
    return moved[0], moved[1]


def in_degrees(crs: str | None) -> bool:
    return bool(crs and parse_crs(crs).is_geographic)


def wrapped(longitudes: np.ndarray, centre: float | np.ndarray) -> np.ndarray:
    """The same meridians, numbered within 180 degrees of `centre`."""
    return longitudes - 360 * np.round((longitudes - centre) / 360)


def locate(grid: Grid, x: np.ndarray, y: np.ndarray, crs: str | None) -> Coordinates:
    """Fractional rows and columns of coordinates in any CRS, however longitudes are numbered."""
    x, y = reproject(x, y, crs, grid.crs)
    if in_degrees(grid.crs):
        centre = to_ground(grid, np.array([grid.height / 2]), np.array([grid.width / 2]))[0]
        # Larger numbers are metres given by mistake, and must not land on the grid by chance.
        x = np.where(np.abs(x) <= 360, wrapped(x, centre), x)
    return to_pixels(grid, x, y)


def _transformer(grid: Grid) -> Any:
    if grid.rpcs:
        return RPCTransformer(RPC.from_gdal(dict(grid.rpcs)))
    return GCPTransformer([GroundControlPoint(*point) for point in grid.control_points])


def to_ground(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> Coordinates:
    """x and y in the grid's CRS. Pixel (0, 0) spans rows and columns 0 to 1."""
    if grid.control_points or grid.rpcs:
        with _transformer(grid) as transformer:
            x, y = transformer.xy(rows, columns, offset="ul")
        return np.asarray(x), np.asarray(y)
    a, b, c, d, e, f = grid.transform or (1, 0, 0, 0, 1, 0)
    return a * columns + b * rows + c, d * columns + e * rows + f


def to_pixels(grid: Grid, x: np.ndarray, y: np.ndarray) -> Coordinates:
    """Fractional rows and columns of coordinates in the grid's CRS."""
    if grid.control_points or grid.rpcs:
        with _transformer(grid) as transformer:
            rows, columns = transformer.rowcol(x, y, op=np.positive)
        return np.asarray(rows, float), np.asarray(columns, float)
    a, b, c, d, e, f = grid.transform or (1, 0, 0, 0, 1, 0)
    east, north, determinant = x - c, y - f, a * e - b * d
    return (a * north - d * east) / determinant, (e * east - b * north) / determinant


def between_grids(source: Grid, target: Grid, rows: np.ndarray, columns: np.ndarray) -> Coordinates:
    x, y = to_ground(source, rows, columns)
    # Grids in degrees keep their own numbering, or an outline would be torn apart.
    if source.crs and not in_degrees(source.crs):
        return locate(target, x, y, source.crs)
    return to_pixels(target, *reproject(x, y, source.crs, target.crs))


def subdivided(grid: Grid, rows: float, columns: float | None = None) -> Grid:
    """The same ground with each pixel cut into `rows` x `columns`; fractions merge pixels."""
    columns = columns or rows
    transform = None
    if grid.transform:
        a, b, c, d, e, f = grid.transform
        transform = a / columns, b / rows, c, d / columns, e / rows, f
    points = tuple(
        point._replace(row=point.row * rows, column=point.column * columns)
        for point in grid.control_points
    )
    height, width = int(grid.height * rows + 1e-6), int(grid.width * columns + 1e-6)
    return Grid(height, width, transform, grid.crs if transform or points else None, points)


def extent_text(x: np.ndarray, y: np.ndarray, crs: str | None) -> str:
    if not np.isfinite(x).any():
        return "no place"
    spans = [f"{np.nanmin(values):.8g} to {np.nanmax(values):.8g}" for values in (x, y)]
    return f"x {spans[0]}, y {spans[1]} in {crs_name(crs)}"


def grid_extent_text(grid: Grid) -> str:
    return extent_text(*to_ground(grid, *outline(grid.window)), grid.crs)


def user_crs(text: str | None, flag: str) -> str | None:
    try:
        return (
            None if text is None else parse_crs(f"EPSG:{text}" if text.isdigit() else text).to_wkt()
        )
    except (*GDAL_ERRORS, ValueError):
        raise OptionError(f"{flag} {text!r} is not a CRS; give one such as EPSG:32633.") from None


def outline(window: Window, steps: int = 16) -> Coordinates:
    """Rows and columns of points round a window's edge."""
    along = np.linspace(0, 1, steps, endpoint=False)
    down = np.concatenate([0 * along, along, 0 * along + 1, 1 - along])
    across = np.concatenate([along, 0 * along + 1, 1 - along, 0 * along])
    return window.top + down * window.height, window.left + across * window.width


def pixel_offset(grid: Grid, other: Grid) -> tuple[int, int] | None:
    """The row and column of `grid` at which `other` starts, if their pixels coincide."""
    if grid == other:
        return 0, 0
    if not (grid.transform and other.transform):
        alike = grid.window == other.window and not (grid.is_placed and other.is_placed)
        return (0, 0) if alike else None
    rows, columns = outline(other.window, 1)
    offsets = np.array(between_grids(other, grid, rows, columns)) - [rows, columns]
    whole = np.rint(offsets[:, :1])
    if not (np.abs(offsets - whole) < 0.05).all():
        return None
    return int(whole[0, 0]), int(whole[1, 0])
