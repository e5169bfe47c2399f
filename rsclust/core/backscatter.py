"""Radar backscatter without phase: what names say of its channel and scale."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from rsclust.core.bands import Band, Scale
from rsclust.core.dates import date_in, layer_words

CHANNELS = ("hh", "hv", "vh", "vv")
CHANNEL_WORD = re.compile(r"(?i)(?<![a-z])(?:hh|hv|vh|vv)(?![a-z])")
_SCALE_WORDS: dict[Scale, set[str]] = {
    "dB": {"db", "decibel", "decibels"},
    "amplitude": {"amplitude", "amp"},
    "power": {"power", "pwr", "intensity"},
}
# Things that are made from a channel, and carry its name.
_DERIVED = {
    "coh", "coherence", "corr", "phase", "ifg", "ratio", "diff", "difference", "minus", "mask",
    "real", "imag", "dem", "min", "minimum", "max", "maximum", "range", "std", "stdev", "stddev",
    "sd", "var", "variance", "cv", "iqr", "mad", "skew", "skewness", "kurtosis", "percentile",
    "count", "sum", "trend", "slope", "anomaly", "zscore", "glcm", "texture", "contrast", "entropy",
    "homogeneity", "dissimilarity", "correlation", "asm", "idm", "ent", "diss", "savg", "rvi",
}  # fmt: skip
_PERCENTILE = re.compile(r"(?i)(?<![a-z\d])(p|q|pct|perc)\d\d?(?![a-z\d])")
_AVERAGES = {"mean", "avg", "average", "med", "median"}


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.casefold())


def channels_in(name: str) -> list[str]:
    """The channels that a band or file name such as Sigma0_VV speaks of."""
    words = _words(name)
    if _DERIVED.intersection(words) or words[:1] in (["i"], ["q"]) or _PERCENTILE.search(name):
        return []
    return list(dict.fromkeys(word for word in words if word in CHANNELS))


def scene_channels(names: Sequence[str]) -> list[list[str]]:
    """The channels of each of a scene's names. Undated ones that tell kinds of one channel apart,
    as VV_mean does beside VV_spread, are statistics and have none."""

    def kind(name: str) -> frozenset[str]:
        ending = [word for word in layer_words(CHANNEL_WORD.split(name)[-1]) if not scale_in(word)]
        return frozenset(ending).union((_AVERAGES | _DERIVED).intersection(_words(name)))

    kinds, found = defaultdict(set), [channels_in(name) for name in names]
    for name in names:
        if len(mentioned := CHANNEL_WORD.findall(name)) == 1:
            kinds[mentioned[0].lower()].add(kind(name))
    return [
        [] if own and len(kinds[own[0]]) > 1 and kind(name) and not date_in(name) else own
        for name, own in zip(names, found, strict=True)
    ]


def scale_in(text: str) -> Scale | None:
    """The scale that a name or unit states."""
    words = _words(text)
    return next((scale for scale, known in _SCALE_WORDS.items() if known.intersection(words)), None)


def with_channels(bands: Sequence[Band]) -> list[Band]:
    """The bands with their channels as meanings. Where a channel recurs, each is a date."""
    if any(band.meaning in CHANNELS for band in bands):
        return list(bands)
    found = scene_channels([band.name if band.named else "" for band in bands])
    channels = [names[0] if len(names) == 1 else None for names in found]
    dated = any(channels.count(channel) > 1 for channel in CHANNELS)
    seen, result = Counter[str](), []
    for band, channel in zip(bands, channels, strict=True):
        if channel:
            seen[channel] += 1
        result.append(
            replace(band, meaning=channel, date=seen[channel] * dated) if channel else band
        )
    return result


def backscatter_dates(bands: Sequence[Band]) -> list[list[int]]:
    """The positions of the backscatter bands, date by date."""
    dates = defaultdict(list)
    for slot, band in enumerate(bands):
        if band.radar:
            dates[band.date].append(slot)
    return list(dates.values())
