"""Importing the compiler, which makes over a thousand classes, in less time."""

import dataclasses
import gc
import importlib
import reprlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from pypto_mlir.runtime.host.collector import collector_paused

_MANY = 10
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


def _frozen_guards(cls: Any, fields: Sequence[Any], _: object) -> tuple[Any, Any]:
    names = {field.name for field in fields}

    def __setattr__(self: Any, name: str, value: Any) -> None:
        if type(self) is cls or name in names:
            raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
        super(cls, self).__setattr__(name, value)

    def __delattr__(self: Any, name: str) -> None:
        if type(self) is cls or name in names:
            raise dataclasses.FrozenInstanceError(f"cannot delete field {name!r}")
        super(cls, self).__delattr__(name)

    return __setattr__, __delattr__


def _repr_method(fields: Sequence[Any], _: object) -> Callable[[Any], str]:
    def __repr__(self: Any) -> str:
        items = ", ".join([f"{field.name}={getattr(self, field.name)!r}" for field in fields])
        return f"{type(self).__qualname__}({items})"

    return reprlib.recursive_repr()(__repr__)


@contextmanager
def _rare_methods_as_closures() -> Iterator[None]:
    """Methods that are seldom called need not be compiled at all. Python 3.13 batches them."""
    names: Any = vars(dataclasses)
    ours = {"_frozen_get_del_attr": _frozen_guards, "_repr_fn": _repr_method}
    usual = {name: names[name] for name in ours if sys.version_info < (3, 13)}
    names.update({name: ours[name] for name in usual})
    try:
        yield
    finally:
        names.update(usual)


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
    """Surrounds what may be a large import."""
    known = len(sys.modules)
    with (
        collector_paused(),
        _method_texts_compiled_once(),
        _rare_methods_as_closures(),
        _formats_parsed_on_demand(),
    ):
        yield
        if len(sys.modules) > known + _MANY and gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            # Little of it is garbage. This moves it to the oldest generation without a search.
            gc.freeze()
            gc.unfreeze()
