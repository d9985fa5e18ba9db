"""The CPU quotas of Linux's control groups, by which a container gets a part of its machine.

More threads than the quota use it up early in each period, and then all of them are stopped.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

MEMBERSHIPS = "/proc/self/cgroup"
"""The file that has a line `number:controllers:path` for each hierarchy."""
MOUNT = "/sys/fs/cgroup"


class Hierarchy(NamedTuple):
    """A tree of control groups that can limit CPU time."""

    controller: str
    """Its name in `MEMBERSHIPS`, and its folder in `MOUNT`."""
    files: tuple[str, ...]
    """The files that hold the quota, which is `max` or -1 for none, and then the period."""


HIERARCHIES = (
    Hierarchy("", ("cpu.max",)),  # Version 2.
    Hierarchy("cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")),  # Version 1.
)


def _own_groups() -> Iterator[tuple[Hierarchy, PurePosixPath]]:
    with suppress(OSError, ValueError):
        for line in Path(MEMBERSHIPS).read_bytes().splitlines():
            _, controllers, path = os.fsdecode(line).split(":", 2)
            for hierarchy in HIERARCHIES:
                if hierarchy.controller in controllers.split(","):
                    yield hierarchy, PurePosixPath(path.lstrip("/"))


def cpu_quotas() -> Iterator[int]:
    """The quotas of this process's groups and their ancestors, each rounded up to whole CPUs.

    A container may have only its own group mounted, whose files are then those of the root.
    """
    for hierarchy, group in _own_groups():
        for ancestor in (group, *group.parents):
            folder = Path(MOUNT, hierarchy.controller, ancestor)
            with suppress(OSError, ValueError):
                text = " ".join((folder / name).read_text() for name in hierarchy.files)
                quota, period = map(int, text.split())
                if quota > 0 and period > 0:
                    yield (quota + period - 1) // period
