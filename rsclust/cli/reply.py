"""The one JSON document that `--json` promises, however the run ends."""

import json
from collections.abc import Sequence
from itertools import takewhile

import click

from rsclust.core.errors import RsclustError


class Reply:
    """The words of the command line are searched for the flag, since they may not parse."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.is_due = "--json" in takewhile(lambda word: word != "--", arguments)
        self.failure: RsclustError | None = None

    def send(self, document: str) -> None:
        self.is_due = False
        click.echo(document, nl=False)

    def send_failure(self) -> None:
        if self.is_due and self.failure:
            error = {"code": self.failure.code, "message": " ".join(str(self.failure).split())}
            self.send(json.dumps({"error": error}, indent=2) + "\n")
