"""The accuracy statement, which is the layout of `assess --json`, from one scene or many."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from rsclust.accuracy.change import ChangeEstimates, Vocabulary, change_estimates
from rsclust.accuracy.matching import StatementClass, match_classes, nodata_notes
from rsclust.accuracy.polygons import PolygonFigures, polygon_figures
from rsclust.accuracy.stratified import (
    AreaWeighted,
    Observations,
    Strata,
    disagreement,
    estimate,
    ratio,
)
from rsclust.core.errors import InputError, LabelError, LimitError, Note, as_note, warning
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.objects import Displayed
from rsclust.core.tallies import Compared, DrawnStrata, missed_notes, pooled_losses
from rsclust.core.wording import first_few

Basis = Literal["sample", "points", "patches", "census"]
# A wall-to-wall reference often loses a rim of pixels to another grid.
_CENSUS_SHARE = 0.99
# Points that were burnt into a raster seldom touch, and the pixels of patches nearly all do.
_SCATTERED_SHARE = 0.9
# A map that is 95% right passes 100 independent points once in 170 times.
_TOO_MANY_RIGHT = 100
BIASED = "so every figure is optimistically biased"
_DRAW_A_SAMPLE = (
    "run `rsclust sample MAP -o points.gpkg`, fill in its reference field, and run "
    "`rsclust assess MAP --reference points.gpkg`"
)


class Statement(Displayed, Struct, kw_only=True):
    """How accurate a map is, and how large its classes are.

    Lists follow `classes`, shares run from 0 to 1, and NaN stands for undefined. Figures outside
    `area_weighted` rest on plain counts.

    Attributes:
        classes: The `code` and `name` of each class.
        matrix: The confusion matrix, in counts.
        rows, columns: What its rows and columns stand for: "map" and "reference".
        samples: How many pixels were compared.
        overall_accuracy: The share of the samples that the map has right.
        average_accuracy: The mean of the producer's accuracies.
        users_accuracy: For each class, the share of the samples mapped as it that are right.
        producers_accuracy: For each class, the share of its reference samples that the map found.
        f1, iou: Each class's F1 score, and its intersection over union.
        kappa, kappa_variance: Cohen's kappa and its variance.
        quantity_disagreement, allocation_disagreement: The error that comes from wrong amounts of
            the classes, and from wrong places.
        exchange, shift: The two parts of the allocation disagreement.
        area_weighted: The estimates of accuracy and area with their intervals, as `AreaWeighted`.
        basis: What the reference is: a drawn "sample", other "points", a "census" of the map, or
            "patches", which support no estimate of area.
        polygons: For reference polygons, their `count` and the `low` and `high` ends of the overall
            accuracy's interval, in which each polygon is one observation.
        change: For a change map, the estimated `total` change, `losses`, `gains` and `transitions`.
        mapped_pixels, mapped_ha: Each class's size as counted on the map.
        unmapped_ha: The hectares of the `aoi` polygons that have no class.
        map, reference, reference_field: The names of the map, the reference and its class field.
        match, matched: How map values were paired with reference classes, and the pairs.
        dropped: The labels that were not used, counted by reason.
        notes: Where a figure is biased or missing.
    """

    map: str = ""
    reference: str = ""
    reference_field: str | None = None
    basis: Basis = "points"
    rows: str = "map"
    columns: str = "reference"
    classes: list[StatementClass]
    matrix: list[list[int]]
    samples: int
    overall_accuracy: float
    average_accuracy: float
    kappa: float
    kappa_variance: float
    users_accuracy: list[float]
    producers_accuracy: list[float]
    f1: list[float]
    iou: list[float]
    quantity_disagreement: float
    allocation_disagreement: float
    exchange: float
    shift: float
    area_weighted: AreaWeighted
    change: ChangeEstimates | None = None
    polygons: PolygonFigures | None = None
    mapped_pixels: list[int] = []
    mapped_ha: list[float] = []
    unmapped_ha: float | None = None
    match: str = "none"
    matched: dict[int, int] = {}
    dropped: dict[str, int] = {}
    notes: list[Note] = []


def make_statement(classes: list[StatementClass], seen: Observations, strata: Strata) -> Statement:
    weighted = estimate(seen, strata, len(classes))
    matrix = seen.table(seen.mapped, seen.reference, (len(classes), len(classes))).astype(np.int64)
    hits, mapped, actual = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    producers = ratio(hits, actual)
    agreement, variance = _kappa(matrix)
    parts = disagreement(matrix)
    if hits.sum() == matrix.sum() < strata.pixels.sum():
        variance = np.nan  # The formula's 0 would claim certainty.
    return Statement(
        classes=classes,
        matrix=matrix.tolist(),
        samples=int(matrix.sum()),
        overall_accuracy=float(hits.sum() / matrix.sum()),
        average_accuracy=float(producers[actual > 0].mean()),
        kappa=agreement,
        kappa_variance=variance,
        users_accuracy=ratio(hits, mapped).tolist(),
        producers_accuracy=producers.tolist(),
        f1=ratio(2 * hits, mapped + actual).tolist(),
        iou=ratio(hits, mapped + actual - hits).tolist(),
        area_weighted=weighted,
        **parts,  # type: ignore[arg-type]
    )


def _kappa(matrix: np.ndarray) -> tuple[float, float]:
    """Cohen's kappa and its variance under simple random sampling (Fleiss, Cohen and Everitt)."""
    total = matrix.sum()
    shares = matrix / total
    rows, columns, hits = shares.sum(axis=1), shares.sum(axis=0), np.diag(shares)
    agreed, by_chance = hits.sum(), rows @ columns
    if by_chance >= 1 - 1e-15:
        return np.nan, np.nan
    third = hits @ (rows + columns)
    fourth = sum(row @ np.square(own + rows) for row, own in zip(shares, columns, strict=True))
    missed, room = 1 - agreed, 1 - by_chance
    variance = (
        agreed * missed / room**2
        + 2 * missed * (2 * agreed * by_chance - third) / room**3
        + missed**2 * (fourth - 4 * by_chance**2) / room**4
    )
    return float((agreed - by_chance) / room), max(0.0, float(variance / total))


