"""Write python-reference.md and rsclust/__init__.pyi from the docstrings and the settings.

Run it as `python docs/make_reference.py`.
"""

import inspect
import re
import sys
import textwrap
from pathlib import Path
from types import NoneType
from typing import Annotated, Literal, get_args, get_origin

import rsclust
from rsclust.settings.described import choices_of, objects_of
from rsclust.settings.fields import REQUIRED, fields_of

PAGE = Path(__file__).with_name("python-reference.md")
STUB = Path(__file__).parents[1] / "rsclust/__init__.pyi"
NAMES = {name: getattr(rsclust, name) for name in rsclust.__all__ if name != "__version__"}
BASES = ("Settings", "Method")  # Public only so that a program can annotate with them.

INTRODUCTION = """\
# Python reference

<!-- Written by docs/make_reference.py from the docstrings. Edit those, not this page. -->

This page lists every name that `import rsclust` gives, with the text that `help()` shows for it.
[Python and notebooks](python.md) explains them with examples."""

PARTS = {
    "Functions": "Settings may be given in any order, and each kind once. In the signatures, "
    "`FilePath` is text or a `Path`.\n`RasterLike` is a path, a NumPy array, an xarray object or a "
    "GeoDataFrame, and `Inputs` also allows a list of paths.",
    "Methods": "A method is given to `fit`, `classify` or `compare`. [Methods](methods.md) says how "
    "each works.\nAll are subclasses of `Method`, and take their fields by keyword.",
    "Settings": "All are subclasses of `Settings`, and take their fields by keyword. A field with no "
    "stated default is off\nunless you give it. A list may also be text, as on the command line.",
    "Results": "A report's `text()` is what the command prints. Attributes that are not listed here "
    "are internal.",
    "Errors": "Each has a `code`, which [Messages](messages.md) lists.",
}

STUB_HEAD = """\
# Written by docs/make_reference.py, for editors and type checkers. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code="overload-overlap"

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any, Literal, TypeAlias, overload

from geopandas import GeoDataFrame
from xarray import DataArray

from rsclust.readers.arrays import RasterLike
from rsclust.readers.source import FilePath, Inputs, Labelled
"""


def part_of(value: object) -> str:
    if not isinstance(value, type):
        return "Functions"
    kinds = {rsclust.Method: "Methods", rsclust.Settings: "Settings", Exception: "Errors"}
    return next((part for kind, part in kinds.items() if issubclass(value, kind)), "Results")


def sections_of(value: object) -> tuple[str, dict[str, list[str]]]:
    """A docstring's prose, and the entries under each heading such as `Args:`."""
    prose, *rest = re.split(r"^(Args|Returns|Attributes):\n", inspect.getdoc(value), flags=re.M)
    entries = (re.split(r"\n(?= {4}\S)", body.rstrip()) for body in rest[1::2])
    return prose.strip(), {
        title: [" ".join(entry.split()) for entry in own]
        for title, own in zip(rest[::2], entries, strict=True)
    }


def signature_of(function: object) -> inspect.Signature:
    """With annotations that print as they were written."""

    class Written(str):
        __repr__ = str.__str__

    found = inspect.signature(function)
    own = [p.replace(annotation=Written(p.annotation)) for p in found.parameters.values()]
    returned = found.return_annotation
    returned = Written(returned) if isinstance(returned, str) else returned
    return found.replace(parameters=own, return_annotation=returned)


def definition(name: str, signature: str, indent: str = "") -> str:
    """The line that begins a function, broken between its parameters if it is long."""
    line = f"{indent}def {name}{signature}"
    if len(line) < 98:
        return line
    parameters, returned = signature[1:].split(") -> ")
    lines = [""]
    for parameter in re.split(r", (?=\*|\w+: )", parameters):
        lines += [""] * (len(indent + lines[-1] + parameter) > 94 and bool(lines[-1]))
        lines[-1] += f" {parameter},"
    body = [f"def {name}(", *(f"   {line}" for line in lines), f") -> {returned}"]
    return textwrap.indent("\n".join(body), indent)


