"""Ctrl-C and SIGTERM at the worst moments. The process signals itself, so nothing is timed."""

import os
import signal
import subprocess
import sys

import pytest
from support.runners import folder_state
from support.systems import STOPS, WINDOWS

# `before(owner, name, action)` acts at the first call of a function once files are staged.
PROGRAM = """
import ctypes, glob, os, runpy, shutil, signal, sys, threading, time
import rasterio
signal.signal(signal.SIGINT, signal.default_int_handler)

def stop(*unused):
    signal.raise_signal({number})

def before(owner, name, action, when=lambda: True):
    original, pending = getattr(owner, name), [action]
    def patched(*arguments, **options):
        if pending and glob.glob(".*.partial/*") and when():
            pending.pop()()
        return original(*arguments, **options)
    setattr(owner, name, patched)

def on_opening(action):
    # The pause outlasts the test, so a run that loses the signal cannot pass.
    before(rasterio, "open", lambda: (action(), time.sleep(600)))

{moment}
runpy.run_module("rsclust")
"""

MOMENTS = {
    "compiler callback": """
from llvmlite.binding import ExecutionEngine
os.environ["NUMBA_CACHE_DIR"] = os.environ["EMPTY_CACHE"]
in_main = lambda: threading.current_thread() is threading.main_thread()
before(ExecutionEngine, "_find_module_ptr", stop, when=in_main)
""",
    "other callback": "on_opening(ctypes.CFUNCTYPE(None)(stop))",
    "swallowed": """
def careless():
    try:
        stop()
    except BaseException:
        pass
on_opening(careless)
""",
    "turned into another error": """
def wrapping():
    try:
        stop()
    except BaseException as error:
        raise RuntimeError from error
on_opening(wrapping)
""",
    "import": """
import importlib.util
class Extension:
    def find_spec(self, name, *unused):
        return importlib.util.spec_from_loader(name, self) if name == "extension" else None
    def create_module(self, spec):
        try:
            stop()
        except BaseException:
            os.abort()  # As native modules do when their set-up fails.
    def exec_module(self, module):
        pass
sys.meta_path.append(Extension())
on_opening(lambda: __import__("extension"))
""",
    "background thread": """
def background():
    unwinding = threading.Event()
    thread = threading.Thread(target=lambda: (stop(), unwinding.wait(), 1 / 0))
    try:
        thread.start()
        while True:
            time.sleep(0.01)
    finally:
        unwinding.set()
        thread.join()
on_opening(background)
""",
    "again while cleaning up": """
stopped = []
on_opening(lambda: (stopped.append(True), stop()))
again = lambda: [signal.raise_signal(number) for number in (signal.SIGTERM, signal.SIGINT)]
before(shutil, "rmtree", again, when=lambda: stopped)
""",
    "while cleaning up after a failure": """
failed = []
def fail():
    failed.append(True)
    raise MemoryError
on_opening(fail)
before(shutil, "rmtree", stop, when=lambda: failed)
""",
}


@pytest.mark.parametrize("number", STOPS, ids=lambda number: number.name)
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_signal_ends_the_run_cleanly(land, tmp_path_factory, moment, number):
    before = folder_state()
    program = PROGRAM.format(number=int(number), moment=MOMENTS[moment])
    done = subprocess.run(
        [sys.executable, "-c", program, "kmeans", "scene.tif", "-o", "map.tif", "--threads", "1"],
        env={**os.environ, "EMPTY_CACHE": str(tmp_path_factory.mktemp("cache"))},
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert done.returncode == 128 + number, done.stderr
    assert all(line.startswith("Error: ") for line in done.stderr.splitlines() if line)
    assert folder_state() == before


@pytest.mark.parametrize("module", ["msgspec", "click"])
def test_ctrl_c_during_the_first_imports_prints_no_traceback(module):
    moment = f"sys.addaudithook(lambda e, a: e == 'import' and a[0] == {module!r} and stop())"
    program = PROGRAM.replace("import rasterio", "").format(
        number=int(signal.SIGINT), moment=moment
    )
    done = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (3 if WINDOWS else -signal.SIGINT, "")
