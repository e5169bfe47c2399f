"""The classes of a map: their codes, names and colours, and how a change map names them."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

MAX_CODE = 65_534
UNCHANGED_TAG = "RSCLUST_UNCHANGED"
NO_CHANGE, CHANGE = "no change", "change"
STABLE, TO = "stable ", " to "


class MapClass(Struct, frozen=True):
    code: Annotated[int, Meta(ge=0, le=MAX_CODE)]
    name: str
    colour: Annotated[str, Meta(pattern="^#[0-9a-f]{6}$")]

    @property
    def rgb(self) -> tuple[int, int, int]:
        red, green, blue = bytes.fromhex(self.colour[1:])
        return red, green, blue


class Legend(Struct, frozen=True):
    """The classes of a map or model.

    Attributes:
        classes: The `code`, `name` and `colour` of each class, in order of code.
        codes: The codes alone.
        nodata: The value of the pixels that have no class.
        clusters: True while the classes are raw clusters that nobody has named.
    """

    classes: tuple[MapClass, ...]
    nodata: Annotated[int, Meta(ge=0, le=MAX_CODE + 1)] | None = 0
    clusters: bool = False

    @classmethod
    def of(cls, classes: Sequence[MapClass], clusters: bool = False) -> "Legend":
        """A legend whose nodata is 0 or, where 0 is a class, the top of its data type."""
        ordered = tuple(sorted(classes, key=lambda entry: entry.code))
        top = 255 if ordered[-1].code < 255 else MAX_CODE + 1
        return cls(ordered, top if ordered[0].code == 0 else 0, clusters)

    @property
    def codes(self) -> list[int]:
        return [entry.code for entry in self.classes]

    @property
    def palette(self) -> dict[int, tuple[int, int, int, int]]:
        return {entry.code: (*entry.rgb, 255) for entry in self.classes}

    @property
    def dtype(self) -> str:
        return "uint8" if max([*self.codes, self.nodata or 0]) <= 255 else "uint16"


class LabelClass(NamedTuple):
    """A class as a label file gives it: by code, by name or both."""

    code: int | None
    name: str | None = None
    colour: str | None = None


def class_key(name: str) -> str:
    """A class name without the differences of spacing and letter case that typing brings."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def coded_classes(classes: Sequence[LabelClass]) -> list[tuple[int, str | None]]:
    """Each class's code and name. Those without a code follow the others, alphabetically."""
    nameless = sorted(class_key(entry.name or "") for entry in classes if entry.code is None)
    first = 1 + max((entry.code or 0 for entry in classes), default=0)
    codes = {key: code for code, key in enumerate(nameless, first)}
    return [
        (codes[class_key(entry.name or "")] if entry.code is None else entry.code, entry.name)
        for entry in classes
    ]


def unchanged_tag(codes: Iterable[int]) -> dict[str, str]:
    return {UNCHANGED_TAG: ",".join(map(str, sorted(codes)))}


def unchanged_codes(tags: Mapping[str, str]) -> frozenset[int]:
    """Empty for any map that is not one of change."""
    return frozenset(
        int(word) for word in tags.get(UNCHANGED_TAG, "").split(",") if word.isdecimal()
    )


def transition_name(before: str, after: str) -> str:
    return STABLE + before if before == after else before + TO + after
