"""Write districts.geojson: three made-up districts inside the ground of scene.tif."""

import json
from pathlib import Path

from rasterio.warp import transform_geom

# Corners in metres east and south of the scene's top left corner.
DISTRICTS = {
    "North": [(750, 100), (3900, 100), (3900, 1700), (2000, 2000), (450, 1500)],
    "Southwest": [(450, 1500), (2000, 2000), (1700, 3900), (100, 3900), (100, 3000)],
    "Southeast": [(2000, 2000), (3900, 1700), (3900, 3900), (1700, 3900)],
}


def feature(name, corners):
    ring = [(500_000 + east, 5_600_000 - south) for east, south in [corners[0], *corners[::-1]]]
    polygon = {"type": "Polygon", "coordinates": [ring]}
    geometry = transform_geom("EPSG:32633", "EPSG:4326", polygon, precision=6)
    return {"type": "Feature", "properties": {"name": name}, "geometry": geometry}


if __name__ == "__main__":
    features = [feature(*district) for district in DISTRICTS.items()]
    collection = json.dumps({"type": "FeatureCollection", "features": features})
    Path(__file__).with_name("districts.geojson").write_text(collection + "\n")
