"""Settings that commands share.

Each default, range and help text stands here once. The options, the config keys and the Python
API are all made from these fields.
"""

from typing import Annotated, Literal

from msgspec import Meta

from rsclust.core.errors import InputError
from rsclust.core.limits import MAX_BANDS, MAX_SAMPLE_SIZE, MAX_SIEVE, MAX_WINDOW
from rsclust.settings import parsers
from rsclust.settings.fields import (
    Count,
    Holds,
    Names,
    OddWindow,
    Positive,
    Role,
    Seed,
    Settings,
    listing,
    names_of,
    option,
    require_odd,
    source,
    target,
)

_LABELS = Holds.VECTOR | Holds.TABLE | Holds.RASTER
Overwrite = Annotated[bool, option("Replace existing outputs that rsclust wrote.", basic=True)]
_NoFillSearch = Annotated[
    bool, option("Look for no undeclared fill. Declared nodata and --nodata still hold.")
]
_NONE_SEARCHED = "does nothing beside --nodata none"


class Area(Settings, frozen=True, kw_only=True):
    aoi: Annotated[
        parsers.Box | str | None,
        option(
            "Area to work in: a file of polygons, or a box xmin,ymin,xmax,ymax.",
            metavar="PATH", role=Role.INPUT, parse=parsers.box_or_path,
            basic=True, holds=Holds.VECTOR | Holds.EXTENT,
        ),
    ] = None  # fmt: skip
    aoi_crs: Annotated[
        str | None, option("CRS of --aoi.  [default: the file's, or the raster's]", metavar="CRS")
    ] = None

    def check(self) -> None:
        if self.aoi is None:
            self.refuse("needs --aoi", "aoi_crs")


class Reading(Area, frozen=True, kw_only=True):
    mask: Annotated[
        str | None, source("Raster that is non-zero where to classify.", holds=Holds.RASTER)
    ] = None
    mask_keep: Annotated[
        tuple[float, ...] | None,
        option(
            "The values of --mask to classify at.  [default: all but 0]",
            metavar="LIST", parse=parsers.mask_values,
        ),
    ] = None  # fmt: skip
    bands: Annotated[
        Names | None,
        listing("Bands to use, as numbers from 1, ranges or names: 1-3,nir.", names_of, Role.FIT),
    ] = None
    nodata: Annotated[
        tuple[float, ...] | Literal["none"] | None,
        option(
            "Stored values to leave out besides the declared nodata and any fill that is found, "
            "or 'none' to keep them all.",
            "--background", metavar="LIST", parse=parsers.nodata_values,
        ),
    ] = None  # fmt: skip
    no_fill_search: _NoFillSearch = False
    band_names: Annotated[
        Names | None, listing("Names for the files' bands, such as blue,green,red,nir.", names_of)
    ] = None
    resolution: Annotated[
        Positive | None,
        option(
            "Pixel size of the map.  [default: the model's, the first file's, or a product's finest]"
        ),
    ] = None
    composite: Annotated[
        bool, option("Take each pixel from its first clear date, instead of stacking dates.")
    ] = False
    dates: Annotated[
        Names | str | None,
        option(
            "The dates of a series' files or bands: a list, a text file, or 'none' for a plain "
            "stack.  [default: from their names]",
            metavar="LIST", role=Role.INPUT | Role.FIT, parse=parsers.dates_or_path,
        ),
    ] = None  # fmt: skip
    period: Annotated[
        str | None,
        option(
            "Take the median of the clear dates in each month, season, N days, or in all.",
            metavar="month|season|N|all", role=Role.FIT, parse=parsers.period,
        ),
    ] = None  # fmt: skip
    keep: Annotated[
        Names | None,
        listing(
            "A product's flags to ignore: cloud, shadow, saturated, snow, all or none.",
            parsers.kept_flags,
        ),
    ] = None
    mask_snow: Annotated[bool, option("Also leave out what a product flags as snow.")] = False
    cloud_buffer: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_WINDOW)] | None,
        option("Pixels by which to grow cloud and shadow.  [default: the model's, or 0]"),
    ] = None
    offset: Annotated[
        Annotated[float, Meta(ge=-65535, le=65535)] | None,
        option("Added to Sentinel-2's stored values, such as -1000.  [default: from its metadata]"),
    ] = None
    matrix: Annotated[
        Literal["T3", "C3", "C2", "S2"] | None,
        option("Read a multiband raster as this PolSAR matrix, in the order T11, T12_real, ..."),
    ] = None
    radar: Annotated[
        Literal["power", "amplitude", "db"] | None,
        option("The bands are radar backscatter on this scale.  [default: by names and values]"),
    ] = None
    looks: Annotated[
        tuple[int, int] | None,
        option(
            "Multilook PolSAR data by rows x columns, such as 4x1.  [default: the model's, or 1]",
            metavar="RxC", role=Role.FIT, parse=parsers.look_counts, separator="x",
        ),
    ] = None  # fmt: skip
    phase_correction: Annotated[
        Annotated[float, Meta(ge=-180, le=180)] | None,
        option(
            "Turn a quad-pol NISAR product's HV and VV by this angle: 59 for provisional products.  "
            "[default: the model's, or 0]",
            metavar="DEGREES", role=Role.FIT,
        ),
    ] = None  # fmt: skip

    def check(self) -> None:
        super().check()
        if self.mask is None:
            self.refuse("needs --mask", "mask_keep")
        if self.keeps_nodata:
            self.refuse(_NONE_SEARCHED, "no_fill_search")
        if self.composite:
            self.refuse("is for a series, which --composite does not make", "dates", "period")
        if self.undated:
            self.refuse("needs dates", "period")
        kept = set(self.keep or ())
        if "snow" in kept:
            self.refuse("leaves out snow, which --keep ignores", "mask_snow")
        if self.cloud_buffer and ("all" in kept or {"cloud", "shadow"} <= kept):
            self.refuse("grows cloud and shadow, which --keep ignores", "cloud_buffer")

    @property
    def undated(self) -> bool:
        return self.dates == ("none",)

    @property
    def keeps_nodata(self) -> bool:
        return self.nodata == "none"

    @property
    def searches_fill(self) -> bool:
        return not (self.keeps_nodata or self.no_fill_search)

    @property
    def stored_nodata(self) -> float | tuple[float, ...] | str | None:
        """As models and fingerprints hold it: one value stands alone."""
        single = isinstance(self.nodata, tuple) and len(self.nodata) == 1
        return self.nodata[0] if self.nodata and single else self.nodata

    def missing_values(self, *declared: float | None) -> list[float]:
        """The stored values to leave out of a band that declares these."""
        if self.nodata == "none":
            return []
        return [v for v in dict.fromkeys([*declared, *(self.nodata or ())]) if v is not None]


