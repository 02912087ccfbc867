"""The memory and cores that this process may use. In a container, Linux still reports the whole machine's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")

# For cgroup v2 and v1: the files of the limit and the use, and the prefix of the sums in memory.stat.
_MEMORY_FILES = [
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]


def available_memory() -> int:
    amounts = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit, use, prefix in _MEMORY_FILES:
            # A file is absent in the other version, and says "max" for no limit.
            with suppress(OSError, ValueError):
                room = int((group / limit).read_text()) - int((group / use).read_text())
                stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                # Cached files count as used, and give way to whoever needs their room.
                cached = sum(int(stat.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                amounts.append(max(0, room + cached))
    return min(amounts)


def usable_cores() -> int:
    """Hyper-threads only slow llama.cpp down, and so do more threads than the process may run."""
    counts = [psutil.cpu_count(logical=False) or 1]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
                if quota > 0:
                    counts.append(math.ceil(quota / period))
    return min(counts)


def _groups(controller: str) -> Iterator[Path]:
    """Ours and all above it, since each may set a limit. A container may see its own as the root."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, group = CGROUPS / controller if controllers else CGROUPS, Path(name.lstrip("/"))
            yield from (root / folder for folder in (group, *group.parents))
