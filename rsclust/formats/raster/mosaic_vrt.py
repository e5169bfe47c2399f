"""The VRT that shows a batch's tiles as one raster."""

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from rasterio.dtypes import dtype_rev, typename_fwd

from rsclust.core.grid import Grid, Window, part_of
from rsclust.formats.crs import parse_crs
from rsclust.formats.raster.class_names import add_categories
from rsclust.formats.raster.geotiff import Layout


def mosaic_xml(
    grid: Grid, windows: Sequence[Window], names: Sequence[str], layout: Layout
) -> bytes:
    """A VRT of the named rasters, whose windows count from `grid`. Where they overlap, the first
    shows."""
    whole = windows[0]
    for window in windows:
        whole = whole.union(window)
    a, b, x, d, e, y = part_of(grid, whole).transform or (1, 0, 0, 0, 1, 0)
    root = Element("VRTDataset", rasterXSize=str(whole.width), rasterYSize=str(whole.height))
    if grid.crs:
        SubElement(root, "SRS").text = parse_crs(grid.crs).to_wkt()
    SubElement(root, "GeoTransform").text = ", ".join(map(repr, (x, a, b, y, d, e)))
    metadata = SubElement(root, "Metadata")
    for key, text in layout.written_tags.items():
        SubElement(metadata, "MDI", key=key).text = text
    for number, title in enumerate(layout.names, 1):
        kind = typename_fwd[dtype_rev[layout.dtype]]
        band = SubElement(root, "VRTRasterBand", dataType=kind, band=str(number))
        SubElement(band, "Description").text = title
        if layout.nodata is not None:
            SubElement(band, "NoDataValue").text = str(layout.nodata)
        if layout.legend:
            add_categories(band, layout.legend)
            SubElement(band, "ColorInterp").text = "Palette"
            table = SubElement(band, "ColorTable")
            colours = layout.legend.palette
            for code in range(max(colours) + 1):
                rgba = colours.get(code, (0, 0, 0, 0))
                SubElement(table, "Entry", {f"c{n}": str(value) for n, value in enumerate(rgba, 1)})
        for name, window in reversed(list(zip(names, windows, strict=True))):
            source = SubElement(band, "ComplexSource")
            # GDAL would strip a leading space.
            path = f"./{name}" if name[0].isspace() else name
            SubElement(source, "SourceFilename", relativeToVRT="1").text = path
            SubElement(source, "SourceBand").text = str(number)
            size = {"xSize": str(window.width), "ySize": str(window.height)}
            SubElement(source, "SrcRect", {"xOff": "0", "yOff": "0", **size})
            corner = {"xOff": str(window.left - whole.left), "yOff": str(window.top - whole.top)}
            SubElement(source, "DstRect", corner | size)
            if layout.nodata is not None:
                SubElement(source, "NODATA").text = str(layout.nodata)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=False)
