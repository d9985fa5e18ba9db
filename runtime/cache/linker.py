"""Linking kernels to the support code that they share, which is compiled once and cached.

The shared functions that a kernel is the first to need are compiled together, as one `Unit`. A unit
stays loaded until the process ends. On disk, an index gives the unit of each function.
"""

import ctypes
import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.backend.object_loader import LoadedObject
from pypto_mlir.passes.analysis.flow import reachable
from pypto_mlir.runtime.cache import fingerprint, store

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from pypto_mlir.lowering.emit.context import SharedModule

Imports = dict[str, str]
"""For each shared function that some code calls, the key of its unit."""

_LOCATOR = "pypto.locate_exports"


class Image(NamedTuple):
    """Native code in this process, and what the cache keeps beside its object file."""

    owner: Any
    """A `NativeModule` or a `LoadedObject`. The code is freed with it."""
    imports: Imports
    facts: Any
    """What the host must know about the code, as data that JSON can hold."""

    @staticmethod
    def compile(lowered: "ModuleOp", imports: Imports, facts: Any) -> "Image":
        from pypto_mlir.lowering.backend import mlir

        return Image(mlir.NativeModule(lowered, _addresses(imports)), imports, facts)

    @staticmethod
    def load(payload: bytes) -> "Image":
        """Raises `OSError` if the code cannot be loaded, or a unit that it needs has gone."""
        header, _, data = payload.partition(b"\n")
        imports, facts = json.loads(header)
        return Image(LoadedObject(data, _addresses(imports)), imports, facts)

    def payload(self) -> bytes:
        """The cache entry of code that was compiled here. Raises `OSError` if it cannot be had."""
        if not (data := self.owner.object_file()):
            raise OSError("LLVM gave no object file")
        return json.dumps([self.imports, self.facts]).encode() + b"\n" + data


class Unit:
    """Shared functions that were compiled together."""

    def __init__(self, key: str, image: Image, payload: bytes | None = None) -> None:
        self.key, self.image, self._payload = key, image, payload
        self.result_types: dict[str, str] = image.facts["result_types"]
        table = (ctypes.c_uint64 * len(self.result_types))()
        # The wrapper takes an array of pointers to the arguments.
        locate = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(image.owner.address(_LOCATOR))
        locate(ctypes.byref(ctypes.pointer(ctypes.pointer(table))))
        self.addresses = dict(zip(self.result_types, table, strict=True))

    def save(self) -> None:
        """Writes it to the cache, unless it is there."""
        if store.load(self.key, "support") is None:
            self._payload = self._payload or self.image.payload()
            store.store(self.key, self._payload, "support")


_units: dict[str, Unit] = {}
_providers: dict[tuple[str, str], Unit] = {}
"""The loaded unit of each function, by CPU and name."""


def _unit(key: str) -> Unit:
    if key not in _units:
        if (payload := store.load(key, "support")) is None:
            raise OSError("support code has left the cache")
        _register(Unit(key, Image.load(payload), payload))
    return _units[key]


def _register(unit: Unit) -> None:
    _units[unit.key] = unit
    for name in unit.result_types:
        _providers.setdefault((unit.image.facts["cpu"], name), unit)


def _addresses(imports: Imports) -> dict[str, int]:
    return {name: _unit(key).addresses[name] for name, key in imports.items()}


def units_of(imports: Imports) -> list[Unit]:
    """The units that some code needs, directly or not."""
    return [
        _units[key]
        for key in sorted(
            reachable(imports.values(), lambda key: _units[key].image.imports.values())
        )
    ]


def encoded_sites(sites: abi.Sites) -> list[Any]:
    return [(number, site.description.encode(), site.position) for number, site in sites.items()]


class Linker:
    """Finds or compiles the shared functions of one kernel."""

    def __init__(self) -> None:
        self._cpu = ""
        self._index: Imports | None = None

    def _index_key(self) -> str:
        return fingerprint.key_for(f"index of support code for {self._cpu}")

    def _read_index(self) -> Imports:
        return json.loads(store.load(self._index_key(), "support") or "{}")

    def result_type_of(self, cpu: str, name: str) -> str | None:
        """The result type of a function, as text, or None if it has yet to be compiled."""
        self._cpu = cpu
        if (cpu, name) not in _providers:
            if self._index is None:
                self._index = self._read_index()
            with suppress(OSError):
                if name in self._index:
                    _unit(self._index[name])
        unit = _providers.get((cpu, name))
        return unit and unit.result_types[name]

    def link(self, lowered: "ModuleOp", shared: "SharedModule") -> Imports:
        """Compiles the functions that are new, and gives the imports of the kernel's module."""
        from pypto_mlir.lowering.emit import linking

        def imports_of(module: "ModuleOp") -> Imports:
            return {name: _providers[self._cpu, name].key for name in linking.imports_of(module)}

        if shared.exports:
            module = linking.finish(shared, _LOCATOR)
            imports = imports_of(module)
            facts = {
                "cpu": self._cpu,
                "result_types": linking.result_types(shared),
                "sites": encoded_sites({number: site for site, number in shared.sites.items()}),
            }
            key = fingerprint.key_for(repr((imports, facts)))
            _register(Unit(key, Image.compile(module, imports, facts)))
        return imports_of(lowered)

    def save(self, imports: Imports) -> None:
        """Puts the units that a kernel needs in the cache, and their functions in the index."""
        units = units_of(imports)
        for unit in units:
            unit.save()
        # If two processes do this at once, one's entries are lost, and compiled once more.
        index = self._read_index()
        entries = {name: unit.key for unit in units for name in unit.result_types}
        if not entries.items() <= index.items():
            store.store(self._index_key(), json.dumps(index | entries).encode(), "support")
