"""The PolSAR matrices of several dates as one scene."""

from collections.abc import Sequence

from msgspec.structs import replace

from rsclust.core.bands import first_date
from rsclust.core.errors import InputError
from rsclust.core.polarimetry import matrix_dates, matrix_of
from rsclust.core.wording import joint_name
from rsclust.features.recipe import Recipe
from rsclust.readers.source import Source
from rsclust.scenes.join import aligned_stack
from rsclust.scenes.scene import Scene
from rsclust.settings.shared import Reading


def open_matrix_dates(sources: Sequence[Source], reading: Reading, recipe: Recipe | None) -> Scene:
    """Each source is a date, in the order given."""
    if recipe and matrix_dates(recipe.bands) > 1:
        recipe = replace(recipe, bands=first_date(recipe.bands), projection=None)
    scenes = [source.open(reading, recipe) for source in sources]
    first = scenes[0]
    for scene in scenes:
        if not matrix_of(scene.bands):
            raise InputError(
                f"{scene.name} holds no PolSAR matrix, and is used alone; map each input with --out-dir."
            )
        if [(b.name, b.unit) for b in scene.bands] != [(b.name, b.unit) for b in first.bands]:
            raise InputError(
                f"{scene.name} holds {scene.facts.get('matrix', 'other channels')} and {first.name} "
                f"{first.facts.get('matrix', 'others')}, so they are no dates of one scene; map each "
                "with --out-dir."
            )
    stack = aligned_stack(joint_name([scene.name for scene in scenes]), scenes, first.grid)
    dated = [(date, band) for date, scene in enumerate(scenes, 1) for band in scene.bands]
    stack.bands = tuple(replace(band, number=n, date=d) for n, (d, band) in enumerate(dated, 1))
    stack.band_count = len(dated)
    names = ", ".join(scene.name for scene in scenes)
    stack.notes.append(f"The matrices were taken as dates of one place, in the order {names}.")
    return stack
