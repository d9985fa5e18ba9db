"""The frontend's access to Python objects, which records each read in `Captures`."""

import inspect
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, EnumType
from functools import cache
from types import FunctionType, MethodType, ModuleType
from typing import Any

from pypto_mlir.frontend.captures import (
    MISSING,
    Captures,
    Check,
    attribute_read,
    is_array,
    is_method,
)
from pypto_mlir.frontend.host_code import METADATA, HostCode
from pypto_mlir.frontend.libraries import is_of_the_language, is_users

_PURE = (
    *(bool, len, type, getattr, hasattr, isinstance, operator.contains),
    *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
)
"""The pure functions, whose calls a guard repeats: that is cheaper than watching their reads."""

_MEMOIZED = type(cache(abs))


class Recorder(Captures):
    def __init__(self) -> None:
        super().__init__()
        self.host = HostCode(self)
        self.has_breakpoint = False
        """Whether `breakpoint()` has been compiled, so that `PYTHONBREAKPOINT` counts too."""
        self._frozen: dict[int, tuple[Any, ...]] = {}

    def frozen(self, items: Any, freeze: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Gives `freeze(items)`, computed only at the first read if the sequence is captured."""
        if id(items) not in self.reads:
            return freeze(items)
        if id(items) not in self._frozen:
            self._frozen[id(items)] = freeze(items)
        return self._frozen[id(items)]

    def attribute(self, owner: Any, name: str) -> Any:
        if type(owner) is ModuleType:
            is_fixed = is_of_the_language(owner) and is_of_the_language(vars(owner).get(name))
        elif isinstance(owner, EnumType):
            is_fixed = name in owner.__members__
        else:
            is_fixed = isinstance(owner, Enum) and name in ("name", "value")
        return self.read(
            owner, *attribute_read(name), Check.NOTHING if is_fixed else Check.IDENTITY
        )

    def item(self, owner: Any, index: Any) -> Any:
        if is_of_the_language(owner):
            return owner[index]
        return self.read(owner, "{owner}[{key}]", index)

    def call(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Runs host code, and records what it may read."""
        if not keywords and (result := self._repeatable_call(function, arguments)) is not MISSING:
            return result
        code = getattr(function, "__func__", function)
        is_opaque = not is_users(code if isinstance(code, FunctionType | type) else type(code))
        given = (*arguments, *keywords.values())
        self.host.may_read(given, wholly=is_opaque)
        if not is_of_the_language(function):
            self.host.may_name(value for value in given if type(value) is str)
            if isinstance(function, FunctionType | MethodType | type):
                self.add_root(function)
            self.host.may_read([function])
        result = function(*arguments, **keywords)
        # It may be an object that lives on, such as the settings that a cached function returns.
        if not (inspect.isbuiltin(function) or is_of_the_language(function) or is_array(result)):
            self.add_root(result)
        return result

    def _repeatable_call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if function is os.getenv:
            self.add_root(os.environ)
            function = os.environ.get
        if type(function) is _MEMOIZED:
            self.add_root(function)
            return self.read(function, "{owner}(*{key})", arguments)
        name = getattr(function, "__name__", "")
        if is_method(function):
            owner: Any = function.__self__  # pyright: ignore[reportFunctionMemberAccess]
            is_look_up = name == "get" and type(owner) in (dict, ContextVar, type(os.environ))
            if is_look_up or (name in METADATA and is_array(owner)):
                return self.read(owner, "{owner}." + name + "(*{key})", arguments)
        is_of_arrays = getattr(function, "__module__", None) in ("numpy", "torch")
        if any(function is pure for pure in _PURE) or (is_of_arrays and name in METADATA):
            for index, owner in enumerate(arguments):
                if id(owner) in self.reads and not is_of_the_language(owner):
                    others = (function, arguments[:index], arguments[index + 1 :])
                    return self.read(owner, "{key}[0](*{key}[1], {owner}, *{key}[2])", others)
        return MISSING


_current = ContextVar[Recorder]("recorder")


def recorder() -> Recorder:
    """The recorder of the translation that is under way, or else a throwaway one."""
    return _current.get(None) or Recorder()


@contextmanager
def recording(reads: Recorder) -> Iterator[None]:
    token = _current.set(reads)
    try:
        yield
    finally:
        _current.reset(token)
