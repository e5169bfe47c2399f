"""The program's short cuts at start and exit."""

import json
import os
import subprocess
import sys

PROGRAM = """
import atexit, gc, runpy, sys
import rsclust.cli.main as cli
run = cli.run
cli.run = lambda: (run(), print(gc.get_threshold()[0], end=""))[0]
atexit.register(print, "torn down")
runpy.run_module("rsclust")
"""


def test_the_program_seldom_collects_and_skips_teardown_but_flushes(land):
    words = [sys.executable, "-c", PROGRAM, "info", "scene.tif", "--json"]
    output = subprocess.check_output(words, text=True, env={**os.environ, "PYTHONUNBUFFERED": ""})
    document, unflushed = output.rsplit("\n", 1)
    assert json.loads(document) and int(unflushed) >= 100_000


def test_numpy_loads_only_after_its_threads_are_limited():
    program = "import sys, rsclust.cli.main; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