class MapReading(Settings, frozen=True, kw_only=True):
    nodata: Annotated[
        tuple[float, ...] | Literal["none"] | None,
        option(
            "Map values to leave out besides the declared nodata, or 'none' to make that a class.",
            metavar="LIST",
            parse=parsers.nodata_values,
        ),
    ] = None
    no_fill_search: _NoFillSearch = False

    def check(self) -> None:
        if self.nodata == "none":
            self.refuse(_NONE_SEARCHED, "no_fill_search")


class Suitability(Settings, frozen=True, kw_only=True):
    allow_poor_fit: Annotated[
        bool, option("Map imagery that is plainly unlike what the model was fitted on.")
    ] = False


class Normalizing(Settings, frozen=True, kw_only=True):
    normalize_to: Annotated[
        str | None,
        source(
            "First match each band's mean and deviation to this scene of the same ground.",
            "SCENE",
            holds=Holds.RASTER,
        ),
    ] = None


class Speckle(Settings, frozen=True, kw_only=True):
    window: Annotated[
        OddWindow | None,
        option(
            "Radar: the speckle filter's side (default 5, or 7 for refined Lee). "
            "Optical: add the mean and deviation over N x N.",
            metavar="N",
        ),
    ] = None
    filter: Annotated[
        Literal["boxcar", "refined-lee"] | None,
        option("Radar speckle filter.  [default: boxcar; refined-lee for backscatter]"),
    ] = None
    enl: Annotated[Positive, option("The data's equivalent looks, for refined Lee.")] = 1.0

    def check(self) -> None:
        require_odd("--window", self.window)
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
        option("Average memberships over N x N, sparing edges, before choosing.", metavar="N"),
    ] = None

    def check(self) -> None:
        super().check()
        require_odd("--context", self.context)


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


class TextEncoding(Settings, frozen=True, kw_only=True):
    encoding: Annotated[
        str,
        option("Encoding of CSV tables and shapefiles, such as cp1252 or utf-16.", metavar="NAME"),
    ] = "utf-8"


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


class Backdrop(Settings, frozen=True, kw_only=True):
    imagery: Annotated[
        str | None,
        source("Imagery, or a quoted pattern of band files, to swipe against.", "SCENE"),
    ] = None


class Recoding(TextEncoding, frozen=True, kw_only=True):
    table: Annotated[str, source("CSV with code, and any of new_code, new_name and new_colour.")]


