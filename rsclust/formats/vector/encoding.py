"""Which of a run's label files its one --encoding is for."""

from rsclust.formats.vector.layer import VectorLayer, read_features
from rsclust.formats.vector.tables import is_csv, suffix_of
from rsclust.settings.fields import paths_of
from rsclust.settings.fitting import Reference


def read_encoded(path: str, crs: str | None, settings: Reference) -> VectorLayer:
    """An encoding that this file does not take is refused, unless the other labels may need it."""
    others = {*paths_of(settings.reference), *paths_of(getattr(settings, "training", None))} - {
        path
    }
    features = read_features(path, crs, settings.encoding, any(map(is_csv, others)))
    if settings.encoding == "utf-8" or features.takes_encoding:
        return features
    reason = f"does not apply to {features.name}, which has its own encoding"
    may_take_it = (is_csv(file) or suffix_of(file) in (".shp", ".zip") for file in others)
    if not any(may_take_it):
        settings.refuse(reason, "encoding")
    return features._replace(notes=[*features.notes, f"--encoding {reason}."])
