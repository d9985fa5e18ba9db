"""A may-read analysis of host code: the methods, lambdas and library functions that a kernel calls.

It runs unobserved, so this is found from its bytecode: the globals that it names, and those
attributes of all that it can reach.
"""

import dis
import inspect
import os
import sys
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, MappingView
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from pypto_mlir.frontend.captures import (
    KEYS,
    MISSING,
    Captures,
    Check,
    attribute_read,
    is_array,
    is_atom,
    is_method,
)
from pypto_mlir.frontend.libraries import is_of_the_language, is_users
from pypto_mlir.frontend.texts import nested_code

METADATA = {
    *("shape", "ndim", "dim", "size", "numel", "nelement", "stride", "strides", "is_contiguous"),
    *("dtype", "itemsize", "element_size", "nbytes", "is_floating_point", "is_tensor", "device"),
}
"""The attributes of an array that do not depend on its elements, which a launch may change."""

_REFLECTION = {"__dict__", "getattr", "vars", "asdict", "astuple", "replace", "copy", "deepcopy"}
"""The names by which code may read attributes that it does not name."""

_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTRUCTION = {"__new__", "__init__", "__post_init__"}
_NOT_READING = {"__repr__", "__setattr__", "__delattr__", "__annotate_func__", *_CONSTRUCTION}
_PARTS = {
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    cached_property: ("func",),
    np.vectorize: ("pyfunc",),
}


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
        yield operation, name, is_counted or (following in _LOADS and argument in METADATA)


class HostCode:
    """The analysis, which adds what host code may read to `captures`, as uncertain reads."""

    def __init__(self, captures: Captures) -> None:
        self._captures = captures
        self._reached: dict[int, Any] = {}
        self._holders: list[tuple[Any, set[tuple[str, bool]]]] = []
        """The reachable objects that have attributes, each with those looked up so far."""
        self._names = set[str]()
        """The attributes that host code may read."""
        self._metadata_names = set[str]()
        """The attributes that host code reads only for their length or metadata."""
        self._optional = set[str]()
        """The attributes whose absence host code may notice."""

    def may_read(self, values: Iterable[Any], *, wholly: bool = False) -> None:
        """Records all that code which is given `values` may read.

        `wholly` is for code that cannot be analysed, and so may read every field.
        """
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

    def may_name(self, attributes: Iterable[str]) -> None:
        self._names.update(attributes)

    def note_change(self, owner: Any, name: Hashable) -> None:
        """Revises a guess that the translation's own host code has made untrue.

        A log or a counter is no input of the kernel. What was filled in on demand is one.
        """
        read = self._captures.reads[id(owner)].pop(name)
        with suppress(Exception):
            if read.expression == KEYS:
                self.may_read(self._guess(owner, "{owner}[{key}]", key) for key in owner)
            elif read.value is None or read.value is MISSING:
                self.may_read([self._guess(owner, read.expression, read.key)])

    def _guess(self, owner: Any, expression: str, key: Any = None, by_value: bool = False) -> Any:
        check = Check.EQUALITY if by_value else Check.IDENTITY
        return self._captures.read(owner, expression, key, check, is_certain=False)

    def _read_metadata(self, array: Any) -> None:
        strides = "strides" if isinstance(array, np.ndarray) else "stride(), {owner}.device"
        with suppress(RuntimeError):  # A sparse or nested tensor lacks some of it.
            self._guess(array, "({owner}.dtype, {owner}.shape)", by_value=True)
            self._guess(array, "({owner}." + strides + ")", by_value=True)

    def _unless_only_metadata(self, value: Any, only_metadata: bool) -> Any:
        """Gives a value to follow further, or None for an array of which only metadata is read."""
        if only_metadata and is_array(value):
            self._read_metadata(value)
            return None
        return value

    def _parts(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        if is_array(value):
            if id(value) in self._captures.reads:
                self._read_metadata(value)
                self._guess(value, "{key}({owner})", _contents, by_value=True)
        elif value is os.environ or value is os.getenv:
            self._captures.add_root(os.environ)
            self._guess(os.environ, "{owner}._data.copy()", by_value=True)
        elif is_method(value):
            yield self._unless_only_metadata(
                value.__self__, getattr(value, "__name__", "") in METADATA
            )
            yield getattr(value, "__func__", None)
        elif kind in _PARTS:
            yield from (self._guess(value, *attribute_read(name)) for name in _PARTS[kind])
        elif kind is FunctionType:
            if is_users(value):
                self._holders.append((value, set()))
                yield from self._named_by(value)
            for name in ("__wrapped__", "registry"):  # The second is `singledispatch`'s.
                if name in vars(value):
                    yield self._guess(value, *attribute_read(name))
        else:
            if kind.__module__ != "builtins" or kind in (type, ModuleType) or is_users(kind):
                self._hold(value)
            if issubclass(kind, tuple | list):
                yield from value
            elif issubclass(kind, set | frozenset):
                for member in value:
                    self._captures.add_root(member)
                    yield member
            elif issubclass(kind, deque | MappingView):
                yield self._guess(value, "tuple({owner})")
            elif issubclass(kind, Mapping):
                yield from self._captures.entries(value, is_certain=False)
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
        self._captures.definition(function)
        yield from (function.__defaults__, *(function.__kwdefaults__ or {}).values())
        for code in nested_code(function.__code__):
            strings = {constant for constant in code.co_consts if type(constant) is str}
            self._names |= strings | _REFLECTION.intersection(code.co_names)
            if "getattr" in code.co_names or "hasattr" in code.co_names:
                self._optional |= set(filter(str.isidentifier, strings))
            yield from self._loaded_by(function, code)

    def _loaded_by(self, function: FunctionType, code: CodeType) -> Iterator[Any]:
        for operation, name, only_metadata in _uses(code):
            if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                value = self._captures.global_(function, name, is_certain=False)
                yield self._unless_only_metadata(value, only_metadata)
            elif operation.endswith("DEREF") and name in function.__code__.co_freevars:
                value = self._captures.cell(function, name, is_certain=False)
                yield self._unless_only_metadata(value, only_metadata)
            elif operation in _LOADS:
                (self._metadata_names if only_metadata else self._names).add(name)
            elif operation == "IMPORT_NAME":
                self._captures.add_root(module := sys.modules.get(name))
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
            uses = {(name, name not in names) for name in names | self._metadata_names}
            for name, only_metadata in sorted(uses - seen):
                seen.add((name, only_metadata))
                with suppress(Exception):
                    values = self._static_attribute(holder, name)
                    found += (self._unless_only_metadata(value, only_metadata) for value in values)
        return found

    def _static_attribute(self, holder: Any, name: str) -> Iterator[Any]:
        """Looks up an attribute without running the user's code: a property gives its function."""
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
            yield self._guess(holder, *attribute_read(name))
        # `super()` reaches what the attribute hides.
        cls = holder if isinstance(holder, type) else type(holder)
        for base in filter(is_users, cls.__mro__):
            if name in vars(base):
                self._captures.add_root(base)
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
    # A copy, since a tensor that NumPy has seen can no longer be resized.
    flat = array.detach().to("cpu", copy=True).reshape(-1)
    return flat.view(sys.modules["torch"].uint8).numpy().tobytes()


def _fields(value: Any) -> set[str]:
    """The names of an instance's own attributes."""
    members = (item for base in type(value).__mro__ for item in vars(base).items())
    slots = {name for name, member in members if type(member) is MemberDescriptorType}
    names = {*slots, *getattr(value, "__dict__", ())}
    return {name for name in names if not name.startswith("__")}
