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
