"""Opening training and reference labels as the settings say, and placing them on a scene."""

import functools
import os

import numpy as np

from rsclust.accuracy.tallies import DrawnStrata, Losses
from rsclust.core.errors import Caution, InputError
from rsclust.core.grid import Grid
from rsclust.core.legend import LabelClass
from rsclust.io.grid.crs import (
    extent_text,
    locate,
    user_crs,
)
from rsclust.io.raster.class_map import ClassRaster
from rsclust.io.scene import Scene
from rsclust.io.source import fingerprint
from rsclust.io.vector.checked import Checked, read_checked, without_marks
from rsclust.io.vector.class_fields import Classes, is_map_answer, names_truth, read_classes
from rsclust.io.vector.digests import files_of
from rsclust.io.vector.encoding import read_encoded
from rsclust.io.vector.labels import (
    PlacedLabels,
    PointLabels,
    PolygonLabels,
    RasterLabels,
    no_crs_note,
)
from rsclust.io.vector.layer import VectorLayer, holds_features
from rsclust.io.vector.points import REFERENCE, drawn_strata, is_sample
from rsclust.io.vector.tables import field_key
from rsclust.settings.shared import Reference

_POINTS_AT_ONCE = 100_000


def open_labels(
    path: str, scene: Scene, settings: Reference, role: str, with_checked: bool = False
) -> PlacedLabels:
    """Labels on the scene's grid. `role` is training or reference. `with_checked` also reads
    which of them the user has checked."""
    refuse_unread(settings)
    crs = user_crs(settings.labels_crs, "--labels-crs")
    if not holds_features(path):
        return RasterLabels(path, scene, crs)
    features, (field, classes, keys), checked = _read(path, settings, role, with_checked)
    labels = _place(features, dict(enumerate(classes)), keys, scene)
    labels.ids, labels.field = features.ids, field
    labels.notes += features.notes
    if checked:
        labels.checked = checked.features
        labels.notes.append(checked.note)
    if role == "reference" and is_map_answer(field_key(field)):
        labels.notes.append(
            Caution(
                f"The field {field} of {features.name} is named like a map's own answer; "
                "if it is one, the accuracy says nothing about the ground."
            )
        )
    labels.strata = strata_of(settings) if role == "reference" else None
    if not scene.grid.crs or (not features.crs and features.geometries is not None):
        labels.notes.append(no_crs_note(features.name, features.crs, scene))
    return labels


def refuse_unread(settings: Reference) -> None:
    """Refuse the options for reading labels that none of the given labels would use."""
    reference, training = settings.reference or "", getattr(settings, "training", None) or ""
    if not reference:
        settings.refuse("is for --reference", "reference_field")
    if not (reference or training):
        settings.refuse("needs labels to read", "class_field", "labels_crs", "encoding")
    if not holds_features(reference):
        settings.refuse("is for a --reference of points or polygons", "reference_field")
    if not holds_features(training) and settings.reference_field:
        settings.refuse("has no labels to read besides those of --reference-field", "class_field")
    if not (holds_features(reference) or holds_features(training)):
        settings.refuse("is for points or polygons, not raster labels", "class_field", "encoding")
        if settings.labels_crs and all(map(_has_crs, filter(None, [reference, training]))):
            settings.refuse("does not override a raster's own CRS", "labels_crs")


def _has_crs(path: str) -> bool:
    with ClassRaster(path) as raster:
        return bool(raster.grid.crs)


def check_labels(path: str, settings: Reference, role: str, with_checked: bool = False) -> None:
    """Refuse labels that could serve no scene, before they are tried on every one."""
    if holds_features(path):
        _read(path, settings, role, with_checked)
    else:
        ClassRaster(path).close()


def strata_of(settings: Reference) -> DrawnStrata | None:
    """The design of the reference, if it is a drawn sample."""
    if not (settings.reference and holds_features(settings.reference)):
        return None
    features, (_, _, keys), _ = _read(settings.reference, settings, "reference")
    # A point that lost its place is no observation, or its share of the area would vanish.
    return drawn_strata(features, (keys >= 0) & features.located) if is_sample(features) else None


def _read(
    path: str, settings: Reference, role: str, with_checked: bool = False
) -> tuple[VectorLayer, Classes, Checked | None]:
    return _read_once(path, settings, role, with_checked, fingerprint(files_of(path), os.getcwd()))


