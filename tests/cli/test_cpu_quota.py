"""The default number of threads in a container, on imitated control groups."""

import os
from pathlib import Path

import pytest

from rsclust.core import workers


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "125000 50000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("0::/pod/job", {"pod/cpu.max": "800000 100000", "pod/job/cpu.max": "400000 100000"}, 4),
        ("3:cpuset:/\n2:cpu,cpuacct:/job\n0::/", version_1("cpu/job", 400_000), 4),
        # Docker mounts the container's own group as the root, but lists the host's path.
        ("2:cpu,cpuacct:/docker/1f", version_1("cpu", 200_000), 2),
        ("2:cpuacct,cpu:/", version_1("cpuacct,cpu", 200_000), 2),
        ("2:cpu:/", version_1("cpu", -1), 64),
        ("3:memory:/other\n2:cpu:/", version_1("cpu/other", 100_000), 64),
        ("nonsense\n0::/", {"cpu.max": ""}, 64),
        (None, {}, 64),
    ],
)
def test_a_quota_limits_the_cores(monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(workers, "_OWN_GROUPS", Path("own"), raising=False)
    monkeypatch.setattr(workers, "_GROUPS", Path("groups"), raising=False)
    if groups:
        Path("own").write_text(f"{groups}\n")
    for name, content in files.items():
        Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
        Path("groups", name).write_text(f"{content}\n")
    assert workers.available_cores() == cores
