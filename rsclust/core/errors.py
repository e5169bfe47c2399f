"""Expected failures, and notes. Each message is one sentence: the file, the cause and the remedy.

Each has a code, by which scripts decide. An error's code and its meaning are those of its class,
and the codes of notes are listed in `codes.py`. Both make up docs/messages.md.
"""

import os
from enum import IntEnum
from typing import Literal, Self

from msgspec import Struct

from rsclust.core.system import LONGEST_WINDOWS_PATH, WINDOWS
from rsclust.core.wording import without_secrets

UNCODED = "uncoded"


class Level(IntEnum):
    """A warning casts doubt on the result, and is printed even under --quiet. A reminder is one that
    an earlier run of a batch has given, and that cron need not mail again."""

    NOTE = 0
    REMINDER = 1
    WARNING = 2
    ERROR = 3


class Message(Struct, frozen=True):
    """A note, warning or error, as JSON holds it.

    Attributes:
        level: "note", "warning" or "error".
        code: The name by which a script knows it, such as "missing-input".
        text: The sentence that a person reads.
    """

    level: Literal["note", "warning", "error"]
    code: str
    text: str


class Note(str):
    """Text with a code and a level. It is a string, since reports give their `notes` as text."""

    code: str
    level: Level

    def __new__(cls, text: str, code: str, level: Level = Level.NOTE) -> Self:
        note = super().__new__(cls, text)
        note.code, note.level = code, level
        return note

    def __reduce__(self) -> tuple[type, tuple[str, str, Level]]:
        return Note, (str(self), self.code, self.level)

    def reworded(self, text: str) -> "Note":
        return Note(text, self.code, self.level)

    def at(self, level: Level) -> "Note":
        return Note(self, self.code, level)

    @property
    def message(self) -> Message:
        if self.level in (Level.NOTE, Level.ERROR):
            return Message("error" if self.level else "note", self.code, str(self))
        return Message("warning", self.code, str(self))


def warning(text: str, code: str) -> Note:
    return Note(text, code, Level.WARNING)


def as_note(stored: Message | str) -> Note:
    """Plain text, such as an earlier release stored, has no code."""
    if isinstance(stored, Message):
        return Note(stored.text, stored.code, Level[stored.level.upper()])
    return stored if isinstance(stored, Note) else Note(stored, UNCODED)


def reminder(stored: Message | str) -> Note:
    return as_note(stored).at(Level.REMINDER)


def is_warning(note: str) -> bool:
    return as_note(note).level is Level.WARNING


class RsclustWarning(UserWarning):
    """A result was made, but there is reason to doubt it. `code` says which."""

    @property
    def code(self) -> str:
        return as_note(self.args[0]).code


class RsclustError(Exception):
    """The run failed. `code` says how."""

    exit_status = 1
    code = UNCODED

    def __init_subclass__(cls, code: str | None = None) -> None:
        cls.code = code or cls.code

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))

    @property
    def note(self) -> Note:
        return Note(str(self), self.code, Level.ERROR)

    @classmethod
    def of(cls, note: Note) -> Self:
        """A failure that was put by or reworded, with the code that it had."""
        error = cls(note)
        error.code = as_note(note).code
        return error


class InputError(RsclustError):
    """The input or the options are at fault."""

    exit_status = 2


class OptionError(InputError, code="bad-option"):
    """An option or argument is unknown, out of range, missing or at odds with another."""


class ConfigError(InputError, code="bad-config"):
    """The `--config` file has a wrong line, table, key or value."""


class MissingInputError(InputError, code="missing-input"):
    """An input is not there, or a folder or search holds no scene."""


class LaterTileError(MissingInputError, code="no-later-tile"):
    """An earlier tile of `change` has no later one, which may still be to come."""


class BrokenFileError(InputError, code="broken-file"):
    """A file is cut short, damaged or in no format that can be read; fetch it again."""


class IncompleteError(InputError, code="incomplete-product"):
    """A product lacks some of its files, which may still be arriving."""


class UnsuitableError(InputError, code="unsuitable-input"):
    """An input can be read, but is not of a kind that this command or option takes."""


class UnclearError(InputError, code="unclear-input"):
    """An input can be read in several ways, and an option must say which."""


class UndatedError(InputError, code="no-date"):
    """`--overlap newest` finds no date for a scene."""


class MismatchError(InputError, code="inputs-differ"):
    """The inputs do not go together, as their grids, bands, units or classes differ."""


class BandError(InputError, code="band-missing"):
    """The imagery lacks a band that an option or the model needs."""


class ModelError(InputError, code="model-mismatch"):
    """The model is for other imagery or other dates, or comes from a newer rsclust."""


