"""The satellite product jobs, on simulated products with the providers' file layouts."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.transform import from_origin
from rasterio.windows import Window

from benchmarks.speed import scenes
from benchmarks.speed.bench import CLASSES, Bench, peer_module
from benchmarks.speed.timing import Command

LANDSAT = "LC09_L2SP_192025_20230615_20230617_02_T1"
SENTINEL2 = "S2B_MSIL2A_20230615T100029_N0509_R122_T33UVS_20230615T130000.SAFE"
# Pixel size in metres, by band.
SENTINEL2_BANDS = {
    "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20, "B08": 10, "B8A": 20,
    "B11": 20, "B12": 20,
}  # fmt: skip
JPEG2000_TILES = {10: 1024, 20: 640, 60: 192}
# Layers of cloud: the widest's size in km, the share covered so far, and the pull to one side.
SKIES = {"clear": [], "clouded": [(100, 0.4, 0), (2, 0.5, 0)], "front": [(100, 0.5, 5)]}
UNIT = scenes.UNITS["uint16"][0]


def cloud(window: Window) -> np.ndarray:
    """Round clouds over about a tenth of the ground."""
    (top, bottom), (left, right) = window.toranges()
    rows, columns = np.ogrid[top:bottom, left:right]
    return np.sin(rows / 97) * np.sin(columns / 131) > 0.72


def create(path: Path, side: int, metres: int, dtype: str, **profile: object):
    place = {"crs": "EPSG:32633", "transform": from_origin(399_960, 5_700_000, metres, metres)}
    return rasterio.open(path, "w", "GTiff", side, side, 1, dtype=dtype, **place, **profile)


def landsat_product(work: Path, side: int = 7800) -> Path:
    """A Collection 2 Level-2 folder, made once. The MTL is written last and marks it complete."""
    folder = work / f"landsat-{side}"
    if (metadata := folder / f"{LANDSAT}_MTL.txt").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    tiles = scenes.DEFLATE_TILES | {"blockxsize": 256, "blockysize": 256}
    names = [*(f"SR_B{number}" for number in range(2, 8)), "QA_PIXEL", "QA_RADSAT"]
    with ExitStack() as stack:
        files = [
            stack.enter_context(create(folder / f"{LANDSAT}_{n}.TIF", side, 30, "uint16", **tiles))
            for n in names
        ]
        for window, pixels in scenes.simulated_blocks(side, 6, "uint16"):
            fill = pixels[0] == 0
            bands = (pixels / UNIT + 0.2) / 2.75e-5 * ~fill
            flags = np.select([fill, cloud(window)], [1, 22280], 21824)
            for file, plane in zip(files, [*bands, flags, 0 * flags], strict=True):
                file.write(plane.astype("uint16"), 1, window=window)
    metadata.write_text(f'LANDSAT_PRODUCT_ID = "{LANDSAT}"\nDATE_ACQUIRED = 2023-06-15\nEND\n')
    return folder


def cloud_cover(ground: np.ndarray, sky: str, seed: int = 0) -> np.ndarray:
    """The clouded 20 m pixels. They are half of the ground, unless the sky is clear.

    A "clouded" sky has ragged banks on 40% of the ground and small clouds on 10% more. A "front"
    is one ragged bank, the best that a half-clouded tile can be for skipping.
    """
    rng, side = np.random.default_rng(seed), len(ground) // 3
    per_km = np.hypot(np.fft.fftfreq(side, 0.06)[:, None], np.fft.rfftfreq(side, 0.06))
    slope = np.add.outer(np.arange(side), 2 * np.arange(side)) / side
    covered = np.zeros((side, side), bool)
    for widest_km, share, tilt in SKIES[sky]:
        white = np.fft.rfft2(rng.standard_normal(covered.shape))
        field = np.fft.irfft2(white / (per_km + 1 / widest_km) ** 1.8, covered.shape)
        field = field / field.std() + tilt * slope
        field[covered] = field.max()
        covered = field >= np.quantile(field[ground[::3, ::3]], 1 - share)
    return covered.repeat(3, axis=0).repeat(3, axis=1)


def image_path(folder: Path, code: str, metres: int) -> Path:
    images = folder / "GRANULE" / "L2A_T33UVS" / "IMG_DATA" / f"R{metres}m"
    images.mkdir(parents=True, exist_ok=True)
    return images / f"T33UVS_20230615T100029_{code}_{metres}m.jp2"


def write_image(folder: Path, code: str, metres: int, pixels: np.ndarray) -> None:
    path, tile = image_path(folder, code, metres), JPEG2000_TILES[metres]
    with create(plain := path.with_suffix(".tif"), len(pixels), metres, pixels.dtype.name) as file:
        file.write(pixels, 1)
    options = {"blockxsize": tile, "blockysize": tile, "quality": 100, "reversible": True}
    rasterio.shutil.copy(plain, path, driver="JP2OpenJPEG", **options)
    plain.unlink()


def write_copies(folder: Path, code: str, pixels: np.ndarray) -> None:
    """The means that an L2A product holds of every band but B08."""
    own = SENTINEL2_BANDS[code]
    for metres in (m for m in JPEG2000_TILES if m > own and code != "B08"):
        step = metres // own
        cells = [pixels[down::step, across::step] for down, across in np.ndindex(step, step)]
        means = sum(cell.astype("float32") for cell in cells) / step**2
        write_image(folder, code, metres, means.round().astype("uint16") * np.all(cells, axis=0))


def write_bands(folder: Path, side: int) -> None:
    sides = {code: side * 10 // metres for code, metres in SENTINEL2_BANDS.items()}
    bands = {code: np.empty((own, own), "uint16") for code, own in sides.items()}
    for window, pixels in scenes.simulated_blocks(side, 10, "uint16"):
        stored = (pixels * (10_000 / UNIT) + 1000) * (pixels[0] > 0)
        for band, plane in zip(bands.values(), stored, strict=True):
            step = side // len(band)
            part = Window(*(value // step for value in window.flatten()))
            band[part.toslices()] = plane[::step, ::step]
    for code, band in bands.items():
        write_image(folder, code, SENTINEL2_BANDS[code], band)
        write_copies(folder, code, band)


def write_sky(folder: Path, sky: str, clear: Path) -> None:
    """All skies share the clear one's bands, so a tile costs as much to decode under each."""
    for path in clear.rglob("*_B*.jp2"):
        if not (link := folder / path.relative_to(clear)).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(path)
    with rasterio.open(image_path(clear, "B05", 20)) as file:
        ground = file.read(1) > 0
    mask = np.where(cloud_cover(ground, sky), np.uint8(9), np.uint8(4)) * ground
    write_image(folder, "SCL", 20, mask)
    write_image(folder, "SCL", 60, mask[1::3, 1::3])
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{n}">-1000</BOA_ADD_OFFSET>' for n in range(13))
    (folder / "MTD_MSIL2A.xml").write_text(f"<Product>{offsets}</Product>")


