"""Where each system usually keeps programs and Pythons.

A desktop's PATH lacks most of these, and on Windows QGIS replaces it with its own.
"""

from __future__ import annotations

import glob
import os
import sys
from contextlib import suppress
from pathlib import Path

_CONDAS = ("miniforge3", "miniconda3", "anaconda3", "mambaforge", "micromamba", ".conda", "conda")
_TOOL_FOLDERS = ("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR", "XDG_BIN_HOME")
# Installations of Python, as a variable that names a folder and a pattern below it.
_PYTHONS = (
    ("LOCALAPPDATA", "Programs/Python/Python3*"),
    ("LOCALAPPDATA", "Python/pythoncore-3*"),
    ("PROGRAMFILES", "Python3*"),
    ("APPDATA", "Python/Python3*"),
    ("APPDATA", "uv/python/cpython-3*"),
    ("HOME", "Library/Python/3*"),
    ("HOME", ".local/share/uv/python/cpython-3*"),
)
_SYSTEM = ("/opt/homebrew", "/usr/local", "/Library/Frameworks/Python.framework/Versions/3*")


def programs() -> list[str]:
    return _files(_folders(), ["rsclust.exe" if _is_windows() else "rsclust"])


def pythons() -> list[str]:
    """QGIS's own come first. On Windows and macOS, `sys.executable` is QGIS itself."""
    beside = Path(sys.executable).parent
    own = [*_within(Path(sys.base_prefix)), *_within(beside)]
    names = ["python.exe"] if _is_windows() else ["python3", "python3.[1-9][0-9]"]
    found = _files([*own, *_folders()], names)
    # Apple's is too old, and opens a window that offers the developer tools.
    return [path for path in found if (sys.platform, path) != ("darwin", "/usr/bin/python3")]


def in_environment(folder: Path, name: str) -> str:
    return str(folder / "Scripts" / f"{name}.exe" if _is_windows() else folder / "bin" / name)


def _is_windows() -> bool:
    return sys.platform == "win32"


def _folders() -> list[Path]:
    named = [*os.environ.get("PATH", "").split(os.pathsep), *map(os.environ.get, _TOOL_FOLDERS)]
    prefixes = [Path.home() / ".local", *_conda_environments()]
    prefixes += [path for variable, pattern in _PYTHONS for path in _below(variable, pattern)]
    if not _is_windows():
        prefixes += [Path(path) for pattern in _SYSTEM for path in sorted(glob.glob(pattern))]
    return [*map(Path, filter(None, named)), *(one for path in prefixes for one in _within(path))]


def _conda_environments() -> list[Path]:
    roots = [Path("/opt", name) for name in _CONDAS] + _below("MAMBA_ROOT_PREFIX", ".")
    for variable in ("HOME", "LOCALAPPDATA", "PROGRAMDATA"):
        roots += [path for name in _CONDAS for path in _below(variable, name)]
    listed = []
    with suppress(OSError, ValueError):
        listed = (Path.home() / ".conda/environments.txt").read_text("utf-8").splitlines()
    named = [path for root in roots for path in _matching(root, "envs/*")]
    return [*_below("CONDA_PREFIX", "."), *map(Path, filter(None, listed)), *named, *roots]


def _below(variable: str, pattern: str) -> list[Path]:
    folder = Path.home() if variable == "HOME" else os.environ.get(variable)
    return _matching(folder, pattern) if folder else []


def _within(prefix: Path) -> list[Path]:
    return [prefix, prefix / "bin", prefix / "Scripts"]


def _matching(folder, pattern: str) -> list[Path]:
    return sorted(map(Path, glob.glob(os.path.join(glob.escape(str(folder)), pattern))))


def _files(folders: list[Path], names: list[str]) -> list[str]:
    """A relative folder on PATH would run whatever lies beside the user's data, so it is skipped."""
    folders = [folder for folder in folders if folder.is_absolute()]
    paths = [str(path) for folder in folders for name in names for path in _matching(folder, name)]
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
