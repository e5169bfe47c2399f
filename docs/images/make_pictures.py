"""Draw the manual's pictures again, from the simulated sample data.

    python docs/images/make_pictures.py [NAME.png ...]

It needs the `test` extra. report.png also needs Chromium, and qgis.png needs QGIS and xvfb-run.
"""

import contextlib
import csv
import datetime
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import rasterio
from matplotlib.colors import to_hex
from matplotlib.dates import DateFormatter
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import ndimage
from sheet import FAINT, INK, Sheet, codes_of, painted, palette_of, save_small, true_colour

ROOT = Path(__file__).resolve().parents[2]
SCENE, LATER = "sample_data/scene.tif", "sample_data/scene_later.tif"
FIRST, SECOND, FINAL = "output/first.tif", "output/second.tif", "output/final.tif"
# Where the two panels and the legend of most pictures begin.
LEFT, RIGHT, KEY, TOP = 10, 420, 832, 32
# A square of the scene with hedges, a road and the river, as rows and columns.
DETAIL = np.s_[70:170, 60:160]


def run(command):
    program, *words = shlex.split(command)
    subprocess.run([Path(sys.executable).with_name(program), *words], check=True)


def follow_the_tutorial():
    """Its pictures are drawn from what its own commands write."""
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for command in re.findall(r"```sh\n(.* output/.*)\n```", page):
        run(command)


def legend_of(path):
    with Path(path).with_suffix(".classes.csv").open(encoding="utf-8-sig") as file:
        names = {row["name"]: int(row["code"]) for row in csv.DictReader(file)}
    return {name: to_hex(palette_of(path)[code] / 255) for name, code in names.items()}


def in_pixels(path, left):
    """A layer in the pixels of a sheet that shows the scene at `left`."""
    with rasterio.open(SCENE) as scene:
        layer, inverse = geopandas.read_file(path).to_crs(scene.crs), ~scene.transform
    shift = [inverse.a, 0, 0, inverse.e, inverse.c + left, inverse.f + TOP]
    return layer.set_geometry(layer.affine_transform(shift))


def panels(titled, legend):
    sheet = Sheet(960, 442)
    for x, (title, pixels) in zip((LEFT, RIGHT), titled.items(), strict=True):
        sheet.image(x, TOP, pixels, title=title)
    sheet.legend(KEY, TOP, legend)
    return sheet


def band(number):
    with rasterio.open(SCENE) as file:
        return file.read(number, masked=True)


