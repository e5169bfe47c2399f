"""Every option of every command is used or refused. A new one fails until GIVEN has a value for it."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support import products
from support.driver import HOLE, LAND, USES, Driver, few_labels, imagery, zone_file
from support.radar import polsar_source
from support.rasters import TRANSFORM, landscape, read, write
from support.vectors import cells, centres, features_of, write_csv

from rsclust.cli.main import rsclust
from rsclust.operations import COMMANDS
from rsclust.scenes.blocks import Engine
from rsclust.settings.fields import fields_of
from rsclust.settings.fitting import Features
from rsclust.settings.methods import METHODS
from rsclust.settings.reading import Reading

BOX = ",".join(map(str, [*TRANSFORM * (2, 60), *TRANSFORM * (80, 1)]))
# The rasters' UTM zone, with its origin moved by five pixels.
SHIFTED = "'+proj=tmerc +lon_0=15 +k=0.9996 +x_0=499850 +datum=WGS84'"
JULY = "S2B_MSIL2A_20230715T100029_N0509_R122_T33UVS_20230715T130000.SAFE"
START = "--start start.model.json"
FILL = 1234
POINTS = "--reference points.csv"
# By flag, or by command or input and flag: a value that is not the default, and what it needs.
GIVEN = {
    "--aoi": BOX,
    "--aoi-crs": (SHIFTED, f"--aoi {BOX}"),
    "--exclude": "other_zones.gpkg",
    "--mask": "mask.tif",
    "--mask-keep": ("0", "--mask mask.tif"),
    "--bands": "1-3",
    "polsar --bands": ("9,2-8,1", "--matrix T3"),
    "--nodata": str(FILL),
    "map --nodata": "2",
    "--band-names": "nir,red,green,blue",
    "--resolution": "60",
    "--composite": "",
    "product --composite": ("", JULY),
    "--keep": "cloud",
    "--mask-snow": "",
    "--cloud-buffer": "2",
    "--offset": "-900",
    "--matrix": "C3",
    "polsar --matrix": ("T3", "--bands 9,2-8,1"),
    "--looks": "2x1",
    "--radar": "power",
    "--normalize-to": "brighter.tif",
    "--threshold": "2",
    "--magnitude": "out/size.tif",
    "--window": "3",
    "--filter": "refined-lee",
    "--enl": ("9", "--filter refined-lee"),
    "--context": "5",
    "--scaling": "none",
    "--index": "ndvi",
    "--pca": "2",
    "--sample-size": "300",
    "--seed": "1",
    "--training": "other_labels.tif",
    "--holdout": ("0.3", "--training few_labels.tif"),
    "--legend": ("legend.csv", "--training few_labels.tif"),
    "--reference": "other_labels.tif",
    "--class-field": ("other", POINTS),
    "--reference-field": ("other", POINTS),
    "--where": ("'other = 1'", POINTS),
    "--labels-crs": (SHIFTED, POINTS),
    "--encoding": ("cp1252", "--reference accents.csv"),
    "--match": ("one-to-one", "--reference other_labels.tif"),
    "--output": "out/other.tif",
    "--out-dir": "out/maps",
    "--cog": "",
    "--membership": "out/shares.tif",
    "--confidence": "out/lead.tif",
    "--min-confidence": "1",
    "--suggest": ("5", "--training few_labels.tif"),
    "--classes": "3",
    "--start": "start.model.json",
    "--max-iterations": "1",
    "--movement-threshold": ("0.5", f"{START} --max-iterations 3"),
    "kmeans --max-iterations": ("1", START),
    "--restarts": "1",
    "--fuzzifier": "1.4",
    "--min-classes": ("5", "--lump-distance 5000"),
    "--max-classes": ("5", "--split-deviation 1"),
    "--min-samples": "700",
    "--split-deviation": "1",
    "--lump-distance": "5000",
    "--max-lump-pairs": ("0", "--lump-distance 5000"),
    "--covariance": "tied",
    "--bandwidth": "0.3",
    "--starts": "random",
    "mean-shift --starts": "2",
    "--symmetry": "point",
    "--as-published": "",
    "--population": "3",
    "--generations": "1",
    "--mutation-floor": "1",
    "--edges": "",
    "--edge-threshold": ("100", "--edges"),
    "--particles": "10",
    "--radius": "0.5",
    "--inertia": "0.1",
    "--final-inertia": "0.1",
    "--follower-weight": ("3", "--max-iterations 40"),
    "--prior-weight": "0.2",
    "--graph-weight": "0.1",
    "--features": "grey",
    "forest --features": "pixel",
    "--trees": "3",
    "--priors": "training",
    "wishart --method": "h-alpha",
    "--variant": "3",
    "--subclasses": "1,2,2",
    "--switch-threshold": "0.9",
    "decompose --method": "pauli",
    "change --method": "irmad",
    "--uncompressed": "",
    "--table": "other_table.csv",
    "recode --encoding": ("cp1252", "--table accents_table.csv"),
    "--with": "other_labels.tif",
    "--with-crs": SHIFTED,
    "correct --class-field": "other",
    "correct --encoding": ("cp1252", "--with accent_zones.csv"),
    "zonal --confidence": "mask.tif",
    "--majority": "5",
    "--sieve": "2",
    "--connectivity": "8",
    "--points": "80",
    "--target-se": "0.05",
    "--expected-accuracy": ("0.6", "--target-se 0.05"),
    "--allocation": "equal",
    "--floor": "15",
    "sample --output": "out/other.csv",
    "polygonize --output": "out/other.gpkg",
    "--simplify": "60",
    "--csv": "out/matrix.csv",
    "--html": "out/page.html",
    "assess --training": "few_labels.tif",
    "--zones": "other_zones.gpkg",
    "--zone-field": "owner",
    "--zones-crs": SHIFTED,
    "zonal --encoding": ("cp1252", "--zones accent_zones.csv"),
    "zonal --output": "out/other.csv",
    "--methods": "isodata",
    "compare --output": "out/other.html",
}
# These change no result. Tests below show their use, as test_contract.py does for --overwrite, --quiet,
# --json and --help.
SHOWN_OTHERWISE = {
    "--threads", "--block-size", "--overwrite", "--resume", "--scheduler", "--quiet", "--json",
    "--config", "--help", "--progress",
    "--allow-poor-fit",  # In test_poor_fit.py.
    "--overlap",  # In test_newest.py.
    "--no-fill-search",  # In test_fill_option.py.
    "--phase-correction",  # In test_nisar.py.
    "--water-below", "--uncalibrated",  # In test_change_floods.py.
    "--fit-by",  # In test_change_survey.py.
    "--dates", "--period",  # In test_series.py.
    "--mask-band",  # In test_mask_bands.py.
    "--pretrained", "--weights",  # In test_pretrained.py.
    "--imagery",  # In test_map_page.py.
    "--checked-field",  # In test_checked_labels.py.
}  # fmt: skip

OF_PRODUCTS = {"--keep", "--mask-snow", "--cloud-buffer", "--offset"}
OF_POLSAR = {"--matrix", "--looks", "--filter", "--enl", "--radar"}
# Everything else must be used, so a bad value in GIVEN cannot pass for a refusal.
REFUSED = {
    "optical": {*OF_PRODUCTS, *OF_POLSAR, "--composite"},
    "product": {*OF_POLSAR, "--band-names"},
    "polsar": {*OF_PRODUCTS, "--composite", "--band-names", "--resolution", "--index", "--radar"},
    "map": {field.flag for field in fields_of(Reading)} - {"--aoi", "--aoi-crs", "--nodata"},
}
REFUSED["map"] -= {"--exclude"}
REFUSED["map"] |= {"--threshold", "--window", "--magnitude"}
# Without what they need, these are limits that are not reached, or the same as their absence: a table
# of plain ASCII, a composite of one date, the matrix that the band names tell.
IDLE_ALONE = {
    "--max-iterations", "--movement-threshold", "--min-classes", "--max-classes", "--max-lump-pairs",
    "--follower-weight", "recode --encoding", "--composite", "--matrix",
}  # fmt: skip
# An option takes the place of these.
RIVALS = {"--out-dir": "--output", "--target-se": "--points"}
ECHOES = {
    "settings", "command", "provenance", "model_id", "id", "seed", "nodata", "looks", "seconds",
    "notes", "warnings",
}  # fmt: skip


def filled(path):
    with rasterio.open(path, "r+") as dataset:
        pixels = dataset.read()
        pixels[:, 20:24, 30:36] = FILL
        dataset.write(pixels)
    return path


def product():
    """Sentinel-2 in June, with a cloud and snow. July lies beside it."""
    pixels = landscape((48, 72), bands=12, noise=250).pixels
    pixels[:, 24:30, 30:36] = FILL - 1000
    bands, scl = dict(zip(products.MEANINGS, pixels, strict=True)), np.full((24, 36), 4)
    scl[4:8, 4:8], scl[18:22, 20:24] = 9, 11
    products.sentinel2(bands, "20230715")
    return products.sentinel2(bands, scl=scl)


def speckled_map():
    codes = np.digitize(LAND.pixels[0], [0, 2300, 2700, 3600]).astype("uint8")
    return write("speckled.tif", codes, nodata=0, palette={n: (60 * n, 0, 0) for n in range(5)})


INPUTS = {
    "optical": lambda: filled(imagery("optical", names=["blue", "green", "red", "nir"])),
    "product": product,
    "polsar": lambda: filled(polsar_source("polsar")),
    "map": speckled_map,
}


def write_files():
    rows, columns = np.nonzero(np.random.default_rng(1).random(HOLE.shape) < 0.1)
    (x, y), truth = centres(rows, columns), LAND.truth[rows, columns]
    write_csv("points.csv", x=x, y=y, **{"class": truth, "other": truth % 2 + 1})
    write_csv("accents.csv", x=x, y=y, **{"class": truth, "name": [f"é{n}" for n in truth]})
    write_csv("other_table.csv", code=[1, 2], new_name=["one", "one"])
    write_csv("legend.csv", code=[1, 2], name=["one", "two"])
    write_csv("accents_table.csv", code=[1], new_name=["é"])
    write_csv("accent_zones.csv", wkt=[cells(1, 1, 9, 9).wkt], name=["é"])
    zone_file("other_zones.gpkg", "north")
    for path in map(Path, ["accents.csv", "accents_table.csv", "accent_zones.csv"]):
        path.write_bytes(path.read_text("utf-8").encode("cp1252"))
    write("brighter.tif", LAND.pixels + 200)
    write("mask.tif", (LAND.truth > 1).astype("uint8"))
    write("other_labels.tif", np.roll(read(few_labels()), 2), nodata=0)


def options_of(name):
    command = rsclust.commands[name]
    parameters = command.get_params(command.context_class(command, **rsclust.context_settings))
    long = {flag for p in parameters for flag in p.opts if flag.startswith("--")}
    return long - {a for g in COMMANDS[name].groups for f in fields_of(g) for a in f.option.aliases}


def without_echoes(value):
    if isinstance(value, dict):
        return {key: without_echoes(item) for key, item in value.items() if key not in ECHOES}
    return [without_echoes(item) for item in value] if isinstance(value, list) else value


def contents(path):
    if path.suffix == ".tif":
        with rasterio.open(path) as dataset:
            structure = dataset.tags(ns="IMAGE_STRUCTURE")
            return dataset.read().tobytes(), dataset.transform, structure
    if path.suffix == ".gpkg":
        return features_of(path)
    if path.suffix == ".json":
        return without_echoes(json.loads(path.read_bytes()))
    return path.read_bytes() if path.suffix == ".csv" else None


class Trial:
    """Runs one command on one kind of input, with options added to or replacing its usual ones."""

    def __init__(self, cli, name, kind):
        self.cli, self.name, self._known = cli, name, {}
        driver, source = Driver(cli, name), INPUTS[kind]()
        write_files()
        if name in ("apply", "kmeans", "fuzzy-kmeans", "isodata"):
            fitted = cli.map("kmeans", source, "-k", 5, "--sample-size", 20, output="start.tif")
            driver.extras["model"] = fitted.model_path
        line = " ".join(map(str, driver.words("out/out", source)))
        for short, flag in {"-o": "--output", "-k": "--classes", "-n": "--points"}.items():
            line = line.replace(f" {short} ", f" {flag} ")
        self.line = line + " --methods kmeans --out-dir out/kept" * (name == "compare")

    def words(self, options):
        start, *rest = f"{self.line} {options}".split(" --")
        given = {}
        for flag, *values in (shlex.split(f"--{part}") for part in rest):
            given.pop(RIVALS.get(flag), None)
            given[flag] = values
        return [*start.split(), *(word for flag in given for word in (flag, *given[flag]))]

    def outcome(self, options):
        """The error's text, or what was printed and written."""
        if (options := options.strip()) not in self._known:
            Path("out").mkdir(exist_ok=True)
            result = self.cli(*self.words(options), "--json")
            assert result.status in (0, 2), result.stderr
            files = {path: contents(path) for path in Path("out").rglob("[!.]*")}
            shutil.rmtree("out")
            # The figures of `assess` stand, and its warnings say how far to trust them.
            files["warnings"] = self.name == "assess" and result.stderr
            found = result.stderr if result.status else (without_echoes(result.json), files)
            self._known[options] = found
        return self._known[options]

    def verdict(self, flag, value, beside=""):
        found = self.outcome(f"{beside} {flag} {value}")
        if isinstance(found, str):
            # Bands that make no matrix are refused in the matrix's name.
            named = {"--matrix": f"but {value} has", "--bands": "--matrix"}.get(flag, flag)
            return "refused" if flag in found or named in found else found
        return "ignored" if found == self.outcome(beside) else "used"


