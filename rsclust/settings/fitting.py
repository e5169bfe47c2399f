"""Settings of the features, the sample and the labels that a model is fitted and assessed on."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from rsclust.core.errors import OptionError
from rsclust.core.limits import MAX_BANDS, MAX_SAMPLE_SIZE
from rsclust.settings.fields import (
    SEED,
    Holds,
    Names,
    OddWindow,
    Positive,
    Role,
    Seed,
    Settings,
    indices_of,
    listing,
    option,
    source,
    switch,
    target,
    window_side,
    words_of,
)
from rsclust.settings.output import OVERWRITE
from rsclust.settings.reading import TextEncoding

_LABELS = Holds.VECTOR | Holds.TABLE | Holds.RASTER


def subclass_counts(text: str) -> tuple[int, ...]:
    counts = words_of(text)
    if len(counts) != 3 or not all(re.fullmatch("[1-9][0-9]?", count) for count in counts):
        raise OptionError(f"--subclasses needs three counts like 2,3,1, not {text!r}.")
    return tuple(map(int, counts))


class Speckle(Settings):
    window: OddWindow | None = window_side(
        "Radar: the speckle filter's side (default 5, or 7 for refined Lee). "
        "Optical: add the mean and deviation over N x N."
    )
    filter: Literal["boxcar", "refined-lee"] | None = option(
        "Radar speckle filter.  [default: boxcar; refined-lee for backscatter]"
    )
    enl: Positive = option("The data's equivalent looks, for refined Lee.", default=1.0)

    def check(self) -> None:
        if self.filter != "refined-lee":
            self.refuse("is for --filter refined-lee", "enl")


class Decomposition(Speckle):
    """Which PolSAR decomposition to make, and how speckle is filtered first."""

    method: Literal["pauli", "h-a-alpha", "freeman"] = option(
        "Which three bands to write. Dual-pol data has only h-a-alpha.",
        default="h-a-alpha",
        basic=True,
    )
    uncompressed: bool = switch("Write faster, without compression.")


class Neighbourhood(Speckle):
    context: OddWindow | None = window_side(
        "Average memberships over N x N, sparing edges, before choosing."
    )


class Features(Neighbourhood):
    """What a method sees of each pixel besides its bands, and how that is scaled."""

    scaling: Literal["auto", "none", "standard"] = option(
        "auto keeps data units unless bands plainly differ in them or the method has its own.",
        default="auto",
    )
    index: Names | None = listing(
        "Indices to add: ndvi, ndwi, nbr, exg and others, or NAME=FORMULA, as in height=dsm-dtm.",
        indices_of,
    )
    pca: Annotated[int, Meta(ge=1, le=MAX_BANDS)] | None = option(
        "Use this many principal components of the scaled features.", metavar="N"
    )


class Sampling(Settings):
    """The sample of pixels that a model is fitted on."""

    sample_size: Annotated[int, Meta(ge=1, le=MAX_SAMPLE_SIZE)] | None = option(
        "Pixels to fit on.  [default: 262144, or what the method can afford]"
    )
    seed: Seed = SEED


class Reference(TextEncoding):
    """The labels that a saved model's map is assessed against."""

    reference: str | Names | None = source(
        "Assess against these labels: a raster, vector file or CSV. May be repeated.",
        "LABELS",
        several=True,
        basic=True,
        holds=_LABELS,
    )
    class_field: str | None = option(
        "Field that holds the class.  [default: the one plain candidate]",
        metavar="NAME",
        basic=True,
        field_of=("training", "reference"),
    )
    reference_field: str | None = option(
        "The reference's class field, if it is another.", metavar="NAME", field_of=("reference",)
    )
    where: str | None = option(
        'Use only the labels that match, such as "year = 2023".', metavar="SQL"
    )
    labels_crs: str | None = option(
        "CRS of the labels.  [default: the file's; the raster's for x,y]", metavar="CRS"
    )
    match: Literal["none", "one-to-one", "majority"] | None = option(
        "How map values meet reference classes.  [default: majority for raw clusters, else "
        "none, which goes by name or code]"
    )


class Labels(Reference):
    """The labels that a model is fitted on and assessed against."""

    training: str | Names | None = source(
        "Training labels: a raster, vector file or CSV. May be repeated; the later file wins.",
        "LABELS",
        Role.FIT,
        several=True,
        basic=True,
        holds=_LABELS,
    )
    checked_field: str | None = option(
        "Field that marks training labels as checked: never set aside, and followed by forest.  "
        "[default: one named checked]",
        field_of=("training",),
        metavar="NAME",
        role=Role.FIT,
    )
    holdout: Annotated[float, Meta(gt=0, lt=1)] | None = option(
        "Withhold this share of the training polygons, and assess on it.",
        metavar="SHARE",
        role=Role.FIT,
    )
    legend: str | None = source(
        "Take the classes' codes, names and colours from a CSV, or an earlier map or model.",
        "FILE",
    )

    def check(self) -> None:
        if self.holdout and self.reference:
            raise OptionError("--holdout and --reference each name what to assess on; keep one.")


class Assessing(Reference):
    """How `assess` reads the reference, and which files it writes."""

    training: str | Names | None = source(
        "The map's training labels, to check for overlap.", "LABELS", holds=_LABELS, several=True
    )
    csv: str | None = target("Also write the matrix as CSV.", holds=Holds.TABLE)
    html: str | None = target("Also write a page to read.", basic=True, holds=Holds.PAGE)
    overwrite: bool = OVERWRITE


class NetworkWeights(Settings):
    """Where the pretrained network comes from."""

    weights: str | None = source(
        "Folder with the pretrained network's model.safetensors, in place of the download.",
        "FOLDER",
        holds=Holds.FOLDER,
    )
