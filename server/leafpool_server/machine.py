"""How much of the machine this process may use. A container sees more than it is given."""

import ctypes
import os
import platform
from pathlib import Path

from leafpool_search.arrays import physical_memory

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    version_1 = (_cgroup_values("cpu", f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    quotas = [*map(str.split, _cgroup_values("", "cpu.max")), *zip(*version_1, strict=False)]
    limits = [int(quota) // int(period) for quota, period in quotas if quota not in ("max", "-1")]
    return max(1, min([cores, *limits]))


def usable_memory() -> int:
    """Return the bytes that the machine has, or the lowest limit of this process's cgroups."""
    limits = _cgroup_values("", "memory.max") + _cgroup_values("memory", "memory.limit_in_bytes")
    return min([physical_memory(), *(int(limit) for limit in limits if limit != "max")])


def give_back_free_heap() -> None:
    """Have glibc return what threads have freed, which it would keep in their arenas."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _cgroup_values(controller: str, name: str) -> list[str]:
    """Read a file in this process's cgroup and in each above it. Version 2 has no `controller`."""
    values = []
    for line in os.fsdecode(OWN_CGROUPS.read_bytes()).splitlines() if OWN_CGROUPS.is_file() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            files = (CGROUPS / controller / group / name for group in (own, *own.parents))
            values += [file.read_text("ascii").strip() for file in files if file.is_file()]
    return values
