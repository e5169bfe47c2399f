"""Text made fit for messages and reports: lists cut short, and URLs without credentials."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

# GDAL's options beside the URL may hold spaces, as "header.Authorization=Bearer x" does.
_CURL_OPTIONS = re.compile(
    r"/vsicurl(?:_streaming)?\?(?:(?:[^&]*&)*?url=([^&\s}]*))?(?:&[^}]*|[^\s}]*)"
)


def first_few(items: Iterable[object], most: int = 6) -> str:
    """As "a, b, ...", where the number left out does not matter."""
    words = [str(item) for item in items]
    return ", ".join(words if len(words) <= most else [*words[:most], "..."])


def some_of(names: Sequence[str], most: int = 6) -> str:
    """As "a, b and 3 more"."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def joint_name(names: Sequence[str]) -> str:
    """The name of a scene that is made of several inputs."""
    return some_of(names, 1)


def without_secrets(text: str) -> str:
    """Text without the passwords and signed queries of the URLs in it."""
    text = _CURL_OPTIONS.sub(lambda found: unquote(found[1] or "").replace(" ", "%20"), text)
    text = re.sub(r"(://)(?:[^/?\s]*@)?([^?\s]*)(?:\?[^\s}]*)?", r"\1\2", text)
    # GDAL also calls a file by the last part of its URL.
    return re.sub(r"(\.\w+)\?[^\s'\"]\S*", r"\1", text)
