"""Checks that rsclust with all extras resolves to binary wheels on each system and Python.

It needs uv and a package index, and installs nothing.
"""

import itertools
import os
import subprocess
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
PLATFORMS = (
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-pc-windows-msvc",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
)
MACOS = os.environ.get("MACOSX_DEPLOYMENT_TARGET", "15.0")


def failure(python, platform):
    """Why uv finds no set of wheels, or nothing if it finds one."""
    command = ["uv", "pip", "compile", "--quiet", PYPROJECT, "--only-binary", ":all:"]
    command += ["--python-version", python, "--python-platform", platform, "--all-extras"]
    done = subprocess.run(
        command,
        env={**os.environ, "MACOSX_DEPLOYMENT_TARGET": MACOS},
        capture_output=True,
        text=True,
    )
    return (done.stderr or "uv failed") if done.returncode else ""


def main():
    project = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]
    pythons = [line.split()[-1] for line in project["classifiers"] if "Python :: 3." in line]
    failed = False
    for python, platform in itertools.product(pythons, PLATFORMS):
        reason = failure(python, platform)
        print(python, platform, reason or "resolves", flush=True)
        failed |= bool(reason)
    sys.exit(failed)


if __name__ == "__main__":
    main()
