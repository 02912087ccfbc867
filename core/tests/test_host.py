import os
from types import SimpleNamespace

import psutil
import pytest

from tokenloom.llama import host


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A machine with 1,000 bytes free and 8 cores, and the given cgroup files."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16), raising=False)
    monkeypatch.setattr(host, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(host, "CGROUPS", tmp_path)

    def write(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def v2(folder, limit, used, kind="max"):
    stat = "anon 7\nfile 45\nshmem 15\nactive_file 10\ninactive_file 20"
    files = {f"memory.{kind}": limit, "memory.current": used, "memory.stat": stat}
    return {folder + name: text for name, text in files.items()}


def v1(folder, limit, used):
    stat = "active_file 1\ninactive_file 2\ntotal_active_file 10\ntotal_inactive_file 20"
    files = {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": used, "memory.stat": stat}
    return {f"memory/{folder}{name}": text for name, text in files.items()}


@pytest.mark.parametrize(
    ("membership", "files", "available"),
    [
        ("0::/", v2("", 500, 100), 430),
        ("0::/", v2("", "max", 100), 1000),
        ("0::/", v2("", 5000, 100), 1000),
        ("0::/", v2("", 500, 900, "high"), 0),
        ("0::/pod/app:1", v2("pod/app:1/", 900, 100) | v2("pod/", 800, 600), 230),
        ("4:memory:/job\n0::/", v1("job/", 500, 100) | v1("", 2**63 - 4096, 700), 430),
        ("4:memory:/docker/not-mounted-here", v1("", 500, 100), 430),
        ("3:cpuset:/job\n4:memory:/", v1("job/", 500, 100), 1000),
    ],
)
def test_the_tightest_memory_limit_counts(container, membership, files, available):
    container(membership, files)
    assert host.available_memory() == available


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("2:cpu,cpuacct:/job", {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 8),
    ],
)
def test_a_cpu_quota_limits_the_threads(container, membership, files, cores):
    container(membership, files)
    assert host.usable_cores() == cores


def test_a_system_without_cgroups_has_the_whole_machine(container):
    assert (host.available_memory(), host.usable_cores()) == (1000, 8)
