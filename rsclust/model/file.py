"""The model file: versioned JSON, checked as it is read."""

import hashlib
import re
import warnings
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from rsclust.core.errors import (
    BrokenFileError,
    ModelError,
    OptionError,
    RsclustWarning,
    UnsuitableError,
)
from rsclust.core.limits import MAX_MODEL_BYTES
from rsclust.core.parts import Part
from rsclust.core.urls import address
from rsclust.formats.publish import publishing
from rsclust.formats.remote.fetch import small_text
from rsclust.model.model import Model

FORMAT = "rsclust-model"
FORMAT_VERSION = 1
Stored = TypeVar("Stored", bound=Part)


class _Header(msgspec.Struct):
    format: str
    format_version: int
    id: str
    model: msgspec.Raw


def _plain(value: Any) -> Any:
    # One matrix at a time: as Python's floats, thousands of covariances are large.
    return list(value) if value.ndim > 2 else value.tolist()


def _array(kind: type, value: Any) -> np.ndarray:
    try:
        return np.array(value, np.float64)
    except (OverflowError, TypeError, ValueError):
        raise ValueError("expected a regular array of numbers") from None


def encoded_part(part: Part) -> dict[str, Any]:
    """As plain values, for a record other than a model file."""
    plain: dict[str, Any] = msgspec.to_builtins(part, enc_hook=np.ndarray.tolist)
    return plain


def decoded_part(plain: dict[str, Any], kind: type[Stored]) -> Stored:
    try:
        return msgspec.convert(plain, kind, dec_hook=_array)
    except msgspec.ValidationError as error:
        raise BrokenFileError(
            f"The stored fit is damaged ({error}); --overwrite fits again."
        ) from None


def model_id(model: Model) -> str:
    """A hash of everything that affects a map; the provenance is left out."""
    parts = msgspec.structs.asdict(model)
    del parts["provenance"]
    for name in ("recoded", "head", "doubt"):
        if parts[name] is None:  # As in the file, an absent part is left out.
            del parts[name]
    # 5 and 5.0 are one number, and reading a file turns the first into the second.
    text = re.sub(rb"\.0(?=[,\]}])", b"", msgspec.json.encode(parts, enc_hook=_plain))
    return hashlib.sha256(text).hexdigest()[:16]


def _body(model: Model) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(model, enc_hook=_plain))


def encode_model(model: Model) -> bytes:
    # No name holds the model's own text, so that each copy of it is freed when the next is made.
    text = msgspec.json.encode(_Header(FORMAT, FORMAT_VERSION, model_id(model), _body(model)))
    text = msgspec.json.format(text, indent=1)
    return text + b"\n"


def decode_model(text: str, name: str) -> Model:
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format != FORMAT or header.format_version < 1:
            raise msgspec.DecodeError("its format is not known")
        if header.format_version > FORMAT_VERSION:
            raise ModelError(
                f"{name} has model format {header.format_version}, and this rsclust reads up to "
                f"{FORMAT_VERSION}; upgrade rsclust."
            )
        model = msgspec.json.decode(header.model, type=Model, dec_hook=_array)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BrokenFileError(
            f"{name} is damaged or not an rsclust model ({error}); give an intact MAP.model.json."
        ) from None
    if model_id(model) != header.id:
        raise BrokenFileError(
            f"{name} was damaged or edited after it was saved (its id no longer matches); "
            "restore it, and use `rsclust recode` to change classes."
        )
    return model


def load_model(path: str) -> Model:
    if not address(path).lower().endswith(".json"):
        raise UnsuitableError(
            f"{path} is not a model; give the MAP.model.json that lies beside a map."
        )
    return decode_model(small_text(path, MAX_MODEL_BYTES), address(path))


def save_model(model: Model, path: str, overwrite: bool) -> None:
    target = Path(path)
    if target.suffix.lower() != ".json":
        raise OptionError(f"{path} would be a model file; give it a name that ends in .json.")
    with publishing([target], [], overwrite) as publication:
        publication.write(target, encode_model(model))
    for message in publication.warnings:
        warnings.warn(message, RsclustWarning, stacklevel=3)
