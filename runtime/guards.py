"""Guards: whether the Python objects that a kernel was compiled from still have their values.

A launch runs generated code, which compares mostly by identity. If that fails, the values
are compared in depth, since a name may have been bound to an equal copy.
"""

import ctypes
from collections.abc import Callable
from enum import Enum
from functools import lru_cache, partial
from keyword import iskeyword
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from pypto_mlir.frontend.calls import VectorFunction
from pypto_mlir.frontend.captures import (
    MISSING,
    Captures,
    Check,
    Read,
    is_array,
    is_atom,
    is_method,
    is_same_atom,
    reader,
)
from pypto_mlir.frontend.libraries import is_users
from pypto_mlir.frontend.recording import Recorder
from pypto_mlir.frontend.simt.definitions import SimtFunction
from pypto_mlir.frontend.source import Definition
from pypto_mlir.frontend.texts import is_same_program

_TRANSPARENT = (
    *(list, dict, set, CellType, SimpleNamespace, partial, np.void),
    *(VectorFunction, SimtFunction, Definition),
)
_VALUES = "__guarded__"
_SHORT_LIST = 6
_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
_LIST_ITEMS = list.__basicsize__ - 2 * _POINTER_BYTES
"""The offset in a list of `ob_item`, which `PyList_GET_ITEM` reads.

Comparing the addresses there is as exact as `is` on each item, and a hundred times as fast.
"""

Replayed = tuple[Read, Any, Any]
"""A read, with the owner and the value that it has now."""


def _is_substitutable(old: Any, new: Any) -> bool:
    """Whether two objects of one type are alike in all but what their recorded reads show."""
    kind = type(old)
    if kind in _TRANSPARENT or is_method(old) or is_array(old):
        return True
    if kind is FunctionType:
        return is_users(old) and is_users(new)
    if kind is CodeType:
        return is_same_program(old, new)
    if is_users(kind) and not isinstance(old, type | Enum | int | float | str):
        return True
    return (old == new) is True and repr(old) == repr(new)


def _replay(captures: Captures, pairs: list[tuple[Any, Any]]) -> list[Replayed] | None:
    """Replays on each new object the reads of the old one. Gives None if any value is different."""
    replayed: list[Replayed] = []
    successors: dict[int, Any] = {}
    taken = set[int]()
    while pairs:
        old, new = pairs.pop()
        if is_atom(old):
            if old is new or is_same_atom(old, new):
                continue
            return None
        if type(old) is not type(new):
            return None
        if isinstance(old, tuple):
            if len(old) != len(new):
                return None
            pairs += zip(old, new, strict=True)
        elif id(old) in successors or id(new) in taken:
            # `is` must find the same objects to be one as before.
            if successors.get(id(old), MISSING) is not new:
                return None
            continue
        elif old is not new and (id(old) in captures.keys or not _is_substitutable(old, new)):
            return None
        if successors.get(id(old), MISSING) is new and isinstance(old, tuple):
            continue
        successors[id(old)] = new
        taken.add(id(new))
        for read in captures.reads.get(id(old), {}).values():
            value = reader(read.expression)(new, read.key)
            replayed.append((read, new, value))
            if read.check is not Check.EQUALITY:
                pairs.append((read.value, value))
            elif value != read.value:
                return None
    return replayed


def _is_alike(captures: Captures, old: Any, new: Any) -> bool:
    return _replay(captures, [(old, new)]) is not None


def _still_gives(read: Read, owner: Any) -> bool:
    try:
        value = reader(read.expression)(owner, read.key)
        if read.check is Check.EQUALITY:
            return value == read.value
        return _is_alike(Captures(), read.value, value)
    except Exception:
        return False


def _note_side_effects(captures: Recorder) -> None:
    """Finds what host code itself has changed, such as a log or a memo."""
    pending, seen = list(captures.roots), set[int]()
    while pending:
        owner = pending.pop()
        if id(owner) in seen or id(owner) not in captures.reads:
            continue
        seen.add(id(owner))
        if isinstance(owner, tuple):
            pending += owner
        for name, read in list(captures.reads[id(owner)].items()):
            pending.append(read.value)
            if not read.is_certain and not _still_gives(read, owner):
                captures.host.note_change(owner, name)


