"""STAC Items as inputs: one Item or a search, in a file or at a URL."""

import json
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import msgspec
from msgspec.structs import replace

from rsclust.core.errors import (
    AreaMissError,
    BrokenFileError,
    InputError,
    MissingInputError,
    Note,
    RemoteError,
    UnsuitableError,
    warning,
)
from rsclust.core.grid import Grid
from rsclust.core.limits import MAX_TABLE_BYTES, MIB
from rsclust.core.urls import absolute, address, is_remote
from rsclust.core.wording import some_of, without_secrets
from rsclust.formats.remote.access import Json, from_extra, resolve
from rsclust.formats.remote.fetch import small_text
from rsclust.formats.vector.digests import fingerprint
from rsclust.readers.product import ProductSource
from rsclust.readers.rasters import RasterSource
from rsclust.readers.source import InputPath, Item, ReaderOptions, Source, Unreadable
from rsclust.readers.stac.pages import pages_of
from rsclust.readers.stac.plain import describe_plain
from rsclust.readers.stac.product import crs_of, describe_item, is_product, sensor_of, time_of
from rsclust.settings.reading import Area

_SUFFIXES = (".json", ".geojson")
# An empty search has no version, and a model has a list of "features" too.
_MARKS = re.compile(rb'(?s)"stac_version"|^(?=.{0,4096}"FeatureCollection").*"features":\s*\[\s*\]')
_API_PATH = re.compile(r"/(search|items(/[^/]+)?)/?$")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


class NoItems(Unreadable, frozen=True):
    """A search that found nothing, which in a batch is like an empty folder."""


class StacItem(ProductSource, frozen=True):
    """`key` is the Item's id and `content` its compressed JSON. That is judged only when it is opened,
    so in a batch a bad Item costs only its own tile. Relative hrefs count from `base`.

    Its `place` is its id in the folder of the document, so a new search leaves it where it was.
    """

    content: bytes = b""
    base: str = ""
    notes: tuple[Note, ...] = ()

    title = "a STAC Item"
    options = (*ProductSource.options, "offset")

    @classmethod
    def find(cls, entries: Sequence[InputPath], batch: bool) -> list[Source]:
        found: list[Source] = []
        for entry in entries:
            try:
                if may_be_stac(entry) and (document := _document(entry)):
                    found += _sources(entry, document)
            except InputError as error:
                if entry.named and batch:  # It stands for any number of tiles.
                    raise
                found.append(Unreadable(entry.address, (entry.path,), error.note))
        return _with_temperatures(found)

    @property
    def item(self) -> Json:
        item: Json = msgspec.json.decode(zlib.decompress(self.content))
        return item

    @property
    def day(self) -> date | None:
        with suppress(*_MALFORMED):
            return time_of(self.item).date()
        return None

    def header(self) -> tuple[Grid, bool]:
        """Its files are opened only if the Item does not say where they lie."""
        with suppress(*_MALFORMED):
            crs = crs_of(item := self.item)
            for own in (item["properties"] | asset for asset in item["assets"].values()):
                if crs and (shape := own.get("proj:shape")) and "proj:transform" in own:
                    return Grid(shape[0], shape[1], tuple(own["proj:transform"][:6]), crs), False
        return super().header()[0], False

    @property
    def is_remote(self) -> bool:
        return True

    def described(self, item: Json, options: ReaderOptions) -> Item:
        return describe_item(item, self.base, options)

    def describe(self, options: ReaderOptions) -> list[Item]:
        pystac = from_extra("pystac", self.paths[0])
        try:
            product = self.described(_migrated(pystac, self.item), options)
        except (*_MALFORMED, pystac.STACError, pystac.STACTypeError) as error:
            raise BrokenFileError(
                f"{self.key} in {address(self.paths[0])} is not a valid STAC Item "
                f"({without_secrets(repr(error))[:120]}); save the search again."
            ) from None
        files, notes = [*self.paths, *product.files], [*product.notes, *self.notes]
        return [product._replace(files=files, notes=notes)]

    def local_assets(self) -> Iterator[str]:
        for href in _hrefs(self.item):
            with suppress(InputError):
                if not is_remote(path := resolve(href, self.base)):
                    yield os.path.realpath(path)

    def fingerprint(self, salt: str = "", more: Sequence[str] = ()) -> str:
        """It follows the Item, not the document. Links and signatures differ with each search."""
        own = {key: value for key, value in self.item.items() if key != "links"}
        lines = json.dumps(own, sort_keys=True, indent=0).splitlines()
        text = "".join(without_secrets(line.replace(" ", "%20")) for line in lines)
        return fingerprint(more, f"{salt} {text}")

    @property
    def size(self) -> int:
        return sum(map(os.path.getsize, filter(os.path.isfile, self.local_assets())))


