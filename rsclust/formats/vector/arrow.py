"""Batches of columns as an Arrow C stream, the one way to give pyogrio a layer piece by piece.

Appending would rewrite some formats for every batch, and pyarrow is a very large dependency.
The layout is that of https://arrow.apache.org/docs/format/CStreamInterface.html.
"""

import ctypes
from collections.abc import Callable, Mapping
from ctypes import CFUNCTYPE, c_char_p, c_int, c_int64, c_void_p
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

_NUMBERS = {"i1": "s", "u1": "s", "i2": "s", "u2": "i", "i4": "i", "f4": "f", "f8": "g"}
_DTYPES = {"s": np.int16, "i": np.int32, "l": np.int64, "f": np.float32, "g": np.float64}
_NULLABLE = 2


class Packed(NamedTuple):
    """Byte strings end to end in `content` (uint8). `offsets` (int64) has one more than they."""

    content: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, values: list[bytes]) -> "Packed":
        offsets = np.cumsum([0, *map(len, values)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(values) or b"\0", np.uint8), offsets)

    def unpacked(self) -> list[bytes]:
        content, ends = self.content.tobytes(), self.offsets.tolist()
        return [content[start:end] for start, end in pairwise(ends)]


class Column(NamedTuple):
    """`buffers` start with the bits that say which values are not null."""

    format: str
    length: int
    nulls: int
    buffers: list[np.ndarray | None]


def column_of(values: np.ndarray | Packed, binary: bool = False) -> Column:
    """None, NaN, NaT and masked values are null. Objects are text, unless `binary`."""
    if isinstance(values, Packed):
        return Column("Z", len(values.offsets) - 1, 0, [None, values.offsets, values.content])
    null, values = np.ma.getmaskarray(values), np.ma.getdata(values)
    if (kind := values.dtype.kind) == "b":
        form, buffers = "b", [np.packbits(values, bitorder="little")]
    elif kind == "M":
        null = null | np.isnat(values)
        if values.dtype == "M8[D]":
            form, buffers = "tdD", [values.astype(np.int32)]
        else:
            zone = values.dtype.metadata["zone"] if values.dtype.metadata else ""
            form, buffers = f"tsm:{zone}", [values.astype("M8[ms]").astype(np.int64)]
    elif kind in "iuf":
        null = null | np.isnan(values)
        form = _NUMBERS.get(values.dtype.str[1:], "l")
        buffers = [np.ascontiguousarray(values, _DTYPES[form])]
    else:
        cells = values.tolist()
        null = null | np.array([cell is None for cell in cells], bool)
        packed = Packed.of(
            [(cell or b"") if binary else str(cell).encode(errors="replace") for cell in cells]
        )
        form, buffers = "Z" if binary else "U", [packed.offsets, packed.content]
    valid = np.packbits(~null, bitorder="little")
    return Column(form, len(values), int(null.sum()), [valid, *buffers])


def _members(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Schema(ctypes.Structure):
    _fields_ = (
        *_members(c_char_p, "format name metadata"),
        *_members(c_int64, "flags n_children"),
        *_members(c_void_p, "children dictionary release private_data"),
    )


class _Array(ctypes.Structure):
    _fields_ = (
        *_members(c_int64, "length null_count offset n_buffers n_children"),
        *_members(c_void_p, "buffers children dictionary release private_data"),
    )


class _Stream(ctypes.Structure):
    _fields_ = _members(c_void_p, "get_schema get_next get_last_error release private_data")


def _releasing(kind: Any) -> Any:
    """The memory is Python's, so a release only has to say that it has happened."""
    return CFUNCTYPE(None, c_void_p)(lambda at: setattr(kind.from_address(at), "release", None))


_RELEASE = {kind: _releasing(kind) for kind in (_Schema, _Array, _Stream)}
_NO_ERROR_TEXT = CFUNCTYPE(c_void_p, c_void_p)(lambda stream: None)


def _address(function: Any) -> int | None:
    return ctypes.cast(function, c_void_p).value


def _new(kind: Any, kept: list[Any], **members: Any) -> Any:
    kept.append(made := kind(release=_address(_RELEASE[kind]), **members))
    return made


def _pointers(addresses: list[int | None], kept: list[Any]) -> int:
    kept.append(table := (c_void_p * len(addresses))(*addresses))
    return ctypes.addressof(table)


class ArrowStream:
    """`take` gives each batch, with these `formats` by column name, and then None.

    Read it off the main thread: ctypes would swallow a Ctrl-C that fell in a callback. For the
    same reason only `exhausted` shows that every batch was given.
    """

    def __init__(self, formats: Mapping[str, str], take: Callable[[], list[Column] | None]) -> None:
        self._formats, self._take = formats, take
        self.exhausted = False
        self._kept: list[Any] = []
        self._batch: list[Any] = []
        getter = CFUNCTYPE(c_int, c_void_p, c_void_p)
        self._getters = getter(self._get_schema), getter(self._get_next)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        get_schema, get_next = map(_address, self._getters)
        stream = _new(
            _Stream, self._kept, get_schema=get_schema, get_next=get_next,
            get_last_error=_address(_NO_ERROR_TEXT),
        )  # fmt: skip
        capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)
        new_capsule = capsule(("PyCapsule_New", ctypes.pythonapi))
        return new_capsule(ctypes.addressof(stream), b"arrow_array_stream", None)

    def _get_schema(self, stream: int, out: int) -> int:
        fields = [
            _new(_Schema, self._kept, format=form.encode(), name=name.encode(), flags=_NULLABLE)
            for name, form in self._formats.items()
        ]
        children = _pointers(list(map(ctypes.addressof, fields)), self._kept)
        schema = _new(
            _Schema, self._kept, format=b"+s", name=b"", n_children=len(fields), children=children
        )
        ctypes.memmove(out, ctypes.addressof(schema), ctypes.sizeof(schema))
        return 0

    def _get_next(self, stream: int, out: int) -> int:
        ctypes.memset(out, 0, ctypes.sizeof(_Array))
        kept: list[Any] = []
        self._batch = kept
        if (columns := self._take()) is None:
            self.exhausted = True
            return 0

        def array(column: Column, **members: Any) -> int:
            addresses = [None if part is None else part.ctypes.data for part in column.buffers]
            members |= {"n_buffers": len(addresses), "buffers": _pointers(addresses, kept)}
            made = _new(_Array, kept, length=column.length, null_count=column.nulls, **members)
            return ctypes.addressof(made)

        kept.append(columns)
        children = _pointers([array(column) for column in columns], kept)
        rows = Column("+s", columns[0].length, 0, [None])
        batch = array(rows, n_children=len(columns), children=children)
        ctypes.memmove(out, batch, ctypes.sizeof(_Array))
        return 0