@lru_cache(maxsize=64)
def _compiled(conditions: tuple[str, ...]) -> CodeType:
    text = f"""
def passes({_VALUES}):
    try:
        return {" and ".join(conditions) or True}
    except {_VALUES}.Exception:
        return False
"""
    exec(text, names := {})
    return names["passes"].__code__


class _FastCheckBuilder:
    """The code generator for a guard's fast check, of whether reads give the very same values."""

    def __init__(self, captures: Captures, replayed: list[Replayed]) -> None:
        self._captures, self._replayed = captures, replayed
        # A module's attributes are the quickest to read. This one holds every value, so that no
        # address is used again for another.
        self._values = ModuleType(_VALUES)
        vars(self._values).update(Exception=Exception, replayed=replayed)

    def function(self) -> Callable[[], bool]:
        # Globals are read in a third of the time by a function whose own globals they are.
        namespaces = {
            id(value): (value, list[str]())
            for read, _, value in self._replayed
            if read.expression == "{owner}.__globals__"
        }
        conditions: list[str] = []
        for read, owner, value in self._replayed:
            if (
                id(owner) in namespaces
                and read.expression == "{owner}[{key}]"
                and _is_name(read.key)
            ):
                namespaces[id(owner)][1].append(self._is(read.key, value))
            elif read.check is not Check.NOTHING:
                conditions.append(self._condition(read, owner, value))
        parts = (self._function(tests, names) for names, tests in namespaces.values() if tests)
        conditions += [f"{self._name(part)}()" for part in parts]
        return self._function(conditions, {"MISSING": MISSING})

    def _function(self, conditions: list[str], globals_: dict[str, Any]) -> Callable[[], bool]:
        # The interpreter specialises a code object for its globals, so each function gets a copy.
        code = _compiled(tuple(conditions)).replace()
        return FunctionType(code, globals_, argdefs=(self._values,))

    def _name(self, value: Any) -> str:
        setattr(self._values, name := f"v{len(vars(self._values))}", value)
        return f"{_VALUES}.{name}"

    def _is(self, expression: str, value: Any) -> str:
        if value is None or type(value) is bool:
            return f"{expression} is {value}"
        test = f"{expression} is {(name := self._name(value))}"
        if is_atom(value):
            return f"({test} or {self._name(is_same_atom)}({name}, {expression}))"
        return test

    def _condition(self, read: Read, owner: Any, value: Any) -> str:
        if read.check is Check.ITEMS:
            return self._has_items(owner, value)
        now = read.expression.format(owner=self._name(owner), key=self._name(read.key))
        if read.check is Check.EQUALITY or is_method(value):
            return f"{now} == {self._name(value)}"
        if is_atom(value) or reader(read.expression)(owner, read.key) is value:
            return self._is(now, value)
        # Each read makes a new object.
        return f"{self._name(partial(_is_alike, self._captures, read.value))}({now})"

    def _has_items(self, owner: list[Any], items: tuple[Any, ...]) -> str:
        name = self._name(owner)
        if len(items) <= _SHORT_LIST:
            tests = [self._is(f"{name}[{index}]", item) for index, item in enumerate(items)]
        else:
            memory = ctypes.POINTER(ctypes.c_char).from_address(id(owner) + _LIST_ITEMS)
            addresses = bytes((ctypes.c_void_p * len(items))(*map(id, items)))
            tests = [f"{self._name(memory)}[:{len(addresses)}] == {self._name(addresses)}"]
        return " and ".join((f"len({name}) == {len(items)}", *tests))


def _is_name(key: Any) -> bool:
    return type(key) is str and key.isidentifier() and not iskeyword(key)


class Guard:
    def __init__(self, captures: Recorder) -> None:
        _note_side_effects(captures)
        self._captures = captures
        self.passes: Callable[[], bool] = lambda: False
        """The fast check, which may fail although the guard holds."""
        self.holds()

    def holds(self) -> bool:
        if self.passes():
            return True
        captures = self._captures
        try:
            replayed = _replay(captures, [(root, root) for root in captures.roots])
            if replayed is not None:
                self.passes = _FastCheckBuilder(captures, replayed).function()
        except Exception:  # A name or an attribute is gone, which translating will report.
            return False
        return replayed is not None