class PlainItem(StacItem, frozen=True):
    title = "a STAC Item of plain rasters"
    options = (*{*RasterSource.options} - {"dates", "matrix", "looks"},)

    def described(self, item: Json, options: ReaderOptions) -> Item:
        return describe_plain(item, self.base, options)


def _with_temperatures(sources: Sequence[Source]) -> list[Source]:
    """USGS gives a scene's reflectance and its temperature as two Items, which are joined."""
    items = {source.key: source for source in sources if type(source) is StacItem}
    pairs = {k: items[t] for k in items if k.endswith("_SR") and (t := f"{k[:-2]}ST") in items}
    joined, spare = [], {id(source) for source in pairs.values()}
    for source in (source for source in sources if id(source) not in spare):
        if isinstance(source, StacItem) and (other := pairs.get(source.key)):
            with suppress(*_MALFORMED):
                more = other.item["assets"].items()
                assets = {key: a | {"href": resolve(a["href"], other.base)} for key, a in more}
                item = {**source.item, "assets": assets | source.item["assets"]}
                source = replace(source, content=_packed(item), paths=(*source.paths, *other.paths))
        joined.append(source)
    return joined


def _packed(item: Json) -> bytes:
    return zlib.compress(msgspec.json.encode(item), 1)


def may_be_stac(entry: InputPath) -> bool:
    """Labels and models are JSON too, so the start of a file decides. No URL is fetched."""
    name = entry.address.lower()
    if entry.is_remote:
        return name.endswith(_SUFFIXES) or bool(_API_PATH.search(name))
    if name.endswith(_SUFFIXES) and os.path.isfile(entry.path):
        with suppress(OSError), open(entry.path, "rb") as file:
            return bool(re.search(_MARKS, file.read(MIB)))
    return False


def _document(entry: InputPath) -> Json | None:
    text = small_text(entry.path, MAX_TABLE_BYTES)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        if '"stac_version"' not in text:
            return None
        raise BrokenFileError(f"{entry.address} is truncated or damaged; save it again.") from None
    if not isinstance(document, dict):
        return None
    features = document.get("features")
    parts = [document, *features] if isinstance(features, list) else [document]
    is_stac = any(isinstance(part, dict) and "stac_version" in part for part in parts)
    is_empty = features == [] and document.get("type") == "FeatureCollection"
    return document if is_stac or is_empty else None


def _sources(entry: InputPath, document: Json) -> list[Source]:
    name, alone = entry.address, "features" not in document
    if alone and document.get("type") != "Feature":
        if not entry.named:
            return []
        raise UnsuitableError(
            f"{name} is a STAC catalogue or collection; search it with stac-client, and give the "
            "Items that it saves."
        )
    if alone:
        is_spare = not entry.named and _is_sidecar(document, absolute(entry.path))
        return [] if is_spare else [*_as_sources([document], entry, alone)]
    if not document["features"]:
        lack = MissingInputError(f"{name} holds no STAC Item; widen the search.")
        return [NoItems(name, (entry.path,), lack.note)]
    found: dict[str, StacItem] = {}
    try:
        for page in pages_of(document, entry.path.removeprefix("/vsicurl/")):
            for source in _as_sources(page["features"], entry, alone):
                found.setdefault(source.key, source)
    except RemoteError as error:
        if entry.is_remote:
            raise
        # The links of a saved search expire, while its Items stay good.
        doubt = warning(
            f"{name} may be only the start of a longer search, since {error}", "search-incomplete"
        )
        return [replace(source, notes=(doubt,)) for source in found.values()]
    return [*found.values()]


