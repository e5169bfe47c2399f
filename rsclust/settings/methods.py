"""Each method's own settings. A class's docstring is its command's help."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from rsclust.core.errors import OptionError
from rsclust.core.limits import MAX_CLASSES, MAX_SAMPLE_SIZE, MAX_TREES
from rsclust.settings.fields import (
    Count,
    Names,
    NonNegative,
    Positive,
    Role,
    Settings,
    Share,
    listing,
    option,
    switch,
)
from rsclust.settings.fitting import subclass_counts

ClassCount = Annotated[int, Meta(ge=1, le=MAX_CLASSES)]
Fuzzifier = Annotated[float, Meta(ge=1.01, le=10)]
DEFAULT_CLASSES = 16
CLASSES_WITHOUT_QUAD_POL = 6
MULTISCALE_TREES, PIXEL_FOREST_TREES = 48, 100

_AS_PUBLISHED = switch("Use the paper's method instead of the improved default.")
_BANDWIDTH = option(
    "Kernel width in scaled features.  [default: the median distance to a tenth neighbour]"
)
_SOFTNESS = option("Softness m of the memberships.", "-m", default=2.0)


def _iterations(default: int) -> Any:
    return option("Most passes over the sample.", default=default)


def _count(text: str, each: int) -> Any:
    default = f"{DEFAULT_CLASSES}, or {each} a training class if more"
    return option(f"{text}  [default: {default}]", "-k", basic=True)


class Method(Settings):
    """`scaling` is what `--scaling auto` means for the method, if it has its own. More features
    than `most_features` are reduced to that many principal components. `accuracy_word` is what
    the method's paper calls accuracy."""

    command: ClassVar[str]
    examples: ClassVar[Names]
    scaling: ClassVar[str | None] = None
    most_features: ClassVar[int | None] = None
    needs_training: ClassVar[bool] = False
    polarimetric: ClassVar[bool] = False
    uses_groups: ClassVar[bool] = False
    accuracy_word: ClassVar[str | None] = None
    default_sample_size: ClassVar[int] = 262_144
    largest_sample_size: ClassVar[int] = MAX_SAMPLE_SIZE

    @property
    def sets_labels_aside(self) -> bool:
        """Whether it drops labels that it distrusts, and so must be told the checked ones."""
        return False

    def recorded(self) -> dict[str, object]:
        """The settings as a model keeps them, which is without paths."""
        return {key: value for key, value in self.as_dict().items() if key != "start"}

    def takes_grey(self, bands: int) -> bool:
        """Whether it sees a window's grey values in place of the bands."""
        return False

    @property
    def uses_sample(self) -> bool:
        """Whether the scene's unlabelled pixels take part in the fit."""
        return True

    def refuse_unused(self, with_training: bool) -> None:
        """Refuse the options whose use depends on whether there are training labels."""


class Clustering(Method):
    most_when_auto: ClassVar[int] = 20

    classes: ClassCount | Literal["auto"] | None = _count("Number of clusters, or auto.", 6)


class CentreClustering(Clustering):
    start: str | None = option(
        "Start from the centres of a saved model.", "--init", metavar="MODEL", role=Role.INPUT
    )
    max_iterations: Count = _iterations(100)
    movement_threshold: Share | None = option(
        "Stop when every centre moves less than this share of its own length, as PCI does.  "
        "[default: stop when the fit no longer improves]"
    )

    def check(self) -> None:
        if self.start and self.classes == "auto":
            raise OptionError("--start fixes the number of clusters; leave -k auto out.")


class KMeans(CentreClustering):
    """Cluster pixels around the nearest of k means."""

    command = "kmeans"
    examples = ("scene.tif -k 12 -o map.tif",)

    restarts: Count | None = option(
        "Starts to try; the best is refined.  [default: up to 48, as size allows]"
    )

    def check(self) -> None:
        super().check()
        if self.start:
            self.refuse("does not apply to --start, which is the only start", "restarts")


class FuzzyKMeans(CentreClustering):
    """Cluster pixels with a graded membership in every class."""

    command = "fuzzy-kmeans"
    examples = ("scene.tif -k 8 -o map.tif --membership shares.tif",)

    fuzzifier: Fuzzifier | None = option(
        "Softness m of the memberships.  [default: 2, or less if centres collapse]", "-m"
    )


