"""A PolSAR product as a scene of T3 or C2 planes."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, flag, flag_missing
from rsclust.core.errors import MismatchError, Note, UnsuitableError, warning
from rsclust.core.grid import Window
from rsclust.core.polarimetry import DIAGONAL, ELEMENTS, matrix_of
from rsclust.readers.source import Asset, Item
from rsclust.scenes.plan import Channels, Plan, key_of
from rsclust.scenes.rasters import RasterScene, missing_values
from rsclust.scenes.scene import Scene, Stack
from rsclust.settings.reading import Reading

_ROOT_HALF = np.float32(np.sqrt(0.5))
_FILL_AMPLITUDE = 9999
_ENOUGH_ECHOES = 500
_SEARCH_PIXELS = 1 << 19
CO_POL = "co-pol"
"""The meaning of C11 where the co-polarised channel is known to be first."""

# A cross-polarised echo is much the weaker, and over a scene hardly correlates with the other.
_LEAST_RATIO = 1.5
_MOST_COHERENCE = 0.4


class PolsarScene(Scene):
    """A pixel is valid where every element is finite and the span is positive."""

    def __init__(self, item: Item, plan: Plan, date: int) -> None:
        """`date` counts from 1 among several, and is 0 for the only one."""
        assert item.matrix
        name, (kind, pair, certain, self._convert) = item.name, item.matrix
        reading, self._kind = plan.request.reading, kind
        files = (list(own) for _, own in groupby(item.assets, lambda asset: asset.raster))
        self._stack = stack = Stack(name, [_stored(own, reading) for own in files])
        if not self._convert and (self._stack.dtype.kind == "c") != (kind == "S2"):
            raise UnsuitableError(
                f"{name} holds {self._stack.dtype} values, unlike a {kind} matrix."
            )
        self._keep_fill, key = reading.keeps_nodata, key_of(item.assets)
        if key not in plan.facts.channels:
            found = Channels()
            if kind != "S2":
                self._refuse_decibels(sample := self._sample(33 if kind == "C2" else 9))
            if kind == "C2":
                found = find_channels(name, self._echoes(sample), pair, certain, plan.request.bands)
            plan.facts.channels[key] = found
        self.channels = plan.facts.channels[key]
        held = ELEMENTS["C2" if kind == "C2" else "T3"]
        unit, first = f"power {self.channels.pair or ''}".strip(), max(0, date - 1) * len(held) + 1
        bands = [Band(e, n, named=True, unit=unit, date=date) for n, e in enumerate(held, first)]
        if self.channels.ordered:
            bands[0] = replace(bands[0], meaning=CO_POL)
        super().__init__(name, item.grid, bands, np.dtype("f4"), stack.block_shape, [stack])

    def _elements(self, window: Window) -> Block:
        block = self._stack.read(window)
        with np.errstate(over="ignore", invalid="ignore"):  # Only invalid pixels can overflow.
            return Block(self._convert(block.pixels), block.status) if self._convert else block

    def _sample(self, rows: int) -> np.ndarray:
        """Stored values (elements, pixels) from so many runs down the scene's diagonal."""
        height, width = self._stack.grid.window.shape
        side = width if self._stack.block_shape[1] >= width else min(width, 256)
        places = np.linspace((0, 0), (height - 1, width - side), rows).astype(int).tolist()
        probes = [self._elements(Window(top, left, 1, side)) for top, left in places]
        return np.hstack([block.pixels[:, block.valid] for block in probes])

    def _echoes(self, sample: np.ndarray) -> np.ndarray:
        """C2's pixels without fill. Where the sample has few, as at a swath's edge, more are sought."""
        found = [sample[:, is_echo(sample)]]
        count, whole = found[0].shape[1], self._stack.grid.window
        for window in whole.tiles(max(1, _SEARCH_PIXELS // whole.width), whole.width):
            if count >= _ENOUGH_ECHOES:
                break
            block = self._stack.read(window.overlap(whole))
            found.append(block.pixels[:, block.valid & is_echo(block.pixels)])
            count += found[-1].shape[1]
        return np.hstack(found)

    def _refuse_decibels(self, values: np.ndarray) -> None:
        values = values[:, (values != values[0]).any(axis=0)]  # A fill is alike in every element.
        values = values[:, (np.abs(values) < 9000).all(axis=0)]  # Larger ones are fill values too.
        diagonal = DIAGONAL[len(values)]
        # No product of two channels exceeds their powers, but its logarithm does.
        excess = np.hypot(*values[1:3]) ** 2 > 1.2 * values[0] * values[diagonal[1]]
        for plane in diagonal:
            impossible = (values[plane] < 0) | (excess & (values[0] > 1))
            if impossible.sum() > 0.3 * np.count_nonzero(values[plane]):
                source = self._stack.parts[min(plane, len(self._stack.parts) - 1)].name
                raise UnsuitableError(
                    f"{source} has largely negative or impossible powers, so it is probably in dB; "
                    "export the matrix in linear units."
                )

    def read_inside(self, window: Window) -> Block:
        values, status = self._elements(window)
        with np.errstate(over="ignore", invalid="ignore"):  # Only invalid pixels can overflow.
            convert = {"S2": _from_scattering, "C3": _from_covariance}.get(self._kind)
            convert = swap_channels if self.channels.swapped else convert
            planes = (convert(values) if convert else values).astype(np.float32, copy=False)
            flag_missing(planes, [()] * len(planes), status)
            span = sum(planes[plane] for plane in DIAGONAL[len(planes)])
        flag(status, np.less_equal(span, 0), Status.NODATA)
        if self._kind == "S2" and not self._keep_fill:
            flag(status, _is_turned_fill(values, np.asarray(span)), Status.NODATA)
        return Block(planes, status)


def _stored(assets: Sequence[Asset], reading: Reading) -> Scene:
    """Elements in one file. 0 is a fair value for one, so a nodata of 0 is left to the span to judge."""
    nodata = [[v for v in missing_values(a, reading) if v or v in a.nodata] for a in assets]
    numbers, bands = [asset.number for asset in assets], [asset.band for asset in assets]
    return RasterScene(assets[0].raster, numbers, bands, nodata, allow_complex=True)


def _is_turned_fill(s2: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Where an amplitude of -9999 was joined with a phase, which leaves only its magnitude."""
    fill = span > _FILL_AMPLITUDE**2 / 4
    fill[fill] = (np.abs(np.abs(s2[:, fill]) - _FILL_AMPLITUDE) < 0.005).any(axis=0)
    return fill


def _from_covariance(c3: np.ndarray) -> np.ndarray:
    c11, c12_real, c12_imag, c13_real, c13_imag, c22, c23_real, c23_imag, c33 = c3
    mean = (c11 + c33) / 2
    t13 = (c12_real + c23_real) * _ROOT_HALF, (c12_imag - c23_imag) * _ROOT_HALF
    t23 = (c12_real - c23_real) * _ROOT_HALF, (c12_imag + c23_imag) * _ROOT_HALF
    return np.array([mean + c13_real, (c11 - c33) / 2, -c13_imag, *t13, mean - c13_real, *t23, c22])


def _from_scattering(s2: np.ndarray) -> np.ndarray:
    hh, hv, vh, vv = s2
    pauli = [(hh + vv) * _ROOT_HALF, (hh - vv) * _ROOT_HALF, (hv + vh) * _ROOT_HALF]
    planes = []
    for row, column in zip(*np.triu_indices(3), strict=True):
        a, b = pauli[row], pauli[column]
        planes.append(a.real * b.real + a.imag * b.imag)
        planes += [a.imag * b.real - a.real * b.imag] if row != column else []
    return np.array(planes)


def require_same_matrices(dates: Sequence[Scene]) -> None:
    def holding(scene: Scene) -> str:
        pair = str(scene.bands[0].unit).removeprefix("power").strip()
        return f"{matrix_of(scene.bands)} ({pair})" if pair else str(matrix_of(scene.bands))

    for scene in (scene for scene in dates if holding(scene) != holding(dates[0])):
        raise MismatchError(
            f"{scene.name} holds {holding(scene)} and {dates[0].name} {holding(dates[0])}, so they "
            "are no dates of one scene; map each with --out-dir."
        )


def is_echo(c2: np.ndarray) -> np.ndarray:
    """A fill is alike in every element, or has no power."""
    return (c2[0] > 0) & (c2[3] > 0) & (c2 != c2[0]).any(axis=0)


def find_channels(
    name: str, sample: np.ndarray, pair: str | None, certain: bool, fitted: Sequence[Band]
) -> Channels:
    """From a `sample` of echoes (4, pixels) and the `pair` that is named, perhaps by mere default.

    `fitted` are the bands of any model.
    """
    if pair == "HH/VV":
        return Channels(pair)
    wanted = bool(fitted) and fitted[0].meaning == CO_POL
    if not sample.size:
        return Channels(pair, wanted if fitted else pair is not None)
    # As shares of each pixel's span, so that a few ships or roofs do not decide.
    first, real, imaginary, second = (sample / (sample[0] + sample[3])).mean(axis=1, dtype=float)
    coherent = np.hypot(real, imaginary) > _MOST_COHERENCE * np.sqrt(first * second)
    alike = max(first, second) < _LEAST_RATIO * min(first, second)
    if (coherent or alike) and not (pair and certain):
        unlike = (
            f"The channels of {name} do not look co- and cross-polarised, and may be compact-pol"
        )
        if wanted:
            doubt = f"{unlike}, unlike the model's; check the product."
            return Channels(note=warning(doubt, "channel-order"))
        said = f"{unlike}; {pair} in its config.txt is not relied on."
        return Channels(note=Note(said, "channel-order") if pair else None)
    if first >= second:
        return Channels(pair, wanted or not fitted)
    cross_first = f"C11 of {name} is the weaker channel, so it is taken to be cross-polarised"
    if fitted and not wanted:
        advice = "the model does not record its own order; fit again unless that was the same"
        return Channels(pair, note=warning(f"{cross_first}, but {advice}.", "channel-order"))
    return Channels(
        pair, True, True, Note(f"{cross_first}, and the channels were swapped.", "channel-order")
    )


def swap_channels(c2: np.ndarray) -> np.ndarray:
    c11, c12_real, c12_imag, c22 = c2
    return np.array([c22, c12_real, -c12_imag, c11])
