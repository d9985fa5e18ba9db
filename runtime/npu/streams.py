"""The current device, streams and events. All work ends before its call returns, so none waits."""

import itertools
import operator
import sys
import threading
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from pypto_mlir.chip import Cores
from pypto_mlir.runtime.npu.refusals import Refusing

_handles = itertools.count(1)


class _Current(threading.local):
    def __init__(self) -> None:
        self.index = 0
        self.streams: dict[int, Stream] = {}
        self.suspended: list[tuple[int, Stream]] = []
        self.capture: tuple[object, list[Callable[[], Any]]] | None = None
        """The graph that is being captured, and its launches so far."""

    def select(self, index: int) -> None:
        self.index = index
        if index:
            from pypto_mlir.runtime.npu import operators

            operators.follow_current_device()


current = _Current()
"""The calling thread's device, and its stream on each device."""


def names_npu(device: Any) -> bool:
    """Whether a device argument means the `npu`, as a bare index from `current_device()` does."""
    return type(device) is int or str(device).partition(":")[0] == "npu"


def index_of(device: Any) -> int:
    """The index that an int, a string or a `torch.device` names; by default the current one."""
    if hasattr(device, "__index__"):
        index = operator.index(device)
    elif device is None:
        index = None
    elif (parsed := sys.modules["torch"].device(device)).type == "npu":
        index = parsed.index
    else:
        raise ValueError(f"Expected an npu device, but got: {device}")
    return current.index if index is None or index < 0 else index


def with_index(device: Any) -> Any:
    """A `torch.device`, in which `npu` alone has become the current one."""
    is_open = device.index is None and device.type == "npu"
    return sys.modules["torch"].device("npu", current.index) if is_open else device


class Stream(Refusing):
    """A stream like `torch.cuda.Stream`, whose work is always done."""

    def __init__(self, device: Any = None, priority: int = 0, **options: Any) -> None:
        self.device_index, self.priority = index_of(device), priority
        self.npu_stream = self.stream_id = next(_handles)
        self.limit: Cores | None = None
        self.has_had_limit = False

    @property
    def device(self) -> Any:
        return sys.modules["torch"].device("npu", self.device_index)

    def synchronize(self) -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def wait_event(self, event: "Event") -> None:
        pass

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def __enter__(self) -> "Stream":
        current.suspended.append((current.index, current_stream(self.device_index)))
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        current.index, current.streams[self.device_index] = current.suspended.pop()


_default_stream = cache(Stream)


def default_stream(device: Any = None) -> Stream:
    return _default_stream(index_of(device))


def current_stream(device: Any = None) -> Stream:
    return current.streams.get(index_of(device)) or default_stream(device)


def set_stream(stream: Stream) -> None:
    current.select(stream.device_index)
    current.streams[current.index] = stream


class Event(Refusing):
    """An event like `torch.cuda.Event`, timed by the host's clock."""

    _has_warned = False

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        self.enable_timing = enable_timing
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._seconds = time.perf_counter()

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        """The milliseconds from this event to another."""
        if not (self.enable_timing and end_event.enable_timing):
            raise RuntimeError("elapsed_time needs both events made with enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("elapsed_time needs both events recorded")
        if not Event._has_warned:
            Event._has_warned = True
            warnings.warn(
                "Event.elapsed_time is the host CPU's time, and says nothing about the card",
                stacklevel=2,
            )
        return 1000 * (end_event._seconds - self._seconds)