def sentinel2_products(work: Path, side: int = 10_980) -> dict[str, Path]:
    """An L2A SAFE folder of lossless JPEG 2000 for each sky. Its metadata marks it complete."""
    folders = {sky: work / f"sentinel2-{side}-{sky}" / SENTINEL2 for sky in SKIES}
    for sky, folder in folders.items():
        if not (folder / "MTD_MSIL2A.xml").exists():
            if sky == "clear":
                write_bands(folder, side)
            write_sky(folder, sky, folders["clear"])
    return folders


def product_job(bench: Bench, folder: Path, files: list[Path]) -> dict[str, Command]:
    """The whole product, its files decoded once, and two squares at its centre."""
    with rasterio.open(files[0]) as file:
        left, bottom, right, top = file.bounds
    x, y, reach = (left + right) / 2, (bottom + top) / 2, (right - left) / 20

    def within(metres: float) -> Command:
        box = f"{x - metres},{y - metres},{x + metres},{y + metres}"
        return bench.product("kmeans", folder, "-k", CLASSES, "--aoi", box)

    return {
        "rsclust kmeans": bench.product("kmeans", folder, "-k", CLASSES),
        "decode": [*peer_module("clustering"), "decode", *files],
        "rsclust kmeans, 1% of the area": within(reach),
        "rsclust kmeans, 0.01% of the area": within(reach / 10),
    }


def landsat_job(bench: Bench) -> dict[str, Command]:
    folder = landsat_product(bench.work)
    return product_job(bench, folder, sorted(folder.glob("*.TIF")))


def sentinel2_job(bench: Bench) -> dict[str, Command]:
    clear, clouded, front = sentinel2_products(bench.work).values()
    files = [image_path(clear, *image) for image in [*SENTINEL2_BANDS.items(), ("SCL", 20)]]
    cheaper = {
        "half clouded": [clouded],
        "half under one bank": [front],
        "--resolution 20": [clear, "--resolution", 20],
        "--resolution 60": [clear, "--resolution", 60],
    }
    return product_job(bench, clear, files) | {
        f"rsclust kmeans, {name}": bench.product("kmeans", *arguments, "-k", CLASSES)
        for name, arguments in cheaper.items()
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "landsat": landsat_job,
    "sentinel2": sentinel2_job,
}
