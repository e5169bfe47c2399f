"""`help`, the Python reference and a user's type checker all see the whole Python interface."""

import inspect
import os
import pydoc
import re
import runpy
import subprocess
import sys
import types

import pytest
from support import ROOT

import rsclust
from rsclust import api
from rsclust.operations import COMMANDS, Command
from rsclust.settings.fields import fields_of

SCRIPT = runpy.run_path(str(ROOT / "docs/make_reference.py"))
NAMES, sections_of = SCRIPT["NAMES"], SCRIPT["sections_of"]


def names_in(*parts):
    own = (name for name, value in NAMES.items() if SCRIPT["part_of"](value) in parts)
    return [name for name in own if name not in SCRIPT["BASES"]]


def described(value, section):
    entries = sections_of(value)[1][section]
    return [name for entry in entries for name in re.split(r":| \(", entry)[0].split(", ")]


def help_of(value):
    return " ".join(pydoc.render_doc(value, renderer=pydoc.plaintext).replace("|", " ").split())


def test_the_reference_and_the_stub_are_current():
    for path, text in (SCRIPT["PAGE"], SCRIPT["page"]()), (SCRIPT["STUB"], SCRIPT["stub"]()):
        assert path.read_text(encoding="utf-8") == text, "run python docs/make_reference.py"


@pytest.mark.parametrize("name", names_in("Functions"))
def test_a_function_describes_its_parameters_and_what_it_returns(name):
    signature = inspect.signature(function := NAMES[name])
    assert described(function, "Args") == list(signature.parameters)
    assert sections_of(function)[1]["Returns"]
    assert signature.return_annotation is not signature.empty
    assert not {"Any", "typing.Any"} & {*str(signature.return_annotation).split(" | ")}


@pytest.mark.parametrize("name", [n for n in names_in("Functions") if "_model" not in n])
def test_a_function_lists_the_settings_that_it_takes(name):
    signature = inspect.signature(function := NAMES[name])
    given = {
        "method": rsclust.Forest(),
        "methods": [rsclust.KMeans()],
        "change": rsclust.Smoothing(majority=3),
        "corrections": rsclust.Correcting(with_="fixes.gpkg"),
        "design": rsclust.SampleDesign(points=9),
        "zones": rsclust.Zonal(zones="zones.gpkg"),
    }
    leading = [p.name for p in signature.parameters.values() if p.kind < p.VAR_POSITIONAL]
    with pytest.raises(TypeError, match="int is of no use") as refusal:
        function(*(given.get(word, "absent.tif") for word in leading), 0)
    taken = set(str(refusal.value).partition("any of ")[2].split(", ")) & set(NAMES)
    taken -= {type(given.get(word)).__name__ for word in leading}
    (listed,) = (entry for entry in sections_of(function)[1]["Args"] if entry[:9] == "settings:")
    assert set(re.findall(r"`(\w+)`", listed)) == taken


@pytest.mark.parametrize("name", names_in("Methods", "Settings"))
def test_help_shows_every_field_of_a_group(name):
    assert (group := NAMES[name]).summary
    assert described(group, "Args") == [field.name for field in fields_of(group)]
    assert all(entry.replace("|", " ") in help_of(group) for entry in sections_of(group)[1]["Args"])


@pytest.mark.parametrize(
    ("group", "line"),
    [
        ("Sampling", "seed (whole number from 0): Seed of every random choice. Default: 0."),
        ("Smoothing", "connectivity (4 or 8): Whether pixels"),
        ("Reading", "aoi_crs (text): CRS of `aoi`. Default: the file's, or the raster's."),
        ("Zonal", "zones (path or GeoDataFrame): Polygons of the zones, in any vector format and"),
        ("Recoding", "new_colour. Required."),
        ("Labels", "holdout (number above 0 and below 1)"),
    ],
)
def test_help_gives_a_fields_kind_meaning_and_default(group, line):
    assert line in help_of(NAMES[group])


