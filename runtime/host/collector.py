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
    """Does now what the collector would do when the pause ends."""
    if any(_was_enabled):
        gc.collect(0)


@contextmanager
def importing() -> Iterator[None]:
    """Spares the collector a search of all that a large import makes, which is no garbage."""
    with collector_paused():
        yield
        if not gc.get_freeze_count():
            # This moves every object to the oldest generation, without looking at any.
            gc.freeze()
            gc.unfreeze()
