"""Linking kernels to the support code that they share, which is compiled once and cached.

The shared functions that a kernel is the first to need are compiled together, as one `Unit`. A unit
stays loaded until the process ends. On disk, an index gives the unit of each function.

Most test launches are over long before LLVM could have optimised the code that they need. So it
may first be compiled as a baseline, which a kernel that needs more speed replaces for all.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.backend.object_loader import LoadedObjects
from pypto_mlir.passes.analysis.flow import reachable
from pypto_mlir.runtime.cache import fingerprint, store
from pypto_mlir.runtime.cache.entries import Baseline, Entry, Imports
from pypto_mlir.runtime.host.lifetimes import keep_for_ever


class Image(NamedTuple):
    """Native code in this process."""

    owner: Any
    """A `LoadedObjects` or a `NativeModule`. The code is freed with it."""
    entry: Entry
    baseline: Baseline = Baseline.NONE
    """The baseline code that it holds, or is linked to."""

    @staticmethod
    def load(entry: Entry) -> "Image":
        """Raises `OSError` if the code cannot be loaded, or a unit that it needs has gone."""
        images = {name: _unit(key).image for name, key in entry.imports.items()}
        addresses = {name: image.owner.address(name) for name, image in images.items()}
        baseline = reduce(or_, {image.baseline for image in images.values()}, entry.baseline)
        return Image(LoadedObjects([part.file for part in entry.parts], addresses), entry, baseline)

    def optimized(self, kinds: Baseline, optimize: Callable[[Entry], Entry]) -> "Image":
        """The same code, loaded anew once `optimize` has replaced such baselines as it runs."""
        if not self.baseline & kinds:
            return self
        for key in dict.fromkeys(self.entry.imports.values()):
            _units[key].optimize(kinds, optimize)
        return Image.load(optimize(self.entry) if self.entry.baseline & kinds else self.entry)


class Unit:
    """Shared functions that were compiled together."""

    def __init__(self, key: str, entry: Entry) -> None:
        self.key, self.image = key, Image.load(entry)
        self.result_types: dict[str, str] = entry.facts["result_types"]

    def save(self) -> None:
        """Writes it to the cache, unless it is there."""
        if store.load(self.key, "support") is None:
            store.store(self.key, self.image.entry.encode(), "support")

    def optimize(self, kinds: Baseline, optimize: Callable[[Entry], Entry]) -> None:
        if (old := self.image).baseline & kinds:
            keep_for_ever(old.owner)  # Other code is still linked to it.
            self.image = old.optimized(kinds, optimize)
            if old.entry.baseline & kinds and fingerprint.compiler_is_unchanged():
                store.store(self.key, self.image.entry.encode(), "support")


_units: dict[str, Unit] = {}
_providers: dict[tuple[str, str], Unit] = {}
"""The loaded unit of each function, by library and name."""


def _unit(key: str) -> Unit:
    if key not in _units:
        if (payload := store.load(key, "support")) is None:
            raise OSError("support code has left the cache")
        _register(Unit(key, Entry.decode(payload)))
    return _units[key]


def _register(unit: Unit) -> None:
    _units[unit.key] = unit
    for name in unit.result_types:
        _providers.setdefault((unit.image.entry.facts["library"], name), unit)


def units_of(imports: Imports) -> list[Unit]:
    """The units that some code needs, directly or not."""
    return [
        _units[key]
        for key in sorted(
            reachable(imports.values(), lambda key: _units[key].image.entry.imports.values())
        )
    ]


def encoded_sites(sites: abi.Sites) -> list[Any]:
    return [(number, site.description.encode(), site.position) for number, site in sites.items()]


class Linker:
    """Finds or compiles the shared functions of one kernel."""

    def __init__(self, *, is_checked: bool) -> None:
        self.is_checked = is_checked
        self.library = ""
        """Names the functions that it may use. Checked kernels have their own, optimised less."""
        self._index: Imports | None = None

    def _index_key(self) -> str:
        return fingerprint.key_for(f"index of support code for {self.library}")

    def _read_index(self) -> Imports:
        return json.loads(store.load(self._index_key(), "support") or "{}")

    def result_type_of(self, cpu: str, name: str) -> str | None:
        """The result type of a function, as text, or None if it has yet to be compiled."""
        self.library = f"{cpu}, checked" if self.is_checked else cpu
        if (self.library, name) not in _providers:
            if self._index is None:
                self._index = self._read_index()
            with suppress(OSError):
                if name in self._index:
                    _unit(self._index[name])
        unit = _providers.get((self.library, name))
        return unit and unit.result_types[name]

    def imports(self, names: list[str]) -> Imports:
        return {name: _providers[self.library, name].key for name in names}

    def add_unit(self, entry: Entry) -> None:
        """Loads the functions that have been compiled for this kernel."""
        _register(Unit(fingerprint.key_for(repr((entry.imports, entry.facts))), entry))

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
