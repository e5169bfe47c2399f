"""A class map's regions as a GeoPackage, with rasterio, shapely and pyogrio."""

import argparse
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.features import shapes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    with rasterio.open(args.map, num_threads="all_cpus") as file:
        codes, crs = file.read(1), file.crs.to_wkt()
        regions = shapes(codes, codes != file.nodata, transform=file.transform)
    polygons, values = [], []
    for outline, code in regions:
        polygons.append(shapely.geometry.shape(outline))
        values.append(code)
    args.output.unlink(missing_ok=True)
    fields = [np.array(values, np.int32), shapely.area(polygons) / 1e4]
    pyogrio.raw.write(
        str(args.output), shapely.to_wkb(polygons), fields, ["code", "area_ha"], driver="GPKG",
        crs=crs, geometry_type="Polygon",
    )  # fmt: skip


if __name__ == "__main__":
    main()
