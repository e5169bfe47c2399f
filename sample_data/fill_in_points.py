"""Stand in for the analyst: label a GeoPackage from `--suggest` or `sample` from the simulated truth."""

import sys
from pathlib import Path

import numpy as np
import shapely
from label_points import true_classes
from pyogrio import raw


def main(path):
    layer, _, geometry, columns = raw.read(path)
    points = [{"x": point.x, "y": point.y} for point in shapely.from_wkb(geometry)]
    fields = dict(zip(layer["fields"], columns, strict=True))
    empty = "reference" if "reference" in fields else "class"
    fields[empty] = np.array(true_classes("truth.tif", points), object)
    path.unlink()
    raw.write(
        path, geometry, list(fields.values()), list(fields), crs=layer["crs"], geometry_type="Point"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
