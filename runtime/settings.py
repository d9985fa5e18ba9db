"""The settings of a launch, from the variables of `pypto_mlir.environment` and from the machine."""

import os
import sys
from functools import cache, lru_cache
from typing import Any, TypeVar

from pypto_mlir import cgroups
from pypto_mlir.environment import CHECK, NUM_THREADS, RELEASE, VARIABLES, Checking, Variable

ValueT = TypeVar("ValueT")

COVERAGE_MODULE = "coverage.control"

# `os.environ.get` raises and catches an exception for a name that is not set, which takes a third
# as long as a launch.
environment: dict[bytes, bytes] = getattr(os.environ, "_data", os.environb)  # pyright: ignore[reportAssignmentType]


@lru_cache(maxsize=64)
def _parsed(variable: Variable[Any], raw: bytes) -> Any:
    return variable.parse(os.fsdecode(raw))


def value_of(variable: Variable[ValueT]) -> ValueT:
    """The variable's present value. Raises `InvalidVal` if its text is not valid."""
    return _parsed(variable, environment.get(variable.name.encode(), b""))


def watched_keys() -> tuple[bytes, ...]:
    """The keys in `environment` of the variables that affect launches."""
    return tuple(name.encode() for name, known in VARIABLES.items() if known.affects_launches)


def checking() -> Checking:
    """The level that `PYPTO_CHECK` asks for."""
    return value_of(CHECK)


class Debugging:
    """What `pypto-run --debug` has asked for."""

    stops_at_findings = False


debugging = Debugging()


def pinned_release() -> str | None:
    """The release that `PYPTO_RELEASE` names."""
    return value_of(RELEASE)


def measures_coverage() -> bool:
    """Whether coverage.py has been started, and not stopped. Asking does not import it."""
    try:
        return sys.modules[COVERAGE_MODULE].Coverage.current() is not None
    except (KeyError, AttributeError):  # It is not imported, or not yet wholly.
        return False


@cache
def cpu_count() -> int:
    """The CPUs that this process may run on, or its cgroup's quota if that is less."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cpus, *cgroups.cpu_quotas()])


def thread_count() -> int:
    """The most threads for a launch: `PYPTO_NUM_THREADS`, or else one for each usable CPU."""
    return value_of(NUM_THREADS) or cpu_count()


def _forget_cpus() -> None:
    """Makes a forked child count its CPUs again, since it often has others than its parent."""
    cpu_count.cache_clear()


os.register_at_fork(after_in_child=_forget_cpus)
