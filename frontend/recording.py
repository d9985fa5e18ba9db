"""The frontend's access to Python objects, which records each read in `Captures`.

Host code runs unobserved, so what it may read is found from its bytecode: the globals that it
names, and those attributes of all that it can reach.
"""

import dis
import inspect
import operator
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum, EnumType
from functools import cached_property, partial
from itertools import pairwise
from keyword import iskeyword
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from pypto_mlir.frontend.captures import MISSING, Captures, Check, is_atom, is_method
from pypto_mlir.frontend.libraries import is_of_the_language, is_users
from pypto_mlir.frontend.texts import nested_code

_PURE = (
    *(bool, len, getattr, hasattr, isinstance, operator.contains, np.shape, np.size, np.ndim),
    *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
)
"""Repeating a call of one of these is harmless, and cheaper than watching all that it may read."""

_METADATA = {"shape", "dtype", "ndim", "dim", "size", "numel", "itemsize", "element_size"}
"""What an array tells without reading its elements, which a launch may well change."""

_REFLECTION = {"__dict__", "getattr", "vars", "asdict", "astuple", "replace", "copy", "deepcopy"}
"""Code that has one of these names may read attributes that it does not name."""

_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTRUCTION = {"__new__", "__init__", "__post_init__"}
_NOT_READING = {"__repr__", "__setattr__", "__delattr__", "__annotate_func__", *_CONSTRUCTION}
_PARTS = {
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    cached_property: ("func",),
}


