"""Class areas by zone with exactextract, as a whole job from files to a CSV."""

import argparse
import csv
import json
from pathlib import Path

import rasterio
from exactextract import exact_extract


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("zones", type=Path, help="GeoJSON in the map's CRS, with a field `name`")
    parser.add_argument("--strategy", choices=["feature-sequential", "raster-sequential"])
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    zones = json.loads(args.zones.read_bytes())["features"]
    with rasterio.open(args.map) as raster, open(args.output, "w", newline="") as file:
        hectares, table = abs(raster.transform.determinant) / 1e4, csv.writer(file)
        table.writerow(["zone", "code", "area_ha", "share"])
        wanted = ["unique", "frac", "count"]
        for zone in exact_extract(
            raster, zones, wanted, include_cols="name", strategy=args.strategy
        ):
            found = zone["properties"]
            for code, share in zip(found["unique"], found["frac"], strict=True):
                table.writerow([found["name"], code, share * found["count"] * hectares, share])


if __name__ == "__main__":
    main()
