"""Simulated full-size scenes for timing, made once and kept in a work folder.

Each pixel mixes a few pure spectra in shares that vary at every scale down to the pixel, so the
spectra form one continuous cloud. Clean, separate clusters would converge in a few passes and
give a map that costs nothing to compress, which real imagery never does. The standard scene is
`scene` with its defaults.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.transform import from_origin
from rasterio.windows import Window

DEFAULT_WORK = Path(tempfile.gettempdir()) / "rsclust-benchmarks"
BLOCK = 512
TILES = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK}
DEFLATE_TILES = {**TILES, "compress": "deflate", "predictor": 2}
LAYOUTS = {
    "tiled": DEFLATE_TILES,
    "striped": {"compress": "lzw"},
    "raw": TILES,
    "lzw": {**DEFLATE_TILES, "compress": "lzw"},
    "zstd": {**DEFLATE_TILES, "compress": "zstd"},
    "bands": DEFLATE_TILES,
}
JPEG_TILES = {**TILES, "compress": "jpeg", "photometric": "ycbcr"}
# Stored units in one unit of reflectance, and the largest value stored.
UNITS = {"uint8": (500, 255), "uint16": (30_000, 65_535), "float32": (1, 2)}

# Reflectance from blue to short-wave infrared, and how common each cover is (a log weight).
COVERS = np.array(
    [
        [0.088, 0.064, 0.050, 0.025, 0.020, 0.016, -2.0],  # water
        [0.090, 0.070, 0.060, 0.085, 0.085, 0.048, 0.6],  # conifer
        [0.096, 0.078, 0.076, 0.090, 0.130, 0.074, 0.5],  # broadleaf
        [0.104, 0.094, 0.080, 0.150, 0.135, 0.070, -0.3],  # grass
        [0.128, 0.120, 0.150, 0.105, 0.215, 0.155, -0.6],  # soil
        [0.200, 0.185, 0.205, 0.100, 0.170, 0.160, -1.2],  # built-up
    ],
    "float32",
)
# A cover is not one spectrum. Each row is a typical departure, which varies across the ground.
VARIATIONS = np.diag([0.003, 0.002, 0.005, 0.012, 0.012, 0.007])
SENSOR_NOISE = 0.0009
# The cover pattern repeats. A prime period keeps any two blocks from being alike.
PERIOD = 1531


def textures(rng: np.random.Generator, count: int) -> np.ndarray:
    """Power-law noise of unit variance, (count, PERIOD, PERIOD), that wraps round."""
    frequency = np.hypot(np.fft.fftfreq(PERIOD)[:, None], np.fft.rfftfreq(PERIOD))
    white = rng.standard_normal((count, PERIOD, PERIOD), dtype="float32")
    fields = np.fft.irfft2(np.fft.rfft2(white) / (frequency + 0.01) ** 1.42, white.shape[1:])
    return (fields / fields.std()).astype("float32")


def cover_shares(rng: np.random.Generator) -> np.ndarray:
    """Shares of each cover, (covers, PERIOD, PERIOD)."""
    weights = np.exp(2.0 * textures(rng, len(COVERS)) + COVERS[:, -1, None, None])
    return weights / weights.sum(axis=0)


def simulated_blocks(size: int, bands: int, dtype: str) -> Iterator[tuple[Window, np.ndarray]]:
    rng = np.random.default_rng(0)
    shares = np.concatenate([cover_shares(rng), textures(rng, len(VARIATIONS))])
    known = np.linspace(0, 1, COVERS.shape[1] - 1)
    parts = [*COVERS[:, :-1], *VARIATIONS]
    spectra = [np.interp(np.linspace(0, 1, bands), known, part) for part in parts]
    mixing = np.array(spectra, "float32").T
    unit, largest = UNITS[dtype]
    for top in range(0, size, BLOCK):
        for left in range(0, size, BLOCK):
            rows, columns = np.ogrid[top : min(top + BLOCK, size), left : min(left + BLOCK, size)]
            position = (columns + 1j * rows) / size - (0.5 + 0.5j)
            pixels = np.tensordot(mixing, shares[:, rows % PERIOD, columns % PERIOD], axes=1)
            pixels *= 1 + 0.05 * np.sin(8 * position.real + 5 * position.imag)
            pixels += SENSOR_NOISE * rng.standard_normal(pixels.shape, dtype="float32")
            pixels = np.clip(pixels * unit, unit / 500, largest).astype(dtype)
            # The footprint is a square turned by 12 degrees, as a polar orbit leaves it.
            turned = position * np.exp(1j * np.radians(12))
            pixels[:, np.maximum(abs(turned.real), abs(turned.imag)) > 0.43] = 0
            yield Window(left, top, columns.size, rows.size), pixels


def scene(
    work: Path, size: int = 7800, bands: int = 6, dtype: str = "uint16", layout: str = "tiled"
) -> list[Path]:
    """The files of a simulated scene: one, or one a band. Every layout holds the same pixels."""
    folder = work / f"{size}x{bands}-{dtype}-{layout}"
    names = [f"B{band + 1:03}.tif" for band in range(bands)] if layout == "bands" else ["scene.tif"]
    if not folder.exists():
        unfinished = folder.with_suffix(".part")
        unfinished.mkdir(parents=True, exist_ok=True)
        profile = {
            "driver": "GTiff",
            "width": size,
            "height": size,
            "count": bands // len(names),
            "dtype": dtype,
            "nodata": 0,
            "crs": "EPSG:32633",
            "transform": from_origin(380_000, 5_700_000, 30, 30),
            "bigtiff": "if_safer",
            **LAYOUTS[layout],
        }
        with ExitStack() as stack:
            files = [
                stack.enter_context(rasterio.open(unfinished / n, "w", **profile)) for n in names
            ]
            for window, pixels in simulated_blocks(size, bands, dtype):
                for file, part in zip(files, np.split(pixels, len(files)), strict=True):
                    file.write(part, window=window)
        unfinished.rename(folder)
    return [folder / name for name in names]


def derived_folder(work: Path, source: Path) -> Path:
    """Where copies of `source` go. Another file of the same name gets another folder."""
    folder = work / f"from-{source.stem}-{source.stat().st_mtime_ns}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def stored_as(work: Path, source: Path, layout: str) -> Path:
    """A copy in one of the layouts or, of a colour photo, in `jpeg`. It is made once."""
    path = derived_folder(work, source) / f"{layout}.tif"
    if not path.exists():
        unfinished = path.with_suffix(".part")
        options = JPEG_TILES if layout == "jpeg" else LAYOUTS[layout]
        rasterio.shutil.copy(source, unfinished, driver="GTiff", bigtiff="if_safer", **options)
        unfinished.rename(path)
    return path


def mosaic(work: Path, source: Path, across: int = 5, down: int = 2) -> Path:
    """A VRT of copies of `source`, with odd gaps so that no copy starts on a block boundary."""
    folder = derived_folder(work, source)
    with rasterio.open(source) as copy:
        width, height, profile = copy.width, copy.height, copy.profile
    gap = 37

    def add(parent: ElementTree.Element, tag: str, text: object = "", **attributes: object):
        element = ElementTree.SubElement(parent, tag, {k: str(v) for k, v in attributes.items()})
        element.text = str(text)
        return element

    root = ElementTree.Element(
        "VRTDataset",
        rasterXSize=str(across * (width + gap)),
        rasterYSize=str(down * (height + gap)),
    )
    add(root, "SRS", profile["crs"] or "")
    add(root, "GeoTransform", ", ".join(map(str, profile["transform"].to_gdal())))
    data_type = typename_fwd[dtype_rev[profile["dtype"]]]
    for number in range(1, profile["count"] + 1):
        band = add(root, "VRTRasterBand", dataType=data_type, band=number)
        add(band, "NoDataValue", profile["nodata"] or 0)
        for row, column in np.ndindex(down, across):
            # Under one name the copies would share GDAL's cached blocks, as real scenes cannot.
            link = folder / f"copy-{row}-{column}{source.suffix}"
            link.unlink(missing_ok=True)
            link.symlink_to(source.resolve())
            left, top = gap + column * (width + gap), gap + row * (height + gap)
            piece = add(band, "SimpleSource")
            add(piece, "SourceFilename", link.name, relativeToVRT=1)
            add(piece, "SourceBand", number)
            add(piece, "SrcRect", xOff=0, yOff=0, xSize=width, ySize=height)
            add(piece, "DstRect", xOff=left, yOff=top, xSize=width, ySize=height)
    path = folder / f"mosaic-{across}x{down}.vrt"
    ElementTree.ElementTree(root).write(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate a scene and print its files.")
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK)
    parser.add_argument("--size", type=int, default=7800)
    parser.add_argument("--bands", type=int, default=6, choices=range(1, 201), metavar="1..200")
    parser.add_argument("--dtype", choices=UNITS, default="uint16")
    parser.add_argument("--layout", choices=LAYOUTS, default="tiled")
    parser.add_argument("--mosaic", action="store_true", help="ten copies, as a VRT a file")
    args = parser.parse_args()
    for path in scene(args.work, args.size, args.bands, args.dtype, args.layout):
        print(mosaic(args.work, path) if args.mosaic else path)


if __name__ == "__main__":
    main()
