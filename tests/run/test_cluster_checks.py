"""A cluster that cannot run this rsclust is named before any work starts."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
from support.runners import folder_state
from support.tiles import RSCLUST, cut

pytest.importorskip("distributed")

# The scheduler lives in this program's process, so that it can differ from the tests' own.
CLUSTER = """
import sys
from distributed import Client, LocalCluster

def spoil(fault):
    if fault == "missing":
        assert "rsclust" not in sys.modules
        sys.modules["rsclust"] = None
    else:
        import rsclust
        rsclust.__version__ = fault

part, fault, folder = sys.argv[1:]
with LocalCluster(
    n_workers=2,
    threads_per_worker=1,
    host="127.0.0.1",
    dashboard_address=None,
    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    local_directory=folder,
) as cluster, Client(cluster) as client:
    if part == "worker":
        spoilt = max(client.nthreads())
        client.run(spoil, fault, workers=[spoilt])
    else:
        spoilt = cluster.scheduler_address
        spoil(fault)
    print(cluster.scheduler_address, spoilt, flush=True)
    sys.stdin.read()
"""


@contextmanager
def spoilt_cluster(part, fault, folder):
    """The addresses of a loopback cluster and of its one faulty member."""
    command = [sys.executable, "-c", CLUSTER, part, fault, str(folder)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as host:
        try:
            yield host.stdout.readline().split()
        finally:
            host.communicate(timeout=60)


@pytest.mark.parametrize(("part", "fault"), [("worker", "0.0.1"), ("scheduler", "missing")])
def test_a_member_without_this_rsclust_is_named(land, tmp_path_factory, part, fault):
    cut(land.pixels, 36, 48)
    before = folder_state()
    with spoilt_cluster(part, fault, tmp_path_factory.mktemp("dask")) as (address, spoilt):
        words = ["kmeans", "tiles", "-k", "4", "--out-dir", "maps", "--scheduler", address]
        result = subprocess.run([*RSCLUST, *words], capture_output=True, text=True, timeout=30)
    assert result.returncode == 1, result.stderr
    assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1, result.stderr
    for text in (part, spoilt, "rsclust" if fault == "missing" else fault):
        assert text in result.stderr
    assert folder_state() == before
