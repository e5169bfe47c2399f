"""Safe output: files are staged beside their targets and renamed once all are whole."""

import errno
import hashlib
import itertools
import os
import shutil
import signal
import socket
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from rsclust.core.errors import (
    ExistsError,
    LockedError,
    Note,
    OptionError,
    ProtectedError,
    WriteError,
    warning,
    write_failure,
)
from rsclust.core.paths import file_identity
from rsclust.core.system import STOP_SIGNALS, WINDOWS, with_room_below
from rsclust.core.wording import some_of
from rsclust.formats.ownership import (
    ChecksumList,
    Ownership,
    checksum_of,
    has_checksum,
    is_derived,
    not_ours,
    sidecars_of,
)
from rsclust.formats.raster.file import VAT_SIDECARS

Content = bytes | str | Iterator[str] | Callable[[Path, Path], None]
"""A file: whole, in pieces, or as a function that is given where to write it, and its target."""

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_PAUSES = (0.01, 0.05, 0.2, 0.5)
_STAGING_FOLDERS = f".{'[0-9a-f]' * 12}.partial"
# A run that clears a killed one's folder holds its lock for a moment.
_LOCK_SECONDS = 1
# These only repeat what their map holds, so no run waits for them to reach the disk.
_REPEATED = (".xml", *VAT_SIDECARS)
_EDITED = "Outputs that had been edited"
_UNRECORDED = "Outputs that have no checksum, and so may have been edited,"
_UNREPLACED = "Earlier rasters that this run could not make again"


class Publication:
    """The outputs of one job, which appear together or not at all, the last one last.

    An old file is replaced, or removed if nothing was staged for it, only while it and its sidecars
    are as rsclust wrote them. Otherwise they are moved aside, as are those that are `irreplaceable`.
    Writers may give the `checksums` of staged files, which spares reading them.
    """

    def __init__(self, ownership: Ownership, targets: Iterable[Path], staging: Path) -> None:
        self.ownership, self._staging = ownership, staging
        self.checksums: dict[Path, str] = {}
        self.irreplaceable: set[Path] = set()
        self._folders = dict.fromkeys(targets, staging)
        self._added: list[Path] = []

    def include(self, targets: Iterable[Path], staging: Path) -> None:
        """Further targets, which wait in this folder and go last."""
        for target in targets:
            self._folders.pop(target, None)
            self._folders[target] = staging

    def staged(self, target: Path) -> Path:
        """Where to write `target` for now."""
        return self._folders.get(target, self._staging) / target.name

    def write(self, target: Path, content: Content) -> None:
        staged = self.staged(target)
        try:
            if callable(content):
                return content(staged, target)
            with open(staged, "wb") as file:
                for piece in [content] if isinstance(content, bytes | str) else content:
                    file.write(piece.encode(errors="replace") if isinstance(piece, str) else piece)
        except OSError as error:
            raise write_failure(target, error) from None

    def add(self, target: Path, content: Content) -> None:
        """Write a further file, which the run did not claim at its start."""
        self._folders = {target: self._staging} | self._folders
        self._added.append(target)
        self.write(target, content)

    @property
    def warnings(self) -> list[Note]:
        """Where the run has moved files aside."""
        return [
            warning(f"{reason} are kept as {some_of([*map(str, paths)], 12)}.", "moved-aside")
            for reason, paths in self.ownership.moved.items()
        ]

    def commit(self, never_absent: Path | None = None) -> None:
        """Files are judged now, since a user may have saved one while the job ran.

        All old files go before a new one comes, so that no kill leaves a mixture. Only one that is
        `never_absent`, or stands alone, is replaced in one step.
        """
        ready: dict[Path, Path] = {}
        leaving: dict[Path, Path | None] = {}
        kept: list[tuple[str, Path, Path]] = []
        for target, folder in self._folders.items():
            files = [*sidecars_of(target), target]
            new = os.path.exists(folder / target.name)
            ready |= {f: folder / f.name for f in files if new and os.path.exists(folder / f.name)}
            if not (old := list(filter(os.path.lexists, files))):
                continue
            reason = self._reason_to_keep(target, old, ready)
            claimed = target in self._added or self.ownership.claims(target)
            if target in old and not (claimed and (not reason or self.ownership.is_ours(target))):
                if new:
                    raise not_ours(target)
            elif reason:
                aside = self._free_name(target, "edited" if reason == _EDITED else "old")
                names = dict(zip(files, [*sidecars_of(aside), aside], strict=True))
                leaving |= {file: names[file] for file in old}
                kept.append((reason, target, names[old[-1]]))
            else:
                leaving |= dict.fromkeys(old)
        one_step = next(iter(ready)) if len(ready) == 1 else never_absent
        if one_step and not leaving.get(one_step):
            leaving.pop(one_step, None)
        self._record(ready)
        _replace_all(leaving, ready, self._staging)
        for reason, target, aside in kept:
            self.ownership.moved.setdefault(reason, []).append(aside)
            with suppress(OSError):  # QGIS's style goes on serving the new file too.
                if not os.path.lexists(style := aside.with_suffix(".qml")):
                    shutil.copyfile(target.with_suffix(".qml"), style)

    def _reason_to_keep(self, target: Path, old: list[Path], ready: Mapping[Path, Path]) -> str:
        def is_spare(file: Path) -> bool:
            if self.ownership.is_as_written(file) or (file != target and is_derived(file)):
                return True
            return file in ready and has_checksum(file, [self._checksum(ready[file])])

        if target in self.irreplaceable and target in old:
            return _UNREPLACED
        if all(map(is_spare, old)):
            return ""
        return _EDITED if self.ownership.is_recorded(target) else _UNRECORDED

    def _free_name(self, target: Path, word: str) -> Path:
        for number in itertools.count(1):
            aside = target.with_suffix(f".{word}{f'-{number}' * (number > 1)}{target.suffix}")
            if aside not in self._folders and not any(
                map(os.path.lexists, [aside, *sidecars_of(aside)])
            ):
                break
        return aside

    def _checksum(self, staged: Path) -> str:
        if staged not in self.checksums:
            self.checksums[staged] = checksum_of(staged)
        return self.checksums[staged]

    def _record(self, ready: Mapping[Path, Path]) -> None:
        by_list: dict[ChecksumList, dict[Path, str]] = {}
        for target, staged in ready.items():
            try:
                if not target.name.endswith(_REPEATED):
                    # Some file systems report a full disk only now, and a power cut spares only this.
                    with open(staged, "r+b", buffering=0) as file:
                        os.fsync(file.fileno())
                checksum = self._checksum(staged)
            except OSError as error:
                raise write_failure(target, error) from None
            by_list.setdefault(self.ownership.list_for(target), {})[target] = checksum
        for listed, checksums in by_list.items():
            listed.add(checksums)


