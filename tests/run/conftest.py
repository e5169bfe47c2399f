"""A worker process and a Dask cluster on loopback."""

import time
from contextlib import closing

import pytest

from rsclust.run import folder, processes
from rsclust.run.processes import Processes


class Always(Processes):
    """One process, for which the threads wait instead of working themselves."""

    def __init__(self):
        super().__init__(1, "rsclust")
        self.jobs = 0
        self.close, self.end = self.end, lambda: None

    def sharing(self, here, there):
        missed, deadline = object(), time.monotonic() + 60
        call = super().sharing(lambda item: missed, there)

        def insist(item):
            self.jobs += 1
            while (result := call(item)) is missed:
                assert time.monotonic() < deadline
                time.sleep(0.001)
            return result

        return insist


@pytest.fixture
def worker(monkeypatch):
    with closing(Always()) as always:
        monkeypatch.setattr(folder, "Processes", lambda n, module: always if n else None)
        monkeypatch.setattr(processes, "_TILES_A_PROCESS", 2)
        yield always


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two worker processes, whose current folder is not the tests'."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as cluster:
        yield cluster
