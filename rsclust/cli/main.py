"""The `rsclust` program: the command group, exit statuses, signals and the process's own settings."""

import gc
import io
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import NoReturn

import click

from rsclust.cli.command import ListedCommand
from rsclust.cli.reply import Reply
from rsclust.core.errors import InterruptError, OptionError, UnexpectedError, as_failure
from rsclust.core.heap import reuse_freed_blocks
from rsclust.core.limits import COLLECTION_THRESHOLD, ONE_BLAS_THREAD
from rsclust.core.system import STOP_SIGNALS, WINDOWS, take_stdin
from rsclust.core.version import __version__
from rsclust.operations import COMMANDS, JOBS

_INTERRUPTED = "Interrupted; no unfinished output was kept."
_PATIENCE_SECONDS = 3
_DEADLINE_SECONDS = 10


class _ByJob(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, listed in JOBS.items():
            with formatter.section(job):
                own = (self.commands[command.name] for command in listed)
                formatter.write_dl([(f"{c.name:{width}}", c.get_short_help_str(80)) for c in own])


@click.group(
    cls=_ByJob,
    commands=[*map(ListedCommand, COMMANDS.values())],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="rsclust")
def rsclust() -> None:
    """Turn satellite imagery into class maps and accuracy reports.

    \b
    Examples:
      rsclust forest scene.tif --training fields.gpkg -o map.tif
      rsclust kmeans scene.tif -k 12 -o map.tif
    """


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status. An expected failure prints one sentence."""
    reply = Reply(sys.argv[1:] if arguments is None else arguments)
    try:
        return carry_out(reply, arguments)
    finally:
        reply.send_failure()


def carry_out(reply: Reply, arguments: Sequence[str] | None = None) -> int:
    """Any failure is left in the reply, since a signal may yet turn out to be its cause."""
    try:
        # On Windows click would expand every word, even the name of a file such as `scene[1].tif`.
        status = rsclust.main(
            arguments, "rsclust", standalone_mode=False, windows_expand_args=False, obj=reply
        )
        return status or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        reply.failure = OptionError(error.format_message())
    except click.Abort:
        reply.failure = InterruptError(_INTERRUPTED)
    except Exception as error:
        reply.failure = as_failure(error)
        if isinstance(reply.failure, UnexpectedError):
            raise
    click.echo(f"Error: {' '.join(str(reply.failure).split())}", err=True)
    return reply.failure.exit_status


def _set_up_streams() -> None:
    # Windows gives files and pipes a code page, which lacks the letters of most languages.
    encoding = "utf-8" if WINDOWS and not os.environ.get("PYTHONIOENCODING") else None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors="replace")
    if sys.stderr is not None:
        # libtiff prints a line for every failed write; the run reports the failure once itself.
        sys.stderr = os.fdopen(
            os.dup(2), "w", 1, encoding or sys.stderr.encoding, "backslashreplace"
        )
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def main() -> None:
    os.environ.update(ONE_BLAS_THREAD)
    gc.set_threshold(COLLECTION_THRESHOLD)
    sys.meta_path.insert(0, _WithoutExtras())
    reuse_freed_blocks()
    _set_up_streams()
    reply = Reply(sys.argv[1:])

    def end(status: int) -> NoReturn:
        with suppress(OSError):
            if stop.number:  # Whatever failed after a stop failed because of it.
                reply.failure = InterruptError(_INTERRUPTED)
            reply.send_failure()
            if stop.number and stop.number != signal.SIGTERM:
                click.echo(f"\nError: {_INTERRUPTED}", err=True)
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
        # Every file is closed by now, and taking numba apart would add a third to a short run.
        os._exit(status)

    stop = Stop(end)
    try:
        end(stop.run(partial(carry_out, reply)))
    finally:
        reply.send_failure()  # An unexpected exception goes on to print its traceback.


class _WithoutExtras:
    """An import finder. scikit-learn and pyogrio load pandas and pyproj wherever they are installed,
    which takes 45 MiB for nothing. A Dask client must match its cluster's packages."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("pandas", "pyproj") and "dask" not in sys.modules:
            raise ModuleNotFoundError(f"The rsclust program does not load {name}.", name=name)


class _Stopped(BaseException):
    unwinding = False

    def __del__(self) -> None:
        # If the run is still going, a callback from C or a bare `except` has swallowed this.
        _Stopped.unwinding = False


def _ignore(*failure: object) -> None:
    """Whatever fails after a stop fails because of it."""


def _is_fragile(frame: FrameType) -> bool:
    """Whether an exception here could crash native code, leak a lock or cut a clean-up short."""
    module = str(frame.f_globals.get("__name__"))
    method = frame.f_code.co_name
    return (
        module.startswith(("llvmlite", "importlib._bootstrap"))
        or method == "__exit__"
        or (method == "__enter__" and module != "contextlib")
    )


def _signal_main_thread(number: int) -> None:
    if sys.platform == "win32":
        signal.raise_signal(number)
    else:  # Only a signal sent to the main thread wakes it from a wait.
        signal.pthread_kill(threading.main_thread().ident or 0, number)


def _stop_with_stdin() -> None:
    """Take the end of the input for SIGTERM, which Windows gives a front end no way to send."""
    watched = take_stdin()

    def watch() -> None:
        while os.read(watched, 4096):
            pass
        _signal_main_thread(signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


class Stop:
    """Ctrl-C, Ctrl-Break and SIGTERM as one exception that unwinds the run and its staged files.

    The first signal decides the exit status. Later ones do not disturb the unwinding.
    """

    def __init__(self, end: Callable[[int], NoReturn] = os._exit) -> None:
        self.number, self._end = 0, end
        self._since = 0.0

    def run(self, work: Callable[[], int]) -> int:
        """The status of `work`, or that of the signal that stopped it."""
        try:
            for number in STOP_SIGNALS:
                if signal.getsignal(number) is not signal.SIG_IGN:
                    signal.signal(number, self._handle)
            if os.environ.pop("RSCLUST_STOP_WITH_STDIN", ""):
                _stop_with_stdin()
            status = work()
        except BaseException:  # Libraries turn the exception into errors of their own.
            if not self.number:
                raise
        return 128 + self.number if self.number else status

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if not self.number:
            self.number, self._since = number, time.monotonic()
            sys.excepthook = sys.unraisablehook = threading.excepthook = _ignore
            threading.Thread(target=self._insist, daemon=True).start()
        frames = [outer for outer, _ in traceback.walk_stack(frame)]
        in_work = any(outer.f_code is Stop.run.__code__ for outer in frames[1:])
        waits = any(map(_is_fragile, frames)) and time.monotonic() < self._since + _PATIENCE_SECONDS
        if in_work and not (waits or _Stopped.unwinding):
            _Stopped.unwinding = True
            raise _Stopped

    def _insist(self) -> None:
        """Repeat the signal until it takes. If the run stalls, as in a long read, end regardless."""
        while time.monotonic() < self._since + _DEADLINE_SECONDS:
            time.sleep(0.01)
            if not _Stopped.unwinding:
                _signal_main_thread(self.number)
                if WINDOWS:  # No other signal ends a sleep there.
                    _signal_main_thread(signal.SIGINT)
        # The stall may be a pipe that nobody reads, which would hold the last words back too.
        threading.Timer(1, os._exit, [128 + self.number]).start()
        self._end(128 + self.number)
