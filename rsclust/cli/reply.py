"""The one JSON document that `--json` promises, however the run ends."""

import json
import re
import sys
from collections.abc import Sequence
from itertools import takewhile

import click

from rsclust.core.errors import RsclustError
from rsclust.core.system import WINDOWS


class Reply:
    """The words of the command line are searched for the flag, since they may not parse."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.is_due = "--json" in takewhile(lambda word: word != "--", arguments)
        self.failure: RsclustError | None = None

    def send(self, document: str) -> None:
        self.is_due = False
        # Escapes are valid UTF-8, and also survive PowerShell, which reads a pipe by its code page.
        if WINDOWS or str(getattr(sys.stdout, "encoding", "")).lower() != "utf-8":
            document = re.sub(r"[^\0-\x7f]+", lambda text: json.dumps(text[0])[1:-1], document)
        click.echo(document, nl=False)

    def send_failure(self) -> None:
        if self.is_due and self.failure:
            error = {"code": self.failure.code, "message": " ".join(str(self.failure).split())}
            self.send(json.dumps({"error": error}, indent=2) + "\n")