def test_a_commands_help_has_no_list_of_python_fields():
    assert COMMANDS["kmeans"].text == "Cluster pixels around the nearest of k means."


@pytest.mark.parametrize("name", names_in("Results"))
def test_a_result_describes_its_attributes_and_no_others(name):
    kind = NAMES[name]
    fields = set(getattr(kind, "__struct_fields__", None) or kind.__annotations__)
    listed = set(described(kind, "Attributes"))
    assert fields <= listed <= fields | set(dir(kind))


def test_a_function_made_from_a_command_has_its_signature_and_help(monkeypatch):
    def count(maps, job) -> rsclust.EditReport: ...

    module = types.SimpleNamespace(SECTIONS={"Input": [rsclust.MapReading]}, count=count)
    monkeypatch.setitem(sys.modules, "rsclust.operations.count", module)
    function = api.function_for(Command("count MAP...", "Count a map's regions."))
    assert described(function, "Args") == ["map", "settings"]
    assert "`MapReading`" in help_of(function)

    monkeypatch.setitem(NAMES, "count", function)
    stub = SCRIPT["stub"]()
    assert "import rsclust.report.results\n" in stub
    assert (
        "def count(map: Inputs, /, *settings: Settings) -> rsclust.report.results.EditReport"
        in stub
    )


def test_settings_functions_and_their_help_load_neither_numpy_nor_gdal():
    program = (
        "import sys, rsclust; assert 'msgspec' not in sys.modules\n"
        "rsclust.fit, rsclust.zonal, rsclust.Reading(), dir(rsclust), hasattr(rsclust, 'absent')\n"
        "assert 'rsclust.settings.described' not in sys.modules\n"
        "assert rsclust.KMeans.__doc__ and not {'numpy', 'rasterio'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


SLOW_TO_CHECK = (
    "numba llvmlite scipy sklearn dask distributed pandas matplotlib onnx huggingface_hub"
)
USERS_PROGRAM = """\
from pathlib import Path
from typing import assert_type

import xarray

import rsclust
from rsclust import BatchReport, KMeans, Output, RasterArray, Reading, RunReport

reading, output = Reading(bands="red,nir", nodata=0, mask=Path("mask.tif")), Output(output=Path("a"))
model = assert_type(rsclust.fit("a.tif", KMeans(classes="auto"), reading), rsclust.Model)
codes = assert_type(rsclust.predict(model, Path("a.tif")), RasterArray)
assert_type(rsclust.predict(model, xarray.DataArray()), xarray.DataArray)
assert_type(rsclust.classify("a.tif", KMeans(), reading), RasterArray)
assert_type(rsclust.classify("a.tif", KMeans(), reading, output), RunReport | BatchReport)
assert_type(rsclust.edit(codes, rsclust.Smoothing(sieve=9)).classes[0].area_ha, float | None)
assert_type(rsclust.assess(codes, "b.csv").area_weighted.area_ha, list[float])
rsclust.apply("m.json", "a.tif", *[reading, output])

# Strict mypy fails on each of these lines if it finds no such error there.
KMeans(clases=8)  # type: ignore[call-arg]
KMeans(classes="many")  # type: ignore[arg-type]
rsclust.Zonal()  # type: ignore[call-arg]
rsclust.fit("a.tif", "kmeans")  # type: ignore[arg-type]
rsclust.clasify  # type: ignore[attr-defined]
codes.hectares  # type: ignore[attr-defined]
"""


def test_a_users_type_checker_sees_real_types(tmp_path):
    every_name = "".join(f"rsclust.{name}\n" for name in rsclust.__all__)
    (tmp_path / "program.py").write_text(USERS_PROGRAM + every_name)
    unread = ",".join(f"{name}.*" for name in SLOW_TO_CHECK.split())
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n[mypy-{unread}]\nfollow_imports = skip\n")
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
