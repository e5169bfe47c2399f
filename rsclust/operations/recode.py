"""`recode`: merging, naming and colouring classes from a table."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rsclust.core.errors import InputError, Note, ProtectedError, TableError, warning
from rsclust.core.legend import Legend, unchanged_codes, unchanged_tag
from rsclust.core.paths import is_same_file
from rsclust.core.urls import address, is_remote
from rsclust.core.wording import first_few
from rsclust.formats.raster.class_names import CLUSTERS_TAG, MODEL_TAG, SMOOTHED_TAG
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.digests import digest
from rsclust.model.class_table import read_recoding
from rsclust.model.file import encode_model, load_model, model_id
from rsclust.model.model import Model
from rsclust.model.recoding import Entry, recoded, recoded_model
from rsclust.operations.editing import Edit, Editor
from rsclust.readers.source import Inputs
from rsclust.run.ledger import FolderState
from rsclust.run.operation import Files, Prepared, Work
from rsclust.run.records import MODEL, REPORT, Records
from rsclust.run.runner import run
from rsclust.scenes.class_map import ClassMap
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Recoding
from rsclust.upgrade.models import released_table

_HEADER_BYTES = 256


def recode(maps: Inputs, job: Job) -> Any:
    return run(Recode(job), maps)


class Recode(Edit):
    """Where the maps' own model is at hand, the recoded one goes beside the new maps."""

    name = "recode"
    records = (*Edit.records, MODEL)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._path = address(job[Recoding].table)
        self._entries, self._models, self._colours = read_recoding(
            job[Recoding].table, job[Recoding].encoding
        )
        self.change = self._entries, self._models
        self._begun_without_model = False
        self._model: Model | None = None
        self._source = ""

    def resume(self, records: Records, state: FolderState) -> None:
        self._begun_without_model = REPORT in state.files and not records.path(MODEL).exists()

    def prepare(self, pool: ScenePool) -> Prepared:
        prepared = super().prepare(pool)
        options = digest((prepared.options, self._model_tag))
        return prepared._replace(options=options) if self._model else prepared

    def editor(self, first: ClassMap, legend: Legend, fills: list[float]) -> Editor:
        entries, path = self._entries, self._path
        found = _find_model(first.model, *islice(first.files(), 1), path) if first.model else None
        if self._models and self._models != {first.model}:
            if not (
                found and (own := released_table(entries, self._models, self._colours, found[0]))
            ):
                raise TableError(
                    f"{path} was made for another model than {first.name}, whose codes mean "
                    "other things; fill in the table that was written beside this map."
                )
            entries = own
        if obstacle := self._recode_model(first, found, *recoded(legend, entries, path)):
            said = f"No model for `apply` was written, since {obstacle}."
            self.notes.append(Note(said, "model-not-recoded"))
        if unlisted := sorted(set(legend.codes) - {entry.code for entry in entries}):
            codes = first_few(unlisted, 20)
            said = f"{path} does not list code {codes}; those pixels keep their code."
            self.notes.append(Note(said, "codes-unlisted"))
        self._model_tag = {MODEL_TAG: model_id(self._model)} if self._model else {}
        return partial(_recoding, entries, path, self._model_tag)

    def _recode_model(
        self,
        raster: ClassMap,
        found: tuple[Model, str] | None,
        new: Legend,
        targets: dict[int, int | None],
    ) -> str | None:
        """Returns the reason if there can be none."""
        if not (identity := raster.model):
            return f"{raster.name} names no model that made it"
        if self._begun_without_model:
            return "the folder was begun without one; --overwrite adds it"
        if not found:
            return f"the model of {raster.name} (id {identity}) is not beside it or the table"
        model, self._source = found
        given = set(model.legend.codes) - set(raster.left_out)
        if odd := sorted(given ^ targets.keys()):
            return f"only one of {raster.name} and its model has code {first_few(odd)} as a class"
        self._model = recoded_model(model, new, targets)
        if SMOOTHED_TAG in raster.tags:
            said = (
                f"{raster.name} was smoothed, and the recoded model does not smooth; for such a "
                "map, run `rsclust smooth` after `apply`."
            )
            self.notes.append(Note(said, "model-not-recoded"))
        return None

    def models(self, records: Records, state: FolderState) -> Files:
        if self._model:
            if is_same_file(target := records.path(MODEL), self._source):
                raise ProtectedError(
                    f"{target} is an input of this run; choose another output path."
                )
            yield MODEL, encode_model(self._model)


def _recoding(
    entries: Sequence[Entry],
    path: str,
    model_tag: dict[str, str],
    raster: ClassMap,
    scene: Scene,
    legend: Legend,
) -> Work:
    for row in entries:
        stays = row.drops or (row.new_code in (None, 0, row.code) and not row.name)
        if row.code in raster.left_out and not stays:
            doubt = (
                f"Line {row.line} of {path} was not applied, since {row.code} is nodata in "
                f"{raster.name}; --nodata none makes it a class."
            )
            raster.notes.append(warning(doubt, "line-unused"))
    new, targets = recoded(legend, entries, path)
    table = np.full(np.iinfo(raster.dtype).max + 1, new.nodata, new.dtype)
    kept = {code: to for code, to in targets.items() if to is not None and code < len(table)}
    table[list(kept)] = list(kept.values())
    tags = {k: text for k, text in raster.tags.items() if k not in (MODEL_TAG, CLUSTERS_TAG)}
    tags |= model_tag
    if unchanged := unchanged_codes(tags):
        # It stays a change map unless a class now holds both kinds of ground.
        stable = {target for code, target in kept.items() if code in unchanged}
        mixed = any(target in stable for code, target in kept.items() if code not in unchanged)
        tags |= unchanged_tag(() if mixed else stable)
        if mixed or not stable:
            said = (
                f"{path} drops the unchanged ground or merges some with change, "
                "so `sample` and `assess` will treat the result as a plain class map."
            )
            raster.notes.append(Note(said, "change-classes-lost"))
    return Work([OutputLayout.of_map(new, tags)], lambda _, b: ([table.take(raster.codes(b))], {}))


def _find_model(identity: str, *near: str) -> tuple[Model, str] | None:
    """The model with this id and its path: beside one of the files, or in the batch that holds it."""
    for path in (path for file in near if not is_remote(file) for path in _candidates(file)):
        with suppress(OSError, InputError):
            if path.is_file() and _claims(path, identity):
                model = load_model(str(path))
                if model_id(model) == identity:
                    return model, str(path)
    return None


def _candidates(file: str) -> Iterator[Path]:
    path = Path(file).absolute()
    yield path.with_name(f"{path.stem}.{MODEL}")
    yield from (folder / MODEL for folder in path.parents)
    # A smoothed or renamed map has no model under its own name.
    yield from sorted(path.parent.glob(f"*.{MODEL}"))


def _claims(path: Path, identity: str) -> bool:
    """A folder may hold many large models, and the id stands at the top of each."""
    with open(path, "rb") as file:
        return identity.encode() in re.findall(rb'"id": ?"(\w+)"', file.read(_HEADER_BYTES))