class Isodata(CentreClustering):
    """Cluster by ISODATA, which splits and lumps clusters.

    -k is the desired count; the result lies between --min-classes and --max-classes.
    """

    command = "isodata"
    examples = ("scene.tif -k 12 --max-classes 20 -o map.tif",)

    classes: ClassCount | None = _count("Desired clusters.", 6)
    max_iterations: Count = _iterations(200)
    min_classes: ClassCount | None = option("Fewest clusters.  [default: k / 2]")
    max_classes: ClassCount | None = option("Most clusters.  [default: 1.5 k]")
    min_samples: Annotated[int, Meta(ge=0)] | None = option(
        "Discard clusters with fewer sample pixels.  [default: 0.02% of the sample]"
    )
    split_deviation: NonNegative | None = option(
        "Split clusters with a larger deviation, in data units.  [default: from the data]"
    )
    lump_distance: NonNegative | None = option(
        "Lump centres that are closer, in data units.  [default: from the data]"
    )
    max_lump_pairs: Annotated[int, Meta(ge=0)] = option("Most pairs to lump in a pass.", default=5)

    def check(self) -> None:
        counts = (self.min_classes, self.classes, self.max_classes)
        given = [count for count in counts if count is not None]
        if given != sorted(given):
            flags = zip(("--min-classes", "-k", "--max-classes"), counts, strict=True)
            told = " and ".join(f"{flag} {count}" for flag, count in flags if count is not None)
            raise OptionError(f"{told} contradict each other; -k must lie between the limits.")


class Galsd(Clustering):
    """Find symmetric clusters with a genetic algorithm.

    It suits elongated, crossing and ring-shaped clusters. With --edges it separates overlapping
    symmetric objects in a picture.
    """

    command = "galsd"
    examples = ("scene.tif -k 7 -o map.tif", "leaves.png --edges -k 2 -o leaves.tif")
    scaling = "standard"
    most_features = 12
    default_sample_size = 2000
    largest_sample_size = 50_000
    most_when_auto = 8

    symmetry: Literal["line", "point"] = option(
        "Mirror in each cluster's axis, or its centre (GAPS).", default="line"
    )
    as_published: bool = _AS_PUBLISHED
    population: Annotated[int, Meta(ge=2, le=10_000)] = option(
        "Chromosomes a generation.", default=100
    )
    generations: Count = option("Generations to evolve.", default=20)
    mutation_floor: Share = option("Mutation chance of the fittest chromosome.", default=0.02)
    edges: bool = switch("Cluster the positions of the image's Sobel edges.")
    edge_threshold: NonNegative | None = option(
        "Least Sobel strength of an edge.  [default: Otsu's threshold]"
    )

    def check(self) -> None:
        if not self.edges:
            self.refuse("is for --edges", "edge_threshold")


class Npso(Clustering):
    """Cluster around density peaks that a niche swarm finds."""

    command = "npso"
    examples = ("scene.tif --training fields.gpkg -o map.tif",)
    accuracy_word = "efficiency"
    scaling = "range"
    default_sample_size = 32_768

    classes: ClassCount | Literal["auto"] | None = option(
        "Number of centres.  [default: by BIC]", "-k", basic=True
    )
    as_published: bool = _AS_PUBLISHED
    particles: Annotated[int, Meta(ge=1, le=5000)] = option("Size of the swarm.", default=500)
    starts: Literal["faure", "random"] = option("Sequence of starting points.", default="faure")
    radius: Positive | None = option(
        "Niche radius in scaled features.  [default: the bandwidth; 0.1 as published]"
    )
    inertia: Share = option("Inertia at the first iteration.", default=0.7)
    final_inertia: Share = option("Inertia at the last iteration.", default=0.6)
    follower_weight: Annotated[float, Meta(ge=0, le=4)] = option(
        "Pull of a leader on its niche's members.", default=0.4
    )
    bandwidth: Positive | None = _BANDWIDTH
    max_iterations: Count = option("Iterations of the swarm.", default=50)


