"""`recode`: merging, naming and colouring classes from a table."""

import numpy as np

from rsclust.core.change import unchanged_codes, unchanged_tag
from rsclust.core.errors import Caution, InputError
from rsclust.core.legend import Legend
from rsclust.core.urls import address
from rsclust.core.wording import first_few
from rsclust.io.raster.class_map import CLUSTERS_TAG, MODEL_TAG, ClassRaster
from rsclust.io.scene import Scene
from rsclust.io.vector.recode_table import read_recode_table
from rsclust.io.write.geotiff import Layout
from rsclust.model.recoding import recoded
from rsclust.pipeline.editing import Edit
from rsclust.pipeline.run.operation import Work
from rsclust.pipeline.run.scenes import Scenes
from rsclust.settings.job import Job
from rsclust.settings.shared import Recoding


class Recode(Edit):
    name = "recode"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._path = address(job[Recoding].table)
        self.change = self._entries, self._models = read_recode_table(
            job[Recoding].table, job[Recoding].encoding
        )

    def prepare(self, scenes: Scenes) -> None:
        super().prepare(scenes)
        if unlisted := sorted(set(self.legend.codes) - {entry.code for entry in self._entries}):
            codes = first_few(unlisted, 20)
            self.notes.append(
                f"{self._path} does not list code {codes}; those pixels keep their code."
            )

    def edit(self, raster: ClassRaster, scene: Scene, legend: Legend) -> Work:
        if self._models and self._models != {raster.tags.get(MODEL_TAG)}:
            raise InputError(
                f"{self._path} was made for another model than {raster.name}, whose codes mean "
                "other things; fill in the table that was written beside this map."
            )
        for row in self._entries:
            stays = row.drops or (row.new_code in (None, 0, row.code) and not row.name)
            if row.code in raster.left_out and not stays:
                note = (
                    f"Line {row.line} of {self._path} was not applied, since {row.code} is nodata in "
                    f"{raster.name}; --nodata none makes it a class."
                )
                raster.notes += [] if note in raster.notes else [Caution(note)]
        new, targets = recoded(legend, self._entries, self._path)
        table = np.full(np.iinfo(raster.dtype).max + 1, new.nodata, new.dtype)
        kept = {code: target for code, target in targets.items() if target is not None}
        kept = {code: target for code, target in kept.items() if code < len(table)}
        table[list(kept)] = list(kept.values())
        tags = {k: text for k, text in raster.tags.items() if k not in (MODEL_TAG, CLUSTERS_TAG)}
        if unchanged := unchanged_codes(tags):
            # It stays a change map unless a class now holds both kinds of ground.
            stable = {target for code, target in kept.items() if code in unchanged}
            mixed = any(target in stable for code, target in kept.items() if code not in unchanged)
            tags |= unchanged_tag(() if mixed else stable)
            note = (
                f"{self._path} drops the unchanged ground or merges some with change, "
                "so `sample` and `assess` will treat the result as a plain class map."
            )
            if (mixed or not stable) and note not in raster.notes:
                raster.notes.append(note)
        return Work([Layout.of_map(new, tags)], lambda _, block: [table.take(raster.codes(block))])
