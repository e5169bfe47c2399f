"""How a change map names its classes, and says which of them are no change."""

from collections.abc import Iterable, Mapping

UNCHANGED_TAG = "RSCLUST_UNCHANGED"
NO_CHANGE, CHANGE = "no change", "change"
STABLE, TO = "stable ", " to "


def unchanged_tag(codes: Iterable[int]) -> dict[str, str]:
    return {UNCHANGED_TAG: ",".join(map(str, sorted(codes)))}


def unchanged_codes(tags: Mapping[str, str]) -> frozenset[int]:
    """Empty for any map that is not one of change."""
    return frozenset(
        int(word) for word in tags.get(UNCHANGED_TAG, "").split(",") if word.isdecimal()
    )


def transition_name(before: str, after: str) -> str:
    return STABLE + before if before == after else before + TO + after
