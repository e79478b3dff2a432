"""The memory and CPUs that this process may use, and refusal of work that would not fit."""

from __future__ import annotations

import functools
import math
import os
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import psutil

from rnnlab.errors import InputError

if TYPE_CHECKING:
    import torch

MAX_LINE_LENGTH = 1_000_000  # characters in a line or a cell

_MAX_MEMORY_FRACTION = 0.8
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def require_memory(size: float, subject: str, remedy: str, device: torch.device | None = None) -> None:
    """Raise an `InputError` if `subject`, of `size` bytes, does not fit on `device`, by default the host."""
    if device is not None and device.type == "cuda":
        import torch

        limit = torch.cuda.get_device_properties(device).total_memory
        owner = str(device)
    else:
        limit = get_memory_limit()
        owner = "this process"
    if size > _MAX_MEMORY_FRACTION * limit:
        raise InputError(
            f"{subject} would need about {size / 1e9:,.1f} GB of memory, and {owner} may use "
            f"{_MAX_MEMORY_FRACTION:.0%} of {limit / 1e9:,.1f} GB. {remedy}"
        )


def get_memory_limit() -> int:
    """Return the machine's memory in bytes, or the limit of a container or batch job if that is lower."""
    limits = [psutil.virtual_memory().total]
    for directory in _list_cgroup_directories("memory"):
        limits += _read_integers(directory / "memory.max") or _read_integers(directory / "memory.limit_in_bytes")
    return min(limits)


@functools.cache
def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, given its affinity and its cgroups' quotas."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for directory in _list_cgroup_directories("cpu"):
        quota_files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        quota_and_period = [number for name in quota_files for number in _read_integers(directory / name)]
        if len(quota_and_period) == 2:  # without a quota there is only the period
            quota, period = quota_and_period
            counts.append(math.ceil(quota / period))
    return min(counts)


def _list_cgroup_directories(controller: str) -> list[Path]:
    """Return the directories of this process's cgroups for `controller`, versions 1 and 2, and of their ancestors."""
    directories = []
    for line in _read_text(_CGROUP_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(name.lstrip("/"))
            directories += [_CGROUP_ROOT / controllers / ancestor for ancestor in (group, *group.parents)]
    return directories


def _read_integers(path: Path) -> list[int]:
    """Return the integers in `path`, without `max` and -1, which mean no limit."""
    return [int(field) for field in _read_text(path).split() if field.isdecimal()]


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:
        return ""
