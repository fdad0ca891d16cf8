import json
import math
import os
import platform

import pytest

import opprof
from opprof import procfs
from opprof.sampler.system import cgroups
from tests.support.helpers import cli, python

PROGRAM = """
import json, os, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy, torch
for count in (2, 3):
    torch.set_num_threads(count)
    for _ in range(10):
        torch.ones(2)
        time.sleep(0.012)
        numpy.zeros(2)
        time.sleep(0.012)
print(json.dumps(torch.get_num_threads()))
"""


def test_a_recording_has_the_settings_in_effect_and_no_other_variable(snapshot):
    variables = {"OMP_NUM_THREADS": "1", "OMP_TOKEN": "hunter2", "KMP_BLOCKTIME": "a\nB=c"}
    result = cli("record", "-o", snapshot, "--", *python(PROGRAM), env=variables)
    [process] = opprof.load(snapshot).processes
    found = process.environment
    assert found.thread_counts == {"torch": json.loads(result.stdout), "numpy": 1}
    assert (found.python, found.affinity) == (platform.python_version(), 1)
    assert found.cpu in " ".join(procfs.read("cpuinfo").split())
    assert found.cpu_quota == cgroups.cpu_quota(cgroups.cpu_folders(os.getpid()))
    expected = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "KMP_BLOCKTIME": "a B=c"}
    assert found.variables.items() >= expected.items()
    assert "hunter2" not in repr(process)


VERSION_1 = {"cpu.cfs_period_us": "100000\n", "pod/cpu.cfs_period_us": "50000\n"}


@pytest.mark.parametrize(
    ("cgroup", "root", "filesystem", "files", "quota"),
    [
        ("0::/pod/app", "/", "cgroup2 none rw", {"pod/cpu.max": "150000 100000\n"}, 1.5),
        ("0::/pod/app", "/pod", "cgroup2 none rw", {"app/cpu.max": "50000 100000\n"}, 0.5),
        ("0::/", "/", "cgroup2 none rw", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/../other", "/", "cgroup2 none rw", {"cpu.max": "100000 100000\n"}, None),
        ("0::/", "/", "tmpfs none rw", {}, None),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/pod\n0::/",
            "/",
            "cgroup none rw,cpu,cpuacct",
            VERSION_1 | {"cpu.cfs_quota_us": "-1\n", "pod/cpu.cfs_quota_us": "100000\n"},
            2,
        ),
    ],
)
def test_the_quota_of_simulated_cgroups(
    tmp_path, monkeypatch, cgroup, root, filesystem, files, quota
):
    for name, content in files.items():
        path = tmp_path / "c groups" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    mount = f"30 20 0:26 {root} {tmp_path}/c\\040groups rw shared:4 - {filesystem}"
    monkeypatch.setattr(procfs, "read", {"7/cgroup": cgroup, "self/mountinfo": mount}.get)
    assert cgroups.cpu_quota(cgroups.cpu_folders(7)) == quota
