"""Models on disk."""

import warnings
from pathlib import Path

from rsclust.core.errors import InputError, RsclustWarning
from rsclust.core.limits import MAX_MODEL_BYTES
from rsclust.core.urls import address
from rsclust.formats.publish import publishing
from rsclust.formats.remote.fetch import small_text
from rsclust.model.file import decode_model, encode_model
from rsclust.model.model import Model


def load_model(path: str) -> Model:
    if not address(path).lower().endswith(".json"):
        raise InputError(f"{path} is not a model; give the MAP.model.json that lies beside a map.")
    return decode_model(small_text(path, MAX_MODEL_BYTES), address(path))


def save_model(model: Model, path: str, overwrite: bool) -> None:
    target = Path(path)
    if target.suffix.lower() != ".json":
        raise InputError(f"{path} would be a model file; give it a name that ends in .json.")
    with publishing([target], [], overwrite) as publication:
        publication.write(target, encode_model(model))
    for message in publication.warnings:
        warnings.warn(message, RsclustWarning, stacklevel=3)
