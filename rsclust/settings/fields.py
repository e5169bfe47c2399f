"""How a group of options is declared, parsed and checked."""

import functools
import math
import os
import re
import reprlib
from collections.abc import Callable
from enum import Flag, auto
from typing import Annotated, Any, ClassVar, NamedTuple, Self, dataclass_transform

import msgspec
from msgspec import Meta, Struct

from rsclust.core.errors import OptionError
from rsclust.core.limits import MAX_WINDOW
from rsclust.core.objects import InMemory, is_frame, is_xarray
from rsclust.core.paths import matches, with_home
from rsclust.core.wording import without_secrets


class Role(Flag):
    """A field may name a file that is read or written, and may decide the fitted model."""

    NONE = 0
    INPUT = auto()
    OUTPUT = auto()
    FIT = auto()


class Holds(Flag):
    """What a path may hold, by which a dialog offers layers. NONE is any other file."""

    NONE = 0
    RASTER = auto()
    VECTOR = auto()
    TABLE = auto()
    EXTENT = auto()
    PAGE = auto()
    FOLDER = auto()


class Option(NamedTuple):
    """`parse` makes the value from text, in which `separator` joins the items of a tuple.

    A dialog puts an option under "Advanced" unless it is `basic` or required. `field_of` names the
    options whose layer has the field that this one names. With `several`, a field holds one path or
    a tuple of them. One that is `needed` may be left out only in Python.
    """

    help: str
    aliases: tuple[str, ...]
    default: Any = None
    metavar: str | None = None
    role: Role = Role.NONE
    parse: Callable[[str], Any] | None = None
    separator: str = ","
    basic: bool = False
    holds: Holds = Holds.NONE
    field_of: tuple[str, ...] = ()
    several: bool = False
    odd: bool = False
    needed: bool = False

    @property
    def is_path(self) -> bool:
        return bool(self.role & (Role.INPUT | Role.OUTPUT))

    def text(self, value: Any) -> str:
        if isinstance(value, dict):
            value = [f"{name}={item}" for name, item in value.items()]
        if not isinstance(value, str) and hasattr(value, "__len__"):
            return self.separator.join(map(self.text, value))
        return f"{value:.17g}" if isinstance(value, float) and value % 1 == 0 else str(value)


def option(text: str, *aliases: str, **details: Any) -> Any:
    """Declares a field: its help, its spellings besides `--field-name`, and an `Option`'s details."""
    return Option(text, aliases, **details)


def switch(text: str, **details: Any) -> Any:
    return option(text, default=False, **details)


class Field(NamedTuple):
    name: str
    type: Any
    default: Any
    option: Option

    @property
    def flag(self) -> str:
        return flag_of(self.name)


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Share = Annotated[float, Meta(ge=0, le=1)]
NonNegative = Annotated[float, Meta(ge=0, le=1e30)]
OddWindow = Annotated[int, Meta(ge=1, le=MAX_WINDOW)]
Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
Names = tuple[str, ...]

REQUIRED = msgspec.NODEFAULT
SEED = option("Seed of every random choice.", default=0)


class _Declaring(msgspec.StructMeta):
    """Sets each field's `Option` aside, and leaves its default for msgspec."""

    def __new__(
        cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **config: Any
    ) -> Any:
        own = {key: value for key, value in body.items() if isinstance(value, Option)}
        body |= {key: declared.default for key, declared in own.items()}
        body["_options"] = getattr(bases[0], "_options", {}) | own
        body["summary"] = body.get("__doc__") or ""
        config.update(frozen=True, kw_only=True)
        return super().__new__(cls, name, bases, body, **config)

    @property
    def __doc__(cls: Any) -> str:  # type: ignore[override]
        """What `help` shows. It is made when asked for, so that no run pays for it."""
        from rsclust.settings.described import docstring_of

        return docstring_of(cls)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings(Struct, frozen=True, metaclass=_Declaring):
    """A frozen group of options. It takes values or command-line text, and holds checked values."""

    _options: ClassVar[dict[str, Option]]
    summary: ClassVar[str]  # The docstring as it was written, without the fields.

    def __post_init__(self) -> None:
        for field in fields_of(type(self)):
            if (value := getattr(self, field.name)) is not field.default:
                msgspec.structs.force_setattr(self, field.name, _checked(field, value))
        self.check()

    def check(self) -> None:
        """Refuse values that contradict each other."""

    def refuse(self, reason: str, *names: str) -> None:
        """Refuse any of these fields that was set, since it would do nothing."""
        for field in fields_of(type(self)):
            if field.name in names and getattr(self, field.name) != field.default:
                raise OptionError(f"{field.flag} {reason}; leave it out.")

    def changed(self, **values: Any) -> Self:
        return type(self)(**msgspec.structs.asdict(self) | values)

    def files(self, role: Role) -> dict[str, Names]:
        """The paths that fields of this role hold."""
        return {
            name: paths_of(value)
            for name, _, _, about in fields_of(type(self))
            if role in about.role and (value := getattr(self, name))
            if about.several or isinstance(value, str)
        }

    def with_inputs(self, change: Callable[[str, str], str]) -> Self:
        """These settings with `change(field name, path)` in place of each file that is read."""
        values: dict[str, str | Names] = {}
        for name, paths in self.files(Role.INPUT).items():
            new = tuple(change(name, path) for path in paths)
            values[name] = new if len(new) > 1 else new[0]
        return self.changed(**values) if values else self

    def as_dict(self) -> dict[str, Any]:
        """The settings as reports and models show them: lists as text, and URLs without secrets."""
        shown = {}
        for name, _, _, about in fields_of(type(self)):
            value = getattr(self, name)
            value = about.text(value) if about.parse and value is not None else value
            if about.several and isinstance(value, tuple):
                value = [without_secrets(path[:]) for path in value]
            # The slice leaves behind an object that is `InMemory`.
            shown[name] = without_secrets(value[:]) if isinstance(value, str) else value
        return shown


