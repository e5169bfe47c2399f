"""Expected failures, and notes. Each message is one sentence: the file, the cause and the remedy."""

from enum import IntEnum
from typing import Self

from rsclust.core.wording import without_secrets


class RsclustError(Exception):
    """The run failed."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class InputError(RsclustError):
    """The input or the options are at fault."""

    exit_status = 2


class RemoteError(InputError):
    """A server did not give a file, however often it was asked. A `busy` one may yet have it."""

    status: int | None = None

    @property
    def busy(self) -> bool:
        return self.status is not None and (self.status == 429 or self.status >= 500)


class EmptySceneError(InputError):
    """There is no valid pixel to work on."""


class LabelsMissError(InputError):
    """No label lies on the scene, which in a batch is no fault of that scene."""


class LabelsError(InputError):
    """The labels are at fault, whichever scene they are laid on."""


class RsclustWarning(UserWarning):
    """A result was made, but there is reason to doubt it."""


class Level(IntEnum):
    """A warning casts doubt on the result, and is printed even under --quiet. A reminder is one that
    an earlier run of a batch has given, and that cron need not mail again."""

    NOTE = 0
    REMINDER = 1
    WARNING = 2


class Note(str):
    """Text with a level. It is a string, since reports give their notes to programs as text."""

    level: Level

    def __new__(cls, level: Level, text: str) -> Self:
        note = super().__new__(cls, text)
        note.level = level
        return note

    def __reduce__(self) -> tuple[type, tuple[Level, str]]:
        return Note, (self.level, str(self))


def warning(text: str) -> Note:
    return Note(Level.WARNING, text)


def reminder(text: str) -> Note:
    return Note(Level.REMINDER, text)


def level_of(note: str) -> Level:
    return note.level if isinstance(note, Note) else Level.NOTE


def is_warning(note: str) -> bool:
    return level_of(note) is Level.WARNING


def write_failure(path: object, error: OSError) -> RsclustError:
    return RsclustError(
        f"{path} could not be written ({error.strerror or error}); check the folder's free space "
        "and permissions, and that no program holds the file open."
    )
