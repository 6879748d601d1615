"""The CPUs and the memory that this process may use."""

import os
from collections.abc import Iterator
from functools import cache
from math import ceil
from pathlib import Path

_CGROUP_ROOT, _CGROUP_MEMBERSHIP_FILE = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def get_memory_limit() -> int:
    """Return the machine's memory in bytes, or the lowest cgroup limit if that is lower."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**62
    return min([machine, *(limit for (limit,) in _read_cgroup_limits("memory", "max", "limit_in_bytes"))])


@cache
def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, within the lowest cgroup quota."""
    quotas = _read_cgroup_limits("cpu", "max", "cfs_quota_us", "cfs_period_us")
    return min([os.process_cpu_count() or 1, *(ceil(quota / period) for quota, period in quotas)])


def _read_cgroup_limits(controller: str, *settings: str) -> Iterator[list[int]]:
    """Yield the values of `settings` in each cgroup that limits this process: its own, and every ancestor."""
    lines = _CGROUP_MEMBERSHIP_FILE.read_text().splitlines() if _CGROUP_MEMBERSHIP_FILE.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if controllers and controller not in controllers.split(","):
            continue
        mount, cgroup = _CGROUP_ROOT / (controller if controllers else ""), Path(name.lstrip("/"))  # v1 or v2
        for directory in (cgroup, *cgroup.parents):
            files = [mount / directory / f"{controller}.{setting}" for setting in settings]
            words = [word for file in files if os.access(file, os.R_OK) for word in file.read_text().split()]
            if words and words[0].isdigit():  # `max` and -1 mean no limit
                yield list(map(int, words))