def markdown(text: str, own: str, indent: str = "") -> str:
    """Each public name but its `own` links to a target at the page's end, which keeps lines plain."""

    def link(found: re.Match[str]) -> str:
        name = found[1]
        if name not in NAMES or name in (own, *BASES):
            return found[0]
        return f"[{name}]" if heading_of(name) == name else f"[{name}][{anchor_of(name)}]"

    text = re.sub(r"(?<!\*)`(\w+)`(?!\*)", link, " ".join(text.split()))
    return textwrap.fill(
        text, 120, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def heading_of(name: str) -> str:
    """`change` and `Change` would have one anchor."""
    twins = name[0].isupper() and name.lower() in NAMES
    return f"{name} settings" if twins else name


def anchor_of(name: str) -> str:
    return heading_of(name).lower().replace(" ", "-")


def entry_of(name: str, value: object) -> list[str]:
    prose, sections = sections_of(value)
    parts = [f"### {heading_of(name)}"]
    if part_of(value) == "Functions":
        parts.append(f"```py\n{definition(name, str(signature_of(value)))}\n```")
    parts += [markdown(paragraph, name) for paragraph in prose.split("\n\n")]
    items = []
    for entry in sections.get("Args", []) + sections.get("Attributes", []):
        names, takes, text = re.fullmatch(r"([\w, ]+?)( \(.*?\))?: (.*)", entry).groups("")
        names = ", ".join(f"**`{word}`**" for word in names.split(", "))
        items.append(markdown(f"- {names}{takes}: {text}", name, "  "))
    parts += ["\n".join(items)] if items else []
    if returned := " ".join(sections.get("Returns", [])):
        parts.append(markdown(f"**Returns:** {returned}", name))
    return parts


def page() -> str:
    names = {name: value for name, value in NAMES.items() if name not in BASES}
    parts, index = [], []
    for title, text in PARTS.items():
        own = {name: value for name, value in names.items() if part_of(value) == title}
        links = ", ".join(f"`{name}`" for name in own)
        index.append(markdown(f"- **{title}:** {links}", title, "  "))
        parts += [f"## {title}", text]
        parts += [part for name, value in own.items() for part in entry_of(name, value)]
    targets = (f"[{anchor_of(name)}]: #{anchor_of(name)}" for name in names)
    return "\n\n".join([INTRODUCTION, "\n".join(index), *parts, "\n".join(targets)]) + "\n"


def accepted_type(field) -> str:
    """What a field may be given, which is more than it holds."""
    kinds = []
    for kind in choices_of(field.type):
        kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
        if kind is str and field.option.is_path:
            kinds += ["FilePath", *["Labelled"] * bool(objects_of(field))]
        elif get_origin(kind) is tuple and field.option.several:
            kinds.append(f"Sequence[{' | '.join(kinds)}]")
        elif field.option.parse:
            kinds.append("_Parsed")
        elif get_origin(kind) is Literal:
            kinds.append(f"Literal{list(get_args(kind))}")
        elif kind is not NoneType:
            kinds.append(kind.__name__)
    return " | ".join([*dict.fromkeys(kinds), *["None"] * (NoneType in choices_of(field.type))])


def group_stub(name: str, group: type) -> tuple[str, str]:
    fields = [
        f"{f.name}: {accepted_type(f)}" + ("" if f.default is REQUIRED else f" = {f.default!r}")
        for f in fields_of(group)
    ]
    arguments = ", ".join(["self", *["*"] * bool(fields), *fields])
    return (
        f"from {group.__module__} import {name} as _{name}",
        f"class {name}(_{name}):\n{definition('__init__', f'({arguments}) -> None', ' ' * 4)}: ...",
    )


def overloads(name: str, function: object) -> str:
    """Whether a raster or a report is returned depends on the imagery's kind and on `Output`."""
    whole = str(signature_of(function))
    call, returned = whole.split(" -> ")
    reports = returned.removesuffix("RasterArray | DataArray").removesuffix(" | ")
    in_memory = call.replace("settings: Settings", "settings: _Unwritten") if reports else call
    forms = [
        in_memory.replace(": Inputs", ": Labelled", 1) + " -> DataArray",
        f"{in_memory} -> RasterArray",
    ]
    if reports:
        written = call.replace("settings: Settings", "settings: Output | _Unwritten")
        forms += [f"{written} -> {reports}", whole]
    summary = sections_of(function)[0].splitlines()[0]
    return "\n".join(f'@overload\n{definition(name, form)}:\n    """{summary}"""' for form in forms)


def stub() -> str:
    imports, bodies, unwritten = [], [], []
    for name, value in NAMES.items():
        part = part_of(value)
        if part in ("Methods", "Settings") and name not in BASES:
            imported, body = group_stub(name, value)
            imports.append(imported)
            bodies.append(body)
            unwritten += [name] * (part == "Settings" and name != "Output")
        elif part == "Functions" and "| DataArray" in str(signature_of(value)):
            bodies.append(overloads(name, value))
        elif hasattr(sys.modules[value.__module__], name):
            imports.append(f"from {value.__module__} import {name} as {name}")
        else:  # A function that was made from its command, and may name that command's own types.
            signature = str(signature_of(value))
            imports += [f"import {home}" for home in re.findall(r"([\w.]+)\.\w+", signature)]
            bodies.append(f"{definition(name, signature)}: ...")
    aliases = [
        "__version__: str",
        "_Parsed: TypeAlias = str | float | date | Iterable[Any]",
        f"_Unwritten: TypeAlias = (\n{textwrap.indent(textwrap.fill(' | '.join(unwritten)), ' ' * 4)}\n)",
    ]
    return "\n\n".join([STUB_HEAD + "\n".join(sorted(imports)), "\n".join(aliases), *bodies]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
    STUB.write_text(stub(), encoding="utf-8", newline="\n")
