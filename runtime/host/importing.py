"""Importing the compiler, which makes over a thousand classes, in less time."""

import dataclasses
import gc
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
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


class _FormatOnDemand:
    """Stands for the parsed form of an op's `assembly_format`, which a launch never needs."""

    def __init__(self, parse: Callable[..., Any], *arguments: Any) -> None:
        self._program = cache(partial(parse, *arguments))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._program(), name)


@contextmanager
def _formats_parsed_on_demand() -> Iterator[None]:
    importlib.import_module("pypto_mlir.dialects")  # It guards xDSL's import hook.
    program: Any = importlib.import_module("xdsl.irdl.declarative_assembly_format").FormatProgram
    usual = vars(program)["from_str"]
    program.from_str = staticmethod(partial(_FormatOnDemand, program.from_str))
    try:
        yield
    finally:
        program.from_str = usual


@contextmanager
def importing() -> Iterator[None]:
    """Surrounds a large import."""
    with collector_paused(), _method_texts_compiled_once(), _formats_parsed_on_demand():
        yield
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            # None of it is garbage. This moves it to the oldest generation without a search.
            gc.freeze()
            gc.unfreeze()
