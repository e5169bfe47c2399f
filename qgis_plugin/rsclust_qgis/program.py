"""Finding the rsclust program and running it, with its messages in QGIS's log."""

from __future__ import annotations

import configparser
import os
import re
import shutil
from functools import lru_cache
from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsApplication, QgsProcessingException

from . import environment, places
from .processes import Failure, answer_of, follow

SETTING = "RSCLUST_PROGRAM"
SETTINGS_PAGE = "Settings > Options > Processing > Providers > rsclust"
SET_UP = "Install, update or remove rsclust"
_PROGRESS = re.compile(r"Progress: (.+) (\d+)%")
_MISSING_EXTRA = re.compile(r"(.+ the extra rsclust\[(pretrained|stac)\]);.*")
_SECONDS_TO_TIDY = 15


def home() -> Path:
    """Outside the plugin's folder, which QGIS deletes when it updates the plugin."""
    return Path(QgsApplication.qgisSettingsDirPath(), "rsclust")


def named() -> str:
    return ProcessingConfig.getSetting(SETTING)


def find() -> str:
    """The program that the user named, or else the private one, or else any of the right version."""
    if chosen := named():
        found = shutil.which(os.path.expanduser(chosen))
        if fault := _fault_of(found) if found else f"{chosen} is not a program":
            raise QgsProcessingException(f"{fault}; correct or clear it in {SETTINGS_PAGE}.")
        return found
    private, candidates, faults = environment.installed(home()), places.programs(), []
    if private and private.is_current:
        candidates.insert(0, private.program)
    elif private:
        faults.append("The installed rsclust came with another version of this plugin")
    for candidate in candidates:
        if not (fault := _fault_of(candidate)):
            return candidate
        faults.append(fault)
    fault = faults[0] if faults else "rsclust is not installed yet"
    raise QgsProcessingException(f"{fault}; choose Raster > rsclust > {SET_UP}.")


def _fault_of(program: str) -> str:
    metadata = configparser.ConfigParser()
    metadata.read(Path(__file__).with_name("metadata.txt"), "utf-8")
    wanted = metadata["general"]["version"]
    try:
        version = _version_of(program, os.path.getmtime(program))
    except OSError:
        return f"{program} is missing"
    except Failure as failure:
        return str(failure)
    return (
        "" if version == wanted else f"{program} is version {version}, but the plugin is {wanted}"
    )


@lru_cache(maxsize=None)
def _version_of(program: str, modified: float) -> str:
    return answer_of([program, "--version"]).rpartition(" ")[2]


def run(words: list[str], feedback) -> None:
    """Log what the program prints. A failure raises the program's own sentence."""
    printed, errors, stage = [], [], None

    def show(line: str) -> None:
        nonlocal stage
        if progress := _PROGRESS.fullmatch(line):
            if progress[1] != stage:
                stage = progress[1]
                feedback.setProgressText(stage)
            feedback.setProgress(int(progress[2]))
        elif line.startswith("Error: "):
            errors.append(_for_qgis(line.partition(" ")[2], words[0]))
        elif line.startswith("Warning: "):
            feedback.pushWarning(line)
        elif line:
            feedback.pushInfo(line)

    # Windows has no signal that lets a program without a console remove its staged files.
    variables = {"RSCLUST_STOP_WITH_STDIN": "1"}
    try:
        status = follow(words, feedback, printed.append, show, variables, _SECONDS_TO_TIDY)
    except Failure as failure:
        raise QgsProcessingException(f"{failure}; choose Raster > rsclust > {SET_UP}.") from None
    if printed:
        # The log is HTML, which would close up the columns of a table.
        feedback.pushConsoleInfo(re.sub(" (?= )", "\N{NO-BREAK SPACE}", "\n".join(printed)))
    if status and feedback.isCanceled():
        raise QgsProcessingException("Cancelled; no unfinished output was kept.")
    if status:
        raise QgsProcessingException(
            "\n".join(errors) or f"{words[0]} ended with status {status}; see the log."
        )


def _for_qgis(error: str, program: str) -> str:
    """The program's advice on extras is for a terminal, and would not reach the private one."""
    if home() not in Path(program).parents:
        return error
    return _MISSING_EXTRA.sub(rf"\1; tick it in Raster > rsclust > {SET_UP}.", error)
