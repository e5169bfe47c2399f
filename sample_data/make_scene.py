"""Simulate a 4 km square of farmland, forest, river and town, with its true classes and labels.

The ground is drawn at three times the sensor's resolution, then blurred and averaged, so pixels
on a boundary are true mixtures. A pixel's true class is the one that covers most of it.
"""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.warp import transform_geom
from scipy import ndimage
from scipy.spatial import KDTree

SEED = 7
SIZE = 400
SUBPIXELS = 3
EPSG = 32633
TRANSFORM = from_origin(500_000, 5_600_000, 10, 10)
PLOTS_A_CLASS = 8
REFERENCE_POINTS = 600
BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
WATER, FOREST, GRASSLAND, CROPLAND, BARE_SOIL, BUILT_UP = range(1, 7)
LEGEND = {
    WATER: ("water", (52, 110, 180)),
    FOREST: ("forest", (24, 90, 44)),
    GRASSLAND: ("grassland", (170, 205, 110)),
    CROPLAND: ("cropland", (80, 170, 60)),
    BARE_SOIL: ("bare soil", (190, 155, 105)),
    BUILT_UP: ("built-up", (200, 60, 60)),
}

# Surface reflectance x 10,000, in the order of BANDS.
CLEAR_WATER = (400, 440, 240, 170, 80, 50)
SILTY_WATER = (640, 760, 500, 320, 120, 80)
CONIFER = (190, 340, 210, 2100, 950, 430)
BROADLEAF = (240, 500, 280, 3100, 1450, 620)
LUSH_GRASS = (460, 900, 640, 3300, 2300, 1200)
DRY_GRASS = (600, 1020, 950, 2900, 2750, 1550)
DARK_CROP = (300, 680, 360, 4300, 1750, 780)
PALE_CROP = (400, 980, 580, 4800, 2050, 950)
DARK_SOIL = (760, 1020, 1300, 1950, 2800, 2350)
PALE_SOIL = (1150, 1600, 2000, 2750, 3600, 3000)
ASPHALT = (1000, 1080, 1130, 1380, 1600, 1500)
CONCRETE = (1600, 1700, 1760, 2000, 2200, 2050)
ROOF_TILES = (900, 1080, 1650, 2050, 2300, 2050)
SHEET_METAL = (2400, 2500, 2520, 2600, 2800, 2600)


def blend(first, second, share):
    """One spectrum for each element of `share`, from `first` at 0 to `second` at 1."""
    share = np.clip(share, 0, 1)[..., None]
    return (1 - share) * np.asarray(first) + share * np.asarray(second)


class Ground:
    """Class and spectrum of every subpixel. Coordinates and lengths are in sensor pixels."""

    def __init__(self, rng):
        self.rng = rng
        self.y, self.x = np.indices((SIZE * SUBPIXELS,) * 2) / SUBPIXELS
        self.classes = np.zeros(self.x.shape, "uint8")
        self.spectra = np.zeros((*self.x.shape, len(BANDS)))

    def noise(self, length):
        """A random field of unit variance that is smooth over `length`."""
        white = np.fft.fft2(self.rng.standard_normal(self.x.shape))
        field = np.fft.ifft2(ndimage.fourier_gaussian(white, length * SUBPIXELS)).real
        return (field - field.mean()) / field.std()

    def paint(self, where, code, spectra):
        self.classes[where] = code
        self.spectra[where] = np.broadcast_to(spectra, self.spectra.shape)[where]

    def rotated(self, x, y, angle):
        """Coordinates along and across a direction, measured from the point (x, y)."""
        east, south = self.x - x, self.y - y
        cos, sin = np.cos(angle), np.sin(angle)
        return east * cos + south * sin, south * cos - east * sin

    def near(self, x, y, radius):
        return np.exp(-((self.x - x) ** 2 + (self.y - y) ** 2) / radius**2)


def draw_parcels(ground):
    """Number the parcels: irregular estates, each cut into strips at an angle of its own."""
    rng = ground.rng
    centres = np.indices((6, 6)).reshape(2, -1).T * 72 + rng.uniform(-10, 50, (36, 2))
    points = np.stack([ground.x + ground.noise(18), ground.y + ground.noise(18)], axis=-1)
    estates = KDTree(centres).query(points)[1]
    keys = np.zeros(estates.shape, int)
    for estate, centre in enumerate(centres):
        inside = estates == estate
        along, across = ground.rotated(*centre, rng.normal(0.3, 0.4))
        strip = np.searchsorted(np.cumsum(rng.uniform(9, 24, 20)) - 130, across[inside])
        length, start = rng.uniform(17, 42, (2, 21))
        plot = (along[inside] + 200 + start[strip]) // length[strip]
        keys[inside] = (estate * 100 + strip) * 100 + plot
    return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)


def parcel_mean(parcels, values):
    return ndimage.mean(values, parcels, np.arange(parcels.max() + 1))[parcels]


