"""A white sheet on which pictures are laid out in pixels, and saved as small palette PNGs."""

import numpy as np
import rasterio
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image
from scipy.spatial import KDTree

INK, FAINT = "#1c2329", "#56616b"


def true_colour(path):
    with rasterio.open(path) as scene:
        bands = np.dstack(scene.read([3, 2, 1]))
    return np.where(bands == 0, 255, 255 * np.clip(bands / 2200, 0, 1) ** 0.7).astype("uint8")


def codes_of(path):
    with rasterio.open(path) as raster:
        return raster.read(1)


def palette_of(path):
    """The colour of each code of a map, with white for nodata."""
    with rasterio.open(path) as raster:
        table = raster.colormap(1)
    return np.array([(255, 255, 255), *(table[code][:3] for code in range(1, 256))], "uint8")


def painted(path):
    return palette_of(path)[codes_of(path)]


class Sheet:
    """Positions count right and down from the top left corner. At 72 dpi a point is a pixel."""

    def __init__(self, width, height):
        self.width, self.height = width, height
        self.figure = Figure((width / 72, height / 72), dpi=72)
        self.pen = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        self.pen.set_autoscale_on(False)
        self.pen.set_axis_off()

    def text(self, x, y, words, size=15, color=INK, **style):
        self.pen.text(x, y, words, size=size, color=color, **{"va": "top"} | style)

    def box(self, x, y, width, height, face="none", edge=FAINT, **style):
        self.pen.add_patch(Rectangle((x, y), width, height, fc=face, ec=edge, **style))

    def image(self, x, y, pixels, side=400, title="", **style):
        extent = (x, x + side, y + side, y)
        self.pen.imshow(pixels, extent=extent, aspect="auto", interpolation="nearest", **style)
        self.text(x, y - 22, title)

    def arrow(self, start, end):
        line = {"arrowstyle": "-|>", "color": INK, "lw": 1.8, "mutation_scale": 18}
        self.pen.annotate("", end, start, arrowprops=line)

    def legend(self, x, y, colours):
        for row, (name, colour) in enumerate(colours.items()):
            self.box(x, y + 24 * row, 15, 15, colour, lw=0.5)
            self.text(x + 23, y + 24 * row + 8, name, 14, va="center")

    def chart(self, x, y, width, height):
        place = np.array([x, self.height - y - height, width, height])
        axes = self.figure.add_axes(tuple(place / ([self.width, self.height] * 2)))
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=14)
        return axes

    def picture(self):
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        return Image.fromarray(np.asarray(canvas.buffer_rgba()))


def save_small(picture, path, shades=40):
    """The commonest colours are kept exactly, so that a legend matches its map."""
    pixels = np.asarray(picture.convert("RGB"))
    colours, which, counts = np.unique(
        pixels.reshape(-1, 3), axis=0, return_inverse=True, return_counts=True
    )
    flat = colours[np.argsort(-counts, kind="stable")[:36]]
    # Each colour counts once, or wide white margins would take most of the shades.
    rest = Image.fromarray(colours[None]).quantize(shades, kmeans=1).getpalette()
    palette = np.vstack([flat, np.reshape(rest, (-1, 3))]).astype("uint8")
    nearest = KDTree(palette).query(colours)[1].astype("uint8")
    small = Image.fromarray(nearest[which].reshape(pixels.shape[:2]))
    small.putpalette(palette.tobytes())
    small.save(path, optimize=True)
