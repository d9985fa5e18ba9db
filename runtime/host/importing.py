"""Importing the compiler, which makes over a thousand classes, in less time."""

import dataclasses
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pypto_mlir.runtime.host.collector import collector_paused

_FROZEN_BY_PYTHON = 1000
"""More frozen objects than this are the program's own, which must stay frozen."""


@contextmanager
def _method_texts_compiled_once() -> Iterator[None]:
    """`dataclasses` compiles each method of each class from text, and most of xDSL's are alike."""
    compiled = cache(lambda text: compile(text, "<string>", "exec"))

    def run(text: str, *namespaces: Any) -> None:
        exec(compiled(text), *namespaces)

    names: Any = vars(dataclasses)
    is_outermost = names.setdefault("exec", run) is run
    try:
        yield
    finally:
        if is_outermost:
            del names["exec"]


@contextmanager
def importing() -> Iterator[None]:
    """Surrounds a large import."""
    with collector_paused(), _method_texts_compiled_once():
        yield
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            # None of it is garbage. This moves it to the oldest generation without a search.
            gc.freeze()
            gc.unfreeze()