def paint_fields(ground, parcels, from_river):
    use, variety, vigour = ground.rng.random((3, parcels.max() + 1))[:, parcels]
    share = variety + 0.10 * ground.noise(4) + 0.05 * ground.noise(1)
    soil = blend(DARK_SOIL, PALE_SOIL, share)
    grass = blend(LUSH_GRASS, DRY_GRASS, share + 0.12 * ground.noise(1.5))
    crop = blend(soil, blend(DARK_CROP, PALE_CROP, share), 0.8 + vigour / 5 + ground.noise(3) / 30)
    ground.paint(use < 0.3, BARE_SOIL, soil)
    ground.paint(use >= 0.3, CROPLAND, crop)
    ground.paint((use > 0.8) | (parcel_mean(parcels, from_river) < 13), GRASSLAND, grass)
    margins = ndimage.morphological_gradient(parcels, 2) > 0
    ground.paint(margins, GRASSLAND, grass)


def paint_trees(ground, parcels, from_river):
    hills = ground.near(335, 55, 100) + ground.near(75, 365, 80) + 0.17 * ground.noise(14)
    # Ploughing straightens some forest edges and leaves others ragged.
    woods = (hills + parcel_mean(parcels, hills)) / 2 + 0.025 * ground.noise(1.5) > 0.38
    banks = from_river < 5.5 + 2.5 * ground.noise(6) + ground.noise(1)
    margins = ndimage.morphological_gradient(parcels, 4) > 0
    hedges = margins & (ground.noise(7) + 0.5 * ground.noise(0.8) > 0.9)
    canopy = blend(CONIFER, BROADLEAF, 0.55 + 0.3 * ground.noise(7) + 0.15 * ground.noise(1.5))
    light = 1 + 0.16 * ground.noise(0.5) + 0.05 * ground.noise(10)
    ground.paint(woods | banks | hedges, FOREST, canopy * light[..., None])


