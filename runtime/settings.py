"""What the environment and the machine say about how to launch."""

import os
from functools import cache, lru_cache

from pypto_mlir.errors import InvalidVal
from pypto_mlir.runtime.host import cgroups

# `os.environ.get` raises and catches an exception for a name that is not set, which takes a third
# as long as a launch.
environment: dict[bytes, bytes] = getattr(os.environ, "_data", os.environb)  # pyright: ignore[reportAssignmentType]


@cache
def cpu_count() -> int:
    """The CPUs that this process may run on, or its cgroup's quota if that is less."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cpus, *cgroups.cpu_quotas()])


@lru_cache(maxsize=16)
def _parse_thread_count(raw: bytes) -> int:
    setting = os.fsdecode(raw).strip()
    if setting and not (setting.isascii() and setting.isdigit() and int(setting) > 0):
        raise InvalidVal(f"PYPTO_NUM_THREADS must be a positive integer, not {setting!r}")
    return int(setting or cpu_count())


def thread_count() -> int:
    """`PYPTO_NUM_THREADS`, or else the CPUs that this process may use."""
    return _parse_thread_count(environment.get(b"PYPTO_NUM_THREADS", b""))


def _forget_cpus() -> None:
    """A child often has other CPUs than its parent."""
    cpu_count.cache_clear()
    _parse_thread_count.cache_clear()


os.register_at_fork(after_in_child=_forget_cpus)