def scene():
    sheet = Sheet(830, 442)
    sheet.image(LEFT, TOP, true_colour(SCENE), title="Red, green and blue together")
    sheet.image(RIGHT, TOP, band(4) // 900, title="The near-infrared band alone", cmap="gray")
    return sheet.picture()


def clusters():
    path = "output/clusters.tif"
    titled = {"The scene": true_colour(SCENE), "Eight clusters": painted(path)}
    return panels(titled, legend_of(path)).picture()


def labels():
    legend = legend_of(FIRST)
    titled = {"The simulated scene and its labels": true_colour(SCENE), "The map": painted(FIRST)}
    sheet, squares = panels(titled, legend), in_pixels("sample_data/training.geojson", LEFT)
    centres = squares.geometry.map(lambda square: square.centroid.coords[0]).tolist()
    colours = squares["class"].map(legend)
    sheet.pen.scatter(*np.transpose(centres), 60, colours, marker="s", edgecolors="white", lw=1.3)
    return sheet.picture()


def assessed():
    points = np.genfromtxt("sample_data/reference.csv", delimiter=",", names=True)
    with rasterio.open(FIRST) as file:
        rows, columns = rasterio.transform.rowcol(file.transform, points["x"], points["y"])
    right = codes_of(FIRST)[rows, columns] == points["code"]
    sheet = Sheet(660, 442)
    sheet.image(LEFT, TOP, painted(FIRST) // 2 + 128, title="The map and the reference points")
    kinds = [
        (right, "agree with the map", {"s": 9, "c": INK, "lw": 0}),
        (~right, "disagree", {"s": 70, "c": "#c2007a", "marker": "X", "edgecolors": "white"}),
    ]
    for line, (chosen, words, style) in enumerate(kinds):
        sheet.pen.scatter(columns[chosen] + LEFT, rows[chosen] + TOP, **style)
        sheet.pen.scatter(RIGHT + 10, TOP + 8 + 24 * line, **style)
        sheet.text(RIGHT + 24, TOP + 8 + 24 * line, f"{chosen.sum()} {words}", 14, va="center")
    return sheet.picture()


def second_round():
    changed = (codes_of(FIRST) != codes_of(SECOND))[..., None]
    titled = {
        "The first map and the suggested points": painted(FIRST),
        "Pixels that changed, in their new class": np.where(changed, painted(SECOND), 255),
    }
    sheet, points = (
        panels(titled, legend_of(SECOND)),
        in_pixels("output/first.suggested.gpkg", LEFT),
    )
    sheet.pen.scatter(points.geometry.x, points.geometry.y, 50, "white", edgecolors=INK, lw=1.5)
    sheet.box(RIGHT, TOP, 400, 400, lw=0.5)
    return sheet.picture()


def cleaned():
    titled = {"Before the sieve": painted(SECOND)[DETAIL], "After it": painted(FINAL)[DETAIL]}
    return panels(titled, legend_of(SECOND)).picture()


def hectares():
    sheet, legend = Sheet(960, 442), legend_of(SECOND)
    sheet.image(LEFT, TOP, painted(FINAL), title="The map and three districts")
    districts = in_pixels("sample_data/districts.geojson", LEFT).set_index("name").geometry
    for name, outline in districts.items():
        sheet.pen.plot(*outline.exterior.xy, color=INK, lw=2.5)
        plate = {"fc": "white", "ec": "none"}
        sheet.text(*outline.centroid.coords[0], name, ha="center", bbox=plate)
    chart, ends = sheet.chart(515, TOP, 295, 355), dict.fromkeys(districts.index, 0.0)
    with open("output/hectares.csv", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            zone, area = row["zone"], float(row["area_ha"])
            chart.barh(zone, area, 0.55, ends[zone], color=legend[row["name"]])
            ends[zone] += area
    chart.invert_yaxis()
    chart.set_xlabel("Hectares", size=14)
    sheet.legend(KEY, TOP, legend)
    return sheet.picture()


def report():
    with sync_playwright() as driver:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = driver.chromium.launch(executable_path=program, args=["--disable-lcd-text"])
        page = browser.new_page(viewport={"width": 960, "height": 860}, offline=True)
        page.goto(Path("output/accuracy.html").resolve().as_uri())
        return Image.open(io.BytesIO(page.screenshot()))


def change():
    run(f"rsclust maxlik {SCENE} --training sample_data/training.geojson -o before.tif")
    run(f"rsclust apply before.model.json {LATER} -o after.tif")
    run("rsclust change before.tif after.tif -o change.tif")
    codes, names, palette = (
        codes_of("change.tif"),
        list(legend_of("before.tif")),
        palette_of("change.tif"),
    )
    before, after = np.divmod(codes.astype(int) - 1, len(names))
    moved = (codes > 0) & (before != after)
    largest = np.argsort(-np.bincount(codes[moved]), kind="stable")[:2]
    legend, shown = {}, np.where(codes[..., None] > 0, np.where(moved[..., None], 90, 232), 255)
    shown = shown.repeat(3, axis=2).astype("uint8")
    for code in largest:
        shown[codes == code] = palette[code]
        pair = (names[index] for index in divmod(code - 1, len(names)))
        legend[" to ".join(pair)] = to_hex(palette[code] / 255)
    legend |= {"other changes": "#5a5a5a", "no change": "#e8e8e8"}
    sheet = Sheet(960, 400)
    titled = {"Before": true_colour(SCENE), "After": true_colour(LATER), "Mapped change": shown}
    for column, (title, pixels) in enumerate(titled.items()):
        sheet.image(LEFT + 316 * column, TOP, pixels, 308, title)
    entries = list(legend.items())
    sheet.legend(642, 348, dict(entries[:2]))
    sheet.legend(818, 348, dict(entries[2:]))
    return sheet.picture()


def season():
    """The NDVI of each date of the sample series, masked under clouds."""
    dates = {}
    for path in sorted(Path("sample_data/series/2023").glob("*.tif")):
        with rasterio.open(path) as file:
            red, nir = file.read(masked=True).astype(float)
        dates[datetime.date.fromisoformat(path.stem)] = (nir - red) / (nir + red)
    return dates


def series():
    dates = season()
    files = " ".join(f"sample_data/series/2023/{date}.tif" for date in dates)
    training = "--training sample_data/series/training_2023.csv"
    run(f"rsclust forest {files} --period month --index ndvi {training} -o crops.tif")
    sheet, legend, crops = Sheet(960, 470), legend_of("crops.tif"), codes_of("crops.tif")
    sheet.text(LEFT, 10, "Twelve dates: darker green is more vegetation, and grey is cloud")
    for column, (date, ndvi) in enumerate(dates.items()):
        x = LEFT + 79 * column
        sheet.box(x, 36, 72, 72, "#b8bec4", "none", zorder=-1)
        sheet.image(x, 36, ndvi.round(1), 72, cmap="YlGn", vmin=0, vmax=1)
        sheet.text(x + 36, 113, f"{date.day} {date:%b}", 13, FAINT, ha="center")
    sheet.text(LEFT, 158, "Mean NDVI of each mapped crop, on its clear pixels")
    chart = sheet.chart(48, 186, 470, 250)
    for code, colour in enumerate(legend.values(), 1):
        clear = {date: ndvi[crops == code] for date, ndvi in dates.items()}
        means = {date: values.mean() for date, values in clear.items() if values.count()}
        chart.plot(list(means), list(means.values()), "o-", color=colour, lw=2.5)
    chart.xaxis.set_major_formatter(DateFormatter("%b"))
    sheet.image(564, 180, painted("crops.tif"), 256, "The crop map")
    sheet.legend(KEY, 180, legend)
    return sheet.picture()


def pretrained():
    """The sample has no aerial imagery, so this charts the figures that were measured."""
    page = (ROOT / "docs/accuracy-figures.md").read_text(encoding="utf-8")
    table = re.search(r"^(\|.*\n)+\| `forest --pretrained` \|.*", page, re.MULTILINE)[0]
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    scenes, scores = rows[0][1:], {row[0]: row[1:] for row in rows[2:]}
    sheet, colours = Sheet(760, 350), {"forest": "#9aa5ae", "forest --pretrained": "#1f6fb2"}
    sheet.text(LEFT, 10, "Overall accuracy on four real aerial scenes, in percent")
    chart = sheet.chart(48, 46, 520, 270)
    for shift, (method, colour) in zip((-0.2, 0.2), colours.items(), strict=True):
        accuracy = [float(re.match(r"[\d.]+", cell)[0]) for cell in scores[method]]
        bars = chart.bar(np.arange(len(scenes)) + shift, accuracy, 0.38, color=colour)
        chart.bar_label(bars, fmt="%.1f", size=13, padding=3)
    chart.set(xticks=range(len(scenes)), xticklabels=scenes, ylim=(0, 100))
    sheet.legend(590, 46, colours)
    return sheet.picture()


def concepts():
    run(f"rsclust apply output/second.model.json {SCENE} --membership shares.tif -o applied.tif")
    with rasterio.open("shares.tif") as file:
        forest = file.read(list(legend_of(SECOND)).index("forest") + 1)
    sheet, colour = Sheet(900, 760), true_colour(SCENE)[::4, ::4]

    def term(middle, y, name, meaning):
        sheet.text(middle, y, name, 18, weight="bold", ha="center")
        sheet.text(middle, y + 25, meaning, 15, FAINT, ha="center")

    def pile(x, y, layers, side, step):
        for depth, pixels in enumerate(layers):
            corner, order = (x + step * depth, y + step * depth), 2 + depth
            sheet.image(*corner, pixels, side, cmap="gray", zorder=order)
            sheet.box(*corner, side, side, edge=INK, lw=0.8, zorder=order + 0.5)

    for y, height, words in ((8, 258, "What goes in"), (478, 274, "What comes out")):
        sheet.box(8, y, 884, height, "#f1f4f6", "none", zorder=-1)
        sheet.text(20, y + 10, words, 15, FAINT, style="italic")
    greys = [band(number)[::4, ::4] // 600 for number in (6, 5, 4)]
    pile(58, 50, greys[-1:], 130, 0)
    term(123, 194, "Band", "one measurement\nfor each pixel")
    pile(276, 50, [*greys, colour], 100, 10)
    term(341, 194, "Scene", "several bands of\nthe same ground")
    clouds = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=(100, 100)), 7) > 0.04
    dates = [colour, colour, np.where(clouds[..., None], 255, colour)]
    pile(494, 50, dates, 94, 18)
    term(559, 194, "Series", "the same ground\non several dates")
    for row, column in np.ndindex(2, 2):
        tile = np.s_[50 * row : 50 * row + 50, 50 * column : 50 * column + 50]
        pile(711 + 68 * column, 49 + 68 * row, [date[tile] for date in dates], 50, 7)
    term(777, 194, "Cube", "many tiles\non many dates")

    sheet.arrow((450, 266), (450, 312))
    sheet.box(300, 312, 300, 92, "#e3eefa", "#1f6fb2", lw=1.8)
    term(450, 326, "Model", "the rule that sorts pixels,\nfitted once and saved")
    sheet.box(20, 312, 220, 92, "white")
    term(130, 326, "Labels", "places whose class you\nknow, if you have any")
    sheet.arrow((240, 358), (300, 358))

    outputs = [
        (
            170,
            painted("output/clusters.tif"),
            "Clusters",
            "groups of similar pixels,\nwithout names",
        ),
        (450, painted(SECOND), "Classes", "kinds of ground with names,\nsuch as forest or water"),
        (730, forest, "Membership", "how well each pixel fits a class;\nhere, bright is forest"),
    ]
    for middle, pixels, name, meaning in outputs:
        pile(middle - 75, 520, [pixels], 150, 0)
        term(middle, 680, name, meaning)
        sheet.arrow((450 + (middle - 450) * 0.35, 404), (450 + (middle - 450) * 0.85, 516))
    sheet.text(280, 436, "without labels", 14, ha="right")
    sheet.text(458, 436, "with labels", 14)
    sheet.text(620, 436, "if you ask", 14)
    sheet.arrow((250, 600), (370, 600))
    sheet.text(310, 574, "you name them", 14, ha="center")
    return sheet.picture()


def qgis():
    """QGIS runs make_qgis.py itself, in a new profile."""
    # QGIS must find the system's Python before ours, or it cannot load its own modules.
    path = os.pathsep.join([os.defpath, str(Path(sys.executable).parent)])
    variables = {**os.environ, "PATH": path, "QGIS_PLUGINPATH": str(ROOT / "qgis_plugin")}
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1920x1080x24"]
    command = ["qgis", "--profiles-path", Path.cwd() / "qgis", "--code", "docs/images/make_qgis.py"]
    subprocess.run(screen + command, cwd=ROOT, env=variables, check=True, timeout=300)
    return Image.open(ROOT / "docs/images/qgis.png")


DRAWN = [scene, clusters, labels, assessed, second_round, cleaned, hectares]
DRAWN += [change, series, pretrained, concepts]
SCREENSHOTS = [report, qgis]
PICTURES = {draw.__name__.replace("_", "-") + ".png": draw for draw in DRAWN + SCREENSHOTS}


def main(names):
    if unknown := set(names) - set(PICTURES):
        sys.exit(f"There is no picture {min(unknown)}; choose from {', '.join(PICTURES)}.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "sample_data", "sample_data")
        follow_the_tutorial()
        for name in names or PICTURES:
            save_small(PICTURES[name](), ROOT / "docs/images" / name)


if __name__ == "__main__":
    main(sys.argv[1:])
