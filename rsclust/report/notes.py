"""Which of a run's notes a page gives its reader, who did not run the command."""

import re
from collections.abc import Iterable

from rsclust.core.errors import Level, as_note

# They tell of options and files, and say nothing about the map.
_FOR_THE_OPERATOR = {
    "checked-field",
    "codes-changed",
    "colours-unused",
    "few-suggestions",
    "large-chunks",
    "method-chosen",
    "model-not-recoded",
    "moved-aside",
    "options-from-model",
    "suggestions",
    "table-kept",
    "text-encoding",
    "version-unknown",
}
# These are advice on how to map, unless they doubt the result.
_ADVICE = {"labels-overruled", "more-classes", "pretrained", "tiles-joined"}
_DOUBTS = {"mapped-areas", "no-probability-sample"}
# A message ends with its remedy, after a semicolon.
_REMEDY = re.compile(r";(?= [^;]*(`|(?<![\w-])--[a-z]))[^;]*$")


def for_clients(notes: Iterable[str], doubts: bool) -> list[str]:
    """Either the `doubts` or the rest, once each."""
    kept = []
    for note in map(as_note, notes):
        is_doubt = note.level > Level.NOTE or note.code in _DOUBTS
        is_advice = note.code in _ADVICE and not is_doubt
        if is_doubt == doubts and not is_advice and note.code not in _FOR_THE_OPERATOR:
            kept.append(without_remedy(note))
    return list(dict.fromkeys(kept))


def without_remedy(message: str) -> str:
    """A remedy that names an option or a command is of no use to a reader."""
    return _REMEDY.sub(".", message).replace("`", "")
