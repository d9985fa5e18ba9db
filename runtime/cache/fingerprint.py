"""Keys for the cache: digests of all that shapes a piece of native code."""

import dataclasses
import hashlib
import importlib.util
import os
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import Any

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Attribute, Block, Data, Operation, SSAValue

from pypto_mlir import errors
from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.lowering import libllvm

_LAYERS = ("releases", "dialects", "passes", "lowering", "runtime")
"""The folders that shape code, besides the top modules. What the frontend does shows in the IR."""


def _source_files() -> Iterator[str]:
    root = os.path.dirname(errors.__file__)
    folders = [root, *(os.path.join(root, layer) for layer in _LAYERS)]
    for folder in folders:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.endswith(".py"):
                    yield entry.path
                elif folder != root and entry.name != "__pycache__" and entry.is_dir():
                    folders.append(entry.path)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _own_code(stamps: dict[str, tuple[int, ...]]) -> bytes | None:
    """A digest of the compiler's source. A version number would miss edits to a checkout."""
    digest = hashlib.sha256()
    try:
        for path in sorted(_source_files()):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                stamps[path] = _stamp(status := os.fstat(descriptor))
                text = os.read(descriptor, status.st_size)
            finally:
                os.close(descriptor)
            digest.update(path.rpartition(os.sep)[2].encode() + b"\0" + text + b"\0")
    except OSError:
        return None
    return digest.digest() if stamps else None


_STAMPS_AT_IMPORT: dict[str, tuple[int, ...]] = {}
_CODE_AT_IMPORT = _own_code(_STAMPS_AT_IMPORT)


def compiler_is_unchanged() -> bool:
    """Whether the source is as it was at import. If not, old and new modules may be mixed."""
    with suppress(OSError):
        if {path: _stamp(os.stat(path)) for path in _source_files()} == _STAMPS_AT_IMPORT:
            return True
    return _own_code({}) == _CODE_AT_IMPORT


def _installation(package: str) -> list[tuple[str, int, int]]:
    """Tells builds of a package apart, far sooner than `importlib.metadata` finds its version."""
    spec = importlib.util.find_spec(package)
    return sorted(
        (entry.name, entry.stat().st_size, entry.stat().st_mtime_ns)
        for folder in (spec and spec.submodule_search_locations) or ()
        for entry in os.scandir(folder)
        if entry.name.endswith(".py")
    )


@cache
def _toolchain() -> str:
    if _CODE_AT_IMPORT is None:
        raise OSError("the compiler's source cannot be read")
    packages = [_installation(package) for package in ("xdsl", "mlir")]
    host = (sys.platform, sys.version, libllvm.code_generator())
    return repr((_CODE_AT_IMPORT, packages, host))


class _Description:
    """IR as nested lists, with its locations. Unlike xDSL's text, it keeps every bit of a float."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}
        """The values and the blocks, by identity."""
        self._indices: dict[int, int] = {}
        """The attributes seen, by identity: some that compare equal differ in their bits."""
        self.attributes: dict[str, int] = {}

    def _number(self, item: SSAValue | Block) -> int:
        return self._numbers.setdefault(id(item), len(self._numbers))

    def _attribute(self, attribute: Any) -> int:
        if (index := self._indices.get(id(attribute))) is None:
            if type(attribute) is FileLineColLoc:  # Most ops have one of their own.
                file, line, column = attribute.filename, attribute.line, attribute.column
                text = f"{self._attribute(file)}:{line.data}:{column.data}"
            else:
                is_data = Data in type(attribute).__mro__
                content = self._plain(attribute.data if is_data else attribute.parameters)
                text = repr((type(attribute).__name__, attribute.name, content))
            index = self.attributes.setdefault(text, len(self.attributes))
            self._indices[id(attribute)] = index
        return index

    def _plain(self, value: Any) -> Any:
        if type(value) in (int, str, bytes):
            return value
        if Attribute in type(value).__mro__:  # `isinstance` would ask each of its subclasses.
            return {"attribute": self._attribute(value)}
        match value:
            case Enum():
                return type(value).__name__, value.name
            case float():
                return {"float": struct.pack("d", value)}
            case tuple() | list():
                return [self._plain(item) for item in value]
            case Mapping():
                return {"items": self._plain(list(value.items()))}
            case _ if dataclasses.is_dataclass(value):
                return self._plain([getattr(value, f.name) for f in dataclasses.fields(value)])
            case _:
                return value

    def _value(self, value: SSAValue) -> Any:
        return self._number(value), value.name_hint, self._attribute(value.type)

    def _block(self, block: Block) -> Any:
        arguments = [(self._value(value), self._attribute(value.location)) for value in block.args]
        return self._number(block), arguments, [self.op(op) for op in block.ops]

    def op(self, op: Operation) -> Any:
        return (
            op.name,
            self._attribute(op.location),
            [*map(self._number, op._operands + op._successors)],  # The public views are slow.
            [*map(self._value, op.results)],
            op.properties and [*op.properties, *map(self._attribute, op.properties.values())],
            op.attributes and [*op.attributes, *map(self._attribute, op.attributes.values())],
            [[*map(self._block, region.blocks)] for region in op.regions],
        )


def key_for(options: str, module: Operation | None = None) -> str:
    """The cache key of a module and options. Raises `OSError` if the compiler is unidentified."""
    description = _Description()
    with deep_recursion():
        ops = None if module is None else description.op(module)
        text = ascii((_toolchain(), options, ops, list(description.attributes)))
    return hashlib.sha256(text.encode()).hexdigest()
