"""Compiled code on disk: quick to load, and damage costs only a compilation."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support.rasters import assert_same

from rsclust.kernels.jit import kernel

ENV = {"NUMBA_CACHE_DIR": "cache"}


def zeroed(contents):
    """4 kB from the start of the machine code, which leaves the pickle around it readable."""
    starts = [max(content.find(b"\x7fELF"), 0) + 64 for content in contents]
    return [
        content[:start] + bytes(len(content[start : start + 4096])) + content[start + 4096 :]
        if len(content) > 8192
        else content
        for content, start in zip(contents, starts, strict=True)
    ]


DAMAGE = {
    "zeroed": zeroed,
    "cut": lambda contents: [content[: len(content) // 2] for content in contents],
    "swapped": lambda contents: contents[1:] + contents[:1],
}


def test_a_damaged_kernel_is_compiled_again_once(cli, process, land):
    fitted = cli.map("kmeans", "scene.tif", "-k", 4)
    words = ["apply", fitted.model_path, "scene.tif"]
    process.map(*words, env=ENV)
    files = sorted(path for path in Path("cache").rglob("*") if path.is_file())
    for damage in DAMAGE.values():
        damaged = damage([path.read_bytes() for path in files])
        for path, content in zip(files, damaged, strict=True):
            path.write_bytes(content)
        for compiles in (1, 0):
            made = process.map(*words, env=ENV)
            assert_same(made.codes, fitted.codes)
            assert (process.compiled, made.notes) == (compiles, "")


def test_cached_kernels_run_without_importing_the_compiler(land):
    program = (
        "import sys, rsclust; rsclust.fit('scene.tif', rsclust.KMeans(classes=4));"
        "print('numba' in sys.modules);"
        # The user's own numba must still work beside what has been loaded.
        "import numba, numpy; assert numba.njit(lambda n: numpy.ones(n))(3).sum() == 3"
    )
    said = [subprocess.check_output([sys.executable, "-c", program]) for _ in range(2)]
    assert said[1].strip() == b"False"


def test_each_kind_of_argument_gets_code_of_its_own(monkeypatch):
    # The cache's folder is named after the package's kernels, which this is not.
    monkeypatch.setattr("rsclust.kernels.linker.write", lambda *_: None)

    @kernel
    def corner(values, scale):
        if scale[0] == 0:
            raise ValueError("no scale")
        return values[1:, 0] * scale[0]

    values = np.arange(12).reshape(3, 4)
    for given in (values, values.T, values[:, ::2], values.astype(float)):
        assert_same(corner(given, (2,)), given[1:, 0] * 2)
    assert_same(corner(values, (0.5,)), np.array([2, 4]))
    with pytest.raises(ValueError, match="no scale"):
        corner(values, (0,))


BREAKAGES = {
    "tables": "linker._runtime = None",
    "symbols": "linker.llvm.address_of_symbol = lambda name: None",
    "release": "compiler._LAST_TESTED = (0, 0); linker.read = lambda path: None",
    "unwritable": "linker._toolchain = None; numba.core.caching.CacheImpl._locator_classes = []",
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_numbas_own_cache_gives_the_same_map_when_private_calls_fail(cli, land, breakage):
    fitted = cli.map("kmeans", "scene.tif", "-k", 4)
    program = (
        "import numba.core.caching, rsclust; from rsclust.kernels import compiler, jit, linker;"
        f"{BREAKAGES[breakage]}; from rsclust.cli.main import run;"
        f"assert run(['apply', {str(fitted.model_path)!r}, 'scene.tif', '-o', 'again.tif']) == 0;"
        "assert not jit._Kernel.links"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    with rasterio.open("again.tif") as again:
        assert_same(again.read(1), fitted.codes)