def _replace_all(
    leaving: Mapping[Path, Path | None], ready: Mapping[Path, Path], spare: Path
) -> None:
    """Make every move or none. Old files without a new name wait in `spare`, and are then deleted."""
    made: list[tuple[Path, Path]] = []
    places = {path: leaving[path] or spare / f"old.{n}" for n, path in enumerate(leaving)}
    try:
        with _signals_deferred(), ExitStack() as undo:
            undo.callback(_undo, made)
            for target, place in reversed(places.items()):
                _patiently(os.rename, target, place)
                made.append((target, place))
            for target, staged in ready.items():
                _patiently(os.replace, staged, target)
                made.append((staged, target))
            undo.pop_all()
    except OSError as error:
        raise write_failure(target, error) from None
    for target in (path for path in leaving if not leaving[path]):
        with suppress(OSError):  # Anything left goes with the staging folder.
            places[target].unlink()


def _patiently(move: Callable[[Path, Path], None], origin: Path, target: Path) -> None:
    """On Windows, virus scanners and indexers hold a new file for a moment."""
    for pause in _PAUSES if WINDOWS else ():
        with suppress(PermissionError):
            return move(origin, target)
        time.sleep(pause)
    return move(origin, target)


def _undo(made: list[tuple[Path, Path]]) -> None:
    for origin, now in reversed(made):
        with suppress(OSError):
            _patiently(os.rename, now, origin)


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
    files = [file for target in targets for file in (*sidecars_of(target), target)]
    for path in named:
        if path.suffix == ".shp" and not os.path.lexists(path):
            _refuse_strays(path)
    check_clashes(files, inputs)
    with ExitStack() as claims:
        staging: dict[Path, Path] = {}
        for partial, target in {_partial(path): path for path in named}.items():
            staging[partial.parent] = claims.enter_context(staging_folder(partial, target))
        ownership = Ownership(lambda path: overwrite)
        _refuse_existing(files, targets, [*named, *needed], ownership)
        _refuse_held(named)
        folders = [staging[target.parent.resolve()] for target in targets]
        publication = Publication(ownership, [], folders[-1] if folders else Path())
        for target, folder in zip(targets, folders, strict=True):
            publication.include([target], folder)
        yield publication
        publication.commit()


