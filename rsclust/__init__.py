"""Class maps and accuracy reports from satellite imagery.

>>> model = rsclust.fit("scene.tif", rsclust.KMeans(classes=12))
>>> codes = rsclust.predict(model, "scene.tif")

Functions take any number of settings objects, in any order, whose fields are the command line's
options. Expected failures raise `RsclustError`.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

# The names that no command brings, by module. Type checkers read `__init__.pyi` instead.
_FIXED = {
    "core.version": ["__version__"],
    "core.errors": ["InputError", "RsclustError", "RsclustWarning", "Message"],
    "settings.fields": ["Settings"],
    "settings.methods": ["Method"],
    "settings.output": ["Execution"],
    "api": ["fit", "predict", "classify", "edit", "load_model", "save_model"],
    "model.model": ["Model"],
    "readers.arrays": ["RasterArray"],
    "core.legend": ["Legend"],
    "core.grid": ["Grid"],
    "report.maps": ["ClassRecord"],
    "report.run": ["RunReport"],
    "report.results": ["EditReport"],
    "report.change": ["ChangeReport"],
    "report.batch": ["BatchReport", "TileRecord"],
    "accuracy.statement": ["Statement"],
    "accuracy.stratified": ["AreaWeighted"],
    "operations.zonal": ["ZonalReport", "ClassArea"],
    "operations.polygonize": ["PolygonReport"],
    "operations.compare": ["Comparison", "Ranked"],
}
_HOMES = {name: home for home, names in _FIXED.items() for name in names}


def _of_commands() -> Iterator[tuple[str, Any]]:
    """Every command brings its function and its settings. What is quick to import comes first."""
    api = import_module("rsclust.api")
    for command in sorted(api.COMMANDS.values(), key=lambda command: not command.listed):
        if hasattr(api, command.name) or not command.listed:
            yield command.name, getattr(api, command.name, None) or api.function_for(command)
        yield from ((g.__name__, g) for g in command.groups if g.__name__ != "MethodList")


def __getattr__(name: str) -> Any:
    """Names load on first use, so that the program is ready for Ctrl-C before it imports anything."""
    if name == "__all__":
        return sorted({*_HOMES, *dict(_of_commands())})
    if name in _HOMES:
        return globals().setdefault(name, getattr(import_module(f"rsclust.{_HOMES[name]}"), name))
    for public, value in _of_commands() if name != "api" else ():
        if public == name:
            return globals().setdefault(name, value)
    raise AttributeError(f"module 'rsclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__getattr__("__all__")})
