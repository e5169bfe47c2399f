"""Runs the demo, the tests or the linters, or builds the manual, in an environment of its own.

The environment is `.venv`, or the folder that VENV names. Further arguments go to rsclust or pytest.
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / os.environ.get("VENV", ".venv")
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
# What each task installs, and what it then runs.
TASKS = {
    "demo": (".", ["rsclust kmeans sample_data/scene.tif -k 8 -o output/map.tif --overwrite"]),
    "test": (".[test]", ["pytest -q -n auto --dist worksteal"]),
    "docs": (".[docs]", ["mkdocs build --strict"]),
    "lint": (".[test,lint]", ["ruff check .", "ruff format --check .", "mypy", "lint-imports"]),
}


def run(program, *arguments):
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install(task, requirement):
    """Only once, until pyproject.toml changes."""
    project, installed = (ROOT / "pyproject.toml").read_bytes(), VENV / f".installed-{task}"
    if installed.exists() and installed.read_bytes() == project:
        return
    print(f"Installing rsclust in {VENV}", file=sys.stderr)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    run("python", "-m", "pip", "install", "-q", "--prefer-binary", "-e", requirement)
    installed.write_bytes(project)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    options, further = parser.parse_known_args()
    requirement, commands = TASKS[options.task]
    if further and len(commands) > 1:
        parser.error(f"{options.task} takes no further arguments")
    install(options.task, requirement)
    for command in commands:
        run(*command.split(), *further)


if __name__ == "__main__":
    main()
