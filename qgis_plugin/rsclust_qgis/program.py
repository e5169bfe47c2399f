"""Finding the rsclust program and running it, with its messages in QGIS's log."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import threading

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException

SETTING = "RSCLUST_PROGRAM"
_WHERE = "Settings > Options > Processing > Providers > rsclust"
# These point at QGIS's own Python, GDAL and PROJ, whose versions are not the program's.
_OF_QGIS = re.compile(r"PYTHON|__PYVENV|PROJ_|GEOTIFF_CSV|GDAL_(?!HTTP_)")
_PROGRESS = re.compile(r"Progress: (.+) (\d+)%")


def find() -> str:
    named = ProcessingConfig.getSetting(SETTING)
    if named:
        found = shutil.which(os.path.expanduser(named))
        if not found:
            raise QgsProcessingException(f"{named} is not a program; correct it in {_WHERE}.")
        return found
    # pipx installs here, which a desktop's PATH often lacks.
    found = shutil.which("rsclust") or shutil.which(
        "rsclust", path=os.path.expanduser("~/.local/bin")
    )
    if not found:
        raise QgsProcessingException(
            "The rsclust program was not found; install it with 'pipx install .' in its source "
            f"folder (Python 3.11 or later), or give its path in {_WHERE}."
        )
    return found


def run(words: list[str], feedback) -> None:
    """Log what the program prints. A failure raises the program's own sentence."""
    feedback.pushCommandInfo(shlex.join(words))
    environment = {name: value for name, value in os.environ.items() if not _OF_QGIS.match(name)}
    try:
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**environment, "PYTHONIOENCODING": "utf-8", "PYTHONUTF8": "1"},
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(
            f"{words[0]} did not start ({error.strerror}); install it again, or see {_WHERE}."
        ) from None
    printed = []
    with process:
        helpers = [
            threading.Thread(target=lambda: printed.append(process.stdout.read())),
            threading.Thread(target=_stop_if_cancelled, args=(process, feedback)),
        ]
        for helper in helpers:
            helper.start()
        errors = _relay(process.stderr, feedback)
        for helper in helpers:
            helper.join()
    if printed[0]:
        # The log is HTML, which would close up the columns of a table.
        feedback.pushConsoleInfo(re.sub(" (?= )", "\N{NO-BREAK SPACE}", printed[0]))
    if process.returncode and feedback.isCanceled():
        raise QgsProcessingException("Cancelled; no unfinished output was kept.")
    if process.returncode:
        raise QgsProcessingException(
            "\n".join(errors) or f"{words[0]} ended with status {process.returncode}; see the log."
        )


def _stop_if_cancelled(process, feedback) -> None:
    """The program removes its staged files when it is asked to end."""
    while not feedback.isCanceled():
        try:
            process.wait(0.1)
            return
        except subprocess.TimeoutExpired:
            pass
    process.terminate()


def _relay(lines, feedback) -> list[str]:
    """Show progress, notes and warnings as they come, and return the errors."""
    errors, stage = [], None
    for line in map(str.rstrip, lines):
        if progress := _PROGRESS.fullmatch(line):
            if progress[1] != stage:
                stage = progress[1]
                feedback.setProgressText(stage)
            feedback.setProgress(int(progress[2]))
        elif line.startswith("Error: "):
            errors.append(line.partition(" ")[2])
        elif line.startswith("Warning: "):
            feedback.pushWarning(line)
        elif line:
            feedback.pushInfo(line)
    return errors
