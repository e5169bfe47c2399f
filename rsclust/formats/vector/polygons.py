"""Polygons in a grid's pixel coordinates, and the pixels whose centres they hold."""

import functools
import os
import threading

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from rsclust.core.errors import LabelError, Note, warning
from rsclust.core.grid import Grid, Window
from rsclust.formats.crs import (
    WGS84,
    in_degrees,
    outline,
    parse_crs,
    reproject,
    same_crs,
    to_ground,
    to_pixels,
    user_crs,
    wrapped,
)
from rsclust.formats.vector.digests import files_of, fingerprint
from rsclust.formats.vector.layer import read_features
from rsclust.settings.reading import Area

_EQUAL_AREA = "+proj=cea +lat_ts=30 +datum=WGS84 +over"  # Runs on past 180 degrees.
_HALF_A_PIXEL = 0.501  # A line that runs between two rows of pixels holds both.
_rasterize_lock = threading.Lock()  # rasterize changes the process's warning filters.


def single_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The plain points, lines and polygons in the geometries, and which each came from."""
    parts, owners = shapely.get_parts(geometries, return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)
    filled = ~shapely.is_empty(parts)
    return parts[filled], owners[inner][filled]


def is_polygon(parts: np.ndarray) -> np.ndarray:
    return shapely.get_type_id(parts) == shapely.GeometryType.POLYGON


def is_line(parts: np.ndarray) -> np.ndarray:
    return shapely.get_dimensions(parts) == 1


def is_point(parts: np.ndarray) -> np.ndarray:
    return shapely.get_type_id(parts) == shapely.GeometryType.POINT


def coordinates(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y = shapely.get_coordinates(parts).T
    return x, y


def reprojected(
    polygons: np.ndarray, source: str | None, target: str | None, fine: bool = False
) -> np.ndarray:
    """`fine` cuts edges into lengths of about a kilometre, alike in polygons that share them."""
    if source is None or target is None or same_crs(source, target) or not len(polygons):
        return polygons
    # Long edges bend in another projection.
    pieces, shortest = (8192, 0.01 if in_degrees(source) else 1000) if fine else (64, 1e-9)
    dense = shapely.segmentize(polygons, np.maximum(shapely.length(polygons) / pieces, shortest))
    return shapely.transform(
        dense, lambda xy: _finite(reproject(xy[:, 0], xy[:, 1], source, target))
    )


def _finite(xy: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Vertices that a projection cannot hold go far away, since GEOS refuses NaN."""
    return np.nan_to_num(np.column_stack(xy), nan=1e12)


def _with_x(polygons: np.ndarray, x: np.ndarray) -> np.ndarray:
    return shapely.set_coordinates(polygons.copy(), np.column_stack([x, coordinates(polygons)[1]]))


def mended(polygons: np.ndarray) -> np.ndarray:
    """Polygons in degrees, of which one from 179 to -179 is two degrees wide and not 358."""
    west, _, east, _ = shapely.bounds(polygons).T
    wide, joined = np.flatnonzero((east - west > 270) & (east - west <= 360)), polygons.copy()
    for position in wide:
        x = wrapped(coordinates(polygons[position])[0], east[position])
        if 0 < np.ptp(x) < 90:
            joined[position] = _with_x(polygons[[position]], x)[0]
    return joined