class PoorFitError(InputError, code="poor-fit"):
    """The imagery's values are plainly unlike those that the model was fitted on."""


class LabelError(InputError, code="bad-labels"):
    """The labels, zones or corrections have wrong or too few classes, fields or shapes."""


class TableError(InputError, code="bad-table"):
    """A table or legend has a wrong column or line, or is for another map."""


class OverlapError(InputError, code="no-overlap"):
    """Inputs that must cover the same ground do not."""


class FewPixelsError(InputError, code="too-few-pixels"):
    """Two scenes share too few clear pixels to be compared."""


class LimitError(InputError, code="over-limit"):
    """An input or a result would be past one of rsclust's limits."""


class ExistsError(InputError, code="output-exists"):
    """An output is already there, and neither `--overwrite` nor `--resume` was given."""


class ProtectedError(InputError, code="output-protected"):
    """An output would replace an input, or a file that rsclust did not write."""


class ResumeError(InputError, code="resume-mismatch"):
    """The batch's folder was made by another model or with other options."""


class InstallError(InputError, code="not-installed"):
    """An optional package or a pretrained network is needed and is not there."""


class EmptySceneError(InputError, code="no-valid-pixels"):
    """Every pixel is cloud, nodata or masked."""


class AreaMissError(EmptySceneError, code="outside-area"):
    """The scene lies outside `--aoi`."""


class LabelsMissError(InputError, code="labels-outside"):
    """No label lies on the imagery or the map."""


class LabelsError(InputError):
    """It stops a batch, as the labels are at fault whichever scene they are laid on."""


class RemoteError(InputError, code="fetch-failed"):
    """A server could not be reached, or gave no usable answer."""

    status: int | None = None


class BusyError(RemoteError, code="server-busy"):
    """A server stayed overloaded or out of order, however often it was asked; try again later."""


class DeniedError(RemoteError, code="access-denied"):
    """A server wants a login or refuses one, or a file's permissions forbid reading it."""


class LockedError(RsclustError, code="locked"):
    """Another run is writing the same output or folder; try again when it has ended."""


class WriteError(RsclustError, code="write-failed"):
    """An output could not be written, as when the disk is full."""


class SetupError(RsclustError, code="bad-setup"):
    """This machine or a cluster's worker has a wrong version, setting or mount."""


class WorkerError(RsclustError, code="worker-lost"):
    """A worker or the scheduler crashed or does not answer; run again, a batch with `--resume`."""


class OutOfMemoryError(RsclustError, code="out-of-memory"):
    """The memory ran out."""


class SystemFaultError(RsclustError, code="system-error"):
    """The operating system refused something, such as access to a file."""


class UnexpectedError(RsclustError, code="unexpected"):
    """Something failed that rsclust does not foresee; please report it."""


class InterruptError(RsclustError, code="interrupted"):
    """Ctrl-C stopped the run, or SIGTERM (status 143), or Ctrl-Break (149)."""

    exit_status = 130


def remote_failure(message: str, status: int | None) -> RemoteError:
    """By the HTTP status, if a server gave one."""
    busy = status is not None and (status == 429 or status >= 500)
    error = (BusyError if busy else DeniedError if status in (401, 403) else RemoteError)(message)
    error.status = status
    if status in (404, 410):
        error.code = MissingInputError.code
    return error


def read_failure(path: str | os.PathLike[str], message: str) -> InputError:
    """Of a local file, which may be absent or forbidden rather than broken."""
    if not os.path.exists(path):
        return MissingInputError(message)
    if not os.access(path, os.R_OK):
        return InputError.of(DeniedError(message).note)
    return BrokenFileError(message)


def write_failure(path: object, error: OSError) -> WriteError:
    length = len(os.path.abspath(str(path)))
    if WINDOWS and length > LONGEST_WINDOWS_PATH and isinstance(error, FileNotFoundError):
        return WriteError(f"{path} is too long a path for Windows; choose a shorter one.")
    return WriteError(
        f"{path} could not be written ({error.strerror or error}); check the folder's free space "
        "and permissions, and that no program holds the file open."
    )


def as_failure(error: Exception) -> RsclustError:
    """Any exception as one with a code."""
    if isinstance(error, RsclustError):
        return error
    if isinstance(error, MemoryError):
        return OutOfMemoryError("Out of memory; use fewer --threads or a smaller --sample-size.")
    if isinstance(error, EOFError):
        return BrokenFileError(f"A file ends too early ({error}); check that the inputs are whole.")
    if isinstance(error, OSError):
        return SystemFaultError(f"{error.filename or 'The run'} failed: {error.strerror or error}.")
    return UnexpectedError(repr(error))
