"""What a method of change between two images provides."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block
from rsclust.core.errors import Note
from rsclust.core.legend import NO_CHANGE, Legend, MapClass
from rsclust.core.parts import Part
from rsclust.fitting.survey import Survey
from rsclust.readers.source import Source
from rsclust.scenes.fill.planned import list_values
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.maps import Change
from rsclust.settings.reading import Reading

UNCHANGED = MapClass(1, NO_CHANGE, "#e3e0d8")


class Detected(NamedTuple):
    """Planes without the halo, whose values at invalid pixels do not matter.

    `codes` and `grades` are uint8, and `magnitude` is float32. A grade of 0 is not counted.
    """

    codes: np.ndarray
    magnitude: np.ndarray
    grades: np.ndarray | None = None


class Fit(NamedTuple):
    """`figures` are plain values for the report, such as the threshold."""

    detector: "Detector"
    figures: dict[str, Any]
    notes: list[Note]


class Detector(Part, frozen=True):
    """The class is a method, and an instance is its fit, whose fields a batch stores as JSON.

    The `unchanged` codes of its `legend` are not counted as change.
    """

    name: ClassVar[str]
    legend: ClassVar[Legend]
    default_window: ClassVar[int]
    magnitude_name: ClassVar[str]
    unchanged: ClassVar[tuple[int, ...]] = (UNCHANGED.code,)

    @classmethod
    def open_date(cls, settings: Change, reading: Reading, sources: Sequence[Source]) -> Scene:
        """In 8-bit radar pictures 0 is merely dark, though elsewhere backscatter of 0 is nodata."""
        scene = open_scene(sources, Request(reading))
        if reading.radar == "db" or not is_picture(scene):
            return scene
        plain = reading.changed(radar=None)
        # Only a map projection leaves a collar, and a file that declares nodata has said what it is.
        declared = any(getattr(_stored(scene), "missing_values", ())) or reading.nodata
        doubted = None if scene.grid.crs or declared else list_values(scene.plan.fill.values)
        if doubted:
            plain = plain.changed(no_fill_search=True)
        if plain != reading:
            scene.close()
            scene = open_scene(sources, Request(plain))
        if doubted:
            said = f"{scene.name} has areas of {doubted}, kept as data; see --nodata."
            scene.notes.append(Note(said, "fill-kept"))
        return scene

    @classmethod
    def fit(cls, survey: Survey, settings: Change, reading: Reading) -> Fit:
        """The window of the `settings` is filled in. Their threshold must be used or refused."""
        raise NotImplementedError

    @property
    def halo(self) -> int:
        raise NotImplementedError

    @property
    def tolerance(self) -> float | None:
        """The magnitude that most of a tile stays under, if the fit suits it and most is unchanged."""
        return None

    @property
    def grading(self) -> tuple[str, Legend] | None:
        """The title and the classes of a further table of areas, such as a burn's severity."""
        return None

    def detect(self, block: Block, bands: Sequence[Band]) -> Detected:
        """From a block with its halo, which holds the bands before and then the bands after."""
        raise NotImplementedError


def _stored(scene: Scene) -> Scene:
    return _stored(scene.parts[0]) if scene.parts else scene


def is_picture(scene: Scene) -> bool:
    """Whether it is one 8-bit band of which the file says nothing."""
    return len(scene.bands) == 1 and _stored(scene).dtype == np.uint8 and not scene.bands[0].meaning
