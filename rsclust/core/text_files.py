"""Small files that are read whole: models, configs and metadata."""

from pathlib import Path

from rsclust.core.errors import InputError
from rsclust.core.limits import MIB


def read_text(path: str | Path, limit: int) -> str:
    """UTF-8 text, with or without a byte-order mark, of at most `limit` bytes."""
    try:
        if Path(path).stat().st_size > limit:
            raise InputError(f"{path} is over the limit of {limit // MIB} MiB; check the path.")
        with open(path, encoding="utf-8-sig") as file:
            return file.read(limit)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; check the path or save it as UTF-8.") from None
