"""What the models of earlier releases ask of their inputs."""

from msgspec.structs import replace

from rsclust.core.bands import SENTINEL2_MEANINGS
from rsclust.model.model import Model
from rsclust.scenes.request import Request
from rsclust.settings.reading import Reading


def request_of(model: Model, reading: Reading) -> Request:
    """0.1.0 gave any padded band codes Sentinel-2's meanings. On the same files, its names hold."""
    misread = all(b.meaning == SENTINEL2_MEANINGS.get(b.name, "") for b in model.recipe.bands)
    return replace(model.recipe.request(reading), by_name=misread)
