"""The further pages of a STAC search, which pystac-client fetches."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from rsclust.core.errors import LimitError, RemoteError
from rsclust.core.limits import MAX_BATCH_INPUTS
from rsclust.core.urls import address
from rsclust.formats.raster.gdal import user_option
from rsclust.formats.remote.access import Json, from_extra
from rsclust.formats.remote.fetch import failure

_TIMEOUT_SECONDS = 60


def pages_of(page: Json, origin: str) -> Iterator[Json]:
    """The page that lies at `origin`, and those that follow it."""
    count, followed = 0, set[str]()
    matched = page.get("numberMatched") or (page.get("context") or {}).get("matched")
    matched = matched if isinstance(matched, int) else None
    while page.get("features"):
        count += len(page["features"])
        if max(count, matched or 0) > MAX_BATCH_INPUTS:
            raise LimitError(f"{address(origin)} finds over {MAX_BATCH_INPUTS:,} Items; narrow it.")
        yield page
        link = _next_link(page)
        # Some servers add a link to every page, and the last then leads to an empty one.
        if not link or (matched and count >= matched) or repr(link) in followed:
            return
        followed.add(repr(link))
        page = _fetched({**link, "href": urljoin(origin, link["href"])}, origin)


def _next_link(page: Json) -> Json | None:
    with suppress(AttributeError, LookupError, TypeError):
        return next((k for k in page["links"] if k["rel"] == "next" and k["href"].strip()), None)
    return None


def _fetched(link: Json, origin: str) -> Json:
    if not re.match(r"(?i)https?://", url := link["href"]) or link.get("merge"):
        raise RemoteError(
            f"{address(origin)} does not say how to ask for its next page; save all pages with "
            "stac-client search."
        )
    client, pystac = (from_extra(name, origin) for name in ("pystac_client", "pystac"))
    from urllib3 import Retry

    retry = Retry(
        5, backoff_factor=0.2, status_forcelist=[429, 502, 503, 504], allowed_methods=None
    )
    headers = _user_headers() if urlsplit(url).netloc == urlsplit(origin).netloc else {}
    reader = client.stac_api_io.StacApiIO(headers, timeout=_TIMEOUT_SECONDS, max_retries=retry)
    try:
        with reader.session:
            page = reader.read_json(pystac.Link.from_dict(link))
    except (client.exceptions.APIError, ValueError) as error:
        status = getattr(error, "status_code", None)
        raise failure(url, f"HTTP error code {status}" if status else "no page of Items") from None
    if not (isinstance(page, dict) and isinstance(page.get("features"), list)):
        raise failure(url, "no page of Items")
    return page


def _user_headers() -> dict[str, str]:
    """Those that GDAL sent for the first page."""
    pairs = re.findall(r"([\w-]+): *([^,\r\n]+)", user_option("GDAL_HTTP_HEADERS") or "")
    return dict(pairs)
