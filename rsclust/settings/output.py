"""Settings of what is written, and of how the work is run."""

from typing import Annotated, Literal

from msgspec import Meta

from rsclust.core.errors import OptionError
from rsclust.settings.fields import Holds, Settings, Share, option, switch, target

OVERWRITE = switch("Replace existing outputs that rsclust wrote.", basic=True)


class Output(Settings):
    """Where a raster is written: to one file, or as a batch into a folder."""

    output: str | None = target("The GeoTIFF to write.", "-o", basic=True, holds=Holds.RASTER)
    overwrite: bool = OVERWRITE
    cog: bool = switch("Write cloud-optimised GeoTIFFs, with overviews.")
    out_dir: str | None = target(
        "Instead of -o: write a map for each scene, or each tile of a cube, into this folder.",
        metavar="DIR",
        holds=Holds.FOLDER,
    )
    resume: bool = switch("Keep the model in --out-dir, and do only new and changed tiles.")
    overlap: Literal["first", "newest"] | None = option(
        "Which map shows and counts where a batch's overlap: the first by name, or the newest "
        "that is clear.  [default: first, or as the folder has it]"
    )
    scheduler: str | None = option("Spread the work over this Dask cluster.", metavar="ADDRESS")

    def check(self) -> None:
        if self.output and self.out_dir:
            raise OptionError(
                "-o writes one map and --out-dir one for each scene; keep one of them."
            )
        if self.resume and not self.out_dir:
            raise OptionError("--resume is for batches; add --out-dir DIR.")
        if self.overlap and not self.out_dir:
            raise OptionError("--overlap is for batches; add --out-dir DIR.")
        if self.resume and self.overwrite:
            raise OptionError(
                "--resume keeps the folder's work and --overwrite replaces it; keep one."
            )


class Comparing(Settings):
    """Where `compare` writes its page and maps."""

    output: str | None = target(
        "The page to write.  [default: compare.html]", "-o", basic=True, holds=Holds.PAGE
    )
    out_dir: str | None = target(
        "Keep each method's map, and the page, in this folder.", metavar="DIR", holds=Holds.FOLDER
    )
    overwrite: bool = OVERWRITE


class Layers(Settings):
    """Further rasters to make beside the map."""

    membership: str | None = target("Also write one membership band a class.", holds=Holds.RASTER)
    confidence: str | None = target(
        "Also write the winning membership's lead over the next.", holds=Holds.RASTER
    )


class Abstaining(Settings):
    """When a doubtful pixel is left unclassified."""

    min_confidence: Share | None = option(
        "Give pixels of less confidence than this the class unclassified.", metavar="X"
    )


class Suggesting(Settings):
    """Whether to suggest places to label next."""

    suggest: Annotated[int, Meta(ge=1, le=1000)] | None = option(
        "Write this many places to label next to MAP.suggested.gpkg.", metavar="N"
    )


class Execution(Settings):
    """How the work is run. It never changes a result."""

    threads: Annotated[int, Meta(ge=1, le=1024)] | None = option(
        "Worker threads.  [default: the cores this process may use]"
    )
    block_size: Annotated[int, Meta(ge=16, le=8192)] | None = option(
        "Side of the blocks read at a time; it never changes a result.  [default: auto]"
    )
