"""Settings that commands share.

Each default, range and help text stands here once. The options, the config keys and the Python
API are all made from these fields.
"""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from rsclust.core.errors import InputError
from rsclust.core.limits import MAX_SAMPLE_SIZE


def option(text: str, *aliases: str, metavar: str | None = None) -> Meta:
    """A field's help, and its spellings besides `--field-name`."""
    return Meta(description=text, extra={"aliases": aliases, "metavar": metavar})


Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Share = Annotated[float, Meta(ge=0, le=1)]
NonNegative = Annotated[float, Meta(ge=0, le=1e30)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]


class Settings(Struct, frozen=True, kw_only=True):
    """A frozen group of options, checked when it is made."""

    def __post_init__(self) -> None:
        for field in msgspec.structs.fields(self):
            value = getattr(self, field.name)
            if value is not field.default:
                _check_field(field, value)
        self.check()

    def check(self) -> None:
        """Refuse values that contradict each other."""

    def as_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self, enc_hook=str)


def _check_field(field: msgspec.structs.FieldInfo, value: object) -> None:
    flag = "--" + field.name.replace("_", "-")
    if isinstance(value, float) and math.isnan(value):
        raise InputError(f"{flag} must be a number, not nan.")
    try:
        msgspec.convert(str(value) if isinstance(value, Path) else value, field.type)
    except msgspec.ValidationError as error:
        reason = (
            str(error).lower().replace("`int`", "a whole number").replace("`float`", "a number")
        )
        raise InputError(f"{flag} cannot be {value!r}: {reason}.") from None


class Reading(Settings, frozen=True, kw_only=True):
    """Input"""

    bands: Annotated[
        str | None,
        option("Bands to use, as numbers from 1, ranges or names: 1-3,nir.", metavar="LIST"),
    ] = None
    nodata: Annotated[
        float | str | None,
        option(
            "A stored value to leave out besides the declared nodata, or 'none' to keep declared "
            "nodata and all-zero pixels.",
            "--background",
            metavar="VALUE",
        ),
    ] = None

    def check(self) -> None:
        _ = self.background

    @property
    def keeps_nodata(self) -> bool:
        return str(self.nodata).casefold() == "none" and self.nodata is not None

    @property
    def background(self) -> float | None:
        if self.nodata is None or self.keeps_nodata:
            return None
        try:
            return float(self.nodata)
        except ValueError:
            raise InputError(f"--nodata must be a number or 'none', not {self.nodata!r}.") from None


class Features(Settings, frozen=True, kw_only=True):
    """Features"""

    scaling: Annotated[
        Literal["auto", "none", "standard"],
        option("auto keeps data units unless the bands plainly have different ones."),
    ] = "auto"


class Sampling(Settings, frozen=True, kw_only=True):
    """Sample"""

    sample_size: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_SAMPLE_SIZE)] | None,
        option("Pixels to fit on.  [default: 262144, or what the method can afford]"),
    ] = None
    seed: Annotated[
        int, Meta(ge=0, le=2**63 - 1), option("Seed of the sample and of every random choice.")
    ] = 0


class Output(Settings, frozen=True, kw_only=True):
    """Output"""

    output: Annotated[str | None, option("The GeoTIFF to write.", "-o", metavar="PATH")] = None
    overwrite: Annotated[bool, option("Replace existing outputs.")] = False


class Layers(Settings, frozen=True, kw_only=True):
    """Output"""

    membership: Annotated[
        str | None, option("Also write one membership band a class.", metavar="PATH")
    ] = None
    confidence: Annotated[
        str | None,
        option("Also write the winning membership's lead over the next.", metavar="PATH"),
    ] = None


class Execution(Settings, frozen=True, kw_only=True):
    """Running"""

    threads: Annotated[
        Annotated[int, Meta(ge=1, le=1024)] | None,
        option("Worker threads.  [default: the cores this process may use]"),
    ] = None
    block_size: Annotated[
        Annotated[int, Meta(ge=16, le=8192)] | None,
        option("Side of the blocks read at a time; it never changes a result.  [default: auto]"),
    ] = None