@functools.lru_cache(2)
def _read_once(
    path: str, settings: Reference, role: str, with_checked: bool, state: object
) -> tuple[VectorLayer, Classes, Checked | None]:
    """Every tile of a batch asks for the same file. `state` tells when it has changed."""
    features = read_encoded(path, user_crs(settings.labels_crs, "--labels-crs"), settings)
    flag = "--reference-field" if _follows_training(settings, role) else "--class-field"
    field = _class_field(features, settings, role)
    checked_field = getattr(settings, "checked_field", None)
    checked = read_checked(features, checked_field, field) if with_checked else None
    classes = read_classes(without_marks(features, checked_field, field, role), field, flag)
    # Only a sample's strata are read later, and the text of a long table is large.
    return features if is_sample(features) else features._replace(fields={}), classes, checked


def _follows_training(settings: Reference, role: str) -> bool:
    """Whether these are reference labels, and --class-field was meant for the training's."""
    return role == "reference" and holds_features(getattr(settings, "training", None) or "")


def _class_field(features: VectorLayer, settings: Reference, role: str) -> str | None:
    if role == "reference" and settings.reference_field:
        return settings.reference_field
    field = settings.class_field
    if _follows_training(settings, role):
        key = field_key(field or "")
        doubtful = is_map_answer(key) or any(map(names_truth, features.fields.keys() - {key}))
        if is_sample(features) or key not in features.fields or doubtful:
            field = None
    return field or (REFERENCE if is_sample(features) else None)


def _place(
    features: VectorLayer, classes: dict[int, LabelClass], keys: np.ndarray, scene: Scene
) -> PlacedLabels:
    grid, owners = scene.grid, np.flatnonzero(keys >= 0).astype(np.int32)
    labels: PointLabels | PolygonLabels = PointLabels(features.name, "points", classes)
    if features.geometries is None:
        assert features.points is not None
        owners = owners[features.located[owners]]
        x, y = features.points if len(owners) == len(keys) else features.points[:, owners]
        points = x, y
    else:
        from rsclust.io.vector import polygons

        parts, origins = polygons.single_parts(features.geometries[owners])
        areal, dotted = polygons.is_polygon(parts), polygons.is_point(parts)
        if areal.any() and dotted.any():
            raise InputError(f"{features.name} mixes points and polygons; save them as two files.")
        if areal.any():
            labels = PolygonLabels(features.name, "polygons", classes)
        parts, owners = parts[areal | dotted], owners[origins[areal | dotted]]
        points = polygons.coordinates(parts)
    usable = len(_distinct(owners))
    labels.extent = extent_text(*points, features.crs or grid.crs)
    if not usable:
        raise InputError(f"{features.name} holds no labelled point or polygon; give one that does.")
    if isinstance(labels, PolygonLabels):
        outlines = polygons.PixelPolygons(parts, features.crs, grid)
        labels.place(outlines, keys[owners[outlines.owners]], owners[outlines.owners])
        owners = owners[outlines.owners[outlines.touching(grid.window)]]
        outside = usable - len(_distinct(owners))
    else:
        inside, rows, columns = _pixels_under(grid, *points, features.crs)
        owners, outside = owners[inside], int((~inside).sum())
        labels.place(rows, columns, keys[owners], owners)
    if not len(owners):
        x, y = (values[:: len(values) // 1000 + 1] for values in points)
        raise labels.miss(scene, swapped=bool(_pixels_under(grid, y, x, features.crs)[0].any()))
    unplaced = {
        f"{labels.kind} without a class": int((keys < 0).sum()),
        "features without a point or polygon": int((keys >= 0).sum()) - usable,
    }
    inside_ids = _distinct(owners).tolist()
    labels.placing = Losses(kind=labels.kind, unplaced=unplaced, outside=outside, inside=inside_ids)
    return labels


def _distinct(features: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(features))


def _pixels_under(
    grid: Grid, x: np.ndarray, y: np.ndarray, crs: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which points lie on the grid, and the rows and columns of those."""
    inside, pixels = [], []
    for start in range(0, len(x), _POINTS_AT_ONCE):
        part = slice(start, start + _POINTS_AT_ONCE)
        found = np.floor(locate(grid, x[part], y[part], crs))
        inside.append(((found >= 0) & (found < [[grid.height], [grid.width]])).all(axis=0))
        pixels.append(found[:, inside[-1]].astype(np.int32))
    rows, columns = np.hstack(pixels)
    return np.concatenate(inside), rows, columns
