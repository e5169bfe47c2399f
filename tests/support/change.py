"""Class maps of two dates."""

from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

from support.rasters import landscape, write

NAMES = {1: "forest", 2: "cropland", 3: "water"}


def two_dates(shape, changed=0.1):
    """Codes before and after, each with a strip of nodata."""
    rng, before = np.random.default_rng(1), landscape(shape, classes=3).truth
    after = np.where(rng.random(shape) < changed, rng.integers(1, 4, shape, "uint8"), before)
    before[:4, :50] = after[:6, 30:] = 0
    return before, after


def named_map(path, codes, names=NAMES, **profile):
    """A map as other software writes one, with its names in a sidecar."""
    write(path, codes, nodata=0, **profile)
    listed = (escape(names.get(code, "")) for code in range(max(names) + 1))
    categories = "".join(f"<Category>{name}</Category>" for name in listed)
    band = f'<PAMRasterBand band="1"><CategoryNames>{categories}</CategoryNames></PAMRasterBand>'
    Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    return Path(path)
