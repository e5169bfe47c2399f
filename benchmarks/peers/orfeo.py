"""Orfeo Toolbox's random forest, as a whole job from a scene and labels to a written map."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import rasterio
from rasterio.features import shapes

# Its defaults stop at a depth of 5. These are scikit-learn's, up to OpenCV's greatest depth.
FOREST = {"nbtrees": 100, "max": 25, "min": 1, "acc": 0}
TILED = "?&gdal:co:TILED=YES&gdal:co:COMPRESS=DEFLATE"


def run(application: str, options: dict[str, object], *more: str) -> None:
    words = [word for name, value in options.items() for word in (f"-{name}", str(value))]
    subprocess.run([f"otbcli_{application}", *words, *more], check=True)


def write_polygons(labels: Path, path: Path) -> None:
    """It trains only on vectors."""
    with rasterio.open(labels) as file:
        codes = file.read(1)
        features = [
            {"type": "Feature", "geometry": outline, "properties": {"code": int(code)}}
            for outline, code in shapes(codes, codes > 0, transform=file.transform)
        ]
        crs = {"type": "name", "properties": {"name": file.crs.to_string()}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["orfeo-forest"])
    parser.add_argument("scene", type=Path, help="a multiband file whose nodata is 0")
    parser.add_argument("--training", type=Path, required=True, help="classes from 1 on its grid")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        polygons, model = Path(folder, "labels.geojson"), Path(folder, "forest.txt")
        write_polygons(args.training, polygons)
        files = {"io.il": args.scene, "io.vd": polygons, "io.out": model}
        every_label = {"sample.vfn": "code", "sample.vtr": 0, "sample.bm": 0, "sample.mt": -1}
        forest = {f"classifier.rf.{name}": value for name, value in FOREST.items()}
        run("TrainImagesClassifier", {**files, **every_label, "classifier": "rf", **forest})
        files = {"in": args.scene, "mask": f"{args.scene}?&bands=1", "model": model}
        run("ImageClassifier", {**files, "out": f"{args.output}{TILED}"}, "uint8")


if __name__ == "__main__":
    main()
