# Written by docs/make_reference.py, for editors and type checkers. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code="overload-overlap"

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any, Literal, TypeAlias, overload

from geopandas import GeoDataFrame
from xarray import DataArray

from rsclust.readers.arrays import RasterLike
from rsclust.readers.source import FilePath, Inputs, Labelled
from rsclust.accuracy.statement import Statement as Statement
from rsclust.accuracy.stratified import AreaWeighted as AreaWeighted
from rsclust.api import assess as assess
from rsclust.api import compare as compare
from rsclust.api import fit as fit
from rsclust.api import info as info
from rsclust.api import load_model as load_model
from rsclust.api import polygonize as polygonize
from rsclust.api import sample as sample
from rsclust.api import save_model as save_model
from rsclust.api import zonal as zonal
from rsclust.core.errors import InputError as InputError
from rsclust.core.errors import Message as Message
from rsclust.core.errors import RsclustError as RsclustError
from rsclust.core.errors import RsclustWarning as RsclustWarning
from rsclust.core.grid import Grid as Grid
from rsclust.core.legend import Legend as Legend
from rsclust.model.model import Model as Model
from rsclust.operations.compare import Comparison as Comparison
from rsclust.operations.compare import Ranked as Ranked
from rsclust.operations.polygonize import PolygonReport as PolygonReport
from rsclust.operations.zonal import ClassArea as ClassArea
from rsclust.operations.zonal import ZonalReport as ZonalReport
from rsclust.readers.arrays import RasterArray as RasterArray
from rsclust.report.batch import BatchReport as BatchReport
from rsclust.report.batch import TileRecord as TileRecord
from rsclust.report.change import ChangeReport as ChangeReport
from rsclust.report.maps import ClassRecord as ClassRecord
from rsclust.report.results import EditReport as EditReport
from rsclust.report.run import RunReport as RunReport
from rsclust.settings.fields import Settings as Settings
from rsclust.settings.fitting import Assessing as _Assessing
from rsclust.settings.fitting import Decomposition as _Decomposition
from rsclust.settings.fitting import Features as _Features
from rsclust.settings.fitting import Labels as _Labels
from rsclust.settings.fitting import NetworkWeights as _NetworkWeights
from rsclust.settings.fitting import Reference as _Reference
from rsclust.settings.fitting import Sampling as _Sampling
from rsclust.settings.maps import Backdrop as _Backdrop
from rsclust.settings.maps import Change as _Change
from rsclust.settings.maps import Correcting as _Correcting
from rsclust.settings.maps import Polygonizing as _Polygonizing
from rsclust.settings.maps import Recoding as _Recoding
from rsclust.settings.maps import SampleDesign as _SampleDesign
from rsclust.settings.maps import Smoothing as _Smoothing
from rsclust.settings.maps import Zonal as _Zonal
from rsclust.settings.methods import Cs3fcm as _Cs3fcm
from rsclust.settings.methods import Forest as _Forest
from rsclust.settings.methods import FuzzyKMeans as _FuzzyKMeans
from rsclust.settings.methods import Galsd as _Galsd
from rsclust.settings.methods import Gmm as _Gmm
from rsclust.settings.methods import Isodata as _Isodata
from rsclust.settings.methods import KMeans as _KMeans
from rsclust.settings.methods import MaxLik as _MaxLik
from rsclust.settings.methods import MeanShift as _MeanShift
from rsclust.settings.methods import Method as Method
from rsclust.settings.methods import Npso as _Npso
from rsclust.settings.methods import Ssfcm as _Ssfcm
from rsclust.settings.methods import Tssfc as _Tssfc
from rsclust.settings.methods import WishartMethod as _WishartMethod
from rsclust.settings.output import Abstaining as _Abstaining
from rsclust.settings.output import Comparing as _Comparing
from rsclust.settings.output import Execution as _Execution
from rsclust.settings.output import Layers as _Layers
from rsclust.settings.output import Output as _Output
from rsclust.settings.output import Suggesting as _Suggesting
from rsclust.settings.reading import Area as _Area
from rsclust.settings.reading import MapReading as _MapReading
from rsclust.settings.reading import Normalizing as _Normalizing
from rsclust.settings.reading import Reading as _Reading
from rsclust.settings.reading import Suitability as _Suitability

