"""One model from one scene or many: a sample weighted by valid area, and labels wherever they lie."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band
from rsclust.core.errors import (
    EmptySceneError,
    InputError,
    LabelsError,
    LabelsMissError,
    OptionError,
)
from rsclust.core.tallies import missed_notes
from rsclust.features.network import network_in
from rsclust.features.recipe import Recipe
from rsclust.features.step import EdgePixels
from rsclust.fitting.check_points import surveyed
from rsclust.fitting.model import FitOptions, FittedModel, fit_model, make_recipe, sample_sizes
from rsclust.fitting.opening import no_valid_pixels, open_for, open_to_fit
from rsclust.fitting.poor_fit import in_other_units, magnitudes_of
from rsclust.fitting.sampler import Measure, draw_sample
from rsclust.fitting.samples import Samples
from rsclust.fitting.training import (
    TrainingPool,
    TrainingSet,
    collect,
    gather_training,
    with_patches,
)
from rsclust.kernels.jit import load_linker_in_background
from rsclust.scenes.blocks import Engine
from rsclust.scenes.label_files import check_labels, open_labels
from rsclust.scenes.pool import Opener, ScenePool
from rsclust.scenes.scene import Scene
from rsclust.scenes.timeline import Timeline

VOTING_SCENES = 15

Description = TypeVar("Description")
# A cover that fills 1% of the scenes is then met about four times.
_SAMPLED_SCENES = 400
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def fit_scenes(scenes: ScenePool, options: FitOptions) -> FittedModel:
    """Among many, bad scenes are passed over here, and fail by name when their turn comes."""
    load_linker_in_background()
    if getattr(options.method, "pretrained", False):
        network_in(options.weights)  # So that a missing network is told at once.
    recipe, labels = _common_recipe(scenes, options), options.labels
    size = sample_sizes(recipe, options)[0]
    opener = partial(open_for, recipe, recipe.request(options.reading))
    if labels.training:
        check_labels(labels, "training", options.method.sets_labels_aside)
    elif options.method.needs_training:
        raise OptionError(f"{options.method.command} learns from labels; add --training LABELS.")
    samples, usual = pooled_sample(scenes, opener, recipe, size, options.sampling.seed, recipe)
    training = _training(scenes, opener, recipe, options, usual) if labels.training else None
    if training:
        training.notes.extend(missed_notes(list(training.losses.values())))
    fitted = fit_model(recipe, samples, training, options, scenes.engine)
    fitted = fitted._replace(sampled=samples._replace(measured=np.empty((0, 0), np.float32)))
    return fitted._replace(model=surveyed(fitted.model, samples, fitted.classes, scenes.engine))


def most_usual(
    scenes: ScenePool,
    opener: Opener,
    describe: Callable[[Scene], tuple[Description, bool]],
    kind_of: Callable[[Description], tuple[str, ...]],
) -> dict[int, Description]:
    """The descriptions, by number, of those among a few scenes that are of the most usual kind.

    `describe` also says whether a scene is blank. Blank scenes vote only if there are no others.
    """
    full: dict[int, Description] = {}
    blank: dict[int, Description] = {}
    errors = []
    for number in np.random.default_rng(0).permutation(len(scenes)).tolist():
        try:
            with scenes[number].open(opener) as scene:
                description, is_blank = describe(scene)
                (blank if is_blank else full)[number] = description
        except (InputError, OSError) as error:
            errors.append(error)
        if len(full) == VOTING_SCENES:
            break
    if not (voters := full or blank):
        raise errors[0]
    votes = Counter(map(kind_of, voters.values()))
    usual = max(votes, key=lambda kind: (votes[kind], len(kind), kind))
    return {number: own for number, own in voters.items() if kind_of(own) == usual}


def _common_recipe(scenes: ScenePool, options: FitOptions) -> Recipe:
    """The recipe of the most usual kind of scene, so that one odd tile cannot set the bands.

    As in the uncut scene, fill that one tile shows is fill in all, and a band that one holds is used.
    """

    def recipe_of(scene: Scene) -> tuple[Recipe, bool]:
        return make_recipe(scene, options), scene.plan.is_blank

    opener = partial(open_to_fit, options.method, options.reading)
    alike = most_usual(scenes, opener, recipe_of, _kind)
    number, fullest = max(alike.items(), key=lambda item: len(item[1].bands))
    if not fullest.series:
        bands = [band for recipe in alike.values() for band in recipe.bands]
        return replace(fullest, bands=_with_all_fill(fullest.bands, bands))
    if len(scenes) == 1:
        return fullest
    timeline = _common_timeline(fullest.series, [r.series for r in alike.values() if r.series])
    request = replace(fullest, series=timeline).request(options.reading)
    with scenes[number].open(partial(open_for, fullest, request)) as scene:
        return make_recipe(scene, options)


def _with_all_fill(bands: Sequence[Band], seen: Sequence[Band]) -> tuple[Band, ...]:
    fill: dict[int, set[float]] = defaultdict(set)
    for band in seen:
        fill[band.number].update(band.fill)
    return tuple(replace(band, fill=tuple(sorted(fill[band.number]))) for band in bands)


def _common_timeline(fullest: Timeline, timelines: list[Timeline]) -> Timeline:
    """A date is left out only if it is clouded on every tile."""
    alike = [timeline for timeline in timelines if timeline.dates == fullest.dates]
    left_out = set.intersection(*(set(timeline.left_out) for timeline in alike))
    bands = [
        replace(own[0], fill=tuple(sorted({value for band in own for value in band.fill})))
        for own in zip(*(timeline.bands for timeline in [fullest, *alike]), strict=True)
    ]
    return replace(fullest, left_out=tuple(sorted(left_out)), bands=tuple(bands))


def _kind(recipe: Recipe) -> tuple[str, ...]:
    if series := recipe.series:
        dates = () if series.period else series.dates
        return *(band.meaning or band.name for band in series.bands), *map(str, dates)
    bands = sorted([*recipe.bands, *recipe.empty_bands], key=lambda band: band.number)
    return tuple((band.meaning or band.name) + (band.radar or "") for band in bands)


def pooled_sample(
    scenes: ScenePool,
    opener: Opener,
    measure: Measure,
    size: int,
    seed: int,
    recipe: Recipe | None = None,
) -> tuple[Samples, np.ndarray | None]:
    """A sample that is fair to all scenes. If it is of a `recipe`'s features, scenes in other units
    are passed over, and the usual magnitudes of the bands come with it."""
    drawn, usual = _samples(scenes, opener, measure, size, seed, recipe)
    samples = _merged(drawn, size, seed)
    return samples._replace(open=lambda number: scenes[number].open(opener)), usual


def _samples(
    scenes: ScenePool, opener: Opener, measure: Measure, size: int, seed: int, recipe: Recipe | None
) -> tuple[dict[int, Samples], np.ndarray | None]:
    """Samples by scene, each at least its share of `size`, and the usual magnitudes of the bands."""
    chances = _sampling_chances(scenes, seed)
    first_share = min(size, max(32, -(-2 * size // len(chances))))
    samples: dict[int, Samples] = {}
    errors: list[Exception] = []

    def seed_of(number: int) -> int:
        """Each of several scenes has a seed of its own, or all would be sampled at the same spots."""
        name = os.fsencode(scenes[number].relative.as_posix())
        return seed + (zlib.crc32(name) if len(scenes) > 1 else 0)

    def draw(shares: dict[int, int]) -> None:
        requests = {number: (share, seed_of(number)) for number, share in shares.items()}
        for number, answer in scenes.visit("Sampling", opener, partial(_draw, measure), requests):
            if isinstance(answer, Exception):
                errors.append(answer)
            else:
                samples[number] = answer._replace(population=answer.population / chances[number])

    draw(dict.fromkeys(chances, first_share))
    if 2 * len(samples) < len(chances) < len(scenes):
        # Where most scenes are empty, the few that are not cannot be left to chance.
        again = [n for n in range(len(scenes)) if n in samples or n not in chances]
        chances = dict.fromkeys(again, 1.0)
        draw(dict.fromkeys(again, first_share))
    if not samples:
        raise min(errors, key=lambda error: isinstance(error, EmptySceneError))
    if len(scenes) == 1:
        return samples, None

    usual = None
    if recipe:
        magnitudes = {n: magnitudes_of(sample.measured, recipe) for n, sample in samples.items()}
        usual = sorted(magnitudes.values(), key=np.sum)[len(samples) // 2]
        for number, found in magnitudes.items():
            if in_other_units(found, usual, recipe) is not None:
                del samples[number]

    total = sum(sample.population for sample in samples.values())
    due = {n: int(np.ceil(size * sample.population / total)) for n, sample in samples.items()}
    draw({n: due[n] for n, s in samples.items() if len(s.positions) == first_share < due[n]})
    return samples, usual


def _sampling_chances(scenes: ScenePool, seed: int) -> dict[int, float]:
    """The scenes to sample, each with the chance that it had. Of very many, some hundreds will do.

    They are spread evenly along the list, where neighbours tend to follow each other, and a file
    much larger than the rest is always taken.
    """
    if len(scenes) <= _SAMPLED_SCENES:
        return dict.fromkeys(range(len(scenes)), 1.0)
    sizes = np.array([1 + sum(source.size for source in each.sources) for each in scenes])
    chances = np.minimum(1, _SAMPLED_SCENES * np.maximum(sizes, sizes.mean()) / sizes.sum())
    turns = (np.arange(len(scenes)) * _GOLDEN_RATIO + np.random.default_rng(seed).random()) % 1
    return {number: float(chances[number]) for number in np.flatnonzero(turns < chances).tolist()}


def _draw(measure: Measure, scene: Scene, request: tuple[int, int], engine: Engine) -> Samples:
    sample = draw_sample(scene, measure, *request, engine)
    if not sample.measured.size and isinstance(scene, EdgePixels):
        raise EmptySceneError(
            f"{scene.name} has no edge above {scene.threshold:g}; lower --edge-threshold."
        )
    if not sample.measured.size:
        raise no_valid_pixels(scene)
    return sample


def _merged(samples: dict[int, Samples], size: int, seed: int) -> Samples:
    """`size` pixels of all the scenes. `samples` is emptied to save memory."""
    sizes = [len(sample.positions) for sample in samples.values()]
    numbers = np.repeat(list(samples), sizes)
    positions = np.concatenate([sample.positions for sample in samples.values()])
    grids = {number: sample.grids[0] for number, sample in samples.items()}
    population = sum(sample.population for sample in samples.values())
    if len(samples) == 1:
        return Samples(samples.popitem()[1].measured, population, numbers, positions, grids)
    # Each pixel queues by its rank over its scene's valid area, so any prefix is fair to all scenes.
    rng = np.random.default_rng(seed)
    turns = [
        (np.arange(count) + rng.random(count)) / sample.population
        for count, sample in zip(sizes, samples.values(), strict=True)
    ]
    order = np.concatenate(turns).argsort(kind="stable")[:size]
    measured = np.hstack([samples.pop(n).measured for n in list(samples)]).take(order, axis=1)
    return Samples(measured, population, numbers[order], positions[order], grids)


def _training(
    scenes: ScenePool,
    opener: Opener,
    recipe: Recipe,
    options: FitOptions,
    usual: np.ndarray | None,
) -> TrainingSet:
    pool, errors = TrainingPool(recipe, options.sampling.seed), []
    work = partial(_labels_in, recipe, options)
    for _, answer in scenes.visit("Labels", opener, work, {n: n for n in range(len(scenes))}):
        if isinstance(answer, Exception):
            errors.append(answer)
        elif usual is None:
            return answer
        elif in_other_units(magnitudes_of(answer.measured, recipe), usual, recipe) is None:
            pool.add(answer)
    if not pool:
        errors.append(LabelsMissError("No label of --training falls on a good input."))
        raise min(errors, key=lambda error: not isinstance(error, LabelsMissError))
    return pool.merged()


def _labels_in(
    recipe: Recipe, options: FitOptions, scene: Scene, number: int, engine: Engine
) -> TrainingSet:
    settings = options.labels
    with ExitStack() as stack:
        try:
            labels = open_labels(scene, settings, "training", options.method.sets_labels_aside)
            stack.enter_context(closing(labels))
            pixels, losses = collect(labels, scene, options.sampling.seed, engine)
        except LabelsMissError:
            raise
        except InputError as error:
            raise LabelsError.of(error.note) from None
        if options.method.uses_groups or settings.holdout:
            pixels = with_patches(pixels, labels, scene.grid.width)
        return gather_training(labels, (pixels, losses), scene, number, recipe, engine)