class MeanShift(Method):
    """Make a cluster of each peak of the pixels' density."""

    command = "mean-shift"
    examples = ("scene.tif -o map.tif",)
    scaling = "range"
    default_sample_size = 3000

    bandwidth: Positive | None = _BANDWIDTH
    starts: ClassCount = option("Sample pixels that climb the density.", default=400)
    max_iterations: Count = option("Most steps of each climb.", default=100)


class Gmm(Clustering):
    """Cluster pixels with a mixture of Gaussians."""

    command = "gmm"
    examples = ("scene.tif -k auto -o map.tif",)
    most_features = 20

    classes: ClassCount | Literal["auto"] | None = _count("Number of clusters, or auto.", 3)
    covariance: Literal["full", "tied", "diagonal"] = option(
        "Form of the clusters' covariances.", default="full"
    )
    max_iterations: Count = _iterations(200)


class MaxLik(Method):
    """Classify by maximum likelihood, with one Gaussian a class."""

    command = "maxlik"
    examples = ("scene.tif --training fields.gpkg --context 7 -o map.tif",)
    needs_training = True
    most_features = 40
    default_sample_size = 32_768

    priors: Literal["equal", "training"] = option(
        "Class priors: equal, or the shares of the labels.", default="equal"
    )


class Forest(Method):
    """Classify with decision trees that see each pixel and its surroundings.

    It needs no tuning and resists wrong labels. Those worth rechecking go to MAP.suspects.gpkg.
    """

    command = "forest"
    examples = ("scene.tif --training fields.gpkg -o map.tif",)
    needs_training = True
    uses_groups = True
    scaling = "standard"
    default_sample_size = 32_768

    trees: Annotated[int, Meta(ge=1, le=MAX_TREES)] | None = option(
        f"Number of trees.  [default: {MULTISCALE_TREES}; {PIXEL_FOREST_TREES} for --features pixel]"
    )
    features: Literal["multiscale", "pixel"] = option(
        "pixel is a plain random forest on each pixel's own bands.", default="multiscale"
    )
    pretrained: bool = switch(
        "Add a pretrained network, for aerial and drone imagery. Its 88 MB are downloaded once.",
        basic=True,
    )

    def check(self) -> None:
        if self.features == "pixel":
            self.refuse("joins the default forest, and not that of --features pixel", "pretrained")
        if self.trees == 1 and self.features != "pixel":
            raise OptionError("The default forest has two kinds of tree; give --trees 2 or more.")

    @property
    def most_features(self) -> int | None:  # type: ignore[override]
        return None if self.features == "pixel" else 256

    @property
    def sets_labels_aside(self) -> bool:
        return self.features != "pixel"

    @property
    def uses_sample(self) -> bool:
        return self.features != "pixel"


class SemiSupervised(Method):
    needs_training = True
    scaling = "standard"
    default_sample_size = 16_384
    largest_sample_size = 1_000_000

    max_iterations: Count = _iterations(100)


class Tssfc(SemiSupervised):
    """Classify from few and partly wrong labels.

    The labels that it distrusts, and that are worth rechecking, go to MAP.suspects.gpkg.
    """

    command = "tssfc"
    examples = ("scene.tif --training fields.gpkg -o map.tif",)
    uses_groups = True
    most_features = 15

    as_published: bool = _AS_PUBLISHED
    fuzzifier: Fuzzifier = _SOFTNESS
    prior_weight: NonNegative = option("Weight of the memberships that labels give.", default=1.0)
    features: Literal["auto", "bands", "grey"] = option(
        "grey is the paper's 3 x 3 window; auto takes it as published, for 1 or 3 bands.",
        default="auto",
    )

    @property
    def sets_labels_aside(self) -> bool:
        return not self.as_published

    def takes_grey(self, bands: int) -> bool:
        published = self.features == "auto" and self.as_published and bands in (1, 3)
        return self.features == "grey" or published


