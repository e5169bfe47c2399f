"""Telling remote paths from local ones, and naming them without their secrets."""

import os
import re

from rsclust.core.wording import without_secrets

# A path object leaves one slash after the scheme.
_REMOTE = re.compile(
    r"(?i)(?<![\w/.-])(https?|ftp|s3|gs|az|oss):/"
    r"|(^|[/{:\"])/?vsi(curl|s3|gs|az|adls|oss|swift)(_streaming)?[/?]"
)


def is_remote(path: str) -> bool:
    """Whether it is a URL, or one of GDAL's names for a file on a server."""
    hinted = ":" in path or "vsi" in path.lower()  # The pattern is slow, and a batch asks often.
    return hinted and bool(_REMOTE.search(path)) and not os.path.lexists(path)


def address(path: str) -> str:
    """A local path as it is, or a URL without its password and query. It names the file, whatever
    today's signature is, but may not open it."""
    if not is_remote(path):
        return path
    # Spaces would end the URL, as they do in a sentence.
    plain = without_secrets(re.sub(r"\s", "%20", path))
    return re.sub(r"^(?:/vsicurl(?:_streaming)?/)?(\w+):/+", r"\1://", plain)


def absolute(path: str) -> str:
    return path if is_remote(path) else os.path.abspath(path)
