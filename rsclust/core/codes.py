"""The codes of notes and warnings, each with its meaning. Scripts rely on them, so none is renamed.

A batch merges its tiles' notes by code, so a code should stand for one kind of statement.
"""

NOTES = {
    "uncoded": "An earlier release, which had no codes, stored this message in the batch's folder.",
}