class Cs3fcm(SemiSupervised):
    """Classify by confidence-weighted fuzzy c-means, a baseline."""

    command = "cs3fcm"
    examples = ("scene.tif --training fields.gpkg -o map.tif",)

    prior_weight: NonNegative = option("Weight of the labels.", default=1.0)
    graph_weight: NonNegative = option("Weight of each label's neighbours.", default=10.0)


class Ssfcm(SemiSupervised):
    """Classify by semi-supervised fuzzy c-means, a baseline."""

    command = "ssfcm"
    examples = ("scene.tif --training fields.gpkg -o map.tif",)

    fuzzifier: Fuzzifier = _SOFTNESS
    prior_weight: NonNegative | None = option(
        "Weight of the labels.  [default: all pixels over labelled ones]"
    )


class WishartMethod(Clustering):
    """Classify PolSAR matrices by the Wishart distance.

    With training labels, `forest` on the same folder is usually far more accurate
    than --method supervised.
    """

    command = "wishart"
    examples = ("T3/ -o map.tif", "T3/ --method h-a-alpha -o map.tif")
    polarimetric = True

    classes: ClassCount | None = option(
        "Classes of --method freeman (15) or cluster (16).", "-k", basic=True
    )
    method: Literal["gmm", "h-alpha", "h-a-alpha", "freeman", "cluster", "supervised"] | None = (
        option(
            "Where classes start.  [default: gmm; cluster with -k; supervised with --training; "
            f"cluster with {CLASSES_WITHOUT_QUAD_POL} classes unless the data is quad-pol]",
            basic=True,
        )
    )
    variant: Literal[1, 2, 3, 4] = option(
        "For gmm: 3 and 4 refine the groups by Wishart; in 2 and 4 pixels stay in theirs.",
        default=2,
    )
    subclasses: tuple[int, ...] = option(
        "For gmm: surface, volume and dihedral classes.",
        default=(2, 3, 1),
        metavar="S,V,D",
        parse=subclass_counts,
    )
    max_iterations: Count = _iterations(10)
    switch_threshold: Share = option(
        "Stop when a smaller share of pixels changes class.", default=0.01
    )

    def check(self) -> None:
        if self.classes and self.method not in (None, "freeman", "cluster"):
            raise OptionError(
                f"--method {self.method} sets its own class count; leave -k out (for gmm, see "
                "--subclasses)."
            )

    def chosen(self, with_training: bool) -> str:
        if self.method:
            return self.method
        if self.classes:
            return "cluster"
        return "supervised" if with_training else "gmm"

    def refuse_unused(self, with_training: bool) -> None:
        if (method := self.chosen(with_training)) != "gmm":
            self.refuse(f"is for --method gmm, and this is {method}", "variant", "subclasses")
        if method == "supervised":
            self.refuse(
                "does not apply to --method supervised", "max_iterations", "switch_threshold"
            )


_COMPARED = ("kmeans", "fuzzy-kmeans", "isodata", "gmm")


class MethodList(Settings):
    methods: Names = listing(
        "The commands to run, such as kmeans,gmm.", default=_COMPARED, basic=True
    )
    classes: ClassCount | None = option(
        "Clusters for each optical clustering method.", "-k", basic=True
    )

    def made(self) -> list[Method]:
        if unknown := [name for name in self.methods if name not in METHODS]:
            raise OptionError(f"--methods has {unknown[0]!r}; choose from {', '.join(METHODS)}.")
        kinds = [METHODS[name] for name in self.methods]
        counted = [kind for kind in kinds if issubclass(kind, Clustering) and not kind.polarimetric]
        if not counted:
            self.refuse("is for optical clustering methods", "classes")
        return [
            kind().changed(classes=self.classes) if kind in counted else kind() for kind in kinds
        ]


_CLUSTERING = (KMeans, FuzzyKMeans, Isodata, Gmm, MeanShift, Galsd, Npso)
_FROM_LABELS = (Tssfc, Cs3fcm, Ssfcm, MaxLik, Forest)
METHODS: dict[str, type[Method]] = {
    method.command: method for method in (*_CLUSTERING, *_FROM_LABELS, WishartMethod)
}


def usual_method(polarimetric: bool) -> Method:
    """The method by whose needs `info` describes a scene."""
    return WishartMethod() if polarimetric else KMeans()
