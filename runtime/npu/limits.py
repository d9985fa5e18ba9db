"""Budgets: how many cube and vector cores the launches on a stream may start."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pypto_mlir.chip import ALL_CORES, Cores
from pypto_mlir.runtime.launch.irregularities import irregularities
from pypto_mlir.runtime.npu.streams import Stream, current_stream, index_of

_UNCHANGED = -1

_device_limits: dict[int, Cores] = {}


class BadLimit(ValueError, RuntimeError):
    """A number of cores that the chip does not have."""


def given_budget(stream: Stream) -> Cores | None:
    """A stream's budget, or None if neither it nor its device has ever been given a limit."""
    budget = stream.limit or _device_limits.get(stream.device_index)
    return budget or (ALL_CORES if stream.has_had_limit else None)


def _checked(stream: Any) -> Stream:
    if not isinstance(stream, Stream):
        raise TypeError(f"expected a torch.npu.Stream, not {type(stream).__name__}")
    return stream


def _changed(budget: Cores | None, cube_num: int, vector_num: int) -> Cores:
    counts = operator.index(cube_num), operator.index(vector_num)
    for kind, count, most in zip(Cores._fields, counts, ALL_CORES, strict=True):
        if not _UNCHANGED <= count <= most:
            raise BadLimit(f"a limit has 0 to {most} {kind} cores, or -1 to keep it, not {count}")
    irregularities.add("limits")
    pairs = zip(budget or ALL_CORES, counts, strict=True)
    return Cores(*(old if new == _UNCHANGED else new for old, new in pairs))


def _as_dict(budget: Cores | None) -> dict[str, int]:
    cube, vector = budget or ALL_CORES
    return {"cube_core_num": cube, "vector_core_num": vector}


def get_device_limit(device: Any) -> dict[str, int]:
    return _as_dict(_device_limits.get(index_of(device)))


def set_device_limit(device: Any, cube_num: int = _UNCHANGED, vector_num: int = _UNCHANGED) -> None:
    """Sets the budget of the device's streams that have none of their own."""
    index = index_of(device)
    _device_limits[index] = _changed(_device_limits.get(index), cube_num, vector_num)


def get_stream_limit(stream: Stream) -> dict[str, int]:
    return _as_dict(given_budget(_checked(stream)))


def set_stream_limit(
    stream: Stream, cube_num: int = _UNCHANGED, vector_num: int = _UNCHANGED
) -> None:
    """Sets a stream's budget, which may be above its device's."""
    stream.limit = _changed(given_budget(_checked(stream)), cube_num, vector_num)
    stream.has_had_limit = True


def reset_stream_limit(stream: Stream) -> None:
    """Makes a stream follow its device again."""
    _checked(stream).limit = None


@contextmanager
def limit_core_num(cube: int, vector: int, stream: Stream | None = None) -> Iterator[None]:
    """Sets the budget of a stream, by default the current one, for the time of a `with` block."""
    stream = current_stream() if stream is None else _checked(stream)
    outer = stream.limit
    set_stream_limit(stream, cube, vector)
    try:
        yield
    finally:
        stream.limit = outer
