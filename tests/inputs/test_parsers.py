"""Any band list, metadata, config or model gives a result or one sentence; so does any limit."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.products import file_of, ground, landsat, sentinel2
from support.rasters import TRANSFORM, write

from rsclust.core import limits
from rsclust.core.bands import Band, choose_bands
from rsclust.core.errors import InputError
from rsclust.model.file import decode_model, model_id

OUT = ("-o", "x.tif", "--overwrite")
ODD_NUMBERS = ["0", "-1", "1e999", "1e-19", "9e19", "nan", "", "9" * 400, "1,5", "٣", "--2", "1e"]
SCALARS = st.sampled_from([0, -1, 3, 0.5, 1e300, 2**63, 10**9, True, "", "x", "\0", "1,2", "a\nb"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3), max_leaves=4)


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def assert_clear(result):
    refused = result.status == 2 and re.fullmatch(r"Error: [^\n]+\n", result.stderr)
    assert result.status == 0 or refused, result.stderr


@st.composite
def damaged(draw, text):
    """The text with an odd value, a piece cut out or stray characters put in."""
    number = draw(st.sampled_from(list(re.finditer(r"(?<=[ \">])-?\d[-\d.eE]*", text))))
    start = draw(st.integers(0, len(text)))
    return draw(
        st.sampled_from(ODD_NUMBERS).map(
            lambda n: text[: number.start()] + n + text[number.end() :]
        )
        | st.integers(start, len(text)).map(lambda end: text[:start] + text[end:])
        | st.text(max_size=4).map(lambda stray: text[:start] + stray + text[start:])
    )


@examples(200)
@given(st.text() | st.text("0123459-,; Bnir\N{EN DASH}²٣", max_size=10), st.booleans())
def test_band_lists(text, product):
    bands = [
        Band(name, n, alias=f"B{2 * n}" if product else None) for n, name in enumerate("rin", 1)
    ]
    try:
        chosen = choose_bands(text, bands, "scene")
    except InputError as error:
        chosen = None
        message = str(error)
    assert set(chosen) <= {0, 1, 2} if chosen else re.fullmatch(r".*--bands.*", message)


@pytest.mark.parametrize("kind", ["level 1", "level 2", "sentinel-2"])
def test_metadata(cli, kind):
    bands = ground((12, 24))[0]
    folder = sentinel2(bands) if kind == "sentinel-2" else landsat(bands, level=int(kind[-1]))
    path = file_of(folder, ".xml" if kind == "sentinel-2" else "MTL.txt")

    @examples(30)
    @given(damaged(path.read_text("utf-8")))
    def check(text):
        path.write_text(text, "utf-8")
        assert_clear(cli("info", folder, "--bands", "red,nir"))

    check()


def test_configs(cli):
    write("scene.tif", np.arange(1, 33, dtype="uint8").reshape(2, 4, 4))
    keys = ["classes", "bands", "nodata", "aoi", "aoi-crs", "mask", "index", "keep", "resolution"]
    keys += ["band_names", "window", "start", "training", "offset", "composite", "seed", "other"]
    lines = st.builds(lambda k, v: f"{k} = {json.dumps(v)}", st.sampled_from(keys), VALUES)

    @examples(150)
    @given(lines | st.text(max_size=12))
    def check(line):
        Path("options.toml").write_text(f"[kmeans]\n{line}\n", "utf-8")
        assert_clear(cli("kmeans", "scene.tif", "--config", "options.toml", *OUT))

    check()


def places(node):
    """Every (container, key) of a JSON document, with the first item standing for its list."""
    keys = list(node) if isinstance(node, dict) else [0] if node and isinstance(node, list) else []
    return [place for key in keys for place in [(node, key), *places(node[key])]]


@pytest.mark.parametrize("method", ["kmeans", "gmm"])
def test_models(cli, method):
    folder = landsat(ground((24, 24))[0])
    made = cli.map(method, folder, "-k", 3, "--index", "ndvi", "--pca", 3)
    text = made.model_path.read_text("utf-8")

    @examples(150)
    @given(st.data())
    def check(data):
        document = json.loads(text)
        options = places(document)
        container, key = options[data.draw(st.integers(0, len(options) - 1))]
        container[key] = data.draw(VALUES | st.sampled_from([None, {}]))
        try:
            model = decode_model(data.draw(st.just(json.dumps(document)) | damaged(text)), "m.json")
        except InputError as error:
            outcome = "m.json" in str(error)
        else:
            outcome = model_id(model) == json.loads(text)["id"]
        assert outcome

    check()


@pytest.mark.parametrize(
    ("flag", "limit"),
    [
        ("--classes", limits.MAX_CLASSES),
        ("--window", limits.MAX_WINDOW),
        ("--context", limits.MAX_WINDOW),
        ("--cloud-buffer", limits.MAX_WINDOW),
        ("--sample-size", limits.MAX_SAMPLE_SIZE),
        ("--majority", limits.MAX_WINDOW),
    ],
)
def test_an_option_past_its_limit_is_refused_before_any_file_is_opened(cli, flag, limit):
    command = "smooth" if flag == "--majority" else "fuzzy-kmeans"
    cli.fails(command, "absent.tif", flag, limit + 2, *OUT, saying=[flag, str(limit)])


def test_files_past_their_limits(cli, land):
    folder = landsat(ground()[0])
    cases = [
        ("big.json", limits.MAX_MODEL_BYTES, ["apply", "big.json", "scene.tif"]),
        ("big.csv", limits.MAX_TABLE_BYTES, ["maxlik", "scene.tif", "--training", "big.csv"]),
        ("big.toml", limits.MAX_METADATA_BYTES, ["kmeans", "scene.tif", "--config", "big.toml"]),
        (file_of(folder, "MTL.txt"), limits.MAX_METADATA_BYTES, ["kmeans", folder]),
    ]
    for path, limit, words in cases:
        with open(path, "wb") as file:
            file.truncate(limit + 1)
        result = cli(*words, *OUT)
        Path(path).unlink()
        assert result.status == 2
        assert f"{Path(path).name} is over the limit of {limit >> 20} MiB" in result.stderr
    write("wide.tif", np.ones((limits.MAX_BANDS // 2 + 1, 2, 2), "uint8"))
    cli.fails("kmeans", "wide.tif", "wide.tif", *OUT, saying=f"{limits.MAX_BANDS:,} bands")


CAPPED = """
import json, resource, sys
from rsclust.cli.main import run
import rsclust.operations.classify
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
print([run(words) for words in json.loads(sys.argv[1])])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address space limit")
def test_absurd_sizes_are_refused_under_a_memory_cap(cli, land):
    text = cli.map("kmeans", "scene.tif", "-k", 4, "--window", 3).model_path.read_text("utf-8")
    runs = {}
    for key in ("window", "offered"):
        Path(f"{key}.json").write_text(re.sub(rf'"{key}": \d+', f'"{key}": 2000000001', text))
        runs[f"{key}.json"] = ["apply", f"{key}.json", "scene.tif"]
    sizes = {"bands": (2, 2, 60_000), "side": (2 * 10**9, 9, 1), "area": (10**6, 10**6, 9)}
    for name, (lines, samples, bands) in sizes.items():
        Path(f"{name}.img").write_bytes(bytes(64))
        Path(f"{name}.hdr").write_text(
            f"ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\ndata type = 1\n"
        )
        runs[f"{name}.img"] = ["kmeans", f"{name}.img"]
    Path("huge.vrt").write_text(
        '<VRTDataset rasterXSize="2000000000" rasterYSize="2000000000">'
        '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    block = {"blockxsize": 2**16, "blockysize": 2**14, "tiled": True, "compress": "deflate"}
    size = {"width": 2**16, "height": 2**16, "count": 1, "dtype": "uint8", "sparse_ok": True}
    with rasterio.open("block.tif", "w", transform=TRANSFORM, **size, **block):
        runs |= {name: ["kmeans", name] for name in ("huge.vrt", "block.tif")}
    lines = json.dumps([[*words, *OUT, "--threads", "1"] for words in runs.values()])
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, lines], capture_output=True, text=True, timeout=60
    )
    assert done.stdout.strip() == str([2] * len(runs)), done.stderr
    for name, line in zip(runs, done.stderr.splitlines(), strict=True):
        assert line.startswith(f"Error: {name}")
    assert "smaller tiles" in done.stderr
