"""Keeping credentials out of messages and reports, which get passed on."""

import re


def without_secrets(text: str) -> str:
    """Text without the passwords and signed queries of the URLs in it."""
    return re.sub(r"(://)(?:[^/@\s]*@)?([^?\s]*)(?:\?\S*)?", r"\1\2", text)
