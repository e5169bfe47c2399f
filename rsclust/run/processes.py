"""Worker processes for batches of small tiles, whose time goes into Python and so into the GIL.

A thread of the run lends its job to an idle process, or else does it itself. So no more jobs run
than there are threads, and nothing waits for a process to start. The processes are fresh
interpreters: a fork is unsafe beside threads, and `multiprocessing` would run the user's script again.
"""

import importlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import IO, Any, TypeVar

from rsclust.core.errors import InputError, WorkerError
from rsclust.core.limits import COLLECTION_THRESHOLD, ONE_BLAS_THREAD
from rsclust.core.system import take_stdin
from rsclust.core.urls import is_remote
from rsclust.core.version import __version__
from rsclust.formats.raster.file import open_raster
from rsclust.formats.raster.gdal import adopt_options, configure_thread, current_options
from rsclust.kernels.jit import load_linker_in_background
from rsclust.readers.source import Source

Item = TypeVar("Item")
Result = TypeVar("Result")

# A process takes as long to start as a hundred tiles do.
_TILES_A_PROCESS = 250
# The run itself cannot publish tiles faster than these make them.
_MOST_PROCESSES = 7
# Larger tiles spend their time outside the GIL.
_MOST_PIXELS = 1 << 19
# A notebook may outlive an upgrade, and its processes would then run other code.
_READY = f"rsclust {__version__} is ready\n".encode()
_START = f"""
import gc, sys
gc.set_threshold({COLLECTION_THRESHOLD})
sys.path[:] = sys.argv[2:]
from {__name__} import serve
serve(sys.argv[1])
"""


def processes_for(sources: Sequence[Source], read: Sequence[str], threads: int) -> int:
    """How many would pay. What else the run will `read` must be on disk, where they can see it."""
    count = min(threads - 1, len(sources) // _TILES_A_PROCESS, _MOST_PROCESSES)
    # In a program that embeds Python, the executable is that program.
    is_python = os.path.basename(sys.executable or "").lower().startswith("python")
    if not (count and is_python and all(map(os.path.exists, read))):
        return 0
    some = sources[:: 1 + len(sources) // 5]
    return count if 2 * sum(map(_is_small, some)) > len(some) else 0


def _is_small(source: Source) -> bool:
    if not is_remote(path := source.paths[0]):
        with suppress(InputError), closing(open_raster(path)) as file:
            return file.grid.window.size <= _MOST_PIXELS and not file.remote
    return False


class Processes:
    """`count` processes, which import `module` before they take work."""

    def __init__(self, count: int, module: str) -> None:
        self._idle: list[_Process] = []
        self._all: list[_Process] = []
        with suppress(OSError):  # The threads do the work of any that cannot start.
            for _ in range(count):
                self._all.append(_Process(module, self._idle.append))

    def end(self) -> None:
        for process in self._all:
            process.end()

    def sharing(
        self, here: Callable[[Item], Result], there: Callable[[Item], Result]
    ) -> Callable[[Item], Result]:
        """A function for threads. `there` does in a process what `here` does, and must pickle."""
        if not self._all:
            return here
        function = pickle.dumps((there, current_options()))

        def call(item: Item) -> Result:
            try:
                process = self._idle.pop()
            except IndexError:
                process = None
            if process is None:
                return here(item)
            result, error = process.call(function, item)
            self._idle.append(process)
            if error:
                raise error
            return result

        return call


class _Process:
    def __init__(self, module: str, when_ready: Callable[["_Process"], None]) -> None:
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, module, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | ONE_BLAS_THREAD,
            process_group=0,  # Ctrl-C is for the run, which then ends its processes.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert child.stdin and child.stdout
        self._jobs, self._answers = child.stdin, child.stdout
        self._function = b""
        self._talking = threading.Lock()

        def await_start() -> None:
            # A site's start-up scripts may print lines of their own.
            with self._talking, suppress(OSError, ValueError):
                if any(line.endswith(_READY) for line in self._answers):
                    when_ready(self)

        threading.Thread(target=await_start, daemon=True).start()

    def call(self, function: bytes, item: object) -> tuple[Any, Exception | None]:
        """A function is sent once, since it holds the model and keeps what it has read."""
        job = pickle.dumps((None if function is self._function else function, pickle.dumps(item)))
        self._function = function
        try:
            with self._talking:
                _send(self._jobs, job)
                return pickle.load(self._answers)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            raise WorkerError(
                "A worker process crashed or was killed, perhaps for lack of memory; add --resume "
                "to continue, with --threads 1 if it happens again."
            ) from None

    def end(self) -> None:
        """It has only staged files, so nothing is lost."""
        self._child.kill()
        self._child.wait()
        with self._talking, suppress(OSError):
            self._answers.close()
            self._jobs.close()


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(message)
    pipe.flush()


def serve(module: str) -> None:
    """A process's life. It ends when its input does, as it will however the run ends."""
    asked, answers = os.fdopen(take_stdin(), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[tuple[bytes | None, bytes]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(asked))
        finally:
            os._exit(0)

    try:
        importlib.import_module(module)
        load_linker_in_background().join()
        configure_thread()
        threading.Thread(target=listen, daemon=True).start()
        _send(answers, _READY)
        while True:
            fresh, item = jobs.get()
            try:
                if fresh:
                    function, options = pickle.loads(fresh)
                    adopt_options(options)
                answer = pickle.dumps((function(pickle.loads(item)), None))
            except Exception as error:
                error.add_note(traceback.format_exc())
                answer = pickle.dumps((None, error))
            _send(answers, answer)
    finally:
        os._exit(1)
