"""Label files for tests, made from pixel positions on the grid of `rasters`."""

import csv
from pathlib import Path

import numpy as np
import pyogrio
import rasterio.warp
import shapely

from support.rasters import CRS, TRANSFORM


def cells(top, left, height, width, transform=TRANSFORM):
    """The polygon round these pixels."""
    corners = [(0, 0), (width, 0), (width, height), (0, height)]
    return shapely.Polygon([transform * (left + across, top + down) for across, down in corners])


def centres(rows, columns, transform=TRANSFORM):
    return transform * (np.asarray(columns) + 0.5, np.asarray(rows) + 0.5)


def moved(shapes, crs):
    return shapely.transform(
        shapes, lambda xy: np.array(rasterio.warp.transform(CRS, crs, *xy.T)).T
    )


def write_vector(path, shapes, crs=CRS, layer=None, **fields):
    columns = [np.array(v, object if isinstance(v[0], str) else None) for v in fields.values()]
    kind = shapes[0].geom_type if str(path).endswith(".shp") else "Unknown"
    wkb = shapely.to_wkb(np.array(shapes, object))
    pyogrio.raw.write(str(path), wkb, columns, [*fields], crs=crs, geometry_type=kind, layer=layer)
    return path


def write_csv(path, **columns):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def write_points(path, rows, columns, **fields):
    x, y = centres(rows, columns)
    return write_csv(path, x=x, y=y, **fields)


def read_csv(path):
    """Columns by heading."""
    with open(path, newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def pixels_of(sample):
    """Rows and columns of the points in a CSV's columns."""
    columns, rows = ~TRANSFORM * (np.array(sample["x"], float), np.array(sample["y"], float))
    return rows.astype(int), columns.astype(int)


def fill_in(path, truth):
    """Label a CSV sample from an array of classes."""
    sample = read_csv(path)
    return write_csv(path, **sample | {"reference": truth[pixels_of(sample)]})


def name_classes(path, names):
    """Give a raster category names by code, as GDAL stores them."""
    listed = "".join(
        f"<Category>{names.get(code, '')}</Category>" for code in range(max(names) + 1)
    )
    describe_band(path, f"<CategoryNames>{listed}</CategoryNames>")
    return path


def describe_band(path, xml):
    text = f'<PAMDataset><PAMRasterBand band="1">{xml}</PAMRasterBand></PAMDataset>'
    Path(f"{path}.aux.xml").write_text(text, encoding="utf-8")


def features_of(path):
    """The first layer's WKB and field values, as lists."""
    _, _, geometries, fields = pyogrio.raw.read(path, layer=0)
    return [column.tolist() for column in (geometries, *fields)]