@functools.cache
def fields_of(group: type[Settings]) -> tuple[Field, ...]:
    return tuple(
        Field(field.name, field.type, field.default, group._options[field.name])
        for field in msgspec.structs.fields(group)
    )


def paths_of(value: str | Names | None) -> Names:
    return (value,) if isinstance(value, str) and value else tuple(value or ())


def words_of(text: str) -> Names:
    return tuple(word for word in re.split(r"[,;\s]+", text.lower()) if word)


def names_of(text: str) -> Names:
    """Items that keep their case and may hold spaces."""
    return tuple(name.strip() for name in re.split("[,;]", text))


def indices_of(text: str) -> Names:
    """Names, and items of NAME=FORMULA, which keep the commas in their brackets and quotes."""
    items, depth = [""], 0
    for piece in re.findall(r""""[^"]*"|'[^']*'|[^"'(),;]+|.""", " ".join(text.split())):
        depth += (piece == "(") - (piece == ")")
        if piece in (",", ";") and not depth:
            items.append("")
        else:
            items[-1] += piece
    return tuple(
        word for item in items for word in ([item.strip()] if "=" in item else words_of(item))
    )


def source(text: str, metavar: str = "PATH", role: Role = Role.NONE, **details: Any) -> Any:
    return option(text, metavar=metavar, role=Role.INPUT | role, **details)


def target(text: str, *aliases: str, metavar: str = "PATH", **details: Any) -> Any:
    return option(text, *aliases, metavar=metavar, role=Role.OUTPUT, **details)


def listing(
    text: str, parse: Callable[[str], Names] = words_of, role: Role = Role.NONE, **details: Any
) -> Any:
    return option(text, metavar="LIST", parse=parse, role=role, **details)


def window_side(text: str, **details: Any) -> Any:
    return option(text, metavar="N", odd=True, **details)


def _checked(field: Field, value: Any, position: int = 0) -> Any:
    if isinstance(value, list | tuple) and field.option.several:
        found = (_checked(field, item, n) for n, item in enumerate(value, 1))
        paths = [path for own in found for path in (own if isinstance(own, tuple) else [own])]
        if not (paths and all(isinstance(path, str) for path in paths)):
            raise OptionError(f"{field.flag} takes one file or a list of them.")
        last = tuple(dict.fromkeys(reversed(paths)))[::-1]  # A file counts once.
        return last if len(last) > 1 else last[0]
    if held := _held(field, value, position):
        return held
    value = _plain(field, value)
    if field.option.parse and value is not None:
        return field.option.parse(field.option.text(value))
    _require_range(field, value)
    if isinstance(value, str) and Role.INPUT in field.option.role:
        if len(files := matches(value)) == 1:
            return files[0]
        return tuple(files) if field.option.several else value
    return value


def _held(field: Field, value: Any, position: int) -> InMemory | None:
    """A GeoDataFrame or xarray object, where the field reads a file of that kind."""
    if isinstance(value, InMemory):
        return value
    reads = field.option.holds if Role.INPUT in field.option.role else Holds.NONE
    if (Holds.VECTOR in reads and is_frame(value)) or (Holds.RASTER in reads and is_xarray(value)):
        return InMemory.of(value, field.name, position)
    if hasattr(value, "columns") or hasattr(value, "data_vars"):
        wanted = "a GeoDataFrame or a path" if Holds.VECTOR in reads else "no table"
        raise OptionError(f"{field.flag} takes {wanted}, and this is a {type(value).__name__}.")
    return None


def _plain(field: Field, value: Any) -> Any:
    """Python callers may well pass a Path or NumPy numbers."""
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":
        value = value.__array__().astype("datetime64[D]")  # Nanoseconds would list as numbers.
    value = value.values if is_xarray(value) else value
    if getattr(value, "ndim", 0) and not field.option.parse:
        wanted = "a file's path" if field.option.is_path else "one value"
        raise OptionError(f"{field.flag} takes {wanted}, not an array of shape {value.shape}.")
    value = value.tolist() if hasattr(value, "tolist") else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    return with_home(value) if isinstance(value, str) and field.option.is_path else value


def _require_range(field: Field, value: Any) -> None:
    if isinstance(value, float) and math.isnan(value):
        raise OptionError(f"{field.flag} must be a number, not nan.")
    try:
        msgspec.convert(value, field.type)
    except msgspec.ValidationError as error:
        reason = str(error).lower()
        reason = reason.replace("`int`", "a whole number").replace("`float`", "a number")
        raise OptionError(f"{field.flag} cannot be {reprlib.repr(value)}: {reason}.") from None
    if field.option.odd and value is not None and value % 2 == 0:
        raise OptionError(f"{field.flag} must be odd, so that it has a centre; try {value + 1}.")
