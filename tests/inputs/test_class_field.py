"""The class field is chosen where look-alikes can be told from it, and otherwise asked for."""

import numpy as np
import pytest
from support.rasters import landscape, write
from support.vectors import write_points

TRUTH = landscape().truth
TOPS, LEFTS = (axis.ravel() for axis in np.mgrid[0:72:12, 0:96:12])
CODES = TRUTH[TOPS, LEFTS].astype(int)
NAMES = np.array(["", "maize", "oak", "heath", "water"])[CODES]
WRONG = np.where(np.arange(48) % 4, CODES, CODES % 4 + 1)
IDS, EMPTY = np.arange(48), [""] * 48


def drawn(*values):
    return np.random.default_rng(len(values)).choice(values, 48)


PERCENT, AGES, FLAGS = drawn(10, 40, 60, 80, 90), drawn("young", "mid", "old"), drawn("yes", "no")
CHOSEN = [
    ("crop", {"crop": NAMES}),
    ("crop", {"id": IDS, "area": IDS + 0.5, "crop": NAMES, "year": drawn(2022, 2023)}),
    ("cover", {"cover": NAMES, "notes": drawn("", "wet", "steep"), "surveyor": drawn("Al", "Bo")}),
    ("class", {"class": NAMES, "verified": FLAGS, "region": drawn("n", "s", "e")}),
    ("class", {"class": CODES, "quality": drawn(1, 2, 3), "observed_by": drawn("Al", "Bo")}),
    ("Land Cover", {"site": [f"s{n}" for n in IDS], "Land Cover": NAMES, "slope": PERCENT}),
    ("code", {"code": CODES, "name": NAMES}),
    ("crop", {"crop": NAMES, "crop_code": CODES}),
    ("class_id", {"class_id": CODES, "class_name": NAMES, "plot": IDS // 2}),
    ("GrndTruth", {"Classified": WRONG, "GrndTruth": CODES}),
    ("reference", {"map_class": WRONG, "reference": CODES, "visit": AGES}),
]
ASKED = [
    {"crop": NAMES, "cover_pct": PERCENT},
    {"crop": NAMES, "cover_pct": 20 * CODES},
    {"crop": EMPTY, "cover_pct": PERCENT},
    {"species": NAMES, "age_class": AGES},
    {"species": NAMES, "age_class": np.array(list("-abcd"))[CODES]},
    {"species": NAMES, "cover": drawn("open", "dense")},
    {"species": NAMES, "observed": FLAGS},
    {"habitat": NAMES, "cloud_cover": PERCENT},
    {"type": NAMES, "verified": FLAGS},
    {"type": CODES, "verified": drawn(0, 1)},
    {"crop": NAMES, "reference": drawn("book", "map", "visit")},
    {"crop": NAMES, "label": [f"P{n}" for n in IDS]},
    {"crop": NAMES, "landuse": drawn("arable", "other")},
    {"vegetation": NAMES, "code": drawn(7, 8, 9)},
    {"vegetation": NAMES, "soil_category": AGES},
    {"Baumart": NAMES, "Altersklasse": AGES},
    {"tree": NAMES, "labelled_by": drawn("Al", "Bo")},
    {"class_2019": CODES, "class_2020": WRONG},
    {"class": WRONG, "verified": CODES},
    {"vegetation": EMPTY, "cover_pct": PERCENT},
]


def assess(fields):
    labels = write_points("p.csv", TOPS, LEFTS, **fields)
    return "assess", write("m.tif", TRUTH, nodata=0), "--reference", labels, "--match", "majority"


@pytest.mark.parametrize(("field", "fields"), CHOSEN, ids=["+".join(f) for _, f in CHOSEN])
def test_the_class_field_is_chosen(cli, field, fields):
    found = cli.ok(*assess(fields), "--json").json
    assert (found["reference_field"], found["overall_accuracy"]) == (field, 1)


@pytest.mark.parametrize("name", ["parcel_id", "Field No", "GlobalID"])
def test_the_ids_of_a_few_parcels_are_no_class(cli, name):
    """Twenty values could be classes, so only the field's name tells."""
    scene, ids = write("m.tif", TRUTH, nodata=0), [f"P{n}" for n in range(20)]
    words = "assess", scene, "--match", "majority", "--reference"
    few = write_points("p.csv", TOPS[:20], LEFTS[:20], crop=NAMES[:20], **{name: ids})
    assert cli.ok(*words, few, "--json").json["reference_field"] == "crop"
    shared = write_points("q.csv", TOPS[:20], LEFTS[:20], crop=NAMES[:20], **{name: ids[:5] * 4})
    cli.fails(*words, shared, saying="--class-field")


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("fields", ASKED, ids="+".join)
def test_look_alikes_are_asked_about_in_either_order(cli, fields, step):
    cli.fails(*assess(dict(list(fields.items())[::step])), saying=["--class-field", *fields])


@pytest.mark.parametrize("other", [{"quality": drawn(1, 2, 3)}, {"observed": FLAGS}])
def test_a_maps_answer_does_not_make_any_other_field_the_truth(cli, other):
    cli.fails(*assess({"classification": CODES} | other), saying="own answer")
