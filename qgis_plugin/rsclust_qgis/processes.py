"""Starting other programs from QGIS: without its settings, without a window, and until Cancel."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import threading
from contextlib import suppress
from typing import Callable

_LEFT_OUT = re.compile(
    # These point at QGIS's own Python, GDAL and PROJ, whose versions are not the program's,
    r"PYTHON|__PYVENV|PROJ_|GEOTIFF_CSV|GDAL_(?!HTTP_)"
    # and these would have pip write outside the private environment.
    r"|PIP_(TARGET|PREFIX|ROOT)$"
)
_ADDED = {"PYTHONIOENCODING": "utf-8", "PYTHONUTF8": "1"}


class Failure(Exception):
    """A sentence for the user."""


def _started(words: list[str], variables: dict[str, str]) -> subprocess.Popen:
    kept = {name: value for name, value in os.environ.items() if not _LEFT_OUT.match(name)}
    try:
        return subprocess.Popen(
            words,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**kept, **_ADDED, **variables},
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise Failure(f"{words[0]} did not start ({error.strerror})") from None


def answer_of(words: list[str]) -> str:
    """What a quick command prints. If it fails, its last line is raised."""
    with _started(words, {}) as process:
        try:
            printed, errors = process.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            process.kill()
            raise Failure(f"{words[0]} did not answer") from None
    if process.returncode:
        lines = (errors or printed).strip().splitlines() or [f"status {process.returncode}"]
        raise Failure(f"{words[0]} failed ({lines[-1]})")
    return printed.strip()


def follow(
    words: list[str],
    feedback,
    on_output: Callable[[str], None],
    on_error: Callable[[str], None],
    variables: dict[str, str],
    seconds_to_tidy: float = 0,
) -> int:
    """Pass on each line as it comes, and return the exit status.

    Cancel closes the program's input, and ends it if it is still there after `seconds_to_tidy`.
    """
    feedback.pushCommandInfo(
        subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    )
    with _started(words, variables) as process:
        readers = [
            threading.Thread(target=_relay, args=pair)
            for pair in ((process.stdout, on_output), (process.stderr, on_error))
        ]
        for reader in readers:
            reader.start()
        while process.poll() is None and not feedback.isCanceled():
            _wait(process, 0.1)
        process.stdin.close()
        _wait(process, seconds_to_tidy)
        process.terminate()
        for reader in readers:
            reader.join()
    return process.returncode


def _relay(stream, receive: Callable[[str], None]) -> None:
    for line in stream:
        receive(line.rstrip())


def _wait(process: subprocess.Popen, seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
