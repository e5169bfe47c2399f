"""How a change map says which of its classes are no change."""

from collections.abc import Iterable, Mapping

UNCHANGED_TAG = "RSCLUST_UNCHANGED"
NO_CHANGE, CHANGE = "no change", "change"


def unchanged_tag(codes: Iterable[int]) -> dict[str, str]:
    return {UNCHANGED_TAG: ",".join(map(str, sorted(codes)))}


def unchanged_codes(tags: Mapping[str, str]) -> frozenset[int]:
    """Empty for any map that is not one of change."""
    return frozenset(
        int(word) for word in tags.get(UNCHANGED_TAG, "").split(",") if word.isdecimal()
    )
