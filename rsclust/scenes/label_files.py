"""Opening training and reference labels as the settings say, and placing them on a scene."""

import functools
import os
from contextlib import ExitStack, closing

import numpy as np

from rsclust.core.errors import LabelError, Note, OptionError, warning
from rsclust.core.grid import Grid
from rsclust.core.legend import LabelClass
from rsclust.core.tallies import DrawnStrata, Losses
from rsclust.formats.crs import extent_text, locate, user_crs
from rsclust.formats.vector.class_fields import (
    REFERENCE,
    Classes,
    drawn_strata,
    is_map_answer,
    is_sample,
    names_truth,
    read_checked,
    read_classes,
    without_marks,
)
from rsclust.formats.vector.colour_field import with_colours
from rsclust.formats.vector.digests import files_of, fingerprint
from rsclust.formats.vector.layer import VectorLayer, holds_features, read_features
from rsclust.formats.vector.selection import fields_in, selected
from rsclust.formats.vector.tables import field_key, is_csv, suffix_of
from rsclust.scenes.class_map import load_map
from rsclust.scenes.labels import (
    JoinedLabels,
    PlacedLabels,
    PointLabels,
    PolygonLabels,
    RasterLabels,
    joined_classes,
    named_classes,
    no_crs_note,
)
from rsclust.scenes.scene import Scene
from rsclust.settings.fields import Names, paths_of
from rsclust.settings.fitting import Reference

_POINTS_AT_ONCE = 100_000


def paths_for(settings: Reference, role: str) -> Names:
    """`role` is training or reference."""
    return paths_of(getattr(settings, role, None))


def open_labels(
    scene: Scene, settings: Reference, role: str, with_checked: bool = False
) -> PlacedLabels:
    """The labels of a `role` on the scene's grid. `with_checked` also reads which of them the user
    has checked."""
    refuse_unread(settings)
    with ExitStack() as stack:
        parts = [
            stack.enter_context(closing(_open_file(path, scene, settings, role, with_checked)))
            for path in paths_for(settings, role)
        ]
        labels = JoinedLabels(parts, scene.grid.window) if len(parts) > 1 else parts[0]
        if not any(part.kind == "raster" or part.placing.inside for part in parts):
            raise labels.miss(scene)
        labels.strata = strata_of(settings) if role == "reference" else None
        stack.pop_all()
    return labels


def _open_file(
    path: str, scene: Scene, settings: Reference, role: str, with_checked: bool
) -> PlacedLabels:
    if not holds_features(path):
        return RasterLabels(path, scene, user_crs(settings.labels_crs, "--labels-crs"))
    features, (field, classes, keys), checked = _read(path, settings, role, with_checked)
    labels = _place(features, dict(enumerate(classes)), keys, scene)
    labels.ids, labels.field, labels.checked = features.ids, field, checked
    labels.notes += features.notes
    if role == "reference" and is_map_answer(field_key(field)):
        doubt = (
            f"The field {field} of {features.name} is named like a map's own answer; if it is one"
        )
        labels.notes.append(
            warning(f"{doubt}, the accuracy says nothing about the ground.", "suspect-reference")
        )
    if role == "reference" and is_sample(features) and path != settings.reference:
        doubt = f"Beside other labels, {features.name} is no longer a probability sample"
        labels.notes.append(
            warning(f"{doubt}; for areas and intervals, assess it alone.", "no-probability-sample")
        )
    if not scene.grid.crs or (not features.crs and features.geometries is not None):
        labels.notes.append(no_crs_note(features.name, features.crs, scene))
    return labels


def refuse_unread(settings: Reference) -> None:
    """Refuse the options for reading labels that none of the given labels would use."""
    reference, training = (paths_for(settings, role) for role in ("reference", "training"))
    if not reference:
        settings.refuse("is for --reference", "reference_field")
    if not (reference or training):
        settings.refuse("needs labels to read", "class_field", "labels_crs", "encoding", "where")
    if not any(map(holds_features, reference)):
        settings.refuse("is for a --reference of points or polygons", "reference_field")
    if not any(map(holds_features, training)) and settings.reference_field:
        settings.refuse("has no labels to read besides those of --reference-field", "class_field")
    if not any(map(holds_features, reference + training)):
        reason = "is for points or polygons, not raster labels"
        settings.refuse(reason, "class_field", "where")
        if not any(map(is_csv, paths_for(settings, "legend"))):
            settings.refuse(reason, "encoding")
        if settings.labels_crs and all(map(_has_crs, reference + training)):
            settings.refuse("does not override a raster's own CRS", "labels_crs")