class Smoothing(Settings, frozen=True, kw_only=True):
    majority: Annotated[
        OddWindow | None, option("Take the most frequent class in N x N.", metavar="N", basic=True)
    ] = None
    sieve: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_SIEVE)] | None,
        option(
            "Then merge regions of fewer pixels into a neighbour.", metavar="PIXELS", basic=True
        ),
    ] = None
    connectivity: Annotated[
        Literal[4, 8], option("Whether pixels that share only a corner form one region (8).")
    ] = 4

    def check(self) -> None:
        require_odd("--majority", self.majority)
        if not (self.majority or self.sieve):
            raise InputError("There is nothing to do; add --majority N, --sieve PIXELS or both.")
        if not self.sieve:
            self.refuse("is for --sieve", "connectivity")


class SampleDesign(Area, frozen=True, kw_only=True):
    points: Annotated[Count | None, option("Number of points.", "-n", basic=True)] = None
    target_se: Annotated[
        Annotated[float, Meta(ge=0.001, lt=0.5)] | None,
        option("Instead of -n: the standard error of overall accuracy to aim at, such as 0.01."),
    ] = None
    expected_accuracy: Annotated[
        Annotated[float, Meta(gt=0, lt=1)], option("The user's accuracy that --target-se assumes.")
    ] = 0.8
    allocation: Annotated[
        Literal["proportional", "equal"], option("How points are shared among the classes.")
    ] = "proportional"
    floor: Annotated[
        Count | None,
        option("Fewest points a class.  [default: 50, or what half the sample allows]"),
    ] = None
    seed: Seed = 0
    output: Annotated[
        str, target("The GeoPackage (.gpkg) or CSV file to write.", "-o", holds=Holds.VECTOR)
    ]
    overwrite: Annotated[
        bool,
        option("Replace an existing sample; one that is filled in is moved aside.", basic=True),
    ] = False

    def check(self) -> None:
        super().check()
        if (self.points is None) == (self.target_se is None):
            raise InputError("Size the sample with either -n POINTS or --target-se ERROR.")
        if self.points:
            self.refuse("is for --target-se", "expected_accuracy")
        if self.points and self.allocation == "equal":
            self.refuse("changes nothing when -n is shared equally", "floor")


class Output(Settings, frozen=True, kw_only=True):
    output: Annotated[
        str | None, target("The GeoTIFF to write.", "-o", basic=True, holds=Holds.RASTER)
    ] = None
    overwrite: Overwrite = False
    cog: Annotated[bool, option("Write cloud-optimised GeoTIFFs, with overviews.")] = False
    out_dir: Annotated[
        str | None,
        target(
            "Instead of -o: each input is its own scene, written into this folder.",
            metavar="DIR",
            holds=Holds.FOLDER,
        ),
    ] = None
    resume: Annotated[
        bool, option("Keep the model in --out-dir, and do only new and changed tiles.")
    ] = False
    scheduler: Annotated[
        str | None, option("Run --out-dir's tiles on this Dask cluster.", metavar="ADDRESS")
    ] = None

    def check(self) -> None:
        if self.output and self.out_dir:
            raise InputError(
                "-o writes one map and --out-dir one for each scene; keep one of them."
            )
        if (self.resume or self.scheduler) and not self.out_dir:
            raise InputError("--resume and --scheduler are for batches; add --out-dir DIR.")
        if self.resume and self.overwrite:
            raise InputError(
                "--resume keeps the folder's work and --overwrite replaces it; keep one."
            )


class Comparing(Settings, frozen=True, kw_only=True):
    output: Annotated[
        str | None,
        target("The page to write.  [default: compare.html]", "-o", basic=True, holds=Holds.PAGE),
    ] = None
    out_dir: Annotated[
        str | None,
        target(
            "Keep each method's map, and the page, in this folder.",
            metavar="DIR",
            holds=Holds.FOLDER,
        ),
    ] = None
    overwrite: Overwrite = False

    @property
    def folder(self) -> str | None:
        return self.out_dir


class Layers(Settings, frozen=True, kw_only=True):
    membership: Annotated[
        str | None, target("Also write one membership band a class.", holds=Holds.RASTER)
    ] = None
    confidence: Annotated[
        str | None,
        target("Also write the winning membership's lead over the next.", holds=Holds.RASTER),
    ] = None


class Execution(Settings, frozen=True, kw_only=True):
    threads: Annotated[
        Annotated[int, Meta(ge=1, le=1024)] | None,
        option("Worker threads.  [default: the cores this process may use]"),
    ] = None
    block_size: Annotated[
        Annotated[int, Meta(ge=16, le=8192)] | None,
        option("Side of the blocks read at a time; it never changes a result.  [default: auto]"),
    ] = None
