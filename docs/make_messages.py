"""Writes messages.md from the package's error classes and its table of notes."""

from pathlib import Path

from rsclust.core import errors
from rsclust.core.codes import NOTES

PAGE = Path(__file__).with_name("messages.md")
INTRODUCTION = """\
<!-- Written by docs/make_messages.py from rsclust/core/errors.py and codes.py. -->
# Messages for scripts

Every note, warning and error has a code. A message's words may change between releases, and its code
does not.

With `--json`, a command prints one JSON document, however it ends. A failure prints this, and keeps its
[exit status](outputs.md#notes-and-warnings):

```json
{"error": {"code": "missing-input", "message": "june.tif does not exist; check the path."}}
```

Any other document is a report. Its `messages` each have a `level`, which is `note`, `warning` or
`error`, a `code` and a `text`. So do those of `report.json`.

A batch in which some tiles failed ends with status 1 and still prints its report. Each failed tile has
an `error_code`, and every tile has its own `messages`, which `--resume` keeps. The batch's `messages`
merge those by code and name the first few tiles. Where the tiles' figures differ, the text says whose
it quotes. This script sorts a night's arrivals:

```python
import json
import subprocess

command = "rsclust kmeans sample_data/series --out-dir maps --resume --json"
answer = json.loads(subprocess.run(command.split(), capture_output=True).stdout)
if "messages" not in answer:
    print("The run failed:", answer["error"]["code"])
for tile in answer.get("tiles", []):
    codes = {message["code"] for message in tile.get("messages", [])}
    if tile.get("error_code") == "broken-file":
        print("Fetch it again:", tile["input"])
    elif "mask-missing" in codes:
        print("Its cloud mask has not arrived:", tile["input"])
    elif "no-valid-pixels" in codes:
        print("Nothing is clear:", tile["input"])
```

In Python, [exceptions, warnings and notes](python.md#errors-and-warnings) have a `code`.

No JSON is printed for `--help`, or if the program is killed outright or stopped in its first moments.
`json = true` in a config file counts only once that file has been read. The notes `compiling` and
`downloading` are about the run and not the result, so they are printed but not kept in `report.json`.

## Errors

| Code | Status | Meaning |
|---|---|---|"""
ABOUT_NOTES = """
## Notes and warnings

One code can be a note in a harmless case and a warning in a doubtful one, so read its `level` too."""


def error_rows() -> list[str]:
    kinds = (kind for kind in vars(errors).values() if isinstance(kind, type))
    return sorted(
        f"| `{kind.code}` | {kind.exit_status} | {kind.__doc__} |"
        for kind in kinds
        if issubclass(kind, errors.RsclustError) and kind.code != errors.UNCODED
    )


def page() -> str:
    lines = [INTRODUCTION, *error_rows(), ABOUT_NOTES]
    for heading, meanings in NOTES.items():
        lines += ["", f"### {heading}", "", "| Code | Meaning |", "|---|---|"]
        lines += [f"| `{code}` | {meaning} |" for code, meaning in sorted(meanings.items())]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