def paint_town(ground, from_river):
    along, across = ground.rotated(262, 282, 0.35)
    along, across = along + 1.6 * ground.noise(16), across + 1.6 * ground.noise(16)
    blocks = ((along + 520) // 13 * 200 + (across + 500) // 10).astype(int)
    blocks = np.unique(blocks, return_inverse=True)[1].reshape(blocks.shape)
    density = ground.near(262, 282, 60) + 0.06 * ground.noise(8)
    town = (parcel_mean(blocks, density) > 0.38) & (from_river > 7)
    lots = ((along // 2 % 64) * 64 + across // 2 % 64).astype(int)
    built, material = ground.rng.random((2, 64 * 64))[:, lots]
    use = ground.rng.random(blocks.max() + 1)[blocks]
    ground.paint(town, GRASSLAND, blend(BROADLEAF, LUSH_GRASS, 0.6 + 0.4 * ground.noise(0.7)))
    roofs = np.array([ROOF_TILES, ROOF_TILES, CONCRETE, ASPHALT])[(material * 4).astype(int)]
    roofs = roofs * (1 + 0.18 * ground.noise(0.5))[..., None]
    ground.paint(town & (use > 0.06) & (built < 0.35 + density), BUILT_UP, roofs)
    sheds = town & (use > 0.92) & (along % 13 > 4) & (across % 10 > 3)
    ground.paint(sheds, BUILT_UP, SHEET_METAL)
    streets = (along % 13 < 1.4) | (across % 10 < 1.4)
    ground.paint(town & streets, BUILT_UP, 0.85 * np.array(ASPHALT))


def paint_water(ground, from_river):
    river = from_river < 3.6 + 0.5 * ground.noise(10)
    ground.paint(river, WATER, blend(CLEAR_WATER, SILTY_WATER, 0.6 + 0.2 * ground.noise(8)))
    along, across = ground.rotated(328, 70, 0.7)
    shore = 1 + 0.2 * ground.noise(5) + 0.05 * ground.noise(1.5)
    lake = np.hypot(along / 40, (across + 6 * np.sin(along / 14)) / 15) < shore
    ground.paint(lake, WATER, blend(CLEAR_WATER, SILTY_WATER, 0.1 + 0.1 * ground.noise(8)))


def paint_roads(ground):
    for angle in (0.35, 1.55, 4.05):
        along, across = ground.rotated(262, 282, angle)
        bend = 9 * np.sin(along / 55) + 3 * np.sin(along / 23)
        road = (np.abs(across - bend) < 0.8) & ((along > 0) | (angle < 1))
        ground.paint(road, BUILT_UP, blend(ASPHALT, CONCRETE, 0.6 + 0.15 * ground.noise(5)))


def distance_from_river(ground):
    """A river's heading swings as a sine of the distance along it, which gives its loops."""
    run = np.arange(0, 1200, 0.2)
    swing = (1.15 + 0.45 * np.sin(run / 83)) * np.sin(run / 21 + 0.9 * np.sin(run / 57))
    course = (-20 + 95j + 0.2 * np.cumsum(np.exp(1j * (0.33 + swing)))) * SUBPIXELS
    rows, columns = course.imag.astype(int), course.real.astype(int)
    land = np.ones(ground.x.shape, bool)
    inside = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < len(land))
    land[rows[inside], columns[inside]] = False
    return ndimage.distance_transform_edt(land) / SUBPIXELS


def pixel_means(subpixels):
    return subpixels.reshape(-1, SIZE, SUBPIXELS, SIZE, SUBPIXELS).mean(axis=(2, 4))


def observe(ground):
    """The sensor's bands and the true classes, both 0 beyond the slanted edge of the swath."""
    blurred = ndimage.gaussian_filter(ground.spectra, (0.9, 0.9, 0))
    bands = pixel_means(np.moveaxis(blurred, -1, 0))
    bands += ground.rng.normal(0, 12 + 0.008 * bands)
    bands = np.clip(bands, 1, None).round().astype("uint16")
    cover = pixel_means(np.stack([ground.classes == code for code in LEGEND]))
    truth = (cover.argmax(axis=0) + 1).astype("uint8")
    rows, columns = np.indices(truth.shape)
    swath = columns > 62 - 0.21 * rows
    return bands * swath, truth * swath


def write(folder, bands, truth, ending=""):
    profile = {
        "driver": "GTiff",
        "width": SIZE,
        "height": SIZE,
        "crs": f"EPSG:{EPSG}",
        "transform": TRANSFORM,
        "nodata": 0,
        "compress": "deflate",
    }
    with rasterio.open(
        folder / f"scene{ending}.tif", "w", count=len(BANDS), dtype="uint16", predictor=2, **profile
    ) as scene:
        scene.write(bands)
        scene.descriptions = BANDS
        scene.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated surface reflectance x 10,000")
    with rasterio.open(
        folder / f"truth{ending}.tif", "w", count=1, dtype="uint8", **profile
    ) as classes:
        classes.write_colormap(1, {code: colour for code, (_, colour) in LEGEND.items()})
        classes.write(truth, 1)
    sidecar = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(sidecar, "PAMRasterBand", band="1")
    categories = ElementTree.SubElement(band, "CategoryNames")
    for name in ["", *(name for name, _ in LEGEND.values())]:
        ElementTree.SubElement(categories, "Category").text = name
    ElementTree.indent(sidecar)
    ElementTree.ElementTree(sidecar).write(folder / f"truth{ending}.tif.aux.xml")


def training_plots(truth, rng):
    """Squares of 5 x 5 pure pixels, spread out, as (code, top row, left column)."""
    plots = []
    for code in LEGEND:
        centres = rng.permutation(
            np.argwhere(ndimage.binary_erosion(truth == code, np.ones((5, 5))))
        )
        for _ in range(PLOTS_A_CLASS):
            plots.append((code, *(centres[0] - 2).tolist()))
            centres = centres[np.hypot(*(centres - centres[0]).T) > 15]
    return plots


def write_labels(folder, truth, rng):
    """Training polygons, and a simple random sample of the pixels outside them."""
    features, free = [], truth > 0
    for code, top, left in training_plots(truth, rng):
        free[top : top + 5, left : left + 5] = False
        ring = [
            TRANSFORM * (left + x, top + y) for x, y in [(0, 0), (0, 5), (5, 5), (5, 0), (0, 0)]
        ]
        square = {"type": "Polygon", "coordinates": [ring]}
        geometry = transform_geom(f"EPSG:{EPSG}", "EPSG:4326", square, precision=6)
        properties = {"code": code, "class": LEGEND[code][0]}
        features.append(
            json.dumps({"type": "Feature", "properties": properties, "geometry": geometry})
        )
    listed = ",\n".join(features)
    (folder / "training.geojson").write_text(
        f'{{"type": "FeatureCollection", "features": [\n{listed}\n]}}\n'
    )
    lines = ["x,y,code,class"]
    for row, column in rng.choice(np.argwhere(free), REFERENCE_POINTS, replace=False):
        x, y = TRANSFORM * (column + 0.5, row + 0.5)
        code = truth[row, column]
        lines.append(f"{x:.0f},{y:.0f},{code},{LEGEND[code][0]}")
    (folder / "reference.csv").write_text("\n".join(lines) + "\n")


def painted_ground():
    ground = Ground(np.random.default_rng(SEED))
    parcels, from_river = draw_parcels(ground), distance_from_river(ground)
    paint_fields(ground, parcels, from_river)
    paint_trees(ground, parcels, from_river)
    paint_town(ground, from_river)
    paint_water(ground, from_river)
    paint_roads(ground)
    return ground


def main():
    ground = painted_ground()
    bands, truth = observe(ground)
    write(Path(__file__).parent, bands, truth)
    write_labels(Path(__file__).parent, truth, ground.rng)


if __name__ == "__main__":
    main()
