"""A model file with wrong arrays is refused, even if its id is right, as a script could make it.

The kernels do not check bounds, so such a model would give a crash or a map of nonsense.
"""

import hashlib
import json
import re
from functools import reduce
from operator import getitem
from pathlib import Path

import msgspec
import numpy as np
import pytest
from support import ROOT

from rsclust.model.model import Model

FIXTURES = ROOT / "tests/fixtures"
RECORDED = json.loads((FIXTURES / "models.json").read_bytes())


def apply_edited(name, place, edit):
    """Save a model with one value changed and the id that goes with it; give the command."""
    saved = json.loads((FIXTURES / f"{name}.model.json").read_bytes())
    *parents, key = place.split(".")
    part = reduce(getitem, parents, saved["model"])
    part[key] = edit(np.array(part[key])).tolist()
    unhashed = ("provenance", "recoded", "head", "doubt")
    fields = [field for field in msgspec.structs.fields(Model) if field.name not in unhashed]
    hashed = {field.name: saved["model"].get(field.encode_name, field.default) for field in fields}
    text = re.sub(rb"\.0(?=[,\]}])", b"", msgspec.json.encode(hashed))
    saved["id"] = hashlib.sha256(text).hexdigest()[:16]
    Path("edited.json").write_text(json.dumps(saved))
    return "apply", "edited.json", ROOT / "sample_data" / RECORDED[name]["scene"], "-o", "map.tif"


def without_last(array):
    return array[:-1]


@pytest.mark.parametrize("name", ["nearest", "fuzzy", "gaussian", "symmetry", "wishart"])
def test_an_edit_that_keeps_the_arrays_sound_is_accepted(cli, name):
    """So the ids are right, and it is the arrays that the next test's models are refused for."""
    cli.ok(*apply_edited(name, "signatures.leeway", lambda leeway: leeway + 1))


@pytest.mark.parametrize(
    ("name", "place", "edit", "saying"),
    [
        ("nearest", "rule.centres", lambda a: a[:, :-1], "the rule does not fit the features"),
        ("nearest", "rule.centres", np.ravel, "centres has the wrong shape"),
        ("nearest", "rule.centres", lambda a: a * 1e60, "centres holds a number that is out of"),
        ("nearest", "cluster_codes", without_last, "every cluster needs one code"),
        ("nearest", "cluster_codes", lambda a: a + 100, "a cluster's code is not in the legend"),
        ("nearest", "signatures.magnitudes", without_last, "magnitudes has the wrong shape"),
        ("nearest", "signatures.spreads", np.zeros_like, "every spread must be positive"),
        ("fuzzy", "recipe.projection.spread", without_last, "spread has the wrong shape"),
        ("fuzzy", "recipe.projection.components", lambda a: a[:, :-1], "components has the wrong"),
        ("gaussian", "rule.covariances", without_last, "covariances has the wrong shape"),
        ("gaussian", "rule.weights", without_last, "weights has the wrong shape"),
        ("gaussian", "rule.weights", np.negative, "every weight must be positive"),
        ("symmetry", "rule.axes", without_last, "axes has the wrong shape"),
        ("symmetry", "rule.points", lambda a: a[:1], "there must be two distinct points"),
        ("wishart", "rule.centres", lambda a: a[:, :-1], "a centre needs 9 or 4 elements"),
        ("wishart", "rule.centres", np.zeros_like, "a centre is singular"),
    ],
)
def test_wrong_arrays_are_refused(cli, name, place, edit, saying):
    cli.fails(*apply_edited(name, place, edit), saying=["edited.json is damaged", saying])