def is_array(value: Any) -> bool:
    """Whether a value is a NumPy array or a torch tensor."""
    return issubclass(type(value), (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", ())))


def _attribute(name: str) -> tuple[str, str]:
    is_plain = name.isascii() and name.isidentifier() and not iskeyword(name)
    return "{owner}." + name if is_plain else "getattr({owner}, {key})", name


class Recorder(Captures):
    def __init__(self) -> None:
        super().__init__()
        self._reached: dict[int, Any] = {}
        self._holders: list[tuple[Any, set[str]]] = []
        """What host code can reach and has attributes, with those that have been looked for."""
        self._names = set[str]()
        self._frozen: dict[int, tuple[Any, ...]] = {}

    def frozen(self, items: Any, freeze: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]:
        """`freeze(items)`, which for a captured sequence is computed only at its first read."""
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
        return self.read(owner, *_attribute(name), Check.NOTHING if is_fixed else Check.IDENTITY)

    def item(self, owner: Any, index: Any) -> Any:
        if is_of_the_language(owner):
            return owner[index]
        return self.read(owner, "{owner}[{key}]", index)

    def definition(self, function: FunctionType) -> None:
        """Records the code and the default arguments of a function."""
        self.add_root(function)
        self.read(function, "{owner}.__code__")
        code = function.__code__
        if code.co_argcount:
            self.read(function, "{owner}.__defaults__")
        if code.co_kwonlyargcount and (named := self.read(function, "{owner}.__kwdefaults__")):
            self._entries(named, is_certain=True)

    def cell(self, function: FunctionType, name: str, *, is_certain: bool = True) -> Any:
        """A free variable, or `MISSING` if the enclosing function has not assigned it."""
        index = function.__code__.co_freevars.index(name)
        cell = self.read(function, "{owner}.__closure__[{key}]", index, Check.NOTHING)
        try:
            return self.read(cell, "{owner}.cell_contents", is_certain=is_certain)
        except ValueError:
            self.read(cell, "{owner} == {key}", type(cell)())  # Empty cells are equal.
            return MISSING

    def global_(self, function: FunctionType, name: str, *, is_certain: bool = True) -> Any:
        """A global or else a builtin, or `MISSING`."""
        for scope in ("{owner}.__globals__", "{owner}.__builtins__"):
            names = self.read(function, scope, check=Check.NOTHING)
            if name in names:
                return self.read(names, "{owner}[{key}]", name, is_certain=is_certain)
            self.read(names, "({key} in {owner})", name, is_certain=is_certain)
        return MISSING

    def call(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Runs host code."""
        if not keywords and (result := self._repeatable_call(function, arguments)) is not MISSING:
            return result
        code = getattr(function, "__func__", function)
        is_opaque = not is_users(code if isinstance(code, FunctionType | type) else type(code))
        self.may_read((*arguments, *keywords.values()), wholly=is_opaque)
        if not is_of_the_language(function):
            if isinstance(function, FunctionType | MethodType | type):
                self.add_root(function)
            if isinstance(function, type):
                self._names |= _CONSTRUCTION
            self.may_read([function])
        result = function(*arguments, **keywords)
        # It may be an object that lives on, such as the settings that a cached function returns.
        if not (inspect.isbuiltin(function) or is_of_the_language(function) or is_array(result)):
            self.add_root(result)
        return result

    def _repeatable_call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if function is os.getenv:
            self.add_root(os.environ)
            function = os.environ.get
        if is_method(function):
            owner: Any = function.__self__  # pyright: ignore[reportFunctionMemberAccess]
            name = getattr(function, "__name__", "")
            is_look_up = name == "get" and (type(owner) is dict or owner is os.environ)
            if is_look_up or (name in _METADATA and is_array(owner)):
                return self.read(owner, "{owner}." + name + "(*{key})", arguments)
        if any(function is pure for pure in _PURE):
            for index, owner in enumerate(arguments):
                if id(owner) in self.reads and not is_of_the_language(owner):
                    others = (function, arguments[:index], arguments[index + 1 :])
                    return self.read(owner, "{key}[0](*{key}[1], {owner}, *{key}[2])", others)
        return MISSING

    def may_read(self, values: Iterable[Any], *, wholly: bool = False) -> None:
        """Records all that code which is given `values` may read; `wholly`, if that is unknown."""
        pending = [(value, wholly) for value in _host_objects(values)]
        while pending:
            while pending:
                value, is_whole = pending.pop()
                if is_atom(value) or is_of_the_language(value):
                    continue
                # An object may refuse any of this, as a proxy or a tensor with no data does.
                with suppress(Exception):
                    if is_whole and not isinstance(value, type | ModuleType):
                        self._names |= _fields(value)
                    if id(value) not in self._reached:
                        self._reached[id(value)] = value
                        pending += ((part, is_whole) for part in self._parts(value))
            pending = [(value, wholly) for value in self._named_attributes()]

    def _guess(self, owner: Any, expression: str, key: Any = None, by_value: bool = False) -> Any:
        check = Check.EQUALITY if by_value else Check.IDENTITY
        return self.read(owner, expression, key, check, is_certain=False)

    def _form(self, array: Any) -> None:
        self._guess(array, "({owner}.dtype, {owner}.shape)", by_value=True)

    def _entries(self, mapping: Mapping[Any, Any], is_certain: bool) -> list[Any]:
        keys = self.read(mapping, "[*{owner}]", check=Check.EQUALITY, is_certain=is_certain)
        return [self.read(mapping, "{owner}[{key}]", key, is_certain=is_certain) for key in keys]

    def _parts(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        if is_array(value):
            if id(value) in self.reads:
                self._form(value)
                is_raw = isinstance(value, np.ndarray) and not value.dtype.hasobject
                contents = "{owner}.tobytes()" if is_raw else "repr({owner}.tolist())"
                self._guess(value, contents, by_value=True)
        elif is_method(value):
            yield from (value.__self__, getattr(value, "__func__", None))
        elif kind in _PARTS:
            yield from (self._guess(value, *_attribute(name)) for name in _PARTS[kind])
        elif kind is FunctionType:
            if is_users(value):
                self._holders.append((value, set()))
                yield from self._named_by(value)
            yield self._guess(value, "{owner}.__dict__.get({key})", "__wrapped__")
        else:
            if kind.__module__ != "builtins" or kind in (type, ModuleType) or is_users(kind):
                self._hold(value)
            if issubclass(kind, tuple | list):
                yield from value
            elif issubclass(kind, deque):
                yield self._guess(value, "tuple({owner})")
            elif issubclass(kind, Mapping):
                yield from self._entries(value, is_certain=False)
            elif hasattr(kind, "tobytes") or kind is bytearray:
                self._guess(value, "bytes({owner})", by_value=True)

    def _hold(self, value: Any) -> None:
        cls = value if isinstance(value, type) else type(value)
        if cls is value and not is_users(cls):
            return
        self._holders.append((value, set()))
        self._names.add("__wrapped__")
        for base in filter(is_users, cls.__mro__):
            methods = (name for name, item in vars(base).items() if type(item) is FunctionType)
            self._names |= {name for name in methods if name.startswith("__")} - _NOT_READING

    def _named_by(self, function: FunctionType) -> Iterator[Any]:
        self.definition(function)
        yield from (function.__defaults__, *(function.__kwdefaults__ or {}).values())
        for name in function.__code__.co_freevars:
            yield self.cell(function, name, is_certain=False)
        for code in nested_code(function.__code__):
            self._names |= _REFLECTION.intersection(code.co_names)
            self._names |= {constant for constant in code.co_consts if type(constant) is str}
            yield from self._loaded_by(function, code)

    def _loaded_by(self, function: FunctionType, code: CodeType) -> Iterator[Any]:
        for instruction, following in pairwise(dis.get_instructions(code)):
            operation, name = instruction.opname, instruction.argval
            if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                value = self.global_(function, name, is_certain=False)
                if is_array(value) and following.opname in _LOADS and following.argval in _METADATA:
                    self._form(value)
                else:
                    yield value
            elif operation in _LOADS:
                self._names.add(name)
            elif operation == "IMPORT_NAME":
                self.add_root(module := sys.modules.get(name))
                yield module

    def _named_attributes(self) -> list[Any]:
        """Reads each attribute that host code names of each object that it can reach, once."""
        found: list[Any] = []
        for holder, seen in self._holders:
            names = self._names
            if names & _REFLECTION and not isinstance(holder, type | ModuleType):
                names = names | _fields(holder)
            if not isinstance(holder, type):
                names = names - _CONSTRUCTION
            for name in sorted(names - seen):
                seen.add(name)
                with suppress(Exception):
                    found += self._static_attribute(holder, name)
        return found

    def _static_attribute(self, holder: Any, name: str) -> Iterator[Any]:
        """Runs no code of the user's: of a property it gives the function, and not the value."""
        static = inspect.getattr_static(holder, name)
        is_method_or_slot = isinstance(
            static, FunctionType | staticmethod | classmethod | MemberDescriptorType
        )
        if is_method_or_slot or not hasattr(type(static), "__get__"):
            yield self._guess(holder, *_attribute(name))
        # `super()` reaches what the attribute hides.
        cls = holder if isinstance(holder, type) else type(holder)
        for base in filter(is_users, cls.__mro__):
            if name in vars(base):
                self.add_root(base)
                member = self._guess(base, "{owner}.__dict__[{key}]", name)
                yield getattr(member, "__func__", member)


def _host_objects(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if type(value) is tuple:
            yield from _host_objects(value)
        elif not (is_atom(value) or is_of_the_language(value)):
            yield value


def _fields(value: Any) -> set[str]:
    """The names of an instance's own attributes."""
    members = (item for base in type(value).__mro__ for item in vars(base).items())
    slots = {name for name, member in members if type(member) is MemberDescriptorType}
    names = {*slots, *getattr(value, "__dict__", ())}
    return {name for name in names if not name.startswith("__")}


_current = ContextVar[Recorder]("recorder")


def recorder() -> Recorder:
    """The recorder of the translation that is under way, or else one that nobody looks at."""
    return _current.get(None) or Recorder()


@contextmanager
def recording(reads: Recorder) -> Iterator[None]:
    token = _current.set(reads)
    try:
        yield
    finally:
        _current.reset(token)
