"""Pausing Python's cycle collector, which would scan growing IR again and again."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_was_enabled: list[bool] = []


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the collector for the whole process, until the last thread has left this block."""
    with _lock:
        _was_enabled.append(gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _lock:
            if _was_enabled.pop():
                gc.enable()


def collect_young() -> None:
    """Does now, in a pause, the collection that would come at its end."""
    if _was_enabled[0] and 0 < gc.get_threshold()[0] < gc.get_count()[0]:
        gc.collect(0)
