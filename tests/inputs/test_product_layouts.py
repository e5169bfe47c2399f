"""Cloud layouts of Sentinel-2, HLS, ARD and PlanetScope, as folders, listed files and URLs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.product_checks import BANDS, OUT, TRUTH, assert_covers, four, in_rows
from support.products import (
    CLEAR,
    CLOUD,
    LOSSLESS,
    OLI,
    SENTINEL2,
    file_of,
    grid_at,
    landsat,
    packed,
    sentinel2,
)
from support.rasters import assert_same, placement, read, write
from support.server import serving

import rsclust

SIX = ["blue", "green", "red", "nir", "swir1", "swir2"]
TEN = [meaning for meaning in SENTINEL2.values() if meaning not in ("coastal", "vapour")]
KEYS = {"swir1": "swir16", "swir2": "swir22", "vapour": "nir09"}
FIRST_ROW_MASKED = TRUTH * in_rows([0], 1)
PLANET = "20230615_101500_12_24a3_3B"


def means(cli, *words):
    return {row["name"]: row["mean"] for row in cli.ok("info", *words, "--json").json["bands"]}


def true_means(names, rows=slice(None)):
    return pytest.approx({name: BANDS[name][rows].mean() / 1e4 for name in names}, abs=1e-3)


def kept_rows(cli, count, *words):
    return [int(row.all()) for row in four(cli, *words).codes[:count]]


def only_tile(cli, *words):
    shutil.rmtree("maps", ignore_errors=True)
    cli.ok(*words, "--out-dir", "maps")
    (tile,) = Path("maps").rglob("*.tif")
    return read(tile)[0]


def flat(folder, added=0, name="{code}.tif", **profile):
    """Sentinel-2 on one grid, with cloud in its first row."""
    for code, meaning in SENTINEL2.items():
        path = Path(folder, name.format(code=code, key=KEYS.get(meaning, meaning)))
        write(path, BANDS[meaning] + added, **profile)
    write(Path(folder, name.format(code="SCL", key="scl")), in_rows([9], 4).astype("uint8"))
    return Path(folder)


def aws(safe, folder="33/U/VS/2023/6/15/0"):
    for path in safe.rglob("*.jp2"):
        target = Path(folder, path.parent.name, f"{path.stem.split('_')[2]}.jp2")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
    identity = "S2B_OPER_MSI_L2A_TL_2BPS_20230615T130000_A032000_T33UVS_N05.09"
    Path(folder, "metadata.xml").write_text(f"<Tile><TILE_ID>{identity}</TILE_ID></Tile>")
    return Path(folder)


def hls(kind="L30", day=166, fmask=(66,)):
    stem = f"{kind}/HLS.{kind}.T33UVS.2023{day}T100029.v2.0"
    codes = {f"B{number:02}": meaning for number, meaning in OLI.items()}
    codes = codes if kind == "L30" else SENTINEL2 | {"B8A": "nir", "B08": "nir08"}
    for code, meaning in codes.items():
        write(f"{stem}.{code}.tif", BANDS[meaning].astype("int16"))
    for code in ("B10", "B11", "SZA") if kind == "L30" else ("SZA",):
        write(f"{stem}.{code}.tif", np.full(TRUTH.shape, 2000, "int16"))
    write(f"{stem}.Fmask.tif", in_rows(fmask, 64).astype("uint8"))
    return Path(kind)


def ard(mission="LC09"):
    folder = landsat(BANDS, mission, qa=in_rows([CLOUD], CLEAR))
    file_of(folder, "MTL.txt").unlink()
    stem = f"{mission}_CU_027018_20230615_20240101_02"
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.replace(folder.name, stem)))
    write(folder / f"{stem}_TOA_B4.TIF", BANDS["swir1"])
    return folder.rename("ard")


def planet(meanings=SIX[:4], marked=(6,), kind="AnalyticMS_SR"):
    write(f"planet/{PLANET}_{kind}_clip.tif", np.array([BANDS[name] for name in meanings]))
    mask = np.zeros((8, *TRUTH.shape), "uint8")
    for row, band in enumerate(marked):
        mask[band - 1, row] = 1
    write(f"planet/{PLANET}_udm2_clip.tif", mask)
    return Path("planet")


def test_an_aws_tile_gives_the_map_of_its_safe(cli):
    safe = sentinel2(BANDS, scl=in_rows([9], 4, (24, 36)))
    twin, tile = four(cli, safe), aws(safe)
    listed = sorted(tile.rglob("*.*"))
    for form in ([tile], listed, [tile / "metadata.xml"]):
        found = four(cli, *form)
        assert "L2A of 2023-06-15" in found.notes
        assert placement(found.path) == placement(twin.path)
        assert_same(found.codes, twin.codes)
        assert_same(only_tile(cli, "apply", twin.model_path, *form), twin.codes)
    with serving(tile) as host:
        urls = [f"http://{host}/R10m/B04.jp2", f"http://{host}/R20m/B11.jp2"]
        assert means(cli, *urls) == true_means(["red", "swir1"], slice(2, None))


def test_product_metadata_gives_the_offset(cli):
    folder = flat("tile", 1000)
    shutil.copy(sentinel2(BANDS) / "MTD_MSIL2A.xml", folder / "product_metadata.xml")
    assert means(cli, folder) == true_means(TEN, slice(1, None))


def test_no_offset_is_advised_for_dark_pixels_and_a_wrong_one_is_a_warning(cli):
    folder = flat("S2B_33UVS_20230615_0_L2A")
    found = four(cli, folder)
    assert "--offset" not in found.notes and not found.report["warnings"]
    (warning,) = four(cli, folder, "--offset", -1000).report["warnings"]
    assert "negative" in warning


FORMS = {
    "tagged": lambda: flat("tile", 1000, scale=1e-4, offset=-0.1),
    "tagged though removed": lambda: flat("tile", scale=1e-4, offset=-0.1),
    "asset keys": lambda: flat("tile", name="{key}.tif"),
    "full names": lambda: flat("tile", 1000, "T33UVS_20230615T100029_{code}_10m.tif"),
    "L30": hls,
    "S30": lambda: hls("S30"),
    "ARD": ard,
    "ARD of TM": lambda: ard("LT05"),
    "PlanetScope": planet,
}


@pytest.mark.filterwarnings("ignore:The declared offset")
@pytest.mark.parametrize("form", FORMS)
def test_a_folder_its_files_and_their_urls_give_one_map(cli, form):
    folder = FORMS[form]()
    names = TEN if folder.name == "tile" else SIX[:4] if form == "PlanetScope" else SIX
    assert means(cli, folder) == true_means(names, slice(1, None))
    whole, files = four(cli, folder), sorted(folder.iterdir())
    assert_covers(whole.codes, FIRST_ROW_MASKED)
    with serving(".") as host:
        urls = [f"http://{host}/{path}" for path in files]
        for inputs in ([folder], files, urls, [f"{url}?sig=1" for url in urls]):
            assert_same(four(cli, *inputs).codes, whole.codes)
            assert_same(only_tile(cli, "kmeans", *inputs, "-k", 4), whole.codes)
        # The mask is found beside the bands.
        bands = [
            url for url in urls if not any(w in url.lower() for w in ("scl", "qa_", "fm", "udm"))
        ]
        assert_covers(four(cli, *bands).codes, FIRST_ROW_MASKED)
    assert_same(np.asarray(rsclust.apply(whole.model_path, files)), whole.codes)


def test_padded_codes_alone_give_no_meaning(cli):
    folder = hls()
    named = [
        shutil.copy(p, p.with_stem(f"{p.stem}_clip").name) for p in sorted(folder.glob("*.B*"))
    ]
    green, swir = BANDS["green"].astype(float), BANDS["swir1"].astype(float)
    index = cli.map("kmeans", *named, "--index", "mndwi", "--scaling", "none", "-k", 4)
    wanted = [((green - swir) / (green + swir))[index.codes == n].mean() for n in range(1, 5)]
    np.testing.assert_allclose(index.centres[:, -1], wanted, atol=0.01)
    Path("bare").mkdir()
    bare = [shutil.copy(name, f"bare/{name[-12:-9]}.tif") for name in named]
    for inputs in (bare, ["bare"]):
        cli.fails("kmeans", *inputs, "--index", "mndwi", *OUT, saying="--band-names")
        assert_covers(four(cli, *inputs).codes)
    assert_covers(only_tile(cli, "kmeans", "bare", "-k", 4))


def test_fmask_and_hls_values(cli):
    folder = hls(fmask=[255, 66, 68, 72, 80, 96, 192])
    red = read(path := file_of(folder, "B04.tif"))
    red[0, 7], red[0, 8] = -9999, 0
    write(path, red)
    assert kept_rows(cli, 9, folder) == [0, 0, 0, 0, 1, 1, 1, 0, 1]
    assert kept_rows(cli, 5, folder, "--keep", "cloud", "--mask-snow") == [0, 1, 1, 0, 0]
    assert means(cli, folder, "--bands", "B10") == pytest.approx({"thermal": 293.15})


def test_l30_and_s30_stack_and_share_a_model(cli):
    first, second = hls("S30", 160), hls("L30", 170)
    assert_covers((stack := four(cli, first, second)).codes, FIRST_ROW_MASKED)
    np.testing.assert_array_equal(stack.centres[:, :6], stack.centres[:, 6:])
    fitted = four(cli, first)
    assert_same(cli.map("apply", fitted.model_path, second).codes, fitted.codes)


def test_udm2_and_eight_bands(cli):
    eight = ["coastal", "blue", "vapour", "green", "nir08", "red", "rededge1", "nir"]
    folder = planet(eight, range(1, 9), "AnalyticMS_SR_8b_harmonized")
    assert kept_rows(cli, 8, folder) == [1, 1, 0, 0, 0, 0, 1, 0]
    assert kept_rows(cli, 3, folder, "--mask-snow", "--keep", "shadow") == [1, 0, 1]
    chosen = means(cli, folder, "--bands", "nir,green,red", "--keep", "all")
    assert chosen == true_means(["nir", "green", "red"])


def test_a_stray_quality_layer_is_no_tile(cli):
    write("tiles/scene_fmask.tif", np.array([BANDS[name] for name in SIX]))
    write("tiles/scene_QA_PIXEL.tif", in_rows([CLOUD], CLEAR).astype("uint16"))
    write("tiles/composite_udm2.tif", np.zeros((8, *TRUTH.shape), "uint8"))
    for inputs in (["tiles"], Path("tiles").iterdir()):
        assert_covers(only_tile(cli, "kmeans", *inputs, "-k", 4))


def outlines(*polygons):
    def ring(kind, left, top, right, bottom):
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        numbers = " ".join(str(value) for corner in corners for value in grid_at(10) * corner)
        return f'<g:{kind}><g:posList srsDimension="2">{numbers}</g:posList></g:{kind}>'

    shapes = (
        ring("exterior", *outer) + "".join(ring("interior", *hole) for hole in holes)
        for outer, *holes in polygons
    )
    members = "".join(f"<g:Polygon>{shape}</g:Polygon>" for shape in shapes)
    return f'<Mask xmlns:g="http://www.opengis.net/gml/3.2">{members}</Mask>'


def test_the_gml_cloud_mask(cli):
    safe = sentinel2(BANDS, "20190615", declared=0, level="1C")
    tile = shutil.copytree(next(safe.glob("GRANULE/*/IMG_DATA")), Path("tile"))
    for path in list(tile.iterdir()):
        path.rename(tile / path.name[-7:])
    masks = [next(safe.glob("GRANULE/*")) / "QI_DATA", tile / "qi"]
    for folder in masks:
        folder.mkdir()
        text = outlines([(0, 0, 20, 10), (5, 2, 8, 6)], [(40, 30, 50, 33)])
        (folder / "MSK_CLOUDS_B00.gml").write_text(text)
    write("tile/qi/MSK_DETFOO_B02.jp2", TRUTH.astype("uint8"), **LOSSLESS)
    cloudy = np.zeros(TRUTH.shape, bool)
    cloudy[:10, :20], cloudy[2:6, 5:8], cloudy[30:33, 40:50] = True, False, True
    for form in (safe, packed(safe, "zip"), tile):
        assert_same(four(cli, form, "--block-size", 16).codes == 0, cloudy)
        assert_same(only_tile(cli, "kmeans", form, "-k", 4) == 0, cloudy)
    assert four(cli, safe, "--keep", "cloud").codes.all()
    assert not four(cli, safe, "--cloud-buffer", 2).codes[:12, :22].any()
    (masks[0] / "MSK_CLOUDS_B00.gml").write_text(text[:200])
    cli.fails("kmeans", safe, *OUT, saying="MSK_CLOUDS_B00.gml is damaged")


def test_plain_files_that_merely_have_such_names(cli):
    colours = [write(f"rgb/{name}.tif", BANDS[name]) for name in ("red", "green", "nir")]
    assert means(cli, *colours)["red"] == pytest.approx(BANDS["red"].mean(), rel=0.01)
    for name in ("B04", "B08"):
        write(f"grid/{name}.tif", np.array([BANDS[name] for name in SIX]))
    assert len(means(cli, "grid/B04.tif")) == 6


def test_a_model_of_plain_files_keeps_reading_them_so(cli):
    files = [flat("tile") / f"{code}.tif" for code in ("B03", "B04", "B08")]
    fitted = four(cli, *files, "--band-names", "B03,B04,B08")
    assert_covers(fitted.codes)
    again = cli.map("apply", fitted.model_path, *files)
    assert "fitted on plain rasters" in again.notes
    assert_same(again.codes, fitted.codes)


def test_a_model_with_the_meanings_that_0_1_0_guessed_for_hls_still_applies(cli):
    files = sorted(hls().glob("*.B0*"))
    names = ",".join(path.name.split(".")[-2] for path in files)
    # Named as Sentinel-2 by one more band, the seven get the meanings that 0.1.0 gave them.
    extra = write("x_B12.tif", BANDS["swir2"])
    fitted = four(cli, *files, extra, "--band-names", f"{names},B12", "--bands", "1-7")
    found = cli.map("apply", fitted.model_path, *files, Path(extra).rename("x_B10.tif"))
    assert_same(found.codes, fitted.codes)


def test_a_reflectance_model_refuses_counts_of_an_unknown_sensor(cli):
    for code in ("B02", "B03", "B04"):
        write(f"S2A_clip/{code}.tif", BANDS[SENTINEL2[code]])
    model = four(cli, "S2A_clip").model_path
    cli.fails("apply", model, Path("S2A_clip").rename("clip"), *OUT, saying="S2A_")


def test_real_layouts_of_one_scene_give_one_map(cli, real_data):
    layouts = real_data / "products-layouts"
    twin = four(cli, layouts / "aws-l2a-twin.SAFE")
    assert_same(cli.map("apply", twin.model_path, layouts / "aws-l2a/0").codes, twin.codes)
    fitted = four(cli, layouts / "product-metadata")
    assert means(cli, layouts / "product-metadata")["red"] == pytest.approx(0.032, abs=1e-3)
    for folder in (*layouts.glob("S2A_*"), layouts / "asset-keys", layouts / "planetary-computer"):
        assert_same(cli.map("apply", fitted.model_path, folder).codes, fitted.codes)
