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
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, MappingView
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum, EnumType
from functools import cache, cached_property, partial
from itertools import pairwise
from keyword import iskeyword
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from pypto_mlir.frontend.captures import MISSING, Captures, Check, is_atom, is_method
from pypto_mlir.frontend.libraries import is_of_the_language, is_users
from pypto_mlir.frontend.texts import nested_code

_PURE = (
    *(bool, len, type, getattr, hasattr, isinstance, operator.contains),
    *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
)
"""Repeating a call of one of these is harmless, and cheaper than watching all that it may read."""

_METADATA = {
    *("shape", "ndim", "dim", "size", "numel", "nelement", "stride", "strides", "is_contiguous"),
    *("dtype", "itemsize", "element_size", "nbytes", "is_floating_point", "is_tensor", "device"),
}
"""What an array tells without reading its elements, which a launch may well change."""

_REFLECTION = {"__dict__", "getattr", "vars", "asdict", "astuple", "replace", "copy", "deepcopy"}
"""Code that has one of these names may read attributes that it does not name."""

_KEYS = "[*{owner}]"
_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTRUCTION = {"__new__", "__init__", "__post_init__"}
_NOT_READING = {"__repr__", "__setattr__", "__delattr__", "__annotate_func__", *_CONSTRUCTION}
_PARTS = {
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    cached_property: ("func",),
    np.vectorize: ("pyfunc",),
}
_MEMOIZED = type(cache(abs))