def given(name, kind, flag):
    keys = (f"{kind} {flag}", f"{name} {flag}", flag)
    entry = next((GIVEN[key] for key in keys if key in GIVEN), None)
    assert entry is not None, f"give {flag} a value in GIVEN"
    return (entry, "") if isinstance(entry, str) else entry


def usual_kind(name):
    return {imagery: "optical", polsar_source: "polsar"}.get(USES[name].source, "map")


# All methods read imagery through the same code, so one stands for them on the other inputs.
OTHER_INPUTS = [
    (name, kind)
    for name, command in COMMANDS.items()
    if Reading in command.groups and usual_kind(name) == "optical"
    if name == "kmeans" or name not in METHODS
    for kind in ("product", "polsar", *["map"] * (name == "info"))
]


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, usual_kind(name)) for name in COMMANDS), *OTHER_INPUTS]
)
def test_every_option_is_used_or_refused(cli, name, kind):
    trial, flags = Trial(cli, name, kind), options_of(name) - SHOWN_OTHERWISE
    if kind != usual_kind(name):
        flags &= {field.flag for group in (Reading, Features) for field in fields_of(group)}
    wrong = {}
    for flag in sorted(flags):
        value, needs = given(name, kind, flag)
        # A model needs all of its bands, so it refuses fewer.
        refused = flag in REFUSED[kind] or (name, flag, needs) == ("apply", "--bands", "")
        if name == "change":  # Maps can be masked, and have only one method.
            refused = flag in {*REFUSED[kind], "--method", "--index"} - {"--mask", "--mask-keep"}
        expected, needs = ("refused", "") if refused else ("used", needs)
        if (found := trial.verdict(flag, value, needs)) != expected:
            wrong[flag] = found
        alone = needs and not IDLE_ALONE & {flag, f"{name} {flag}"}
        if alone and (found := trial.verdict(flag, value)) not in ("used", "refused"):
            wrong[f"{flag} alone"] = found
    assert not wrong, "\n".join(f"{flag}: {found.strip()}" for flag, found in wrong.items())