class MapClasses(NamedTuple):
    """The map's side of a statement. `pixels` and `hectares` are indexed by code."""

    name: str
    names: Mapping[int, str | None]
    missing: int
    clusters: bool
    pixels: np.ndarray
    hectares: np.ndarray | None
    area_ha: float | None = None
    unchanged: frozenset[int] = frozenset()  # Only a change map has any.

    @property
    def unmapped_ha(self) -> float | None:
        if self.area_ha is None or self.hectares is None:
            return None
        return round(max(0.0, self.area_ha - float(self.hectares[list(self.names)].sum())), 6)

    @property
    def edge_notes(self) -> list[Note]:
        if self.area_ha is None or self.hectares is None:
            return []
        excess = float(self.hectares[list(self.names)].sum()) - self.area_ha
        note = (
            f"The area polygon measures {self.area_ha:,.2f} ha; the whole pixels along its edge add "
            f"{excess:,.2f} ha to the total."
        )
        return [Note(note, "area-edge")] if excess >= 0.005 else []


def too_many_values(labels: str, class_map: str) -> InputError:
    return LimitError(
        f"{labels} and {class_map} hold too many distinct values (the limit is {MAX_CLASSES:,} "
        "classes); check that both are class maps."
    )


def pooled_statement(
    parts: Sequence[Compared], classes: MapClasses, match: str | None, drawn: DrawnStrata | None
) -> Statement:
    """`drawn` is the design of the reference, if it is a drawn sample."""
    labels, known = parts[0], {key: entry for part in parts for key, entry in part.classes.items()}
    found = np.array([cell for part in parts for cell in part.cells])
    cells, of_cell = np.unique(found[:, :3], axis=0, return_inverse=True)
    strata, codes, keys = cells[:, 0], cells[:, 1], cells[:, 2]
    counts = np.bincount(of_cell.ravel(), found[:, 3]).astype(np.int64)
    on_map = codes != classes.missing
    if not on_map.any():
        raise LabelError(
            f"Every label of {labels.name} falls on nodata of {classes.name}; "
            "give labels that lie on mapped pixels."
        )
    dropped = pooled_losses(parts)
    dropped[f"{labels.unit} on nodata"] = int(counts[~on_map].sum())

    vocabulary = None
    if classes.unchanged and match in (None, "none"):
        vocabulary = Vocabulary(classes.names, classes.unchanged)
        names, known = vocabulary.terms(known, set(keys.tolist()), classes.pixels)
        classes = classes._replace(names=names)
    map_codes = list(classes.names)
    reference_keys = sorted(known)
    if len(reference_keys) > MAX_CLASSES:
        raise too_many_values(labels.name, classes.name)
    rows, columns = np.searchsorted(map_codes, codes), np.searchsorted(reference_keys, keys)
    raw = Observations(strata[on_map], rows[on_map], columns[on_map], counts[on_map])
    table = raw.table(raw.mapped, raw.reference, (len(map_codes), len(reference_keys)))
    match = match or ("majority" if classes.clusters else "none")
    reference = [known[key] for key in reference_keys]
    matching = match_classes(match, classes.names, reference, table)
    del table, found, of_cell  # With thousands of classes they are large.
    if match == "none":
        lost = zip(map(known.__getitem__, keys[~on_map]), counts[~on_map].tolist(), strict=True)
        matching.notes.extend(nodata_notes(classes.missing, list(lost)))

    pixels = classes.pixels[map_codes]
    hectares = None if classes.hectares is None else classes.hectares[map_codes]
    size, of_map = len(matching.classes), matching.of_map
    mapped_pixels = np.bincount(of_map, pixels, size)
    mapped_ha = None if hectares is None else np.bincount(of_map, hectares, size)
    seen = raw._replace(mapped=of_map[raw.mapped], reference=matching.of_reference[raw.reference])
    if drawn:
        design = Strata(drawn.pixels, drawn.hectares, drawn.points)
        titles = [f"stratum {code}" for code in drawn.codes]
    else:
        seen = seen._replace(strata=seen.mapped)
        design = Strata(mapped_pixels, mapped_ha, np.bincount(seen.mapped, seen.counts, size))
        titles = [f"mapped class {entry.name}" for entry in matching.classes]

    statement = make_statement(matching.classes, seen, design)
    statement.map, statement.reference, statement.match = classes.name, labels.name, match
    statement.reference_field = next((part.field for part in parts if part.field), None)
    statement.mapped_pixels = mapped_pixels.astype(np.int64).tolist()
    statement.mapped_ha = [] if mapped_ha is None else mapped_ha.tolist()
    statement.unmapped_ha = classes.unmapped_ha
    statement.basis = _basis(parts, statement.samples / pixels.sum(), drawn)
    _limit_estimates(statement, design)
    if statement.basis == "patches" and (shares := _by_polygon(parts, classes.missing)) is not None:
        features, codes, keys, counts = shares
        mapped = of_map[np.searchsorted(map_codes, codes)]
        actual = matching.of_reference[np.searchsorted(reference_keys, keys)]
        statement.polygons = polygon_figures(features, mapped, actual, counts, size)
    statement.dropped = dict(+dropped)
    if match != "none":
        partners = (matching.classes[n].code for n in of_map)
        statement.matched = dict(zip(map_codes, partners, strict=True))
    statement.notes = [
        *map(as_note, labels.notes),
        *missed_notes(parts),
        *matching.notes,
        *_caveats(statement, labels, sum(part.trained_on for part in parts), drawn),
        *_gaps(design, titles, statement.basis),
    ]
    if vocabulary and statement.basis != "patches":
        _add_change(statement, vocabulary, seen, design, mapped_ha)
    return statement


