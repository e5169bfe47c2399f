"""No message is written without a code, and the manual lists every code."""

import ast
import re
import runpy

import pytest
from support import ROOT

from rsclust.core import errors
from rsclust.core.codes import NOTES

CODES = [code for meanings in NOTES.values() for code in meanings]
UNCODED_ERRORS = {
    name
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and getattr(kind, "code", None) == errors.UNCODED
}


def choices(node):
    """A function or a code may be chosen, as in `(warning if doubtful else Note)(...)`."""
    return [*choices(node.body), *choices(node.orelse)] if isinstance(node, ast.IfExp) else [node]


def names_in(node):
    return {choice.id for choice in choices(node) if isinstance(choice, ast.Name)}


def codes_in(source):
    """Each message's line and its code, or None if it has none that can be read from the source."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and names_in(node.func) & {"Note", "warning"}:
            for code in choices(node.args[1] if node.args[1:] else None):
                yield node.lineno, code.value if isinstance(code, ast.Constant) else None
        elif isinstance(node, ast.Call) and names_in(node.func) & UNCODED_ERRORS:
            yield node.lineno, None
        elif isinstance(node, ast.ClassDef) and not node.keywords:
            if any(names_in(base) & UNCODED_ERRORS for base in node.bases):
                yield node.lineno, None
        # mypy keeps plain text out of a list of notes, as long as it is declared as one.
        elif isinstance(node, ast.AnnAssign) and re.search(r"notes: \w+\[str", ast.unparse(node)):
            yield node.lineno, None


@pytest.fixture(scope="module")
def used():
    return [
        (f"{path.relative_to(ROOT)}:{line}", code)
        for path in ROOT.glob("rsclust/**/*.py")
        if path != ROOT / "rsclust/core/errors.py"
        for line, code in codes_in(path.read_text(encoding="utf-8"))
    ]


@pytest.mark.parametrize(
    "source",
    [
        "raise InputError('text')",
        "raise (InputError if bad else OptionError)('text')",
        "class OddError(InputError): pass",
        "warning('text')",
        "(warning if doubtful else Note)('text', code)",
        "self.notes: list[str] = []",
    ],
)
def test_a_message_without_a_code_is_found(source):
    assert list(codes_in(source)) == [(1, None)]


def test_every_message_has_a_listed_code(used):
    assert [(place, code) for place, code in used if code not in CODES] == []


def test_every_listed_code_is_used(used):
    assert set(CODES) - {code for _, code in used} == {errors.UNCODED}


def test_the_manual_lists_each_code_once_with_a_sentence():
    script = runpy.run_path(str(ROOT / "docs/make_messages.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert page == script["page"](), "run python docs/make_messages.py"
    for part in page.split("\n## ")[1:]:
        rows = [line for line in part.splitlines() if line.startswith("| `")]
        codes = [re.fullmatch(r"\| `([a-z]+(?:-[a-z]+)*)` \| .*\. \|", row)[1] for row in rows]
        assert len(set(codes)) == len(codes) > 30