@pytest.mark.parametrize("name", COMMANDS)
def test_threads_and_block_size_reach_the_work_from_a_config_file(cli, monkeypatch, name):
    driver, seen, windows = Driver(cli, name), set(), Engine.windows

    def watched(engine, *arguments, **named):
        found = windows(engine, *arguments, **named)
        seen.add((engine.threads, found[0].shape))
        return found

    monkeypatch.setattr(Engine, "windows", watched)
    Path("own.toml").write_text(f"[{name}]\nthreads = 3\nblock-size = 24\n")
    # A wide halo widens the blocks, and `info` only samples a scene but reads all of a map.
    driver.use = driver.use._replace(line=driver.use.line.replace("--sieve 200", "--sieve 2"))
    narrow = {"forest": "--features pixel", "tssfc": "--context 1"}
    options = narrow.get(name, "").split()
    driver.run("--config", "own.toml", *options, source=name == "info" and speckled_map())
    assert seen == {(3, (24, 24))}


@pytest.mark.parametrize("name", [name for name in COMMANDS if "--resume" in options_of(name)])
def test_resume_needs_a_folder_and_keeps_its_work(cli, name):
    words = Driver(cli, name).words()
    cli.fails(*words, "--resume", saying="--resume")
    batch = [*words[:-2], "--out-dir", "maps", "--resume", "--json"]
    assert [cli.ok(*batch).json["written"] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("name", "beside", "option"),
    [
        ("kmeans", START, "--restarts 2"),
        ("kmeans", START, "--classes 3"),
        ("kmeans", "--keep cloud,shadow", "--cloud-buffer 2"),
        ("kmeans", "--keep all", "--cloud-buffer 2"),
        ("wishart", "--method h-alpha", "--variant 3"),
        ("wishart", "--classes 4", "--subclasses 1,2,2"),
        ("wishart", "--training few_labels.tif", "--variant 3"),
        ("wishart", "--training few_labels.tif", "--max-iterations 3"),
        ("wishart", "--training few_labels.tif --method supervised", "--switch-threshold 0.1"),
        ("sample", "--allocation equal", "--floor 5"),
        ("maxlik", "", "--class-field other"),
        ("maxlik", "", "--encoding cp1252"),
        ("maxlik", "", "--labels-crs EPSG:4326"),
        ("maxlik", "--training points.csv --reference few_labels.tif", "--reference-field other"),
        ("assess", f"{POINTS} --reference-field other", "--class-field class"),
    ],
)
def test_an_option_that_others_leave_idle_is_refused(cli, name, beside, option):
    trial = Trial(cli, name, "product" if "--keep" in beside else usual_kind(name))
    assert not isinstance(trial.outcome(beside), str)
    flag = option.split()[0].replace("--classes", "-k")
    cli.fails(*trial.words(f"{beside} {option}"), saying=flag)


def test_class_field_is_the_references_when_the_training_labels_are_a_raster(cli):
    words = Trial(cli, "maxlik", "optical").words(f"{POINTS} --class-field absent")
    cli.fails(*words, saying="absent")