__version__: str
_Parsed: TypeAlias = str | float | date | Iterable[Any]
_Unwritten: TypeAlias = (
    Abstaining | Area | Assessing | Backdrop | Change | Comparing |
    Correcting | Decomposition | Execution | Features | Labels | Layers |
    MapReading | NetworkWeights | Normalizing | Polygonizing | Reading |
    Recoding | Reference | SampleDesign | Sampling | Smoothing |
    Suggesting | Suitability | Zonal
)

class Abstaining(_Abstaining):
    def __init__(self, *, min_confidence: float | None = None) -> None: ...

class Area(_Area):
    def __init__(
        self, *, aoi: _Parsed | FilePath | Labelled | None = None, aoi_crs: str | None = None,
        exclude: FilePath | Labelled | None = None,
    ) -> None: ...

class Assessing(_Assessing):
    def __init__(
        self, *, encoding: str = 'utf-8',
        reference: FilePath | Labelled | Sequence[FilePath | Labelled] | None = None,
        class_field: str | None = None, reference_field: str | None = None,
        where: str | None = None, labels_crs: str | None = None,
        match: Literal['none', 'one-to-one', 'majority'] | None = None,
        training: FilePath | Labelled | Sequence[FilePath | Labelled] | None = None,
        csv: FilePath | None = None, html: FilePath | None = None, overwrite: bool = False,
    ) -> None: ...

class Backdrop(_Backdrop):
    def __init__(self, *, imagery: FilePath | None = None) -> None: ...

class Change(_Change):
    def __init__(
        self, *, method: Literal['maps', 'irmad', 'index', 'log-ratio', 'flood'] | None = None,
        index: _Parsed | None = None, threshold: float | None = None, window: int | None = None,
        water_below: float | None = None, uncalibrated: bool = False,
        fit_by: Literal['survey', 'pair'] | None = None, magnitude: FilePath | None = None,
    ) -> None: ...

class Comparing(_Comparing):
    def __init__(
        self, *, output: FilePath | None = None, out_dir: FilePath | None = None,
        overwrite: bool = False,
    ) -> None: ...

class Correcting(_Correcting):
    def __init__(
        self, *, encoding: str = 'utf-8', with_: FilePath | Labelled,
        class_field: str | None = None, with_crs: str | None = None,
    ) -> None: ...

class Cs3fcm(_Cs3fcm):
    def __init__(
        self, *, max_iterations: int = 100, prior_weight: float = 1.0, graph_weight: float = 10.0,
    ) -> None: ...

class Decomposition(_Decomposition):
    def __init__(
        self, *, window: int | None = None, filter: Literal['boxcar', 'refined-lee'] | None = None,
        enl: float = 1.0, method: Literal['pauli', 'h-a-alpha', 'freeman'] = 'h-a-alpha',
        uncompressed: bool = False,
    ) -> None: ...

class Execution(_Execution):
    def __init__(self, *, threads: int | None = None, block_size: int | None = None) -> None: ...

class Features(_Features):
    def __init__(
        self, *, window: int | None = None, filter: Literal['boxcar', 'refined-lee'] | None = None,
        enl: float = 1.0, context: int | None = None,
        scaling: Literal['auto', 'none', 'standard'] = 'auto', index: _Parsed | None = None,
        pca: int | None = None,
    ) -> None: ...

class Forest(_Forest):
    def __init__(
        self, *, trees: int | None = None, features: Literal['multiscale', 'pixel'] = 'multiscale',
        pretrained: bool = False,
    ) -> None: ...

class FuzzyKMeans(_FuzzyKMeans):
    def __init__(
        self, *, classes: int | Literal['auto'] | None = None, start: FilePath | None = None,
        max_iterations: int = 100, movement_threshold: float | None = None,
        fuzzifier: float | None = None,
    ) -> None: ...

class Galsd(_Galsd):
    def __init__(
        self, *, classes: int | Literal['auto'] | None = None,
        symmetry: Literal['line', 'point'] = 'line', as_published: bool = False,
        population: int = 100, generations: int = 20, mutation_floor: float = 0.02,
        edges: bool = False, edge_threshold: float | None = None,
    ) -> None: ...

