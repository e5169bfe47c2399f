"""One model from many scenes: a sample weighted by valid area, and labels from wherever they lie."""

import os
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rsclust.core.errors import EmptySceneError, InputError, LabelsMissError
from rsclust.io.discovery import Source
from rsclust.io.scene import Scene
from rsclust.model.recipe import Recipe
from rsclust.model.suitability import in_other_units
from rsclust.pipeline.batch.jobs import TileJobs
from rsclust.pipeline.blocks import Engine
from rsclust.pipeline.fitting import (
    FitOptions,
    Fitted,
    fit_model,
    make_recipe,
    open_for,
    open_to_fit,
    sample_sizes,
    training_of,
)
from rsclust.pipeline.places import Places
from rsclust.pipeline.sampling import Sample, draw_sample
from rsclust.pipeline.training import TrainingPool, TrainingSet

_VOTING_SCENES = 15
# A cover that fills 1% of the scenes is then met about four times.
_SAMPLED_SCENES = 400
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class _Request(NamedTuple):
    source: Source
    size: int
    with_labels: bool


class _Answer(NamedTuple):
    sample: Sample | None
    training: TrainingSet | None = None
    problem: str = ""


def fit_batch(sources: Sequence[Source], options: FitOptions, jobs: TileJobs) -> Fitted:
    """Bad scenes are passed over here, and fail by name when their turn comes."""
    recipe = _common_recipe(sources, options)
    size = sample_sizes(recipe, options)[0]
    ask = partial(_draw, recipe, options)
    chances = _sampling_chances(sources, options.sampling.seed)
    first_share = min(size, max(32, -(-2 * size // len(chances))))
    samples: dict[int, Sample] = {}
    pool, problem = TrainingPool(recipe, options.sampling.seed), ""

    def visit(numbers: Sequence[int], with_labels: bool) -> None:
        nonlocal problem
        requests = [
            _Request(sources[n], first_share * (n in chances), with_labels) for n in numbers
        ]
        for number, answer in zip(numbers, jobs.map("Sampling", ask, requests), strict=True):
            if (sample := answer.sample) and sample.measured.size:
                samples[number] = sample._replace(population=sample.population / chances[number])
            if answer.training:
                pool.add(answer.training, number)
            problem = problem or answer.problem

    visit(range(len(sources)) if options.labels.training else list(chances), True)
    if 2 * len(samples) < len(chances) < len(sources):
        # Where most scenes are empty, the few that are not cannot be left to chance.
        rest, chances = (
            [n for n in range(len(sources)) if n not in chances],
            dict.fromkeys(range(len(sources)), 1.0),
        )
        visit([*samples, *rest], False)
    if not samples:
        raise EmptySceneError(
            problem or "No input has a valid pixel; check --bands, --nodata and the masks."
        )
    if options.labels.training and not pool:
        raise InputError(problem or f"No label of {options.labels.training} falls on any input.")
    samples = _in_common_units(samples, recipe)

    total = sum(sample.population for sample in samples.values())
    due = {
        number: int(np.ceil(size * sample.population / total)) for number, sample in samples.items()
    }
    short = [n for n, sample in samples.items() if len(sample.positions) == first_share < due[n]]
    requests = [_Request(sources[number], due[number], False) for number in short]
    for number, answer in zip(short, jobs.map("Sampling", ask, requests), strict=True):
        if answer.sample:
            samples[number] = answer.sample._replace(population=samples[number].population)

    # Each pixel queues by its rank over its scene's valid area, so any prefix is fair to all scenes.
    rng = np.random.default_rng(options.sampling.seed)
    turns = [
        (np.arange(len(s.positions)) + rng.random(len(s.positions))) / s.population
        for s in samples.values()
    ]
    order = np.concatenate(turns).argsort(kind="stable")[:size]
    numbers = np.repeat(list(samples), [len(turn) for turn in turns])[order]
    positions = np.concatenate([sample.positions for sample in samples.values()])[order]
    measured = np.hstack([samples.pop(number).measured for number in list(samples)]).take(
        order, axis=1
    )

    def open_scene(number: int) -> Scene:
        return open_for(recipe, sources[number].inputs, options.reading)

    training = pool.merged(open_scene) if pool else None
    return fit_model(
        recipe, measured, Places(numbers, positions, open_scene), training, options, jobs.engine
    )


def _sampling_chances(sources: Sequence[Source], seed: int) -> dict[int, float]:
    """The scenes to sample, each with the chance that it had. Of very many, some hundreds will do.

    They are spread evenly along the list, where neighbours tend to follow each other, and a file
    much larger than the rest is always taken.
    """
    if len(sources) <= _SAMPLED_SCENES:
        return dict.fromkeys(range(len(sources)), 1.0)
    sizes = (
        np.array([sum(os.path.getsize(p) for p in s.inputs if os.path.isfile(p)) for s in sources])
        + 1
    )
    chances = np.minimum(1, _SAMPLED_SCENES * np.maximum(sizes, sizes.mean()) / sizes.sum())
    turns = (np.arange(len(sources)) * _GOLDEN_RATIO + np.random.default_rng(seed).random()) % 1
    return {number: float(chances[number]) for number in np.flatnonzero(turns < chances).tolist()}


def _common_recipe(sources: Sequence[Source], options: FitOptions) -> Recipe:
    """The recipe of the most usual kind of scene, so that one odd tile cannot set the bands."""
    recipes: list[Recipe] = []
    errors = []
    for number in np.random.default_rng(0).permutation(len(sources)):
        try:
            with open_to_fit(sources[number].inputs, options) as scene:
                recipes.append(make_recipe(scene, options))
        except InputError as error:
            errors.append(error)
        if len(recipes) == _VOTING_SCENES:
            break
    if not recipes:
        raise errors[0]
    kinds = [tuple(band.meaning or band.name for band in recipe.bands) for recipe in recipes]
    votes = Counter(kinds)
    return recipes[kinds.index(max(votes, key=lambda kind: (votes[kind], len(kind), kind)))]


def _draw(recipe: Recipe, options: FitOptions, request: _Request, engine: Engine) -> _Answer:
    source = request.source
    # Each scene has a seed of its own, or all would be sampled at the same spots.
    seed = options.sampling.seed + zlib.crc32(source.relative.as_posix().encode(errors="replace"))
    try:
        scene = open_for(recipe, source.inputs, options.reading)
    except InputError as error:
        return _Answer(None, problem="" if isinstance(error, EmptySceneError) else str(error))
    with scene:
        try:
            sample = (
                draw_sample(scene, recipe, request.size, seed, engine) if request.size else None
            )
        except InputError as error:
            return _Answer(None, problem=str(error))
        if not (request.with_labels and options.labels.training):
            return _Answer(sample)
        try:
            training = training_of(scene, recipe, options, engine)
        except LabelsMissError as error:
            return _Answer(sample, problem=str(error))
        except InputError as error:
            if not str(error).startswith(scene.name):  # The labels are at fault, not this scene.
                raise
            return _Answer(sample, problem=str(error))
    assert training
    return _Answer(sample, training._replace(places=training.places._replace(open=_closed)))


def _closed(number: int) -> Scene:
    raise RuntimeError("the scene was open in another job")


def _in_common_units(samples: dict[int, Sample], recipe: Recipe) -> dict[int, Sample]:
    """The samples without those of scenes that are plainly in other units than most."""
    sizes = np.array(
        [np.abs(s.measured[: len(recipe.spectrum)]).mean(axis=1) for s in samples.values()]
    )
    usual = sizes[sizes.sum(axis=1).argsort()[len(sizes) // 2]]
    pairs = zip(samples.items(), sizes, strict=True)
    return dict(item for item, found in pairs if in_other_units(found, usual, recipe) is None)
