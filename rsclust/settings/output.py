"""Settings of what is written, and of how the work is run."""

from typing import Annotated

from msgspec import Meta

from rsclust.core.errors import InputError
from rsclust.settings.fields import Holds, Settings, option, target

Overwrite = Annotated[bool, option("Replace existing outputs that rsclust wrote.", basic=True)]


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