def _has_crs(path: str) -> bool:
    with load_map(path) as raster:
        return bool(raster.grid.crs)


def check_labels(settings: Reference, role: str, with_checked: bool = False) -> None:
    """Refuse labels that could serve no scene, before they are tried on every one."""
    listed = []
    for path in paths_for(settings, role):
        if holds_features(path):
            features, (_, classes, _), _ = _read(path, settings, role, with_checked)
            listed.append((features.name, dict(enumerate(classes))))
        else:
            with load_map(path) as raster:
                listed.append((raster.name, named_classes(raster)))
    if len(listed) > 1:
        joined_classes(listed)


def strata_of(settings: Reference) -> DrawnStrata | None:
    """The design of the reference, if it is one drawn sample."""
    if not (isinstance(settings.reference, str) and holds_features(settings.reference)):
        return None
    features, (_, _, keys), _ = _read(settings.reference, settings, "reference")
    # A point that lost its place is no observation, or its share of the area would vanish.
    return drawn_strata(features, (keys >= 0) & features.located) if is_sample(features) else None


def _read(
    path: str, settings: Reference, role: str, with_checked: bool = False
) -> tuple[VectorLayer, Classes, np.ndarray | None]:
    return _read_once(path, settings, role, with_checked, fingerprint(files_of(path), os.getcwd()))


@functools.lru_cache(16)
def _read_once(
    path: str, settings: Reference, role: str, with_checked: bool, state: object
) -> tuple[VectorLayer, Classes, np.ndarray | None]:
    """Every tile of a batch asks for the same files. `state` tells when one has changed."""
    features = _picked(_features(path, settings), path, settings, role)

    def unless_for_others(name: str | None) -> str | None:
        """A named field need not be in every one of several files."""
        if not name or field_key(name) in features.fields:
            return name
        others = filter(holds_features, set(paths_for(settings, role)) - {path})
        elsewhere = any(field_key(name) in _features(other, settings).fields for other in others)
        return None if elsewhere else name

    flag = "--reference-field" if _follows_training(settings, role) else "--class-field"
    field = unless_for_others(_class_field(features, settings, role))
    field = field or (REFERENCE if is_sample(features) else None)
    marks = getattr(settings, "checked_field", None)
    checked = None
    if with_checked:
        checked, notes = read_checked(features, unless_for_others(marks), field)
        features = features._replace(notes=[*features.notes, *notes])
    classes = read_classes(without_marks(features, marks, field, role), field, flag)
    if role == "training":
        classes, notes = with_colours(features, classes)
        features = features._replace(notes=[*features.notes, *notes])
    # Only a sample's strata are read later, and the text of a long table is large.
    return features if is_sample(features) else features._replace(fields={}), classes, checked


def _features(path: str, settings: Reference) -> VectorLayer:
    """An encoding that this file does not take is refused, unless the other labels may need it."""
    others = {*paths_for(settings, "reference"), *paths_for(settings, "training")} - {path}
    others.update(filter(is_csv, paths_for(settings, "legend")))
    crs = user_crs(settings.labels_crs, "--labels-crs")
    features = read_features(path, crs, settings.encoding, any(map(is_csv, others)))
    if settings.encoding == "utf-8" or features.takes_encoding:
        return features
    reason = f"does not apply to {features.name}, which has its own encoding"
    if not any(is_csv(file) or suffix_of(file) in (".shp", ".zip") for file in others):
        settings.refuse(reason, "encoding")
    return features._replace(
        notes=[*features.notes, Note(f"--encoding {reason}.", "text-encoding")]
    )