def _refuse_strays(shapefile: Path) -> None:
    """Parts without their .shp are those of another."""
    if strays := list(filter(os.path.lexists, sidecars_of(shapefile))):
        raise not_ours(strays[0])


def _refuse_existing(
    files: list[Path], targets: list[Path], sure: list[Path], ownership: Ownership
) -> None:
    """`files` are the targets and their sidecars. Those that are `sure` will be written."""
    existing = [path for path in reversed(files) if os.path.lexists(path)]
    for path in existing:
        if path in sure and not ownership.is_ours(path):
            raise not_ours(path)
    for path in existing:
        if not ownership.claims(path) and (path not in targets or ownership.is_ours(path)):
            raise ExistsError(f"{path} already exists; add --overwrite to replace it.")


def _refuse_held(targets: Iterable[Path]) -> None:
    """Windows renames no file that a GIS has open, which is better learnt before the work."""
    for target in filter(os.path.isfile, targets if WINDOWS else ()):
        try:
            _patiently(os.rename, target, target)
        except PermissionError as error:
            raise write_failure(target, error) from None


def _partial(target: Path) -> Path:
    """`a.tif` and `a.tiff` would write the same model and reports, so they share a lock."""
    name = os.path.normcase(target.stem if ".tif" in target.suffix.lower() else target.name)
    return (
        target.parent.resolve() / f".{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}.partial"
    )


def check_clashes(targets: Sequence[Path], inputs: Iterable[str]) -> None:
    """Refuse targets that are each other, or an input."""
    claims = Counter(map(os.path.realpath, targets))
    existing = {file_identity(target): target for target in targets if os.path.exists(target)}
    if twice := [target for target in targets if claims[os.path.realpath(target)] > 1]:
        raise OptionError(f"{twice[-1]} is named for two outputs; give each its own path.")
    for path in inputs if existing else ():
        if os.path.exists(path) and (clash := existing.get(file_identity(path))):
            raise ProtectedError(f"{clash} is an input of this run; choose another output path.")


@contextmanager
def staging_folder(folder: Path, claimed: Path) -> Iterator[Path]:
    """An empty folder that only this run may use. What killed runs left in or beside it is cleared."""
    with _claimed(folder, claimed, _LOCK_SECONDS) as files:
        for other in folder.parent.glob(_STAGING_FOLDERS):
            # A shared drive may not show the locks of other machines, so their folders stay.
            with suppress(OSError, LockedError, WriteError), ExitStack() as clearing:
                if other != folder and (other / "host").read_bytes() == _host():
                    clearing.enter_context(_claimed(other, other, 0))
        yield files


def _host() -> bytes:
    return os.fsencode(socket.gethostname())


@contextmanager
def _claimed(folder: Path, claimed: Path, seconds: float) -> Iterator[Path]:
    folder = with_room_below(folder)
    new_folders = [parent for parent in folder.parents if not os.path.lexists(parent)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = _locked(folder, seconds)
    except Timeout:
        raise LockedError(f"Another run is writing {claimed}; wait for it to end.") from None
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


def _locked(folder: Path, seconds: float) -> BaseFileLock:
    """Where the file system has no locks, a file that names this process stands in."""
    try:
        with warnings.catch_warnings(action="ignore"):
            (lock := FileLock(folder / "lock", timeout=seconds)).acquire()
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        (soft := SoftFileLock(folder / "owner", timeout=1)).acquire()
        return soft
    with suppress(OSError):
        (folder / "host").write_bytes(_host())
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
        for number in STOP_SIGNALS
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
