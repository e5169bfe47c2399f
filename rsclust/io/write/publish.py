"""Safe output: files are staged beside their targets and renamed once all are whole."""

import errno
import os
import shutil
import signal
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from rsclust.core.errors import InputError, RsclustError, write_failure
from rsclust.io.write.ownership import is_ours, not_ours, owner_of

Moves = dict[Path, Path | None]
"""For each target its staged file, or None where the old file only goes."""

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class Publication:
    """The outputs of one job, which appear together or not at all.

    A target that was never staged is a leftover of an earlier run, and is removed. Only files that
    `replaceable` accepts are touched. `staging` gives the folder in which a target waits.
    """

    def __init__(
        self,
        targets: Sequence[Path],
        staging: Callable[[Path], Path],
        replaceable: Callable[[Path], bool],
    ) -> None:
        self._targets, self._staging, self._replaceable = targets, staging, replaceable
        self._added: Moves = {}

    def staged(self, target: Path) -> Path:
        """Where to write `target` for now."""
        return self._staging(target) / target.name

    def write(self, target: Path, content: bytes | str) -> None:
        try:
            data = content.encode(errors="replace") if isinstance(content, str) else content
            self.staged(target).write_bytes(data)
        except OSError as error:
            raise write_failure(target, error) from None

    def add(self, target: Path, content: bytes) -> None:
        """Write a further file, which the caller has found safe to replace."""
        self.write(target, content)
        self._added[target] = self.staged(target)

    def moves(self) -> Moves:
        """Files are judged now, since a user may have saved one while the job ran."""
        moves: Moves = {}
        free = cache(lambda path: not os.path.lexists(path) or self._replaceable(path))
        for target in self._targets:
            if os.path.exists(staged := self.staged(target)):
                if not free(owner := owner_of(target)):
                    raise not_ours(owner)
                moves[target] = staged
            elif os.path.lexists(target) and free(owner_of(target)):
                moves[target] = None
        return self._added | moves | self._added

    def commit(self) -> None:
        if self._targets:
            replace_all(self.moves(), self._staging(self._targets[-1]))


def replace_all(moves: Mapping[Path, Path | None], aside: Path) -> None:
    """Make every move or none. Old files wait in `aside`; the last target is replaced in one step."""
    made: list[tuple[Path, Path]] = []
    last = next(reversed(list(moves)), None)
    old = [path for path in moves if (path != last or not moves[path]) and os.path.lexists(path)]
    waiting = {path: aside / f"old.{number}" for number, path in enumerate(old)}
    ready = {target: staged for target, staged in moves.items() if staged}
    try:
        for target, staged in ready.items():
            if target.suffix != ".xml":
                # Some file systems report a full disk only now, and a power cut spares only this.
                with open(staged, "r+b", buffering=0) as file:
                    os.fsync(file.fileno())
        with _signals_deferred(), ExitStack() as undo:
            undo.callback(_undo, made)
            for target, spare in waiting.items():
                os.rename(target, spare)
                made.append((target, spare))
            for target, staged in ready.items():
                os.replace(staged, target)
                made.append((staged, target))
            undo.pop_all()
        for target in waiting.values():
            target.unlink()
    except OSError as error:
        raise write_failure(target, error) from None


def _undo(made: list[tuple[Path, Path]]) -> None:
    for origin, now in reversed(made):
        with suppress(OSError):
            os.rename(now, origin)


@contextmanager
def publishing(
    named: Sequence[Path],
    inputs: Iterable[str],
    overwrite: bool,
    others: Sequence[Path] = (),
    needed: Sequence[Path] = (),
) -> Iterator[Publication]:
    """Claim the files that the user `named`, and publish them as the block ends, the last one last.

    `others` go beside them; those that are `needed` are sure to be written.
    """
    targets = [*others, *named]
    check_clashes(targets, inputs)
    with ExitStack() as claims:
        staging: dict[Path, Path] = {}
        partials = {path.parent.resolve() / f".{path.stem[:50]}.partial": path for path in named}
        for partial, target in partials.items():
            staging[partial.parent] = claims.enter_context(staging_folder(partial, target))
        existing = [path for path in reversed(targets) if os.path.lexists(path)]
        for path in existing:
            if path in (*named, *needed) and not is_ours(path):
                raise not_ours(path)
        if existing and not overwrite:
            raise InputError(f"{existing[0]} already exists; add --overwrite to replace it.")
        publication = Publication(
            targets, lambda path: staging[path.parent.resolve()], lambda p: overwrite and is_ours(p)
        )
        yield publication
        publication.commit()


def check_clashes(targets: Sequence[Path], inputs: Iterable[str]) -> None:
    """Refuse targets that are each other, or an input."""
    claims = Counter(map(os.path.realpath, targets))
    existing = {_identity(target): target for target in targets if os.path.exists(target)}
    if twice := [target for target in targets if claims[os.path.realpath(target)] > 1]:
        raise InputError(f"{twice[-1]} is named for two outputs; give each its own path.")
    for path in inputs if existing else ():
        if os.path.exists(path) and (clash := existing.get(_identity(path))):
            raise InputError(f"{clash} is an input of this run; choose another output path.")


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


@contextmanager
def staging_folder(folder: Path, claimed: Path) -> Iterator[Path]:
    """An empty folder that only this run may use. What a killed run left in it is cleared."""
    new_folders = [parent for parent in folder.parents if not os.path.lexists(parent)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = _locked(folder)
    except Timeout:
        raise RsclustError(f"Another run is writing {claimed}; wait for it to end.") from None
    except OSError as error:
        raise write_failure(claimed, error) from None
    files = folder / "files"
    try:
        shutil.rmtree(files, ignore_errors=True)
        files.mkdir()
        yield files
    finally:
        # A stopped run's cluster jobs may still be at work; under a new name they can add nothing.
        with suppress(OSError):
            files.rename(folder / "discarded")
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        # On NFS and Windows the folder can go only once its lock is closed.
        for emptied in (folder, *new_folders):
            with suppress(OSError):  # A new folder stays once it holds an output.
                emptied.rmdir()


def _locked(folder: Path) -> BaseFileLock:
    """Where the file system has no locks, a file that names this process stands in."""
    try:
        with warnings.catch_warnings(action="ignore"):
            (lock := FileLock(folder / "lock", timeout=0)).acquire()
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        (soft := SoftFileLock(folder / "owner", timeout=1)).acquire()
        return soft
    return lock


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Hold Ctrl-C and SIGTERM back, so that they cannot leave a new model beside an old map."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
