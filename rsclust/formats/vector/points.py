"""The file of a stratified sample: points that carry their strata, for the user to label."""

import re
from functools import partial

import numpy as np

from rsclust.core.errors import InputError
from rsclust.core.tallies import DrawnStrata
from rsclust.core.text_files import parse_whole
from rsclust.formats.publish import Content
from rsclust.formats.vector.layer import VectorLayer
from rsclust.formats.vector.tables import field_key
from rsclust.formats.vector.writer import FeatureBatch, write_vector

# Ten letters at most, so that they survive a shapefile. Whole numbers read alike in any locale.
STRATUM, PIXELS, SQUARE_METRES, REFERENCE = "stratum", "stratum_px", "stratum_m2", "reference"


def is_sample(features: VectorLayer) -> bool:
    return all(field_key(name) in features.fields for name in (STRATUM, PIXELS))


def _whole_numbers(features: VectorLayer, name: str) -> list[int | None]:
    """`200,000` is grouped thousands, unless every cell of its column has those three decimals."""
    cells = features.fields[field_key(name)].tolist()
    doubtful = {cell for cell in cells if re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell)}
    if name == STRATUM or not doubtful:
        return list(map(parse_whole, cells))
    if doubtful == set(cells):
        raise InputError(
            f"The {name} {cells[0]} in {features.name} could have thousands or decimals; "
            "save that column as plain whole numbers."
        )
    decimal = all(re.fullmatch(r"\d+[.,]000", cell) for cell in cells)
    return [
        parse_whole(cell if decimal or cell not in doubtful else cell[:-4] + "000")
        for cell in cells
    ]


def drawn_strata(features: VectorLayer, labelled: np.ndarray) -> DrawnStrata:
    names = [STRATUM, PIXELS]
    names += [SQUARE_METRES] if any(features.fields.get(field_key(SQUARE_METRES), [])) else []
    columns = [_whole_numbers(features, name) for name in names]
    for name, column in zip(names, columns, strict=True):
        if None in column:
            raise InputError(
                f"Point {features.ids[column.index(None)]} of {features.name} has no usable {name}; "
                "restore it, and remove points that were not drawn with the sample."
            )
    values = np.array(columns, np.float64)
    codes, first, of_feature = np.unique(values[0], return_index=True, return_inverse=True)
    if (values != values[:, first[of_feature]]).any() or (
        np.bincount(of_feature) > values[1, first]
    ).any():
        raise InputError(
            f"The stratum sizes in {features.name} contradict each other; restore them, and assess "
            "separate samples separately."
        )
    hectares = values[2, first] / 1e4 if len(values) > 2 else None
    points = np.bincount(of_feature[labelled], minlength=len(codes))
    return DrawnStrata(codes.astype(np.int64), values[1, first], hectares, points, of_feature)


def point_layer(
    x: np.ndarray, y: np.ndarray, crs: str | None, fields: dict[str, np.ndarray]
) -> Content:
    import shapely

    features = FeatureBatch(shapely.to_wkb(shapely.points(x, y)), fields)
    return partial(write_vector, batches=[features], crs=crs, geometry_type="Point")
