import os

import pytest

from outfold.parallel import resources

NESTED_V2 = {"a/memory.max": "1000", "a/b/memory.max": "max", "a/cpu.max": "max 100", "a/b/cpu.max": "250 100"}
NESTED_V1 = {
    "memory/a/memory.limit_in_bytes": "2000",
    "memory/a/b/memory.limit_in_bytes": "1000",
    "memory/other/memory.limit_in_bytes": "1",
    "cpu/cpu.cfs_quota_us": "-1",
    "cpu/cpu.cfs_period_us": "100",
    "cpu/other/cpu.cfs_quota_us": "300",
    "cpu/other/cpu.cfs_period_us": "100",
}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", NESTED_V2),
        ("4:memory:/a/b\n3:cpu,cpuacct:/other\n0::/", NESTED_V1),
        ("0::/path/on/the/host", {"memory.max": "1000", "cpu.max": "300 100"}),
    ],
)
def test_limits_are_lowest_of_cgroup_and_its_ancestors(membership, files, tmp_path, monkeypatch):
    for name, content in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert (resources.get_memory_limit(), resources.get_cpu_count.__wrapped__()) == (1000, 3)