def _picked(features: VectorLayer, path: str, settings: Reference, role: str) -> VectorLayer:
    """Those that match --where. A file with none of its fields is whole, if another has some."""
    if settings.where is None:
        return features
    where, name = settings.where, features.name
    paths = {*paths_for(settings, "reference"), *paths_for(settings, "training")} - {path}
    others = (_features(other, settings) for other in paths if holds_features(other))
    if not fields_in(where, features) and any(fields_in(where, other) for other in others):
        note = f"{name} has none of the fields of --where, so all of its labels are used."
        return features._replace(notes=[*features.notes, Note(note, "features-selected")])
    kept = selected(features, where)
    if not kept.ids:
        raise LabelError(f"No feature of {name} matches --where {where!r}; check its values.")
    if role == "reference" and is_sample(features) and len(kept.ids) < len(features.ids):
        raise OptionError(
            f"--where would drop points of the random sample {name}, and so bias its estimates; "
            "assess the whole sample."
        )
    return kept


def _follows_training(settings: Reference, role: str) -> bool:
    """Whether these are reference labels, and --class-field was meant for the training's."""
    return role == "reference" and any(map(holds_features, paths_for(settings, "training")))


def _class_field(features: VectorLayer, settings: Reference, role: str) -> str | None:
    if role == "reference" and settings.reference_field:
        return settings.reference_field
    if _follows_training(settings, role):
        key = field_key(settings.class_field or "")
        doubtful = is_map_answer(key) or any(map(names_truth, features.fields.keys() - {key}))
        if is_sample(features) or key not in features.fields or doubtful:
            return None
    return settings.class_field


def _place(
    features: VectorLayer, classes: dict[int, LabelClass], keys: np.ndarray, scene: Scene
) -> PlacedLabels:
    grid, owners = scene.grid, np.flatnonzero(keys >= 0).astype(np.int32)
    labels: PointLabels | PolygonLabels = PointLabels(features.name, "points", classes)
    if features.geometries is None:
        assert features.points is not None
        owners = owners[features.located[owners]]
        x, y = features.points if len(owners) == len(keys) else features.points[:, owners]
    else:
        from rsclust.formats.vector import polygons

        parts, origins = polygons.single_parts(features.geometries[owners])
        areal, dotted = polygons.is_polygon(parts), polygons.is_point(parts)
        if areal.any() and dotted.any():
            raise LabelError(f"{features.name} mixes points and polygons; save them as two files.")
        lines = polygons.is_line(parts)
        if lines.any() and dotted.any():
            doubt = f"Beside its points, the lines of {features.name} are not used"
            labels.notes.append(
                warning(f"{doubt}; save them as a file of their own.", "features-left-out")
            )
        elif (areal := areal | lines).any():
            labels = PolygonLabels(features.name, "polygons", classes)
        parts, owners = parts[areal | dotted], owners[origins[areal | dotted]]
        x, y = polygons.coordinates(parts)
    usable = len(_distinct(owners))
    labels.extent = extent_text(x, y, features.crs or grid.crs)
    if not usable:
        raise LabelError(f"{features.name} holds no labelled point, line or polygon; add some.")
    if isinstance(labels, PolygonLabels):
        outlines = polygons.PixelPolygons(parts, features.crs, grid)
        labels.lay(outlines, keys[owners[outlines.owners]], owners[outlines.owners])
        owners = owners[outlines.owners[outlines.touching(grid.window)]]
        outside = usable - len(_distinct(owners))
    else:
        inside, rows, columns = _pixels_under(grid, x, y, features.crs)
        owners, outside = owners[inside], int((~inside).sum())
        labels.lay(rows, columns, keys[owners], owners)
    if not len(owners):
        x, y = (values[:: len(values) // 1000 + 1] for values in (x, y))
        labels.swapped = bool(_pixels_under(grid, y, x, features.crs)[0].any())
    unplaced = {
        f"{labels.kind} without a class": int((keys < 0).sum()),
        "features without a point or polygon": int((keys >= 0).sum()) - usable,
    }
    inside_ids = _distinct(owners).tolist()
    labels.polygons = inside_ids if labels.kind == "polygons" else []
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
