"""Class colours that suggest the imagery and can still be told apart."""

import colorsys

import numpy as np

# The eye separates greens best and blues worst.
_CHANNEL_WEIGHTS = np.array([0.30, 0.52, 0.18])


def stretch_limits(rgb: np.ndarray) -> np.ndarray:
    """The low and high display value of each channel of (3, pixels), as (2, 3, 1)."""
    ordered = np.sort(rgb[:, :: max(1, rgb.shape[1] // 20_000)], axis=1)
    last = ordered.shape[1] - 1
    return np.array([ordered[:, [last // 100]], ordered[:, [last - last // 50]]])


def stretch(rgb: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Display values from 0 to 1, with the shadows lifted."""
    low, high = limits
    return np.sqrt(np.clip((rgb - low) / np.where(high > low, high - low, 1), 0, 1))


def imagery_colours(shown: np.ndarray) -> list[str]:
    """Colours near the display values (classes, 3), made more vivid and pushed apart."""
    vivid = []
    for red, green, blue in shown.tolist():
        hue, lightness, saturation = colorsys.rgb_to_hls(red, green, blue)
        vivid.append(colorsys.hls_to_rgb(hue, 0.12 + 0.78 * lightness, min(0.75, 1.6 * saturation)))
    return distinct_colours(np.array(vivid))


def distinct_colours(wanted: np.ndarray) -> list[str]:
    """For each colour (classes, 3) in turn, the closest that keeps clear of those before it."""
    rng = np.random.default_rng(0)
    nudges = rng.normal(size=(160, 3)) * np.linspace(0, 0.25, 160)[:, None]
    clearance = 0.2 / np.cbrt(len(wanted))
    chosen = np.empty((len(wanted), 3))
    for position, colour in enumerate(wanted):
        candidates = np.clip(colour + nudges, 0.03, 0.95)
        others = chosen[max(0, position - 64) : position]
        gaps = (np.square(candidates[:, None] - others) @ _CHANNEL_WEIGHTS).min(axis=1, initial=1)
        chosen[position] = candidates[np.minimum(gaps, clearance**2).argmax()]
    return ["#" + bytes(rgb).hex() for rgb in np.rint(chosen * 255).astype(int).tolist()]