def _by_polygon(parts: Sequence[Compared], missing: int) -> np.ndarray | None:
    """The columns of the polygons' cells on the map, unless some scene was counted without them."""
    if not all(part.by_polygon for part in parts if part.cells):
        return None
    cells = np.array([cell for part in parts for cell in part.by_polygon])
    return cells[cells[:, 1] != missing].T


def _limit_estimates(statement: Statement, design: Strata) -> None:
    """Leave only what the reference can support."""
    weighted, pixels = statement.area_weighted, sum(statement.mapped_pixels)
    if statement.mapped_ha and design.points.all() and design.pixels.sum() > pixels:
        # The map covers part of what was sampled. Its own area is known, so shares are of that.
        total = float(np.sum(statement.mapped_ha))
        weighted.area_ha = [share * total for share in weighted.area_share]
        weighted.area_ha_ci95 = [width * total for width in weighted.area_share_ci95]
    if statement.basis == "patches":
        statement.area_weighted, statement.kappa_variance = weighted.without(), np.nan
    elif statement.basis == "census" and statement.samples < pixels:
        statement.area_weighted = weighted.without("_ci95")


def _add_change(
    statement: Statement,
    vocabulary: Vocabulary,
    seen: Observations,
    design: Strata,
    mapped_ha: np.ndarray | None,
) -> None:
    names = [entry.name for entry in statement.classes]
    said = (names[n] for n in np.unique(seen.reference))
    if unclear := [name for name in said if vocabulary.is_change(name) is None]:
        doubt = (
            f"The label {first_few(unclear)} does not say whether the ground changed, so the area of "
            'change is not given; write "A to B", "change" or "no change".'
        )
        statement.notes.append(warning(doubt, "unclear-label"))
        return
    if statement.basis == "census":
        design = design._replace(pixels=design.points)  # Nothing is left to chance.
    statement.change = change_estimates(vocabulary, names, seen, design, mapped_ha)


