"""The vector types that kernels may use. Naming them here does not import numba."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["LANES", "PIXELS", "WORDS", "lanes", "masks"]

LANES = 16
PIXELS = 1024
WORDS = PIXELS // 64


class _WhenCompiled(ModuleType):
    """Stands for a module whose contents only the compiler asks for."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)


if TYPE_CHECKING:
    from rsclust.kernels import lanes, masks
else:
    lanes, masks = _WhenCompiled("rsclust.kernels.lanes"), _WhenCompiled("rsclust.kernels.masks")
