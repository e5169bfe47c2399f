"""Local pages in the Chromium on PATH. No browser is ever downloaded."""

import io
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-gpu", "--disable-quic"]
        browser = driver.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, width=1280, height=900, **options):
    """The page must raise no error or dialog, and ask for nothing but itself."""
    size, address = {"width": width, "height": height}, Path(path).resolve().as_uri()
    page, faults = browser.new_page(viewport=size, offline=True, **options), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda asked: asked.url == address or faults.append(asked.url))
    page.goto(address)
    try:
        yield page
    finally:
        page.close()
    assert not faults


def seen(page, shape):
    """The colours (rows, columns, 3) on screen at the centres of so many cells of the map's frame."""
    file = page.locator(".map .frame").screenshot(style=".panes > :not(figure) { opacity: 0 }")
    shot = np.array(Image.open(io.BytesIO(file)).convert("RGB"))
    rows, columns = (
        ((np.arange(cells) + 0.5) * side / cells).astype(int)
        for cells, side in zip(shape, shot.shape, strict=False)
    )
    return shot[np.ix_(rows, columns)].astype(int)


def layout_faults(page):
    return page.evaluate(Path(__file__).with_name("layout_faults.js").read_text("utf-8"))
