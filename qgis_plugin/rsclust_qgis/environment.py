"""The plugin's private installation of rsclust, made from the wheels that its zip carries.

Each installation is a new virtual environment. The one before it goes only when the new one works.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Sequence

from . import places
from .processes import Failure, answer_of, follow

WHEELS = Path(__file__).with_name("wheels")
# Only a folder with this file is the plugin's to delete. It is empty until the installation works.
_MARK = "made-by-the-rsclust-plugin.json"
_IS_SUITABLE = (
    "import sys; sys.exit('older than 3.11' if sys.version_info < (3, 11) else "
    "'not 64-bit' if sys.maxsize < 2**32 else 0)"
)


class Installation(NamedTuple):
    program: str
    extras: list[str]
    is_current: bool


def installed(home: Path) -> Installation | None:
    for folder in _made_in(home):
        with suppress(OSError, ValueError, KeyError):
            about = json.loads((folder / _MARK).read_text("utf-8"))
            program = places.in_environment(folder, "rsclust")
            return Installation(program, about["extras"], about["wheel"] == _checksum())
    return None


def install(home: Path, extras: Sequence[str], python: str, feedback) -> str:
    """Install or update, keeping any earlier extras, and return the program's path."""
    wheel, pip = _wheel("rsclust"), _wheel("pip")
    if not (wheel and pip):
        raise Failure("This copy of the plugin has no rsclust in it; install the plugin's zip.")
    earlier = installed(home)
    extras = sorted({*extras, *(earlier.extras if earlier else ())})
    home.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="", dir=home))
    program = places.in_environment(folder, "rsclust")
    try:
        (folder / _MARK).touch()
        _make_environment(folder, [python] if python else places.pythons(), feedback)
        _run_pip(folder, pip, f"{wheel}[{','.join(extras)}]" if extras else str(wheel), feedback)
        feedback.setProgressText("Checking the installation")
        feedback.setProgress(90)
        # The libraries that hold compiled code are those that a system can fail to load.
        imports = "import numba, pyogrio, rasterio, shapely" + ", onnxruntime" * (
            "pretrained" in extras
        )
        answer_of([places.in_environment(folder, "python"), "-I", "-c", imports])
        answer_of([program, "--version"])
        _stop_if_cancelled(feedback)
        (folder / _MARK).write_text(json.dumps({"wheel": _checksum(), "extras": extras}), "utf-8")
    except BaseException as failure:
        with suppress(OSError):
            _delete(folder)
        if isinstance(failure, Failure):
            kept = "The earlier installation is unchanged" if earlier else "Nothing was installed"
            raise Failure(f"{failure}. {kept}.") from None
        raise
    try:
        remove(home, sparing=folder)
    except Failure as failure:
        feedback.pushWarning(str(failure))
    return program


def remove(home: Path, sparing: Path | None = None) -> bool:
    """Whether there was anything to remove."""
    folders = [folder for folder in _made_in(home) if folder != sparing]
    for folder in folders:
        try:
            _delete(folder)
        except OSError as error:
            raise Failure(
                f"{folder} could not be removed ({error.strerror}); try again when rsclust is not "
                "running."
            ) from None
    return bool(folders)


def _made_in(home: Path) -> list[Path]:
    """The newest first."""
    marks = [mark for mark in home.glob(f"*/{_MARK}") if not mark.parent.is_symlink()]
    return [mark.parent for mark in sorted(marks, key=os.path.getmtime, reverse=True)]


def _delete(folder: Path) -> None:
    """The mark goes last, so that what Windows holds open can be deleted another time."""
    (folder / _MARK).write_text("")
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != _MARK:
            path.unlink()
    shutil.rmtree(folder)
    with suppress(OSError):  # It stays if it holds anything else.
        folder.parent.rmdir()


def _wheel(name: str) -> Path | None:
    return next(WHEELS.glob(f"{name}-*.whl"), None)


def _checksum() -> str:
    wheel = _wheel("rsclust")
    return hashlib.sha256(wheel.read_bytes()).hexdigest() if wheel else ""


def _stop_if_cancelled(feedback) -> None:
    if feedback.isCanceled():
        raise Failure("Cancelled")


def _make_environment(folder: Path, pythons: list[str], feedback) -> None:
    feedback.setProgressText("Looking for Python")
    for python in pythons:
        _stop_if_cancelled(feedback)
        try:
            answer_of([python, "-E", "-c", _IS_SUITABLE])
            # Debian's Python has no ensurepip without python3-venv, so the plugin brings its own pip.
            answer_of([python, "-I", "-m", "venv", "--without-pip", str(folder)])
            # Some Pythons that come with QGIS find their SSL library only inside QGIS.
            answer_of([places.in_environment(folder, "python"), "-I", "-c", "import ssl"])
        except Failure as failure:
            feedback.pushInfo(f"Passed over: {failure}.")
            shutil.rmtree(Path(places.in_environment(folder, "python")).parent, ignore_errors=True)
        else:
            feedback.pushInfo(f"Using {python}.")
            return
    raise Failure(
        "rsclust needs a 64-bit Python 3.11 or later, and none that works was found. Install one "
        "and run this again, or choose yours under Advanced"
    )


def _run_pip(folder: Path, pip: Path, requirement: str, feedback) -> None:
    errors, fetched = [], []

    def show(line: str) -> None:
        feedback.pushConsoleInfo(line)
        if line.startswith("Collecting"):  # pip does not know beforehand how many there will be.
            fetched.append(line)
            feedback.setProgress(60 - 55 * 0.93 ** len(fetched))
        elif line.startswith("Installing collected"):
            feedback.setProgressText("Installing")
            feedback.setProgress(60)

    def show_error(line: str) -> None:
        feedback.pushConsoleInfo(line)
        if line.startswith(("ERROR: ", "HINT: ")):
            errors.append(line.partition(" ")[2].rstrip("."))

    feedback.setProgressText("Downloading the libraries that rsclust needs")
    words = [places.in_environment(folder, "python"), "-I", "-u", "-X", "utf8", str(pip / "pip")]
    words += ["install", "--no-input", "--no-user", "--only-binary=:all:", "--no-compile"]
    words += ["--progress-bar=off", "--disable-pip-version-check", "--no-warn-script-location"]
    # A cancelled pip leaves its downloads behind, so they lie where they will be deleted.
    with tempfile.TemporaryDirectory(dir=folder) as downloads:
        status = follow([*words, requirement], feedback, show, show_error, {"TMPDIR": downloads})
    _stop_if_cancelled(feedback)
    if status:
        raise Failure(
            f"pip could not install rsclust ({errors[-1] if errors else 'see the log'}). Check the "
            "connection, pip's index and proxy, and the free space, then run this again"
        )
