"""Class maps and accuracy reports from satellite imagery.

>>> model = rsclust.fit("scene.tif", rsclust.KMeans(classes=12))
>>> codes = rsclust.predict(model, "scene.tif")
"""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rsclust.api import *  # noqa: F403
    from rsclust.core.errors import *  # noqa: F403
    from rsclust.settings.fitting import *  # noqa: F403
    from rsclust.settings.maps import *  # noqa: F403
    from rsclust.settings.methods import *  # noqa: F403
    from rsclust.settings.output import *  # noqa: F403
    from rsclust.settings.reading import *  # noqa: F403

__version__: str
_FIXED = {
    "core.version": ["__version__"],
    "core.errors": ["InputError", "RsclustError", "RsclustWarning"],
    "settings.output": ["Execution"],
    "api": ["classify", "edit", "fit", "predict", "load_model", "save_model"],
}


def _public() -> Iterator[tuple[str, Any]]:
    """Every command brings its function and its settings. What is quick to import comes first."""
    for home, names in _FIXED.items():
        yield from ((name, getattr(import_module(f"rsclust.{home}"), name)) for name in names)
    api = import_module("rsclust.api")
    for command in sorted(api.COMMANDS.values(), key=lambda command: not command.listed):
        if hasattr(api, command.name) or not command.listed:
            yield command.name, getattr(api, command.name, None) or api.function_for(command)
        yield from ((g.__name__, g) for g in command.groups if g.__name__ != "MethodList")


def __getattr__(name: str) -> Any:
    """Names load on first use, so that the program is ready for Ctrl-C before it imports anything."""
    if name == "__all__":
        return sorted(dict(_public()))
    for public, value in _public() if name != "api" else ():
        if public == name:
            return globals().setdefault(name, value)
    raise AttributeError(f"module 'rsclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *dict(_public())})
