"""Memory and CPU limits, read from a generated cgroup tree."""

from types import SimpleNamespace

import pytest
import torch

from rnnlab.errors import InputError
from rnnlab.training.distributed import limit_threads
from rnnlab.utils import limits

VERSION_2 = {
    "membership": "0::/batch/job\n",
    "batch/memory.max": "500000000\n",
    "batch/job/memory.max": "max\n",
    "batch/cpu.max": "max 100000\n",
    "batch/job/cpu.max": "50000 100000\n",
}
VERSION_1 = {
    "membership": "5:memory:/job\n4:cpu,cpuacct:/job\n",
    "memory/job/memory.limit_in_bytes": "500000000\n",
    "memory/memory.limit_in_bytes": "9223372036854771712\n",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "100000\n",
    "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
    "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
}


@pytest.fixture
def create_cgroups(tmp_path, monkeypatch):
    def create_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits.os, "sched_getaffinity", lambda pid: range(8), raising=False)
    limits.get_cpu_count.cache_clear()
    yield create_files
    limits.get_cpu_count.cache_clear()


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_cgroup_limits_memory(files, create_cgroups):
    create_cgroups(files)
    limits.require_memory(3e8, "This model", "")
    with pytest.raises(InputError, match=r"0\.6 GB .* 0\.5 GB"):
        limits.require_memory(6e8, "This model", "")


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_cgroup_limits_threads(files, create_cgroups):
    create_cgroups(files)
    with limit_threads(2), limit_threads(None):
        assert torch.get_num_threads() == 1


def test_limits_without_cgroups(create_cgroups):
    assert limits.get_cpu_count() == 8
    assert limits.get_memory_limit() == limits.psutil.virtual_memory().total


def test_gpu_memory_limit_is_separate(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(total_memory=10**8))
    with pytest.raises(InputError, match="cuda:0 may use"):
        limits.require_memory(2e8, "This model", "", torch.device("cuda:0"))
