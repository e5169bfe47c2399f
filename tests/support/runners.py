"""Running rsclust as a user does, and reading what it leaves behind."""

import itertools
import json
import re
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from support.rasters import read
from support.systems import WINDOWS

CHECKSUMS = ".rsclust-checksums"


def command_line(words, file_size=None):
    """The rsclust process. It sets its own limits, since forking a threaded test run can hang."""
    # A test run in the background would hand down an ignored SIGINT.
    setup = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    if file_size is not None and WINDOWS:
        pytest.skip("Windows cannot limit the size of a process's files")
    if file_size is not None:  # The limit would cut cached bytecode short.
        setup += "; import sys; sys.dont_write_bytecode = True"
        setup += f"; import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({file_size},) * 2)"
    program = f"{setup}; import runpy; runpy.run_module('rsclust')"
    return [sys.executable, "-c", program, *map(str, words)]


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class ClassMap(NamedTuple):
    """A written map, the files beside it, and the notes that its run printed."""

    path: Path
    notes: str = ""

    @property
    def codes(self):
        return read(self.path)[0]

    @property
    def model_path(self):
        return self.path.with_suffix(".model.json")

    @property
    def model(self):
        return json.loads(self.model_path.read_bytes())["model"]

    @property
    def centres(self):
        """(clusters, features), in the order of the map's codes."""
        return np.array(self.model["rule"]["centres"])[np.argsort(self.model["cluster_codes"])]

    @property
    def report(self):
        return json.loads(self.path.with_suffix(".report.json").read_bytes())

    @property
    def figures(self):
        return self.report["fit"]["figures"]


def folder_state(folder="."):
    """Every file's bytes and every folder's name, hidden ones included.

    The list of checksums is left out, as it also names files that a failed run took back.
    """
    paths = (path for path in Path(folder).rglob("*") if path.name != CHECKSUMS)
    return {path: path.is_file() and path.read_bytes() for path in paths}


class Runner:
    """Command lines are given as words of any type: `cli.ok("kmeans", path, "-k", 4, ...)`."""

    def __init__(self, launch):
        self._launch = launch

    def __call__(self, *words, **conditions):
        result = self._launch([str(word) for word in words], **conditions)
        # Whichever test first needs a kernel is told that it compiled.
        stderr, self.compiled = re.subn(r"Note: Compiling kernels.*\n", "", result.stderr)
        stdout = re.sub(r',?\s*{\s*"level": "note",\s*"code": "compiling"[^}]*}', "", result.stdout)
        self.coded_compiling = stdout != result.stdout
        return result._replace(stdout=stdout, stderr=stderr)

    def ok(self, *words, **conditions):
        result = self(*words, **conditions)
        assert result.status == 0, result.stderr
        return result

    def map(self, *words, output=None, **conditions):
        """Run a command that must write a map, under a new name unless one is given."""
        names = (Path(f"map{number}.tif") for number in itertools.count(1))
        path = Path(output or next(name for name in names if not name.exists()))
        return ClassMap(path, self.ok(*words, "-o", path, **conditions).stderr)

    def fails(self, *words, saying, status=2, **conditions):
        """Require one sentence with the text or texts of `saying`, and an unchanged folder."""
        before = folder_state()
        result = self(*words, **conditions)
        assert result.status == status, result
        assert re.fullmatch(r"Error: [^\n]+\n", result.stderr), result.stderr
        for text in [saying] if isinstance(saying, str) else saying:
            assert text in result.stderr
        if "--json" in words:
            assert result.stderr == f"Error: {result.json['error']['message']}\n"
        else:
            assert result.stdout == ""
        assert folder_state() == before
        return result