def _turned_to(polygons: np.ndarray, longitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Polygons moved by whole turns to meet these longitudes, and which each came from."""
    polygons, turns = mended(polygons), np.array([-360, 0, 360])
    west, _, east, _ = shapely.bounds(polygons).T[..., None]
    meets = (west + turns < longitudes.max()) & (east + turns > longitudes.min())
    meets[:, 1] |= ~meets.any(axis=1)
    owners, chosen = np.nonzero(meets)
    copies = polygons[owners]
    shifts = np.repeat(turns[chosen], shapely.get_num_coordinates(copies))
    return _with_x(copies, coordinates(copies)[0] + shifts), owners


class PixelPolygons:
    """`owners` maps each polygon that lies near the grid to its position among those given.

    A line becomes a polygon one pixel wide.
    """

    def __init__(
        self, polygons: np.ndarray, crs: str | None, grid: Grid, fine: bool = False
    ) -> None:
        self.owners, lines = np.arange(len(polygons)), is_line(polygons)
        if crs and grid.crs and not same_crs(crs, grid.crs):
            # Far from its home a projection folds over, so only the neighbourhood is projected.
            around = outline(grid.window.grown(max(grid.window.shape) // 4 + 256))
            x, y = reproject(*to_ground(grid, *around), grid.crs, crs)
            if np.isfinite(x).all():
                if in_degrees(crs):
                    x = wrapped(x, x[0])
                    x = x if np.ptp(x) < 180 else np.array([-180, 180])
                    polygons, self.owners = _turned_to(polygons, x)
                near = shapely.box(x.min(), y.min(), x.max(), y.max())
                polygons, beyond = polygons.copy(), ~shapely.within(polygons, near)
                polygons[beyond] = shapely.intersection(shapely.make_valid(polygons[beyond]), near)
                polygons, owners = single_parts(polygons)
                alike = np.where(
                    lines[self.owners[owners]], is_line(polygons), is_polygon(polygons)
                )
                polygons, self.owners = polygons[alike], self.owners[owners[alike]]
        self.shapes = reprojected(polygons, crs, grid.crs, fine)
        if len(polygons) and in_degrees(grid.crs):
            self.shapes, owners = _turned_to(self.shapes, to_ground(grid, *outline(grid.window))[0])
            self.owners = self.owners[owners]
        if len(polygons):
            self.shapes = shapely.transform(
                self.shapes, lambda xy: _finite(to_pixels(grid, *xy.T)[::-1])
            )
            thin = lines[self.owners]
            self.shapes[thin] = shapely.buffer(self.shapes[thin], _HALF_A_PIXEL, quad_segs=2)
        self._tree = shapely.STRtree(self.shapes)
        self._drawn: dict[int, object] = {}

    def touching(self, window: Window) -> np.ndarray:
        box = shapely.box(window.left, window.top, window.right, window.bottom)
        return np.sort(self._tree.query(box, predicate="intersects"))

    def depths(self, chosen: np.ndarray) -> np.ndarray:
        """For each chosen polygon, how many larger ones hold all of it."""
        inner, outer = self._tree.query(self.shapes[chosen], predicate="within")
        larger = shapely.area(self.shapes[outer]) > 1.001 * shapely.area(self.shapes[chosen[inner]])
        return np.bincount(inner[larger], minlength=len(chosen))

    def extent(self) -> Window:
        left, top, right, bottom = shapely.total_bounds(self.shapes).clip(-1e9, 1e9)
        top, left = int(np.floor(top + 1e-6)), int(np.floor(left + 1e-6))
        return Window(
            top, left, int(np.ceil(bottom - 1e-6)) - top, int(np.ceil(right - 1e-6)) - left
        )

    def covers(self, window: Window) -> np.ndarray:
        near = self.touching(window)
        return self.burn(window, near) > 0 if len(near) else np.zeros(window.shape, bool)

    def burn(self, window: Window, chosen: np.ndarray) -> np.ndarray:
        """For each pixel, 1 + the last of the chosen polygons that holds its centre, or 0."""
        with _rasterize_lock:
            for position in set(chosen.tolist()) - self._drawn.keys():
                self._drawn[position] = self.shapes[position].__geo_interface__
            shapes = [(self._drawn[position], position + 1) for position in chosen.tolist()]
            corner = Affine.translation(window.left, window.top)
            return rasterize(shapes, window.shape, transform=corner, dtype="int32")


def hectares(polygons: np.ndarray, crs: str | None, grid: Grid, nominal: float | None) -> float:
    """The area of the polygons' union, on the same footing as the grid's cell areas."""
    polygons = mended(polygons) if in_degrees(crs or grid.crs) else polygons
    union = np.array([shapely.union_all(shapely.make_valid(polygons))])
    if nominal and grid.transform:
        a, b, _, d, e, _ = grid.transform
        return (
            float(shapely.area(reprojected(union, crs, grid.crs))[0]) / abs(a * e - b * d) * nominal
        )
    return float(ground_hectares(single_parts(union)[0], crs or grid.crs).sum())


def ground_hectares(polygons: np.ndarray, crs: str | None, fine: bool = False) -> np.ndarray:
    """Each polygon's area on the ellipsoid."""
    parts = mended(reprojected(polygons, crs, WGS84, fine))
    return shapely.area(reprojected(parts, WGS84, _EQUAL_AREA, fine)) / 1e4


def box(left: float, bottom: float, right: float, top: float) -> np.ndarray:
    """With vertices halfway, so that a wide box is not taken to cross the antimeridian."""
    x = [right, right, (left + right) / 2, left, left, (left + right) / 2]
    return np.array([shapely.Polygon(zip(x, [bottom, top, top, top, bottom, bottom], strict=True))])


def area_outline(
    area: Area, imagery_crs: str | None
) -> tuple[np.ndarray, str | None, list[Note], list[str]]:
    """The area's polygons, their CRS unless it is the imagery's, notes, and the files read."""
    crs, notes, files = user_crs(area.aoi_crs, "--aoi-crs"), [], []
    if isinstance(corners := area.aoi, tuple):
        shapes = box(*corners)
        in_degrees = max(map(abs, corners[::2])) <= 360 and max(map(abs, corners[1::2])) <= 90
        projected = imagery_crs and parse_crs(imagery_crs).is_projected
        if in_degrees and projected and not crs:
            crs, notes = (
                WGS84,
                [Note("The --aoi box was read as longitude and latitude.", "crs-assumed")],
            )
    else:
        # Fields are not used, and any bytes are valid Latin-1.
        features = read_features(str(corners), crs, "latin-1")
        crs, files = features.crs, features.files
        shapes = np.empty(0, object) if features.geometries is None else features.geometries
        shapes = single_parts(shapes)[0]
        shapes = shapes[is_polygon(shapes)]
        if not len(shapes):
            raise LabelError(f"{features.name} holds no polygon; give --aoi polygons or a box.")
    return shapes, crs, notes, files


def excluded_polygons(path: str) -> tuple[np.ndarray, str | None, list[Note]]:
    """The polygons of --exclude, their CRS unless it is the imagery's, and notes."""
    return _excluded_once(path, fingerprint(files_of(path), os.getcwd()))


@functools.lru_cache(2)
def _excluded_once(path: str, state: str) -> tuple[np.ndarray, str | None, list[Note]]:
    """Every tile of a batch asks for the same file. `state` tells when it has changed."""
    features = read_features(path, None, "latin-1")
    parts = np.empty(0, object) if features.geometries is None else features.geometries
    parts = single_parts(parts)[0]
    if not (areal := is_polygon(parts)).any():
        raise LabelError(f"{features.name} holds no polygon; give --exclude polygons.")
    doubt = (
        f"The points and lines of {features.name} cover no ground, so --exclude passes them over."
    )
    return parts[areal], features.crs, [] if areal.all() else [warning(doubt, "features-left-out")]


def simplified_vertices(polygons: list[bytes], tolerance: float) -> np.ndarray:
    """The x and y (2, vertices) that remain of polygons in WKB which cover an area.

    The area's own edge stays as it is. A border is simplified once for both sides, and crosses no
    other. The method is Visvalingam and Whyatt's: corners go whose triangles are under `tolerance`
    squared, and no vertex moves.
    """
    simple = shapely.coverage_simplify(
        shapely.from_wkb(polygons), tolerance, simplify_boundary=False
    )
    return shapely.get_coordinates(simple).T
