"""Where Windows differs from other systems: its signals, its limit on paths and its shells."""

import os
import re
import shlex
import signal
from collections.abc import Iterable
from pathlib import Path

WINDOWS = os.name == "nt"
STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGBREAK")]
LONGEST_WINDOWS_PATH = 259
_UNLIMITED = "\\\\?\\"


def with_room_below(folder: Path) -> Path:
    """An absolute folder, under a name that frees the paths in it from Windows' limit if they may
    come near it. The limit would otherwise refuse to stage a file whose own path is short enough."""
    text = str(folder)
    if not WINDOWS or len(text) < LONGEST_WINDOWS_PATH // 2 or text.startswith(_UNLIMITED):
        return folder
    return Path(_UNLIMITED + (f"UNC{text[1:]}" if text.startswith("\\\\") else text))


def shell_line(words: Iterable[str]) -> str:
    """The words as one types them: on Windows, into the Command Prompt or PowerShell."""
    return " ".join(map(_windows_word, words)) if WINDOWS else shlex.join(words)


def _windows_word(word: str) -> str:
    """`subprocess.list2cmdline` would leave bare the signs that a shell acts on, such as & and >."""
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    # Backslashes are doubled only before a quote.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def take_stdin() -> int:
    """A descriptor of the standard input, in whose place the null device is put.

    On Windows, loading a library blocks while a thread waits on the standard input itself.
    """
    taken = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return taken
