"""Finding the model that made a class map."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rsclust.core.errors import InputError
from rsclust.core.urls import is_remote
from rsclust.model.file import load_model, model_id
from rsclust.model.model import Model
from rsclust.run.records import MODEL

_HEADER_BYTES = 256


def find_model(identity: str, *near: str) -> tuple[Model, str] | None:
    """The model with this id and its path: beside one of the files, or in the batch that holds it."""
    for path in (path for file in near if not is_remote(file) for path in _candidates(file)):
        with suppress(OSError, InputError):
            if path.is_file() and _claims(path, identity):
                model = load_model(str(path))
                if model_id(model) == identity:
                    return model, str(path)
    return None


def _candidates(file: str) -> Iterator[Path]:
    path = Path(file).absolute()
    yield path.with_name(f"{path.stem}.{MODEL}")
    yield from (folder / MODEL for folder in path.parents)
    # A smoothed or renamed map has no model under its own name.
    yield from sorted(path.parent.glob(f"*.{MODEL}"))


def _claims(path: Path, identity: str) -> bool:
    """A folder may hold many large models, and the id stands at the top of each."""
    with open(path, "rb") as file:
        return identity.encode() in re.findall(rb'"id": ?"(\w+)"', file.read(_HEADER_BYTES))