class Gmm(_Gmm):
    def __init__(
        self, *, classes: int | Literal['auto'] | None = None,
        covariance: Literal['full', 'tied', 'diagonal'] = 'full', max_iterations: int = 200,
    ) -> None: ...

class Isodata(_Isodata):
    def __init__(
        self, *, classes: int | None = None, start: FilePath | None = None,
        max_iterations: int = 200, movement_threshold: float | None = None,
        min_classes: int | None = None, max_classes: int | None = None,
        min_samples: int | None = None, split_deviation: float | None = None,
        lump_distance: float | None = None, max_lump_pairs: int = 5,
    ) -> None: ...

class KMeans(_KMeans):
    def __init__(
        self, *, classes: int | Literal['auto'] | None = None, start: FilePath | None = None,
        max_iterations: int = 100, movement_threshold: float | None = None,
        restarts: int | None = None,
    ) -> None: ...

class Labels(_Labels):
    def __init__(
        self, *, encoding: str = 'utf-8',
        reference: FilePath | Labelled | Sequence[FilePath | Labelled] | None = None,
        class_field: str | None = None, reference_field: str | None = None,
        where: str | None = None, labels_crs: str | None = None,
        match: Literal['none', 'one-to-one', 'majority'] | None = None,
        training: FilePath | Labelled | Sequence[FilePath | Labelled] | None = None,
        checked_field: str | None = None, holdout: float | None = None,
        legend: FilePath | None = None,
    ) -> None: ...

class Layers(_Layers):
    def __init__(
        self, *, membership: FilePath | None = None, confidence: FilePath | None = None,
    ) -> None: ...

class MapReading(_MapReading):
    def __init__(self, *, nodata: _Parsed | None = None, no_fill_search: bool = False) -> None: ...

class MaxLik(_MaxLik):
    def __init__(self, *, priors: Literal['equal', 'training'] = 'equal') -> None: ...

class MeanShift(_MeanShift):
    def __init__(
        self, *, bandwidth: float | None = None, starts: int = 400, max_iterations: int = 100,
    ) -> None: ...

class NetworkWeights(_NetworkWeights):
    def __init__(self, *, weights: FilePath | None = None) -> None: ...

class Normalizing(_Normalizing):
    def __init__(self, *, normalize_to: FilePath | Labelled | None = None) -> None: ...

class Npso(_Npso):
    def __init__(
        self, *, classes: int | Literal['auto'] | None = None, as_published: bool = False,
        particles: int = 500, starts: Literal['faure', 'random'] = 'faure',
        radius: float | None = None, inertia: float = 0.7, final_inertia: float = 0.6,
        follower_weight: float = 0.4, bandwidth: float | None = None, max_iterations: int = 50,
    ) -> None: ...

class Output(_Output):
    def __init__(
        self, *, output: FilePath | None = None, overwrite: bool = False, cog: bool = False,
        out_dir: FilePath | None = None, resume: bool = False,
        overlap: Literal['first', 'newest'] | None = None, scheduler: str | None = None,
    ) -> None: ...

class Polygonizing(_Polygonizing):
    def __init__(
        self, *, aoi: _Parsed | FilePath | Labelled | None = None, aoi_crs: str | None = None,
        exclude: FilePath | Labelled | None = None, classes: _Parsed | None = None,
        simplify: float | None = None, output: FilePath | None = None, overwrite: bool = False,
    ) -> None: ...

class Reading(_Reading):
    def __init__(
        self, *, aoi: _Parsed | FilePath | Labelled | None = None, aoi_crs: str | None = None,
        exclude: FilePath | Labelled | None = None, mask: FilePath | Labelled | None = None,
        mask_band: str | None = None, mask_keep: _Parsed | None = None,
        bands: _Parsed | None = None, nodata: _Parsed | None = None, no_fill_search: bool = False,
        band_names: _Parsed | None = None, resolution: float | None = None,
        composite: bool = False, dates: _Parsed | FilePath | None = None,
        period: _Parsed | None = None, keep: _Parsed | None = None, mask_snow: bool = False,
        cloud_buffer: int | None = None, offset: float | None = None,
        matrix: Literal['T3', 'C3', 'C2', 'S2'] | None = None,
        radar: Literal['power', 'amplitude', 'db'] | None = None, looks: _Parsed | None = None,
        phase_correction: float | None = None,
    ) -> None: ...