def is_array(value: Any) -> bool:
    """Whether a value is a NumPy array or a torch tensor."""
    return issubclass(type(value), (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", ())))


def _attribute(name: str) -> tuple[str, str]:
    is_plain = name.isascii() and name.isidentifier() and not iskeyword(name)
    return "{owner}." + name if is_plain else "getattr({owner}, {key})", name


def _uses(code: CodeType) -> Iterator[tuple[str, Any, bool]]:
    """Each instruction's name and argument, and whether only `len` or metadata use its value."""
    steps = [(step.opname, step.argval) for step in dis.get_instructions(code)]
    steps = [step for step in steps if step[0] != "EXTENDED_ARG"]
    since_len = None
    for (operation, name), (following, argument) in pairwise(steps):
        if (operation, name) == ("LOAD_GLOBAL", "len"):
            since_len = 0
        elif since_len == 0 or (since_len and operation in _LOADS):
            since_len += 1
        else:
            since_len = None
        is_counted = bool(since_len) and following in ("PRECALL", "CALL") and argument == 1
        yield operation, name, is_counted or (following in _LOADS and argument in _METADATA)


class Recorder(Captures):
    def __init__(self) -> None:
        super().__init__()
        self._reached: dict[int, Any] = {}
        self._holders: list[tuple[Any, set[tuple[str, bool]]]] = []
        """What host code can reach and has attributes, with those that have been looked for."""
        self._names = set[str]()
        """The attributes that host code may read."""
        self._measured = set[str]()
        """Those that it reads to ask for their length or metadata."""
        self._optional = set[str]()
        """Those whose absence it may notice."""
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
        given = (*arguments, *keywords.values())
        self.may_read(given, wholly=is_opaque)
        if not is_of_the_language(function):
            self._names |= {value for value in given if type(value) is str}
            if isinstance(function, FunctionType | MethodType | type):
                self.add_root(function)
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
        if type(function) is _MEMOIZED:
            self.add_root(function)
            return self.read(function, "{owner}(*{key})", arguments)
        name = getattr(function, "__name__", "")
        if is_method(function):
            owner: Any = function.__self__  # pyright: ignore[reportFunctionMemberAccess]
            is_look_up = name == "get" and type(owner) in (dict, ContextVar, type(os.environ))
            if is_look_up or (name in _METADATA and is_array(owner)):
                return self.read(owner, "{owner}." + name + "(*{key})", arguments)
        is_of_arrays = getattr(function, "__module__", None) in ("numpy", "torch")
        if any(function is pure for pure in _PURE) or (is_of_arrays and name in _METADATA):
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

    def note_change(self, owner: Any, name: Hashable) -> None:
        """Revises a guess that the translation's own host code has made untrue.

        A log or a counter is no input of the kernel. What was filled in on demand is one.
        """
        read = self.reads[id(owner)].pop(name)
        with suppress(Exception):
            if read.expression == _KEYS:
                self.may_read(self._guess(owner, "{owner}[{key}]", key) for key in owner)
            elif read.value is None or read.value is MISSING:
                self.may_read([self._guess(owner, read.expression, read.key)])

    def _guess(self, owner: Any, expression: str, key: Any = None, by_value: bool = False) -> Any:
        check = Check.EQUALITY if by_value else Check.IDENTITY
        return self.read(owner, expression, key, check, is_certain=False)

    def _form(self, array: Any) -> None:
        strides = "strides" if isinstance(array, np.ndarray) else "stride(), {owner}.device"
        with suppress(RuntimeError):  # A sparse or nested tensor lacks some of it.
            self._guess(array, "({owner}.dtype, {owner}.shape)", by_value=True)
            self._guess(array, "({owner}." + strides + ")", by_value=True)

    def _unless_measured(self, value: Any, is_measured: bool) -> Any:
        """A value that host code may read, or None if it needs only the form of an array."""
        if is_measured and is_array(value):
            return self._form(value)
        return value

    def _entries(self, mapping: Mapping[Any, Any], is_certain: bool) -> list[Any]:
        keys = self.read(mapping, _KEYS, check=Check.EQUALITY, is_certain=is_certain)
        return [self.read(mapping, "{owner}[{key}]", key, is_certain=is_certain) for key in keys]

    def _parts(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        if is_array(value):
            if id(value) in self.reads:
                self._form(value)
                self._guess(value, "{key}({owner})", _contents, by_value=True)
        elif value is os.environ or value is os.getenv:
            self.add_root(os.environ)
            self._guess(os.environ, "{owner}._data.copy()", by_value=True)
        elif is_method(value):
            yield self._unless_measured(value.__self__, getattr(value, "__name__", "") in _METADATA)
            yield getattr(value, "__func__", None)
        elif kind in _PARTS:
            yield from (self._guess(value, *_attribute(name)) for name in _PARTS[kind])
        elif kind is FunctionType:
            if is_users(value):
                self._holders.append((value, set()))
                yield from self._named_by(value)
            for name in ("__wrapped__", "registry"):  # The second is `singledispatch`'s.
                if name in vars(value):
                    yield self._guess(value, *_attribute(name))
        else:
            if kind.__module__ != "builtins" or kind in (type, ModuleType) or is_users(kind):
                self._hold(value)
            if issubclass(kind, tuple | list):
                yield from value
            elif issubclass(kind, set | frozenset):
                for member in value:
                    self.add_root(member)
                    yield member
            elif issubclass(kind, deque | MappingView):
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
        self._names |= {"__wrapped__", *_CONSTRUCTION}
        for base in filter(is_users, cls.__mro__):
            methods = (name for name, item in vars(base).items() if type(item) is FunctionType)
            self._names |= {name for name in methods if name.startswith("__")} - _NOT_READING

    def _named_by(self, function: FunctionType) -> Iterator[Any]:
        self.definition(function)
        yield from (function.__defaults__, *(function.__kwdefaults__ or {}).values())
        for code in nested_code(function.__code__):
            strings = {constant for constant in code.co_consts if type(constant) is str}
            self._names |= strings | _REFLECTION.intersection(code.co_names)
            if "getattr" in code.co_names or "hasattr" in code.co_names:
                self._optional |= set(filter(str.isidentifier, strings))
            yield from self._loaded_by(function, code)

    def _loaded_by(self, function: FunctionType, code: CodeType) -> Iterator[Any]:
        for operation, name, is_measured in _uses(code):
            if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                value = self.global_(function, name, is_certain=False)
                yield self._unless_measured(value, is_measured)
            elif operation.endswith("DEREF") and name in function.__code__.co_freevars:
                value = self.cell(function, name, is_certain=False)
                yield self._unless_measured(value, is_measured)
            elif operation in _LOADS:
                (self._measured if is_measured else self._names).add(name)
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
            uses = {(name, name not in names) for name in names | self._measured}
            for name, is_measured in sorted(uses - seen):
                seen.add((name, is_measured))
                with suppress(Exception):
                    values = self._static_attribute(holder, name)
                    found += (self._unless_measured(value, is_measured) for value in values)
        return found

    def _static_attribute(self, holder: Any, name: str) -> Iterator[Any]:
        """Runs no code of the user's: of a property it gives the function, and not the value."""
        static = inspect.getattr_static(holder, name, MISSING)
        if static is MISSING:
            if name in self._optional:
                yield self._guess(holder, "getattr({owner}, {key}, MISSING)", name)
            return
        if type(static) is cached_property:
            yield self._guess(holder, "{owner}.__dict__.get({key})", name)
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


def _contents(array: Any) -> bytes | str:
    if isinstance(array, np.ndarray):
        return repr(array.tolist()) if array.dtype.hasobject else array.tobytes()
    if not array.untyped_storage().nbytes():
        return b""
    # A clone, since a tensor that NumPy has seen can no longer be resized.
    flat = array.detach().clone().reshape(-1)
    return flat.view(sys.modules["torch"].uint8).numpy().tobytes()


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
