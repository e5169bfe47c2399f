"""Class colours that suggest the imagery and can still be told apart.

They are kept apart by their distance in OKLab (Ottosson 2020), where black to white is 1.
"""

import colorsys
import re
import zlib
from collections.abc import Sequence

import numpy as np

from rsclust.core.bands import Band, display_bands, infrared_band
from rsclust.core.legend import MapClass, class_key

_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
# Hues in degrees: blues for surface, greens for volume and reds for dihedral scattering.
_MECHANISM_HUES = ((218, 198, 258), (120, 66, 158), (0, 322, 30))
_MOST_SHADES = 16
_BUILT, _PAVED = "#c8453b", "#70737a"
_CUSTOMARY = (
    ("(river|lake) ?bed|dry (river|lake)", "#b08d62"),
    ("water|river|lake|sea$|ocean", "#2f6fc4"),
    ("wetland|marsh", "#4fa8a0"),
    ("forest|wood|tree", "#1f6b35"),
    ("shrub|scrub", "#8a9a45"),
    ("grass|pasture|meadow|herb", "#8fca5c"),
    ("crop|agri|arable|farm", "#e3c94f"),
    ("urban|built|develop|town|village|settle|city", _BUILT),
    ("bare|barren|soil|sand|sediment|landslide", "#b08d62"),
    ("snow|ice$|glacier|cloud", "#e8eef2"),
    ("building|roof|house|residential", _BUILT),
    ("road|street|highway|pave|asphalt|impervious", _PAVED),
    ("vegetation|lawn", "#8fca5c"),
    ("shadow", "#2b2d3a"),
    ("land$|ground$", "#b08d62"),
)
_CONES = np.array([
    [0.4122214708, 0.5363325363, 0.0514459929],
    [0.2119034982, 0.6806995451, 0.1073969566],
    [0.0883024619, 0.2817188376, 0.6299787005],
])  # fmt: skip
_OPPONENTS = np.array([
    [0.2104542553, 0.7936177850, -0.0040720468],
    [1.9779984951, -2.4285922050, 0.4505937099],
    [0.0259040371, 0.7827717662, -0.8086757660],
])  # fmt: skip
# White is how nodata looks, and the darkest colours all look black.
_DARKEST, _LIGHTEST = 0.27, 0.94
_GARISH_CHROMA = 0.15


