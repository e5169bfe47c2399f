"""`recode`: merging, naming and colouring classes from a table."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rsclust.core.errors import InputError, warning
from rsclust.core.legend import MAX_CODE, Legend, unchanged_codes, unchanged_tag
from rsclust.core.text_files import parse_whole
from rsclust.core.urls import address, is_remote
from rsclust.core.wording import first_few
from rsclust.formats.raster.class_names import CLUSTERS_TAG, MODEL_TAG, SMOOTHED_TAG
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.digests import digest
from rsclust.formats.vector.tables import Table, is_csv, read_table
from rsclust.model.file import encode_model, load_model, model_id
from rsclust.model.model import Model
from rsclust.model.recoding import Entry, recoded, recoded_model
from rsclust.operations.editing import NODATA_WORDS, Edit, Editor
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
# Headings in order of preference. A cell of a later one serves where the earlier ones are empty.
_OLD_OR_NEW = ("code", "value", "class")
_CODE = ("oldcode", "old", "from", "cluster", "oldvalue", "oldclass", *_OLD_OR_NEW, "id")
_NEW_CODE = ("newcode", "new", "to", "newvalue", "newclass", *_OLD_OR_NEW)
_NAME = ("newname", "name", "classname", "label")
_COLOUR = ("newcolour", "newcolor", "colour", "color")


def recode(maps: Inputs, job: Job) -> Any:
    return run(Recode(job), maps)


class Recode(Edit):
    """Where the maps' own model is at hand, the recoded one goes beside the new maps."""

    name = "recode"
    records = (*Edit.records, MODEL)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._path = address(job[Recoding].table)
        self._entries, self._models, self._colours = _read_rows(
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
                raise InputError(
                    f"{path} was made for another model than {first.name}, whose codes mean "
                    "other things; fill in the table that was written beside this map."
                )
            entries = own
        if obstacle := self._recode_model(first, found, *recoded(legend, entries, path)):
            self.notes.append(f"No model for `apply` was written, since {obstacle}.")
        if unlisted := sorted(set(legend.codes) - {entry.code for entry in entries}):
            codes = first_few(unlisted, 20)
            self.notes.append(f"{path} does not list code {codes}; those pixels keep their code.")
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
            self.notes.append(
                f"{raster.name} was smoothed, and the recoded model does not smooth; for such a "
                "map, run `rsclust smooth` after `apply`."
            )
        return None

    def models(self, records: Records, state: FolderState) -> Files:
        if self._model:
            if (target := records.path(MODEL)).exists() and target.samefile(self._source):
                raise InputError(f"{target} is an input of this run; choose another output path.")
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
            raster.notes.append(warning(doubt))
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
            raster.notes.append(
                f"{path} drops the unchanged ground or merges some with change, "
                "so `sample` and `assess` will treat the result as a plain class map."
            )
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


def _read_rows(path: str, encoding: str) -> tuple[list[Entry], set[str], dict[int, str]]:
    """The rows, the ids of the models that the table says it was made for, and their colours."""

    def is_header(keys: Collection[str]) -> bool:
        known = set(keys) & {*_CODE, *_NEW_CODE, *_NAME, *_COLOUR}
        return len(known) > 1 and not known.isdisjoint(_CODE)

    wanted = "code and any of new_code, new_name and new_colour"
    table = read_table(path, encoding, is_header, wanted)
    if encoding != "utf-8" and not is_csv(path):
        raise InputError("--encoding is for CSV tables, not workbooks; leave it out.")
    code_key = next(key for key in _CODE if key in table.columns)
    entries = [_entry(path, table, row, code_key) for row in range(len(table.lines))]
    if not entries:
        raise InputError(f"{path} has no rows below its header; list the classes to change.")
    models = {cell.casefold().removeprefix("model-") for cell in table.columns.get("model", [])}
    colours = zip((entry.code for entry in entries), table.columns.get("colour", []), strict=False)
    return entries, models - {""}, dict(colours)


def _entry(path: str, table: Table, row: int, code_key: str) -> Entry:
    def cells(keys: Collection[str]) -> list[str]:
        found = (
            table.columns[key][row] for key in keys if key in table.columns and key != code_key
        )
        return [cell for cell in found if cell]

    def fault(cell: str, expected: str) -> InputError:
        return InputError(f"Line {table.lines[row]} of {path} has {cell!r}; give {expected} there.")

    def as_code(cell: str) -> int:
        code = parse_whole(cell)
        if code is None or not 0 <= code <= MAX_CODE:
            raise fault(cell, f"a class code from 0 to {MAX_CODE}")
        return code

    code, targets = as_code(table.columns[code_key][row]), cells(_NEW_CODE)
    # A column such as "class" may hold either a code or a name.
    worded = [
        cell for cell in cells(("new", "to", "newclass", "class")) if parse_whole(cell) is None
    ]
    names = [*cells(_NAME[:1]), *worded, *cells(_NAME[1:])]
    targets = [cell for cell in targets if cell not in worded]
    drops = any(cell.casefold() in NODATA_WORDS for cell in (*targets[:1], *names[:1]))
    new_code = as_code(targets[0]) if targets and not drops else None
    colour = next(iter(cells(_COLOUR)), None)
    if colour and not (parsed := _as_colour(colour)):
        raise fault(colour, "a colour such as #228b22 or forestgreen")
    name = names[0] if names else None
    return Entry(table.lines[row], code, new_code, name, parsed if colour else None, drops)


def _as_colour(text: str) -> str | None:
    from PIL import ImageColor

    text = re.sub(r"^(\d+)[ ,;]+(\d+)[ ,;]+(\d+)$", r"rgb(\1,\2,\3)", text)
    text = re.sub(r"^([0-9a-fA-F]{6})$", r"#\1", text).replace(" ", "")
    try:
        return "#" + bytes(ImageColor.getrgb(text)[:3]).hex()
    except ValueError:
        return None
