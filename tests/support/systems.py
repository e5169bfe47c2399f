"""What tests must do differently on Windows, and what it forbids."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

WINDOWS = sys.platform == "win32"
STOPS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGBREAK")]


def not_on_windows(reason):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows {reason}")


sends_signals = not_on_windows("can kill another process, but cannot send it this signal")


def link(path, target):
    """Make a symbolic link, or skip the test."""
    try:
        Path(path).symlink_to(target, target_is_directory=(Path(path).parent / target).is_dir())
    except OSError:
        if not WINDOWS:
            raise
    if not os.path.islink(path):
        pytest.skip("Windows lets this user make no symbolic link")


def words_of(line):
    """The words that a program gets when the line is typed into this system's shell."""
    if not WINDOWS:
        return shlex.split(line)
    echo = f'"{sys.executable}" -S -c "import json, sys; print(json.dumps(sys.argv[1:]))"'
    return json.loads(subprocess.check_output(f"{echo} {line}", shell=True))