def _as_sources(items: Any, entry: InputPath, alone: bool) -> Iterator[StacItem]:
    if not isinstance(items, list) or not all(isinstance(i, dict) and i.get("id") for i in items):
        raise BrokenFileError(
            f"{entry.address} holds something that is no STAC Item; save the search again."
        )
    from_extra("pystac", path := absolute(entry.path))
    for item in items:
        # A search copies Items from their homes, from which their relative hrefs still count.
        home, kind = "" if alone else _link(item, "self"), StacItem
        base = home if is_remote(home) else path.removeprefix("/vsicurl/")
        with suppress(*_MALFORMED):
            kind = StacItem if is_product(item) else PlainItem
        # An id is free text, and here it names a file.
        name = re.sub(r"^\.|[^\w.+-]", "_", key := str(item["id"]))
        place = os.path.join(os.path.dirname(address(path)), name)
        yield kind(place, (entry.path,), key, (), content=_packed(item), base=base)


def _link(document: Json, relation: str) -> str:
    with suppress(*_MALFORMED):
        return next((str(k["href"]) for k in document["links"] if k["rel"] == relation), "")
    return ""


def _hrefs(item: Json) -> list[str]:
    with suppress(*_MALFORMED):
        return [str(asset["href"]) for asset in item["assets"].values()]
    return []


def _is_sidecar(item: Json, path: str) -> bool:
    """Whether an Item in a searched folder only describes the files beside it, as those that come
    with downloads do. Reading it would fetch them again."""
    with suppress(*_MALFORMED):
        if sensor_of(item) is None:
            return True
    names = (os.path.basename(address(href)) for href in _hrefs(item) if is_remote(href))
    rasters = (name for name in names if name.lower().endswith((".tif", ".tiff", ".jp2")))
    return any(os.path.isfile(os.path.join(os.path.dirname(path), name)) for name in rasters)


def _migrated(pystac: Any, item: Json) -> Json:
    """The Item in today's version of STAC. Without links, pystac has nothing to fetch."""
    properties = dict(item["properties"])
    properties["datetime"] = properties.get("datetime") or properties["start_datetime"]
    parsed = pystac.Item.from_dict({**item, "properties": properties, "links": []}, migrate=True)
    migrated: Json = parsed.to_dict(include_self_link=False, transform_hrefs=False)
    return migrated


def within_area(sources: Sequence[Source], area: Area) -> tuple[list[Source], list[Note]]:
    """The sources without the Items whose footprints miss the area, and a note that says so."""
    items = [source for source in sources if isinstance(source, StacItem)]
    if not items or area.aoi is None:
        return list(sources), []
    from rsclust.readers.stac.area import missing_area

    misses = missing_area([source.item for source in items], area)
    if not (missed := [source for source, miss in zip(items, misses, strict=True) if miss]):
        return list(sources), []
    names = some_of([source.key for source in missed], 3)
    if len(missed) == len(items):
        raise AreaMissError(
            f"--aoi misses the footprint of {names}; check its coordinates, or set --aoi-crs."
        )
    gone = {*map(id, missed)}
    kept = [source for source in sources if id(source) not in gone]
    return kept, [
        Note(f"--aoi misses the footprint of {names}, so nothing was read of that.", "outside-area")
    ]


def redundant(sources: Sequence[Source]) -> set[str]:
    """The places of those that are no tiles: empty searches, and files that an Item stands for."""
    assets = {path for s in sources if isinstance(s, StacItem) for path in s.local_assets()}

    def is_asset(source: Source) -> bool:
        members = source.members if isinstance(source, ProductSource) else ()
        files = (*source.paths, *(member.container for member in members))
        listed = not assets.isdisjoint(map(os.path.realpath, files))
        return listed and not isinstance(source, StacItem)

    return {s.place for s in sources if isinstance(s, NoItems) or (assets and is_asset(s))}
