"""`apply --normalize-to`."""

import re

import numpy as np
import pytest
from support import products, tiles
from support.radar import polsar_source
from support.rasters import TRANSFORM, cut_at, landscape, read, write

import rsclust

PIXELS = landscape(noise=250).pixels
GAINS, OFFSETS = np.array([[0.5, 2, 1.2, 0.8], [300, -500, 0, 900]])
OTHER = ((PIXELS - OFFSETS[:, None, None]) / GAINS[:, None, None]).astype("f4")
MATCH = "--normalize-to", "scene.tif"


@pytest.fixture
def fitted(cli):
    return cli.map("kmeans", write("scene.tif", PIXELS), "-k", 5)


def printed(notes):
    return np.array(re.findall(r"gain (\S+) offset (\S+?)[,.]\s", notes), float).T


def test_a_gain_and_an_offset_are_undone_and_printed(cli, fitted):
    made = cli.map("apply", fitted.model_path, write("other.tif", OTHER), *MATCH)
    assert (made.codes == fitted.codes).mean() > 0.999 and "Warning" not in made.notes
    np.testing.assert_allclose(printed(made.notes), [GAINS, OFFSETS], atol=0.01)
    in_memory = rsclust.predict(
        fitted.model_path, OTHER, rsclust.Normalizing(normalize_to=MATCH[1])
    )
    assert (in_memory == made.codes).all()


@pytest.mark.parametrize("pixels", [PIXELS + 400, PIXELS * 4, PIXELS / 10_000])
def test_a_poor_fit_suggests_it_and_is_mended_by_it(cli, fitted, pixels):
    words = "apply", fitted.model_path, write("other.tif", pixels)
    assert "--normalize-to" in cli(*words, "-o", "plain.tif").stderr
    assert (cli.map(*words, *MATCH).codes == fitted.codes).mean() > 0.999


def test_only_shared_clear_ground_counts(cli, fitted):
    other = OTHER.copy()
    other[:, 30:40], other[:, 50:56, 50:70] = np.nan, 30_000  # The second is cloud without a mask.
    write("other.tif", other[:, 20:, 40:], transform=cut_at(20, 40))
    made = cli.map("apply", fitted.model_path, "other.tif", *MATCH)
    np.testing.assert_allclose(printed(made.notes), [GAINS, OFFSETS], atol=0.01)


def test_a_coarser_reference_is_matched_at_its_own_resolution(cli, fitted):
    coarse = PIXELS.reshape(4, 24, 3, 32, 3).mean(axis=(2, 4))
    write("coarse.tif", coarse, transform=TRANSFORM * TRANSFORM.scale(3))
    made = cli.map("apply", fitted.model_path, write("other.tif", OTHER), MATCH[0], "coarse.tif")
    assert (made.codes == fitted.codes).mean() > 0.999


def test_one_product_level_stands_for_another(cli):
    bands, _ = products.ground()
    surface = products.landsat(bands)
    top = products.landsat({name: band + 500 for name, band in bands.items()}, level=1)
    fitted = cli.map("kmeans", surface, "-k", 4)
    assert (cli.map("apply", fitted.model_path, top, MATCH[0], surface).codes == fitted.codes).all()


def test_backscatter_is_shifted_in_decibels(cli):
    power = (PIXELS[:2] / 9000).astype("f4") ** 4
    fitted = cli.map("kmeans", write("scene.tif", power, names=["VV", "VH"]), "--radar", "power")
    other = write("other.tif", power * 10, names=["VV", "VH"])
    made = cli.map("apply", fitted.model_path, other, "--radar", "power", *MATCH)
    assert "VV -10.00 dB" in made.notes and (made.codes == fitted.codes).mean() > 0.999


def test_a_batch_matches_each_tile_and_resume_notices_the_reference(cli):
    fitted = cli.map("kmeans", write("scene.tif", PIXELS), "-k", 5, "--context", 3)
    tiles.cut(OTHER, 36, 48)
    write("tiles/r0c0.tif", PIXELS[:, :36, :48] * 3)
    words = "apply", fitted.model_path, "tiles", "--out-dir", "maps", "--resume", "--json", *MATCH
    assert [cli.ok(*words).json["written"] for _ in range(2)] == [4, 0]
    assert (tiles.mosaic()[0] == fitted.codes).mean() > 0.999
    write("scene.tif", PIXELS + 1)
    assert cli.ok(*words).json["written"] == 4
    assert cli.ok(*words[:-1], write("another.tif", PIXELS)).json["written"] == 4


def test_other_ground_is_refused_or_doubted(cli, fitted):
    words = "apply", fitted.model_path, "other.tif", *MATCH
    for corner, saying in (((500, 0), "share no ground"), ((68, 90), "too few")):
        write("other.tif", OTHER, transform=cut_at(*corner))
        cli.fails(*words, "-o", "out.tif", saying=saying)
    write("other.tif", np.random.default_rng(0).permutation(OTHER, axis=2)[:, ::-1])
    assert "hardly resembles" in cli.map(*words).notes
    cli.fails(*words, "-o", "scene.tif", "--overwrite", saying="scene.tif")


def test_a_polsar_matrix_is_refused(cli):
    model = cli.map("wishart", polsar_source("scene")).model_path
    cli.fails("apply", model, "scene.tif", *MATCH, "-o", "out.tif", saying="PolSAR matrix")


def test_taizhou_agrees_with_its_earlier_date(cli, real_data):
    before, after, labels = (
        real_data / f"change/taizhou/{name}.tif" for name in ("before", "after", "labels")
    )
    fitted = cli.map("kmeans", before, "-k", 4)
    made = cli.map("apply", fitted.model_path, after, MATCH[0], before)
    assert (made.codes == fitted.codes)[read(labels)[0] == 1].mean() > 0.87