def stretch_limits(rgb: np.ndarray) -> np.ndarray:
    """The low and high display value of each channel of (channels, pixels), as (2, channels, 1)."""
    ordered = np.sort(rgb[:, :: max(1, rgb.shape[1] // 20_000)], axis=1)
    last = ordered.shape[1] - 1
    return np.array([ordered[:, [last // 100]], ordered[:, [last - last // 50]]])


def stretch(rgb: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Display values from 0 to 1, with the shadows lifted."""
    low, high = limits
    return np.sqrt(np.clip((rgb - low) / np.where(high > low, high - low, 1), 0, 1))


def class_colours(
    bands: Sequence[Band],
    spectra: np.ndarray,
    means: np.ndarray,
    sizes: np.ndarray | None = None,
) -> list[str]:
    """Colours for mean spectra (classes, bands): the imagery's own.

    The classes of the largest `sizes` get first choice.
    """
    shown = list(display_bands(bands))
    infrared = infrared_band(bands)
    channels = [*shown, shown[1] if infrared is None else infrared]
    red, green, blue, near = stretch(means.T[channels], stretch_limits(spectra[channels])) ** 1.4
    # Near infrared tells plants from water far better than the visible bands do.
    wet = np.maximum(0, 0.25 - near) * (infrared is not None)
    mixed = np.array([red - wet, 0.6 * green + 0.4 * near, 0.85 * blue + 2 * wet]).clip(0, 1)
    wanted = []
    for rgb in mixed.T.tolist():
        hue, lightness, saturation = colorsys.rgb_to_hls(*rgb)
        wanted.append(colorsys.hls_to_rgb(hue, 0.1 + 0.8 * lightness, min(0.55, 1.2 * saturation)))
    claims = np.zeros(len(means)) if sizes is None else sizes.astype(float)
    order = np.argsort(-claims, kind="stable")
    colours = distinct_colours(np.array(wanted)[order])
    return [colours[turn] for turn in order.argsort()]


def customary_colour(name: str) -> str | None:
    """The colour that maps usually give a cover of this name."""
    words = " " + class_key(name).replace("-", " ")
    if re.search(r" (non|not|no) ?", words):
        return None
    return next((colour for stems, colour in _CUSTOMARY if re.search(f" ({stems})", words)), None)


def coloured(classes: Sequence[MapClass]) -> list[MapClass]:
    """The classes, of which those with an empty colour get one that keeps clear of all others."""
    lacking = [not entry.colour for entry in classes]
    if not any(lacking):
        return list(classes)
    customary = [customary_colour(entry.name) for entry in classes]
    wishes = zip(classes, customary, palette(len(classes)), strict=True)
    wanted = _rgb([entry.colour or usual or spare for entry, usual, spare in wishes])
    order = np.lexsort(([not colour for colour in customary], lacking))
    colours = _hex_codes(kept_apart(wanted[order], lacking.count(False))[order.argsort()])
    return [MapClass(c.code, c.name, colour) for c, colour in zip(classes, colours, strict=True)]


def steadily_coloured(classes: Sequence[MapClass]) -> list[MapClass]:
    """The classes, of which those with an empty colour get one by their name. It gives way only to
    chosen colours and to earlier classes, so that adding a class changes no other. A name without
    a customary colour leaves those of buildings and roads free."""
    spare, reserved = _spare_colours(28), _oklab(_rgb([_BUILT, _PAVED]))
    free, room = _oklab(spare), np.ones(len(spare))
    unreserved = np.minimum(*(_gaps(free, colour) for colour in reserved.T))
    taken, found = np.empty((3, 0)), list(classes)
    for position in np.argsort([not entry.colour for entry in classes], kind="stable"):
        entry, least = classes[position], least_distance(taken.shape[1] + 1) ** 2
        colour, others, gaps = entry.colour or customary_colour(entry.name), taken, room
        if not colour:
            colour = _colour_by_lot(entry.name)
            others, gaps = np.hstack([taken, reserved]), np.minimum(room, unreserved)
        own = _oklab(_rgb([colour]))[:, 0]
        if not entry.colour and _gaps(others, own).min(initial=1) < least:
            clear = np.flatnonzero(gaps >= min(least, gaps.max()))
            best = clear[_unlikeness(free[:, clear], own).argmin()]
            colour, own = _hex_codes(spare[[best]])[0], free[:, best]
        taken, room = np.column_stack([taken, own]), np.minimum(room, _gaps(free, own))
        found[position] = MapClass(entry.code, entry.name, colour)
    return found


def _colour_by_lot(name: str) -> str:
    """From purple through red to yellow, since blue and green read as water and plants."""
    hue, lightness = zlib.crc32(class_key(name).encode(errors="replace")).to_bytes(4)[:2]
    rgb = colorsys.hls_to_rgb((0.78 + 0.38 * hue / 255) % 1, 0.4 + 0.35 * lightness / 255, 0.55)
    return _hex_codes(np.array([rgb]))[0]


def parse_colour(text: str) -> str | None:
    """From a name, a hex code or three numbers."""
    from PIL import ImageColor

    text = re.sub(r"^(\d+)[ ,;]+(\d+)[ ,;]+(\d+)(?:[ ,;]+\d+)?$", r"rgb(\1,\2,\3)", text)
    text = re.sub(r"^([0-9a-fA-F]{6})$", r"#\1", text).replace(" ", "")
    try:
        return "#" + bytes(ImageColor.getrgb(text)[:3]).hex()
    except ValueError:
        return None


def palette(count: int) -> list[str]:
    """Colours for classes about which nothing is known."""
    hues = np.arange(count) * 0.618 % 1
    return distinct_colours(np.array([colorsys.hls_to_rgb(hue, 0.5, 0.55) for hue in hues]))


def transition_colours(colours: Sequence[str]) -> list[str]:
    """For each class before and each after, row by row: a pale tint where it stayed, and otherwise
    a strong colour near the hue of what it became."""
    own, count = _rgb(colours), len(colours)
    hues = [colorsys.rgb_to_hls(*rgb)[0] for rgb in own.tolist()]
    wanted = [
        colorsys.hls_to_rgb((hues[after] + 0.04 * (before % 3 - 1)) % 1, lightness, 0.9)
        for before, lightness in enumerate(np.linspace(0.55, 0.25, count))
        for after in range(count)
        if before != after
    ]
    strong = iter(distinct_colours(np.array(wanted)) if wanted else ())
    pale = _hex_codes(0.22 * own + 0.78 * 0.92)
    return [pale[a] if a == b else next(strong) for a, b in np.ndindex(count, count)]


def mechanism_colours(kinds: np.ndarray, powers: np.ndarray) -> list[str]:
    """Colours for classes by scattering mechanism, lighter where the power is higher.

    Lightness alone tells few classes apart, so neighbours in power also take turns at three hues.
    Where even that is too little, the order of lightness gives way.
    """
    colours = [""] * len(kinds)
    for kind, hues in enumerate(_MECHANISM_HUES):
        fellows = np.flatnonzero(kinds == kind)
        for rank, position in enumerate(fellows[powers[fellows].argsort(kind="stable")]):
            lightness = 16 + 76 * (rank + 0.5) / len(fellows)
            colours[position] = _shade(hues[rank % len(hues)], lightness)
    crowded = np.bincount(kinds).max() > _MOST_SHADES
    return distinct_colours(_rgb(colours)) if crowded else colours


def _shade(hue: float, lightness: float) -> str:
    """The colour of a hue that looks as light as asked, on CIELAB's scale of 0 to 100."""
    shades = np.array([colorsys.hls_to_rgb(hue / 360, step / 200, 0.7) for step in range(201)])
    seen = 116 * np.cbrt(shades**2.2 @ _LUMINANCE) - 16
    return _hex_codes(shades)[np.abs(seen - lightness).argmin()]


def distinct_colours(wanted: np.ndarray) -> list[str]:
    """For each colour (classes, 3) in turn, the closest that keeps clear of those before it."""
    return _hex_codes(kept_apart(wanted))


def _rgb(colours: Sequence[str]) -> np.ndarray:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours]) / 255


def _hex_codes(colours: np.ndarray) -> list[str]:
    return ["#" + bytes(rgb).hex() for rgb in np.rint(colours * 255).astype(int).tolist()]


def least_distance(count: int) -> float:
    """How far apart this many colours are kept. It leaves about half of the colours unused."""
    return min(0.13, 0.26 / float(np.cbrt(count)))


def kept_apart(wanted: np.ndarray, fixed: int = 0) -> np.ndarray:
    """For each sRGB colour (classes, 3) from 0 to 1 in turn, itself or the most alike that is
    `least_distance` from all before it. The first `fixed` stay as they are."""
    wanted = np.rint(wanted * 255) / 255
    spare = _spare_colours(18 if len(wanted) <= 100 else 28)
    free, seen, least = _oklab(spare), _oklab(wanted), least_distance(len(wanted)) ** 2
    for position in range(len(wanted)):
        own = seen[:, position]
        crowded = position >= fixed and _gaps(seen[:, :position], own).min(initial=1) < least
        if crowded and len(spare):
            best = _unlikeness(free, own).argmin()
            wanted[position], seen[:, position] = spare[best], free[:, best]
        clear = _gaps(free, seen[:, position]) >= least
        spare, free = spare.compress(clear, axis=0), free.compress(clear, axis=1)
    return wanted


def _spare_colours(levels: int) -> np.ndarray:
    steps = np.rint(np.linspace(8, 247, levels)) / 255
    spare = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    lightness = _oklab(spare)[0]
    return spare[(lightness > _DARKEST) & (lightness < _LIGHTEST)]


def _oklab(colours: np.ndarray) -> np.ndarray:
    """Rows of lightness, green to red, and blue to yellow."""
    linear = np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    return _OPPONENTS @ np.cbrt(_CONES @ linear.T)


def _gaps(colours: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Squared distances."""
    return np.square(colours - colour[:, None]).sum(axis=0)


def _unlikeness(colours: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Blue reads as water and green as plants, so a colour is slow to become or stop being either."""
    garish = np.maximum(0, np.square(colours[1:]).sum(axis=0) - _GARISH_CHROMA**2)
    blue, green = _is_blue(colours) != _is_blue(colour), _is_green(colours) != _is_green(colour)
    return _gaps(colours, colour) + 2 * garish + 0.08 * blue + 0.04 * green


def _is_blue(colours: np.ndarray) -> np.ndarray:
    """Turquoise counts too."""
    return np.asarray(colours[2] < -0.015 - 0.35 * np.minimum(colours[1], 0))


def _is_green(colours: np.ndarray) -> np.ndarray:
    return np.asarray(colours[1] < -0.02 - 0.2 * colours[2])
