"""Reading the files beneath a VRT directly must give what GDAL gives."""

import random
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.rasters import assert_same, read, tiled, write
from support.systems import link

from rsclust.formats.raster.file import RasterFile, open_raster

# Five files that overlap, leave gaps and pass the edge.
CORNERS = [(0, 0), (7, 25), (33, 3), (30, 41), (50, 70)]


def mosaic(kind, extra="", side=40, fill=""):
    rng, bands = np.random.default_rng(0), ""
    for number in range(len(CORNERS)):
        write(f"{number}.tif", rng.integers(0, 9, (2, 48, 48), "uint16"), **tiled(16))
    for band in (1, 2):
        sources = "".join(
            f'<{kind}><SourceFilename relativeToVRT="1">{number}.tif</SourceFilename>'
            f'<SourceBand>{3 - band}</SourceBand><SrcRect xOff="3" yOff="5" xSize="40" ySize="40"/>'
            f'<DstRect xOff="{left}" yOff="{top}" xSize="{side}" ySize="{side}"/>{extra}</{kind}>'
            for number, (top, left) in enumerate(CORNERS)
        )
        bands += f'<VRTRasterBand dataType="UInt16" band="{band}">{fill}{sources}</VRTRasterBand>'
    Path("all.vrt").write_text(
        f'<VRTDataset rasterXSize="99" rasterYSize="80">{bands}</VRTDataset>'
    )


@pytest.mark.parametrize(
    ("form", "direct"),
    [
        ({"kind": "SimpleSource"}, True),
        ({"kind": "SimpleSource", "fill": "<NoDataValue>77</NoDataValue>"}, True),
        ({"kind": "ComplexSource", "extra": "<NODATA>4</NODATA>"}, True),
        ({"kind": "ComplexSource", "extra": "<ScaleRatio>2</ScaleRatio>"}, False),
        ({"kind": "SimpleSource", "side": 20}, False),
    ],
    ids=["plain", "filled", "transparent", "scaled", "resampled"],
)
def test_a_mosaic_reads_as_in_gdal(monkeypatch, form, direct):
    mosaic(**form)
    expected, decoded, decode = read("all.vrt"), set(), RasterFile._decode

    def watched(file, *arguments):
        decoded.add(file.driver)
        return decode(file, *arguments)

    monkeypatch.setattr(RasterFile, "_decode", watched)
    file = open_raster("all.vrt")
    whole = file.grid.window
    for window in (tile.overlap(whole) for tile in whole.tiles(23, 29)):
        assert_same(file.read([1, 2], window), expected[window.within(whole)])
        assert_same(file.read([2], window), expected[1:][window.within(whole)])
    file.close()
    assert decoded == {"GTiff" if direct else "VRT"}


def assert_reads_as_gdal(path):
    with closing(open_raster(path)) as file:
        assert_same(file.read(range(1, file.count + 1), file.grid.window), read(path))


def test_a_linked_mosaic_reads_the_files_beside_its_target():
    mosaic("SimpleSource")
    Path("2024").mkdir()
    for path in Path().glob("*.*"):
        path.rename("2024" / path)
        if path.suffix == ".tif":
            write(path, np.full((2, 48, 48), 99, "uint16"))
    link("latest.vrt", "2024/all.vrt")
    assert_reads_as_gdal("latest.vrt")


@pytest.mark.parametrize("seed", range(60))
def test_any_mosaic_reads_as_in_gdal(seed):
    rng = random.Random(seed)
    dtype, name = rng.choice([("uint8", "Byte"), ("int16", "Int16"), ("float32", "Float32")])
    values = [0, 4, 4.5, 255, 300, -9999, "nan", ""]
    sources = ""
    for number in range(3):
        pixels = np.random.default_rng(seed + number).choice([0, 4, 4.000001, 4.5, 255], (20, 20))
        write(f"{number}.tif", pixels.astype(dtype), nodata=rng.choice([None, 4]))
        kind, side = rng.choice(["SimpleSource", "ComplexSource"]), rng.choice([12, 12, 12, 25])
        size = f'xSize="{side}" ySize="{side}"'
        sources += (
            f'<{kind}><SourceFilename relativeToVRT="1">{number}.tif</SourceFilename>'
            f'<SrcRect xOff="{number}" yOff="2" {size}/>'
            f'<DstRect xOff="{rng.randrange(-4, 20)}" yOff="{rng.randrange(-4, 20)}" {size}/>'
            + rng.choice(["", f"<NODATA>{rng.choice(values[:-1])}</NODATA>"])
            + f"</{kind}>"
        )
    bits = '<Metadata domain="IMAGE_STRUCTURE"><MDI key="NBITS">2</MDI></Metadata>'
    about = rng.choice(["", "", "", bits]) + f"<NoDataValue>{rng.choice(values)}</NoDataValue>"
    Path("all.vrt").write_text(
        '<VRTDataset rasterXSize="30" rasterYSize="30">'
        f'<VRTRasterBand dataType="{name}" band="1">{about}{sources}</VRTRasterBand></VRTDataset>'
    )
    assert_reads_as_gdal("all.vrt")
