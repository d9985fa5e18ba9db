"""The record of what a translation has read from Python objects.

Compiled code is valid while each of these reads gives the same value. A read is kept as an
expression on its owner, so that it can be repeated on another object that takes the owner's place.
"""

import struct
import sys
from collections.abc import Callable, Hashable, Mapping
from enum import Enum, auto
from functools import lru_cache
from keyword import iskeyword
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, NamedTuple

import numpy as np

MISSING: Any = object()
KEYS = "[*{owner}]"
"""The expression that reads a mapping's keys."""

_ATOMS = {int, bool, float, complex, str, bytes, NoneType}
_float_bits = struct.Struct("d").pack


def is_atom(value: Any) -> bool:
    """Whether a value is immutable, has no parts, and means the same as any copy of it."""
    return type(value) in _ATOMS or issubclass(type(value), np.number | np.bool_)


def is_same_atom(atom: Any, other: Any) -> bool:
    """Whether two atoms have the same type and bits.

    Unlike `==`, this tells 1 from 1.0 and True, and 0.0 from -0.0, and takes NaN for itself.
    """
    kind = type(atom)
    if kind is not type(other):
        return False
    if kind is float:
        return _float_bits(atom) == _float_bits(other)
    return repr(atom) == repr(other) if kind is complex or kind not in _ATOMS else atom == other


class Check(Enum):
    """The test by which a guard tells that a read on the same owner still gives its value."""

    NOTHING = auto()
    IDENTITY = auto()
    EQUALITY = auto()
    ITEMS = auto()
    """Compares item by item. The owner is a list, and the value a tuple of its items."""


class Read(NamedTuple):
    """One recorded read of a Python object, and the value that it gave."""

    expression: str
    """The read as Python source, in which `{owner}` and `{key}` stand for those objects."""
    key: Any
    value: Any
    check: Check
    is_certain: bool
    """Whether the read surely happened. It is False for what host code merely may have read."""


@lru_cache(maxsize=1024)
def reader(expression: str) -> Callable[[Any, Any], Any]:
    """The expression of a `Read`, as a function of its owner and key."""
    body = expression.format(owner="owner", key="key")
    return eval(f"lambda owner, key: {body}", {"MISSING": MISSING})


def attribute_read(name: str) -> tuple[str, str]:
    is_plain = name.isascii() and name.isidentifier() and not iskeyword(name)
    return "{owner}." + name if is_plain else "getattr({owner}, {key})", name


def _identity(key: Any) -> Hashable:
    if type(key) is slice:
        return slice, _identity((key.start, key.stop, key.step))
    if type(key) is tuple:
        return tuple(map(_identity, key))
    return (type(key), key) if is_atom(key) else id(key)


class Captures:
    """A graph of objects and the reads that lead from one to another. It keeps them all alive."""

    def __init__(self) -> None:
        self.roots: list[Any] = []
        self.reads: dict[int, dict[Hashable, Read]] = {}
        """The reads of each object, by its `id`. One with no entry is a temporary."""
        self.keys = set[int]()
        """The objects that are part of a read's key, which nothing else can stand for."""

    def add_root(self, value: Any) -> None:
        if id(value) not in self.reads and not is_atom(value):
            self.roots.append(value)
            self._add(value, is_certain=True)

    def read(
        self,
        owner: Any,
        expression: str,
        key: Any = None,
        check: Check = Check.IDENTITY,
        *,
        is_certain: bool = True,
    ) -> Any:
        """Evaluates a read and records it. Repeating it gives the object that it first gave."""
        if (reads := self.reads.get(id(owner))) is None:
            return reader(expression)(owner, key)
        name = (expression, _identity(key))
        read = reads.get(name)
        if read is None or (is_certain and not read.is_certain):
            value = reader(expression)(owner, key) if read is None else read.value
            read = reads[name] = Read(expression, key, value, check, is_certain)
            self._add_key(key)
            if check is not Check.EQUALITY:
                self._add(value, is_certain)
        return read.value

    def definition(self, function: FunctionType) -> None:
        """Records the code and the default arguments of a function."""
        self.add_root(function)
        self.read(function, "{owner}.__code__")
        code = function.__code__
        if code.co_argcount:
            self.read(function, "{owner}.__defaults__")
        if code.co_kwonlyargcount and (named := self.read(function, "{owner}.__kwdefaults__")):
            self.entries(named, is_certain=True)

    def cell(self, function: FunctionType, name: str, *, is_certain: bool = True) -> Any:
        """Reads a free variable, giving `MISSING` if the enclosing function has not assigned it."""
        index = function.__code__.co_freevars.index(name)
        cell = self.read(function, "{owner}.__closure__[{key}]", index, Check.NOTHING)
        try:
            return self.read(cell, "{owner}.cell_contents", is_certain=is_certain)
        except ValueError:
            self.read(cell, "{owner} == {key}", type(cell)())  # Empty cells are equal.
            return MISSING

    def global_(self, function: FunctionType, name: str, *, is_certain: bool = True) -> Any:
        """Reads a global or else a builtin, giving `MISSING` if there is neither."""
        for scope in ("{owner}.__globals__", "{owner}.__builtins__"):
            names = self.read(function, scope, check=Check.NOTHING)
            if name in names:
                return self.read(names, "{owner}[{key}]", name, is_certain=is_certain)
            self.read(names, "({key} in {owner})", name, is_certain=is_certain)
        return MISSING

    def entries(self, mapping: Mapping[Any, Any], is_certain: bool) -> list[Any]:
        keys = self.read(mapping, KEYS, check=Check.EQUALITY, is_certain=is_certain)
        return [self.read(mapping, "{owner}[{key}]", key, is_certain=is_certain) for key in keys]

    def _add_key(self, key: Any) -> None:
        if type(key) is tuple:
            for part in key:
                self._add_key(part)
        elif not is_atom(key):
            self.keys.add(id(key))

    def _add(self, value: Any, is_certain: bool) -> None:
        """Adds an object to the graph, with the parts that the frontend sees without a read."""
        if is_atom(value) or id(value) in self.reads:
            return
        self.reads[id(value)] = {}
        kind = type(value)
        if issubclass(kind, tuple):
            for item in value:
                self._add(item, is_certain)
        elif issubclass(kind, list):
            self.read(value, "tuple({owner})", check=Check.ITEMS, is_certain=is_certain)
        elif issubclass(kind, set):
            self.read(value, "frozenset({owner})", check=Check.EQUALITY, is_certain=False)
        elif is_method(value):
            function = "{owner}.__func__" if kind is MethodType else "{owner}.__name__"
            for part in (function, "{owner}.__self__"):
                self.read(value, part, check=Check.NOTHING, is_certain=False)


def is_method(value: Any) -> bool:
    """Whether a value is a method that is bound to an object."""
    if type(value) is BuiltinMethodType:
        return not isinstance(value.__self__, ModuleType | NoneType)
    return type(value) is MethodType


def is_array(value: Any) -> bool:
    """Whether a value is a NumPy array or a torch tensor."""
    return issubclass(type(value), (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", ())))
