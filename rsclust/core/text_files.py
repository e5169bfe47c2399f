"""Small files that are read whole: models, configs and metadata."""

from pathlib import Path

from rsclust.core.errors import InputError
from rsclust.core.limits import MIB


def read_text(path: str | Path, limit: int, encoding: str | None = None) -> str:
    """Text of at most `limit` bytes, in UTF-8 unless the user's `--encoding` is given."""
    try:
        if Path(path).stat().st_size > limit:
            raise InputError(f"{path} is over the limit of {limit // MIB} MiB; check the path.")
        with open(path, encoding=encoding or "utf-8") as file:
            return file.read(limit).removeprefix("\N{BYTE ORDER MARK}")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except UnicodeError:
        remedy = (
            "check that it is a CSV table and give its --encoding, such as cp1252 or utf-16"
            if encoding
            else "check the path"
        )
        raise InputError(
            f"{path} is not {(encoding or 'utf-8').upper()} text; save it as UTF-8, or {remedy}."
        ) from None
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known; try utf-8 or cp1252.") from None
