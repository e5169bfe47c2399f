"""The labels that a fit distrusts, as a layer of points and a list of the worst polygons."""

from pathlib import Path

import numpy as np

from rsclust.fitting.model import FittedModel
from rsclust.formats.crs import reproject, to_ground
from rsclust.formats.publish import Publication
from rsclust.formats.vector.points import SUSPECT_FIELDS, write_points
from rsclust.report.records import Suspect

_MOST_LISTED = 20


def write_suspects(fitted: FittedModel, target: Path, publication: Publication) -> list[Suspect]:
    """Stage a point on every distrusted pixel, and return the groups with the largest share of them."""
    if fitted.suspects is None or fitted.training is None:
        return []
    labelled, names = fitted.training, np.array(fitted.class_names, object)
    distrusted, favoured = fitted.suspects
    x, y = np.zeros((2, len(distrusted)))
    crs = next(iter(labelled.grids.values())).crs
    for number, grid in labelled.grids.items():
        own = labelled.scenes == number
        rows, columns = np.divmod(labelled.pixels.positions[own], grid.width)
        x[own], y[own] = reproject(*to_ground(grid, rows + 0.5, columns + 0.5), grid.crs, crs)
    groups = labelled.pixels.groups
    places, features = labelled.origins()
    files = np.array([file.name for file in labelled.files], object)[places]
    several = len(labelled.files) > 1
    fields = zip(
        SUSPECT_FIELDS, (features, names[fitted.label_classes], names[favoured]), strict=True
    )
    doubted = {name: values[distrusted] for name, values in fields}
    doubted |= {"file": files[distrusted]} if several else {}
    write_points(publication.staged(target), target, x[distrusted], y[distrusted], crs, doubted)

    sizes, counts = np.bincount(groups), np.bincount(groups, distrusted)
    # The added pixel ranks a large polygon above a lone point that is equally wrong.
    worst = np.argsort(-counts / (sizes + 1), kind="stable")[:_MOST_LISTED]
    suspects = []
    for group in worst[counts[worst] > 0]:
        members = np.flatnonzero((groups == group) & distrusted)
        label, suggested = (
            names[np.bincount(v[members]).argmax()] for v in (fitted.label_classes, favoured)
        )
        first = members[0]
        place_and_size = float(x[first]), float(y[first]), int(sizes[group]), len(members)
        file = files[first] if several else None
        suspects.append(Suspect(int(features[first]), label, suggested, *place_and_size, file))
    return suspects