class Recoding(_Recoding):
    def __init__(self, *, encoding: str = 'utf-8', table: FilePath) -> None: ...

class Reference(_Reference):
    def __init__(
        self, *, encoding: str = 'utf-8',
        reference: FilePath | Labelled | Sequence[FilePath | Labelled] | None = None,
        class_field: str | None = None, reference_field: str | None = None,
        where: str | None = None, labels_crs: str | None = None,
        match: Literal['none', 'one-to-one', 'majority'] | None = None,
    ) -> None: ...

class SampleDesign(_SampleDesign):
    def __init__(
        self, *, aoi: _Parsed | FilePath | Labelled | None = None, aoi_crs: str | None = None,
        exclude: FilePath | Labelled | None = None, points: int | None = None,
        target_se: float | None = None, expected_accuracy: float = 0.8,
        allocation: Literal['proportional', 'equal'] = 'proportional', floor: int | None = None,
        seed: int = 0, output: FilePath | None = None, overwrite: bool = False,
    ) -> None: ...

class Sampling(_Sampling):
    def __init__(self, *, sample_size: int | None = None, seed: int = 0) -> None: ...

class Smoothing(_Smoothing):
    def __init__(
        self, *, majority: int | None = None, sieve: int | str | None = None,
        connectivity: Literal[4, 8] = 4,
    ) -> None: ...

class Ssfcm(_Ssfcm):
    def __init__(
        self, *, max_iterations: int = 100, fuzzifier: float = 2.0,
        prior_weight: float | None = None,
    ) -> None: ...

class Suggesting(_Suggesting):
    def __init__(self, *, suggest: int | None = None) -> None: ...

class Suitability(_Suitability):
    def __init__(self, *, allow_poor_fit: bool = False) -> None: ...

class Tssfc(_Tssfc):
    def __init__(
        self, *, max_iterations: int = 100, as_published: bool = False, fuzzifier: float = 2.0,
        prior_weight: float = 1.0, features: Literal['auto', 'bands', 'grey'] = 'auto',
    ) -> None: ...

class WishartMethod(_WishartMethod):
    def __init__(
        self, *, classes: int | None = None,
        method: Literal['gmm', 'h-alpha', 'h-a-alpha', 'freeman', 'cluster', 'supervised'] | None = None,
        variant: Literal[1, 2, 3, 4] = 2, subclasses: _Parsed = (2, 3, 1),
        max_iterations: int = 10, switch_threshold: float = 0.01,
    ) -> None: ...

class Zonal(_Zonal):
    def __init__(
        self, *, encoding: str = 'utf-8', zones: FilePath | Labelled,
        zone_field: str | None = None, zones_crs: str | None = None,
        confidence: FilePath | Labelled | None = None, output: FilePath | None = None,
        overwrite: bool = False,
    ) -> None: ...

@overload
def apply(model_path: FilePath, inputs: Labelled, *settings: _Unwritten) -> DataArray:
    """Make a map with a saved model, as `rsclust apply` does."""
@overload
def apply(model_path: FilePath, inputs: Inputs, *settings: _Unwritten) -> RasterArray:
    """Make a map with a saved model, as `rsclust apply` does."""
@overload
def apply(
    model_path: FilePath, inputs: Inputs, *settings: Output | _Unwritten,
) -> RunReport | BatchReport:
    """Make a map with a saved model, as `rsclust apply` does."""
@overload
def apply(
    model_path: FilePath, inputs: Inputs, *settings: Settings,
) -> RunReport | BatchReport | RasterArray | DataArray:
    """Make a map with a saved model, as `rsclust apply` does."""

@overload
def change(before: Labelled, after: Inputs, *settings: _Unwritten) -> DataArray:
    """Map what changed between two class maps or two images."""
