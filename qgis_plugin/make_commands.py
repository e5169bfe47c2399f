"""Write the plugin's commands.json from the settings: `python qgis_plugin/make_commands.py`.

QGIS's Python cannot import rsclust, and the dialogs must open even where the program is missing.
"""

import inspect
import json
from pathlib import Path

import msgspec.inspect

from rsclust.cli.options import options_of
from rsclust.operations import COMMANDS, JOBS
from rsclust.run import records
from rsclust.settings.fields import Role, fields_of
from rsclust.settings.maps import Change
from rsclust.settings.methods import METHODS
from rsclust.settings.output import Execution, Layers

TABLE = Path(__file__).with_name("rsclust_qgis") / "commands.json"
KINDS = {(bool,): "flag", (int,): "integer", (float,): "number"}
PAPERS = ("tssfc", "cs3fcm", "ssfcm", "galsd", "npso")
RECOMMENDED = ("forest", "kmeans")


def kind_of(about, kinds):
    if about.role & (Role.INPUT | Role.OUTPUT) and about.metavar != "LIST":
        return "input" if Role.INPUT in about.role else "output"
    if about.field_of:
        return "field"
    if about.metavar == "CRS":
        return "crs"
    if not any(isinstance(kind, type) for kind in kinds):
        return "choice"
    return KINDS.get(kinds, "text")


def limits_of(annotation):
    info = msgspec.inspect.type_info(annotation)
    while not hasattr(info, "ge"):
        info = info.types[0] if hasattr(info, "types") else info.type
    return [info.gt if info.ge is None else info.ge, info.lt if info.le is None else info.le]


def described_options(group):
    for field, option in zip(fields_of(group), options_of(group, ""), strict=True):
        about, kind = field.option, kind_of(field.option, option.kinds)
        default = None if option.required or kind == "flag" else field.default
        described = {
            "name": field.name,
            "flag": field.flag,
            "help": about.help,
            "kind": kind,
            "default": about.text(default) if about.parse and default else default,
            "required": option.required,
            "basic": about.basic or option.required,
            "repeats": about.several,
            "holds": [member.name.lower() for member in about.holds],
            "field_of": list(about.field_of),
            "choices": kind == "choice" and list(map(str, option.kinds)),
            "limits": kind in ("integer", "number") and limits_of(field.type),
        }
        yield {k: v for k, v in described.items() if not (v is None or v is False or v == [])}


def records_of(name):
    """The files beside a map that the algorithm offers as results."""
    groups = COMMANDS[name].groups
    offered = {"REPORT": records.PAGE} if Layers in groups or Change in groups else {}
    if Layers in groups:
        offered["CLASS_TABLE"] = records.TABLE
    if name in METHODS:
        offered |= {"MODEL": records.MODEL, "SUSPECTS": records.SUSPECTS}
        offered["SUGGESTIONS"] = records.SUGGESTED
    return offered


def rare_options(name):
    """Options that are in view in other dialogs, and under Advanced in this one."""
    if name in ("assess", "compare"):
        return []
    takes_labels = name == "wishart" or (name in METHODS and METHODS[name].needs_training)
    return ["reference"] if takes_labels else ["reference", "training", "class_field"]


def toolbox():
    """Each command's group and title. QGIS sorts both by name, so numbers keep them in order."""
    jobs = {job: [c.name for c in listed if c.name not in PAPERS] for job, listed in JOBS.items()}
    places = {}
    for number, (job, names) in enumerate({**jobs, "Methods from papers": PAPERS}.items(), 1):
        for rank, name in enumerate(names, 1):
            title = f"{name} (recommended)" if name in RECOMMENDED else name
            places[name] = {"job": f"{number}. {job}", "title": f"{rank}. {title}"}
    return places


def table():
    commands, groups, places = {}, {}, toolbox()
    for name, command in COMMANDS.items():
        listed = [*(group for part in command.sections.values() for group in part), Execution]
        groups |= {group.__name__: list(described_options(group)) for group in listed}
        commands[name] = {
            "help": inspect.cleandoc(command.help).split("\b")[0].strip(),
            **places[name],
            "arguments": command.arguments,
            "groups": [group.__name__ for group in listed],
            "needs": ["training"] if name in METHODS and METHODS[name].needs_training else [],
            "rare": rare_options(name),
            "records": records_of(name),
        }
    # A line for each command and option keeps the file short and its changes readable.
    lines = [f"{json.dumps(name)}: {json.dumps(command)}" for name, command in commands.items()]
    lists = [
        f"{json.dumps(name)}: [\n  " + ",\n  ".join(map(json.dumps, options)) + "\n]"
        for name, options in groups.items()
    ]
    return (
        '{"note": "Written by qgis_plugin/make_commands.py; edit the settings, not this file.",\n'
        '"commands": {\n' + ",\n".join(lines) + '\n},\n"groups": {\n' + ",\n".join(lists) + "\n}}\n"
    )


if __name__ == "__main__":
    TABLE.write_text(table(), encoding="utf-8")