def _basis(parts: Sequence[Compared], covered: float, drawn: DrawnStrata | None) -> Basis:
    """`covered` is the number of labels over the number of mapped pixels."""
    if parts[0].kind == "points":
        return "sample" if drawn else "points"
    if covered >= _CENSUS_SHARE:
        return "census"
    labelled = sum(count for part in parts for *_, count in part.cells)
    scattered = sum(part.scattered for part in parts)
    return "points" if scattered >= _SCATTERED_SHARE * labelled else "patches"


def _caveats(
    statement: Statement, labels: Compared, trained_on: int, drawn: DrawnStrata | None
) -> list[Note]:
    notes: list[Note] = []
    if trained_on:
        used = f"{trained_on:,} of the reference's {labels.unit} were also used for training"
        notes.append(warning(f"{used}, {BIASED}.", "biased-accuracy"))
    if statement.match != "none":
        note = f"Map values were matched to classes on the reference itself ({statement.match})"
        note += f", {BIASED}."
        # Many clusters can fit a few labels perfectly, but not a whole map's.
        notes.append((Note if statement.basis == "census" else warning)(note, "biased-accuracy"))
    elif statement.basis == "points" and statement.overall_accuracy == 1:
        doubt = (
            f"All {statement.samples:,} points agree with the map; check that the field "
            f"{statement.reference_field} was not filled in from the map."
        )
        notes += (
            [warning(doubt, "suspect-reference")] if statement.samples >= _TOO_MANY_RIGHT else []
        )
    mapped = sum(statement.mapped_pixels)
    if statement.polygons:
        said = (
            "Polygons are no probability sample, so their counts may be biased and give no area "
            "estimate, and their interval holds only for ground like theirs; for the whole map, "
            f"{_DRAW_A_SAMPLE}."
        )
        notes.append(Note(said, "no-probability-sample"))
    elif statement.basis == "patches":
        said = (
            "Polygons and patches are no probability sample, so their counts may be biased and give "
            f"no area estimate or interval; for those, {_DRAW_A_SAMPLE}."
        )
        notes.append(Note(said, "no-probability-sample"))
    elif statement.basis == "points":
        said = (
            "These figures may be biased, and their intervals wrong, unless the reference's points "
            "were placed at random within each map class; `rsclust sample` draws such a "
            "probability sample."
        )
        notes.append(Note(said, "no-probability-sample"))
    elif statement.basis == "census" and statement.samples < mapped:
        said = (
            f"The reference covers all but {mapped - statement.samples:,} of the map's {mapped:,} "
            "pixels, so it counts as a census and has no intervals."
        )
        notes.append(Note(said, "census"))
    if drawn and (sampled := int(drawn.pixels.sum())) < mapped:
        said = (
            f"The sample was drawn from {sampled:,} pixels and this map has {mapped:,}, so the "
            "estimates cover only the sampled area."
        )
        notes.append(Note(said, "accuracy-incomplete"))
    return notes


def _gaps(strata: Strata, titles: list[str], basis: Basis) -> list[Note]:
    notes, effects = [], ["its area is unassessed"]
    if basis in ("sample", "points"):
        effects = [f"{e} and intervals are left out" for e in (*effects, "its variance is unknown")]
    for count, effect in enumerate(effects):
        thin = np.flatnonzero((strata.points == count) & (strata.pixels > count))
        if thin.size:
            named = first_few((titles[n] for n in thin), 12)
            amount = "no label" if count == 0 else "only one label"
            notes.append(Note(f"There is {amount} in {named}, so {effect}.", "accuracy-incomplete"))
    return notes
