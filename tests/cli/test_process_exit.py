"""The program's short cuts at start and exit."""

import json
import os
import subprocess
import sys

PROGRAM = """
import atexit, gc, runpy, sys
import rsclust.cli.main as cli
run = cli.carry_out
cli.carry_out = lambda reply: (run(reply), print(gc.get_threshold()[0], end=""))[0]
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


def test_the_program_keeps_pandas_out_unless_it_has_a_cluster():
    program = """
import sys, rsclust.cli.main as cli
def run(reply):
    try:
        import pandas
    except ImportError as error:
        print(error.name)
    sys.modules["dask"] = sys
    print(sys.meta_path[0].find_spec("pandas", None))
    return 0
cli.carry_out = run
cli.main()
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"pandas", b"None"]
