"""Settings of the features, the sample and the labels that a model is fitted and assessed on."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from rsclust.core.errors import InputError
from rsclust.core.limits import MAX_BANDS, MAX_SAMPLE_SIZE
from rsclust.settings.fields import (
    Holds,
    Names,
    OddWindow,
    Positive,
    Role,
    Seed,
    Settings,
    listing,
    option,
    source,
    target,
    window_side,
    words_of,
)
from rsclust.settings.output import Overwrite
from rsclust.settings.reading import TextEncoding

_LABELS = Holds.VECTOR | Holds.TABLE | Holds.RASTER


def subclass_counts(text: str) -> tuple[int, ...]:
    counts = words_of(text)
    if len(counts) != 3 or not all(re.fullmatch("[1-9][0-9]?", count) for count in counts):
        raise InputError(f"--subclasses needs three counts like 2,3,1, not {text!r}.")
    return tuple(map(int, counts))


class Speckle(Settings, frozen=True, kw_only=True):
    window: Annotated[
        OddWindow | None,
        window_side(
            "Radar: the speckle filter's side (default 5, or 7 for refined Lee). "
            "Optical: add the mean and deviation over N x N.",
        ),
    ] = None
    filter: Annotated[
        Literal["boxcar", "refined-lee"] | None,
        option("Radar speckle filter.  [default: boxcar; refined-lee for backscatter]"),
    ] = None
    enl: Annotated[Positive, option("The data's equivalent looks, for refined Lee.")] = 1.0

    def check(self) -> None:
        if self.filter != "refined-lee":
            self.refuse("is for --filter refined-lee", "enl")


class Decomposition(Speckle, frozen=True, kw_only=True):
    method: Annotated[
        Literal["pauli", "h-a-alpha", "freeman"],
        option("Which three bands to write. Dual-pol data has only h-a-alpha.", basic=True),
    ] = "h-a-alpha"
    uncompressed: Annotated[bool, option("Write faster, without compression.")] = False


class Neighbourhood(Speckle, frozen=True, kw_only=True):
    context: Annotated[
        OddWindow | None,
        window_side("Average memberships over N x N, sparing edges, before choosing."),
    ] = None


class Features(Neighbourhood, frozen=True, kw_only=True):
    scaling: Annotated[
        Literal["auto", "none", "standard"],
        option(
            "auto keeps data units unless bands plainly differ in them or the method has its own."
        ),
    ] = "auto"
    index: Annotated[
        Names | None, listing("Spectral indices to add: ndvi, ndwi, mndwi, nbr, ndbi and others.")
    ] = None
    pca: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_BANDS)] | None,
        option("Use this many principal components of the scaled features.", metavar="N"),
    ] = None


class Sampling(Settings, frozen=True, kw_only=True):
    sample_size: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_SAMPLE_SIZE)] | None,
        option("Pixels to fit on.  [default: 262144, or what the method can afford]"),
    ] = None
    seed: Seed = 0


class Reference(TextEncoding, frozen=True, kw_only=True):
    reference: Annotated[
        str | Names | None,
        source(
            "Assess against these labels: a raster, vector file or CSV. May be repeated.",
            "LABELS",
            several=True,
            basic=True,
            holds=_LABELS,
        ),
    ] = None
    class_field: Annotated[
        str | None,
        option(
            "Field that holds the class.  [default: the one plain candidate]",
            metavar="NAME",
            basic=True,
            field_of=("training", "reference"),
        ),
    ] = None
    reference_field: Annotated[
        str | None,
        option(
            "The reference's class field, if it is another.",
            metavar="NAME",
            field_of=("reference",),
        ),
    ] = None
    labels_crs: Annotated[
        str | None,
        option("CRS of the labels.  [default: the file's; the raster's for x,y]", metavar="CRS"),
    ] = None
    match: Annotated[
        Literal["none", "one-to-one", "majority"] | None,
        option(
            "How map values meet reference classes.  [default: majority for raw clusters, else "
            "none, which goes by name or code]"
        ),
    ] = None


class Labels(Reference, frozen=True, kw_only=True):
    training: Annotated[
        str | Names | None,
        source(
            "Training labels: a raster, vector file or CSV. May be repeated; the later file wins.",
            "LABELS",
            Role.FIT,
            several=True,
            basic=True,
            holds=_LABELS,
        ),
    ] = None
    checked_field: Annotated[
        str | None,
        option(
            "Field that marks training labels as checked, so that they are never set aside.  "
            "[default: one named checked]",
            field_of=("training",),
            metavar="NAME",
            role=Role.FIT,
        ),
    ] = None
    holdout: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        option(
            "Withhold this share of the training polygons, and assess on it.",
            metavar="SHARE",
            role=Role.FIT,
        ),
    ] = None

    def check(self) -> None:
        if self.holdout and not self.training:
            raise InputError("--holdout withholds training labels; add --training.")
        if self.holdout and self.reference:
            raise InputError("--holdout and --reference each name what to assess on; keep one.")


class Assessing(Reference, frozen=True, kw_only=True):
    training: Annotated[
        str | Names | None,
        source(
            "The map's training labels, to check for overlap.",
            "LABELS",
            holds=_LABELS,
            several=True,
        ),
    ] = None
    csv: Annotated[str | None, target("Also write the matrix as CSV.", holds=Holds.TABLE)] = None
    html: Annotated[
        str | None, target("Also write a page to read.", basic=True, holds=Holds.PAGE)
    ] = None
    overwrite: Overwrite = False
