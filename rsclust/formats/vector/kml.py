"""The fields of KML placemarks that may hold a class: name, folder, description and extended data."""

import re

SUFFIXES = (".kml", ".kmz")
_FOLDER = "folder"
_NAME = "Name"
_DISPLAY = {
    "timestamp", "begin", "end", "altitudeMode", "tessellate", "extrude", "visibility", "drawOrder",
    "icon", "snippet",
}  # fmt: skip
_UNTITLED = re.compile(r"(?i)untitled( (polygon|placemark|path))?")


def placemark_fields(
    folders: list[tuple[str, int, dict[str, list[str]]]], name: str
) -> tuple[dict[str, list[str]], list[str]]:
    """One table from each folder's title, count of placemarks and fields, and notes on it."""
    titles = dict.fromkeys(title for *_, fields in folders for title in fields)
    columns = {
        title: [cell for _, count, fields in folders for cell in fields.get(title, [""] * count)]
        for title in titles
        if title not in _DISPLAY
    }
    # GDAL numbers folders of the same name.
    homes = [re.sub(r" \(#\d+\)$", "", title) for title, count, _ in folders for _ in range(count)]
    if len(set(homes)) > 1:
        columns.setdefault(_FOLDER, homes)
    names = ["" if _UNTITLED.fullmatch(cell) else cell for cell in columns.get(_NAME, [])]
    stems = [re.sub(r"(?<=[^\W\d_])[\s_#-]*\(?\d+\)?$", "", cell) for cell in names]
    notes = []
    if len(set(stems)) < len(set(names)) == len(names):
        if len(set(stems)) > 1:
            names = stems
            notes = [f"The placemarks of {name} were read without the numbers after their names."]
        elif _FOLDER in columns:
            names = []
    columns[_NAME] = names
    return {title: cells for title, cells in columns.items() if any(cells)}, notes
