"""What every feature step offers."""

from collections.abc import Sequence
from typing import ClassVar, Self

from rsclust.core.bands import Band
from rsclust.core.block import Block
from rsclust.core.parts import Part
from rsclust.scenes.scene import Scene
from rsclust.settings.fields import Settings

Corner = tuple[int, int]
"""The row and column, on the scene's grid, of a block's first pixel."""


class Step(Part, frozen=True):
    """Turns a block of float32 planes into another that lacks `halo` pixels on each side.

    Blocks may be cut anywhere, and pieces of a scene laid side by side. A step with a `stride` works
    in cells of that side, fixed to the scene's grid. Its blocks are unbroken, it finds the cells
    from their `corner`, and its halo must reach the far side of any cell.
    """

    @property
    def halo(self) -> int:
        return 0

    @property
    def stride(self) -> int:
        return 1

    @property
    def added_bands(self) -> Sequence[Band]:
        """The planes that it adds to the pixel's own spectrum."""
        return ()

    def names(self, given: list[str]) -> list[str]:
        """The names of the planes that it makes of the given ones."""
        return [*given, *(band.label for band in self.added_bands)]

    def __call__(self, block: Block, corner: Corner) -> Block:
        return block


class OptionalStep(Step, frozen=True, tag_field="step"):
    """A step with `options` of its own, listed in `features/__init__.py`.

    A model saves its fields under its tag. It follows the given planes with its own, which must be
    finite. The given planes mean nothing at invalid pixels.
    """

    options: ClassVar[type[Settings]]

    @classmethod
    def of(cls, options: Settings, scene: Scene) -> Self:
        """The step for this scene's bands. It is asked for only if one of its options is set."""
        raise NotImplementedError
