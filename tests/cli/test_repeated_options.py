"""An option that is given twice is used twice or refused."""

from pathlib import Path

import click
import numpy as np
import pytest
from support.driver import commands
from support.rasters import write

from rsclust.cli.main import rsclust
from rsclust.core.errors import InputError

ADD_UP = {"training", "reference"}


@commands()
def test_no_value_of_any_option_is_dropped(name):
    command = rsclust.commands[name]
    options = command.get_params(click.Context(command))
    arguments = ["x" for option in options if isinstance(option, click.Argument)]
    options = [o for o in options if isinstance(o, click.Option) and not o.is_flag]
    for option in options:
        values = list(map(str, getattr(option.type, "choices", ["3", "5"])))[:2]
        words = [
            word for o in options if o.required and o is not option for word in (o.opts[0], "x")
        ]
        words += [option.opts[0], values[0], option.opts[-1], values[1]]
        if option.name in ADD_UP or option.metavar == "LIST":
            found = command.make_context(name, [*arguments, *words]).params[option.name]
            assert found in ("3,5", ("3", "5"))
        else:
            with pytest.raises(InputError, match=f"{option.opts[-1]}.* takes one value"):
                command.make_context(name, [*arguments, *words])


def test_a_value_or_flag_may_be_repeated_and_overrides_the_config(cli, land):
    Path("c.toml").write_text("[kmeans]\nclasses = 3")
    words = "kmeans", "scene.tif", "--config", "c.toml", "-k", 2, "--classes"
    assert len(cli.map(*words, 2, "-q", "--quiet").centres) == 2
    cli.fails(*words, 4, "-o", "m.tif", saying="-k/--classes takes one value")


def test_lists_add_up(cli, land):
    keep = "--mask", write("mask.tif", land.truth), "--mask-keep", 1, "--mask-keep", 3
    made = cli.map("kmeans", "scene.tif", "-k", 2, *keep)
    assert np.array_equal(made.codes > 0, np.isin(land.truth, [1, 3]))
    made = cli.map("smooth", "mask.tif", "--majority", 1, "--nodata", 1, "--nodata", 2)
    assert len(np.unique(made.codes[land.truth <= 2])) == 1
