"""A fitted model: everything needed to label a block of pixels."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from rsclust.core.bands import Band
from rsclust.core.block import Block, trim
from rsclust.core.errors import Note
from rsclust.core.grid import Transform, Window
from rsclust.core.legend import Legend
from rsclust.core.objects import html_of
from rsclust.core.parts import Part, require, require_shape
from rsclust.features.pretrained import Scores
from rsclust.features.recipe import Recipe
from rsclust.features.step import Corner
from rsclust.kernels.packing import encode, paste_layers
from rsclust.model.blend import FuzzyBlend, SpatialBlend
from rsclust.model.forest import MultiscaleForest, PixelForest
from rsclust.model.head import Head
from rsclust.model.rule import Context, Fuzzy, Gaussian, Nearest, best_classes, strongest_by_class
from rsclust.model.symmetry import Symmetry
from rsclust.model.wishart import DiagonalWishart, GatedWishart, Wishart

_Count = Annotated[int, Meta(ge=0, le=2**62)]
_Number = Annotated[float, Meta(gt=-1e30, lt=1e30)]
AnyRule = (
    Nearest
    | Fuzzy
    | Gaussian
    | Symmetry
    | Wishart
    | GatedWishart
    | DiagonalWishart
    | FuzzyBlend
    | SpatialBlend
    | PixelForest
    | MultiscaleForest
)


class Site(Struct, frozen=True):
    """A fitted scene's grid and its check points: their flat `positions`, the `codes` of their
    classes and their `brightness`, which is the mean of the bands in units of their spreads."""

    height: _Count
    width: _Count
    transform: Transform | None
    crs: str | None
    positions: tuple[_Count, ...]
    codes: tuple[_Count, ...]
    brightness: tuple[_Number, ...]

    def __post_init__(self) -> None:
        alike = len(self.positions) == len(self.codes) == len(self.brightness)
        require(alike, "every check point needs a position, a code and a brightness")
        inside = self.positions and max(self.positions) < self.height * self.width
        require(inside, "a site needs check points inside its grid")


class FitSurvey(Struct, frozen=True, omit_defaults=True):
    """What a fit saw, kept to judge other imagery by. It affects no map, and so no id.

    `examples` are spectra that span the sample, rare covers included, and the pixels nearest
    to each lay within its entry of `radii`. Both are in units of the bands' spreads.

    The sites' codes are each pixel's own unless `with_neighbours`.
    """

    examples: tuple[tuple[_Number, ...], ...]
    radii: tuple[Annotated[float, Meta(gt=0)], ...]
    sites: tuple[Site, ...]
    with_neighbours: bool = False

    def __post_init__(self) -> None:
        require(0 < len(self.radii) == len(self.examples), "every example needs a radius")


class Provenance(Struct, frozen=True, omit_defaults=True):
    """How a model came about. It holds no path or time, so equal fits give equal files."""

    method: str
    settings: dict[str, Any]
    sample_size: int
    seed: int
    version: str
    survey: FitSurvey | None = None


class Signatures(Part, frozen=True):
    """What the fitted data looked like, in the physical units of the recipe's spectrum.

    `means` is (clusters, bands) and `magnitudes` the mean absolute value of each band. In units of
    `spreads`, half of the pixels lay within the first of `distances` of a mean, and 99% within the
    second. Distances from a cluster that is more varied than that are divided by its `leeway`.
    """

    means: np.ndarray
    magnitudes: np.ndarray
    spreads: np.ndarray
    distances: tuple[float, float]
    leeway: np.ndarray


class Recoded(Part, frozen=True):
    """From `recode`: the `codes` of the fitted classes, and the map value that each then takes."""

    codes: tuple[int, ...]
    new_codes: tuple[int, ...]


class Doubt(Part, frozen=True):
    """Pixels of less than `min_confidence` get the fitted class of this `code`. Fitted classes that
    share a value in `merged` were one class when it was set, and are no rivals."""

    min_confidence: Annotated[float, Meta(ge=0, le=1)]
    code: int
    merged: tuple[int, ...]


def confidence_of(shares: np.ndarray) -> np.ndarray:
    """The largest of the memberships (classes, rows, columns) less the second largest."""
    nothing, leads = (np.empty((depth, *shares.shape[1:]), np.float32) for depth in (0, 1))
    everywhere = np.ones(shares.shape[1:], bool)
    paste_layers(np.ascontiguousarray(shares, np.float32), everywhere, 0, 0, nothing, leads)
    return leads[0]


class Classified(NamedTuple):
    """A classified block: map values, its measured planes and, if asked, (classes, rows, columns).

    Where a model `drops` classes, they follow the legend's as one more. The `likeliest` values
    are the map's without a least confidence.
    """

    codes: np.ndarray
    measured: Block
    memberships: np.ndarray | None
    likeliest: np.ndarray


class Model(Part, frozen=True):
    """All that is needed to classify imagery. `fit` and `load_model` return one.

    Attributes:
        legend: The `Legend` of the maps that it makes.
        notes: What `fit` had to say. A model file does not keep them.
        provenance: The `method`, `settings`, `seed` and `sample_size` of the fit.
        recipe: The `bands` that it needs, and how they become features.
        rule: How features become a cluster.
        cluster_codes: The fitted class of each cluster. That is its map value, unless the model was
            recoded.
        recoded: The fitted `codes`, and the `new_codes` that `recode` gave them.
        signatures: The clusters' means and spreads, by which other imagery is checked.
        context: How a pixel's neighbours are weighed, if they are.
        head: The classifier on the pretrained network, if one is used.
        doubt: When a pixel is left unclassified, if any is.
    """

    recipe: Recipe
    rule: AnyRule
    cluster_codes: tuple[int, ...]
    legend: Legend
    signatures: Signatures
    provenance: Provenance
    context: Context | None = None
    recoded: Recoded | None = None
    head: Head | None = None
    doubt: Doubt | None = None

    def __post_init__(self) -> None:
        clusters, features = self.rule.shape
        codes, bands = self.legend.codes, len(self.recipe.spectrum)
        require(features == self.recipe.feature_count, "the rule does not fit the features")
        require(len(self.cluster_codes) == clusters, "every cluster needs one code")
        fitted, targets = self.fitted_codes, self.map_codes
        require(set(self.cluster_codes) <= set(fitted), "a cluster's code is not in the legend")
        require(len(fitted) == len(targets), "every fitted class needs one new code")
        require(set(targets) <= {*codes, self.legend.nodata}, "a new code is not in the legend")
        require(not self.recoded or fitted == sorted(set(fitted)), "the fitted codes must rise")
        require(codes == sorted(set(codes)), "the legend's codes must rise")
        require(self.legend.nodata not in [None, *codes], "nodata needs a value of its own")
        require_shape("means", self.signatures.means, None, bands)
        require_shape("magnitudes", self.signatures.magnitudes, bands)
        require_shape("spreads", self.signatures.spreads, bands)
        require_shape("leeway", self.signatures.leeway, len(self.signatures.means))
        require(self.signatures.leeway.min() >= 1, "every leeway must be at least 1")
        require(self.signatures.spreads.min() > 1e-35, "every spread must be positive")
        if doubt := self.doubt:
            require(doubt.code in fitted, "the code of doubtful pixels is not in the legend")
            require(len(doubt.merged) == len(fitted), "the merged classes are not the fitted ones")
        if head := self.head:
            is_forest = isinstance(self.rule, MultiscaleForest)
            require(is_forest and len(head.intercepts) == clusters, "the head fits no such rule")
            require_shape("the picture", head.picture.weights, 3, len(self.recipe.bands))
        if survey := self.provenance.survey:
            require({*map(len, survey.examples)} == {bands}, "an example does not fit the bands")

    @property
    def halo(self) -> int:
        return self.recipe.halo + self.rule.halo + (self.context.halo if self.context else 0)

    @property
    def reach(self) -> int:
        """How far from a pixel another may have a say. A head reads what it needs by itself."""
        return self.halo + (self.head.picture.reach if self.head else 0)

    @cached_property
    def notes(self) -> list[Note]:
        """What `rsclust.fit` had to say. No file keeps them."""
        return []

    @property
    def fitted_codes(self) -> list[int]:
        """The classes among which a pixel's is chosen."""
        return list(self.recoded.codes) if self.recoded else self.legend.codes

    @property
    def map_codes(self) -> list[int]:
        """The map value of each fitted class."""
        return list(self.recoded.new_codes) if self.recoded else self.legend.codes

    @cached_property
    def drops(self) -> bool:
        """Whether a fitted class becomes nodata."""
        return self.legend.nodata in self.map_codes

    def as_mapped(self, fitted: Sequence[int]) -> np.ndarray:
        """The map values of fitted classes' codes."""
        values = dict(zip(self.fitted_codes, self.map_codes, strict=True))
        return np.array([values.get(code, code) for code in fitted], np.int64)

    def class_means(self) -> list[list[float] | None]:
        """The fit's mean spectrum of each class of the legend that is one cluster."""
        means, codes = self.signatures.means, self.as_mapped(self.cluster_codes)
        own = [np.flatnonzero(codes == code) for code in self.legend.codes]
        known = len(means) == len(codes)
        return [means[rows[0]].tolist() if known and len(rows) == 1 else None for rows in own]

    def _repr_html_(self) -> str | None:
        return html_of(self)

    @cached_property
    def cluster_classes(self) -> np.ndarray:
        """Each cluster's position among the fitted classes."""
        return np.searchsorted(self.fitted_codes, self.cluster_codes)

    @cached_property
    def _code_table(self) -> np.ndarray:
        """Map values by cluster or, where neighbours have a say, by class."""
        codes = self.fitted_codes if self.halo > self.recipe.halo else self.cluster_codes
        return np.array([*self.as_mapped(codes), self.legend.nodata], self.legend.dtype)

    def floats_per_pixel(self, with_memberships: bool) -> int:
        """About how much working memory `classify` needs in the processor's cache."""
        planes, clusters = len(self.recipe.names), self.rule.shape[0]
        if self.halo > self.recipe.halo:
            return (planes + 2 * clusters) * self.rule.slab_divisor
        # These memberships are read only once, so fewer and larger slabs cost less.
        return planes + clusters // (1 if self.halo else 2) * bool(with_memberships or self.doubt)

    def classify(
        self,
        block: Block,
        bands: Sequence[Band],
        with_memberships: bool,
        corner: Corner,
        scores: Scores | None = None,
    ) -> Classified:
        """Label a block that carries this model's halo. `bands` are those of its own scene, and so
        are the `scores` of any head."""
        measured = self.recipe.measure(block, bands, corner)
        features = self.recipe.scaling(measured, corner).pixels
        spatial = self.halo - self.recipe.halo
        shares: np.ndarray | None = None
        if spatial:
            window = Window(*corner, *block.status.shape).grown(-self.recipe.halo - self.rule.halo)
            found = scores.over(window) if scores else None
            labels, shares = self.among_neighbours(features, measured.valid, found)
        else:
            labels = self.rule.label(features.reshape(len(features), -1))
            if with_memberships or self.doubt:
                shares = self._class_memberships(features, measured.valid)[0]
        measured = Block(trim(measured.pixels, spatial), trim(measured.status, spatial))
        codes = np.empty(measured.status.shape, self.legend.dtype)
        encode(labels.ravel(), measured.status.ravel(), self._code_table, codes.ravel())
        likeliest = codes
        if self.doubt and shares is not None:
            merged, classes = np.unique(self.doubt.merged, return_inverse=True)
            confidence = confidence_of(strongest_by_class(shares, classes.tolist(), len(merged)))
            codes, doubtful = codes.copy(), confidence < self.doubt.min_confidence
            codes[doubtful & measured.valid] = self.as_mapped([self.doubt.code])[0]
        if self.recoded and with_memberships and shares is not None:
            # Merging any earlier would change what neighbours vote for, and so the map.
            values = [*self.legend.codes, *[self.legend.nodata] * self.drops]
            rows = {value: row for row, value in enumerate(values)}
            shares = strongest_by_class(shares, [rows[c] for c in self.map_codes], len(values))
        return Classified(codes, measured, shares, likeliest)

    def among_neighbours(
        self, features: np.ndarray, valid: np.ndarray, scores: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Positions among the fitted classes and memberships, inside the rule's and context's halo."""
        shares, own = self._class_memberships(features, valid, scores)
        if not self.context:
            return best_classes(shares), shares
        around = trim(features, self.rule.halo), trim(valid, self.rule.halo)
        # Windowed neighbours share their noise, so their agreement is weaker evidence.
        decisive = self.rule.decisive_ratio ** (2 if self.recipe.halo else 1)
        return self.context(shares, own, *around, decisive)

    def _class_memberships(
        self, features: np.ndarray, valid: np.ndarray, scores: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.rule, MultiscaleForest):
            shares, own = self.rule.memberships_with_neighbours(features, valid, scores)
        else:
            shares, own = self.rule.memberships_with_neighbours(features, valid)
        classes, count = self.cluster_classes.tolist(), len(self.fitted_codes)
        merged = strongest_by_class(shares, classes, count)
        return merged, merged if own is shares else strongest_by_class(own, classes, count)
