"""Linking kernels to the support code that they share, which is compiled once and cached.

The shared functions that a kernel is the first to need are compiled together, as one `Unit`. A unit
stays loaded until the process ends. On disk, an index gives the unit of each function.
"""

import json
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.backend.object_loader import LoadedObjects
from pypto_mlir.passes.analysis.flow import reachable
from pypto_mlir.runtime.cache import fingerprint, store

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from pypto_mlir.lowering.emit.context import SharedModule

Imports = dict[str, str]
"""For each shared function that some code calls, the key of its unit."""


class Image(NamedTuple):
    """Native code in this process, and what the cache keeps of it."""

    owner: Any
    """A `LoadedObjects` or a `NativeModule`. The code is freed with it."""
    imports: Imports
    facts: Any
    """What the host must know about the code, as data that JSON can hold."""

    @staticmethod
    def load(payload: bytes) -> "Image":
        """Raises `OSError` if the code cannot be loaded, or a unit that it needs has gone."""
        header, _, data = payload.partition(b"\n")
        imports, facts, sizes = json.loads(header)
        files = [data[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
        addresses = {name: _unit(key).image.owner.address(name) for name, key in imports.items()}
        return Image(LoadedObjects(files, addresses), imports, facts)


def payload_of(files: list[bytes], imports: Imports, facts: Any) -> bytes:
    """The cache entry of some object files."""
    return b"".join([json.dumps([imports, facts, list(map(len, files))]).encode(), b"\n", *files])


class Unit:
    """Shared functions that were compiled together."""

    def __init__(self, key: str, payload: bytes) -> None:
        self.key, self.image, self._payload = key, Image.load(payload), payload
        self.result_types: dict[str, str] = self.image.facts["result_types"]

    def save(self) -> None:
        """Writes it to the cache, unless it is there."""
        if store.load(self.key, "support") is None:
            store.store(self.key, self._payload, "support")


_units: dict[str, Unit] = {}
_providers: dict[tuple[str, str], Unit] = {}
"""The loaded unit of each function, by CPU and name."""


def _unit(key: str) -> Unit:
    if key not in _units:
        if (payload := store.load(key, "support")) is None:
            raise OSError("support code has left the cache")
        _register(Unit(key, payload))
    return _units[key]


def _register(unit: Unit) -> None:
    _units[unit.key] = unit
    for name in unit.result_types:
        _providers.setdefault((unit.image.facts["cpu"], name), unit)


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

    def link(self, lowered: "ModuleOp", shared: "SharedModule", files: list[bytes]) -> Imports:
        """Makes a unit of the new functions' `files`, and gives the imports of the kernel."""
        from pypto_mlir.lowering.emit import linking

        def imports_of(module: "ModuleOp | SharedModule") -> Imports:
            return {name: _providers[self._cpu, name].key for name in linking.imports_of(module)}

        if shared.exports:
            imports = imports_of(shared)
            facts = {
                "cpu": self._cpu,
                "result_types": linking.result_types(shared),
                "sites": encoded_sites({number: site for site, number in shared.sites.items()}),
            }
            key = fingerprint.key_for(repr((imports, facts)))
            _register(Unit(key, payload_of(files, imports, facts)))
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