@overload
def change(before: Inputs, after: Inputs, *settings: _Unwritten) -> RasterArray:
    """Map what changed between two class maps or two images."""
@overload
def change(
    before: Inputs, after: Inputs, *settings: Output | _Unwritten,
) -> ChangeReport | BatchReport:
    """Map what changed between two class maps or two images."""
@overload
def change(
    before: Inputs, after: Inputs, *settings: Settings,
) -> ChangeReport | BatchReport | RasterArray | DataArray:
    """Map what changed between two class maps or two images."""

@overload
def classify(
    inputs: Labelled, method: Method, *settings: _Unwritten,
    training: RasterLike | Sequence[RasterLike] | None = None,
) -> DataArray:
    """Fit a model and make its map, as a method's command does."""
@overload
def classify(
    inputs: Inputs, method: Method, *settings: _Unwritten,
    training: RasterLike | Sequence[RasterLike] | None = None,
) -> RasterArray:
    """Fit a model and make its map, as a method's command does."""
@overload
def classify(
    inputs: Inputs, method: Method, *settings: Output | _Unwritten,
    training: RasterLike | Sequence[RasterLike] | None = None,
) -> RunReport | BatchReport:
    """Fit a model and make its map, as a method's command does."""
@overload
def classify(
    inputs: Inputs, method: Method, *settings: Settings,
    training: RasterLike | Sequence[RasterLike] | None = None,
) -> RunReport | BatchReport | RasterArray | DataArray:
    """Fit a model and make its map, as a method's command does."""

@overload
def correct(maps: Labelled, corrections: Correcting, *settings: _Unwritten) -> DataArray:
    """Paint polygons, or another map, into a class map."""
@overload
def correct(maps: Inputs, corrections: Correcting, *settings: _Unwritten) -> RasterArray:
    """Paint polygons, or another map, into a class map."""
@overload
def correct(
    maps: Inputs, corrections: Correcting, *settings: Output | _Unwritten,
) -> EditReport | BatchReport:
    """Paint polygons, or another map, into a class map."""
@overload
def correct(
    maps: Inputs, corrections: Correcting, *settings: Settings,
) -> EditReport | BatchReport | RasterArray | DataArray:
    """Paint polygons, or another map, into a class map."""

@overload
def decompose(inputs: Labelled, *settings: _Unwritten) -> DataArray:
    """Make the Pauli, H/A/alpha or Freeman bands of a PolSAR scene."""
@overload
def decompose(inputs: Inputs, *settings: _Unwritten) -> RasterArray:
    """Make the Pauli, H/A/alpha or Freeman bands of a PolSAR scene."""
@overload
def decompose(inputs: Inputs, *settings: Output | _Unwritten) -> dict[str, Any] | BatchReport:
    """Make the Pauli, H/A/alpha or Freeman bands of a PolSAR scene."""
@overload
def decompose(
    inputs: Inputs, *settings: Settings,
) -> dict[str, Any] | BatchReport | RasterArray | DataArray:
    """Make the Pauli, H/A/alpha or Freeman bands of a PolSAR scene."""

@overload
def edit(maps: Labelled, change: Recoding | Smoothing, *settings: _Unwritten) -> DataArray:
    """Recode or smooth a class map."""
@overload
def edit(maps: Inputs, change: Recoding | Smoothing, *settings: _Unwritten) -> RasterArray:
    """Recode or smooth a class map."""
@overload
def edit(
    maps: Inputs, change: Recoding | Smoothing, *settings: Output | _Unwritten,
) -> EditReport | BatchReport:
    """Recode or smooth a class map."""
@overload
def edit(
    maps: Inputs, change: Recoding | Smoothing, *settings: Settings,
) -> EditReport | BatchReport | RasterArray | DataArray:
    """Recode or smooth a class map."""

@overload
def predict(
    model: Model | FilePath, imagery: Labelled, *settings: Settings, memberships: bool = False,
) -> DataArray:
    """Classify imagery with a model, in memory."""
@overload
def predict(
    model: Model | FilePath, imagery: Inputs, *settings: Settings, memberships: bool = False,
) -> RasterArray:
    """Classify imagery with a model, in memory."""
