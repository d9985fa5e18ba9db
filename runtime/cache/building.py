"""Compiling a module in parts, which other threads take on while the rest is being lowered."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects.construction import dismantle
from pypto_mlir.lowering.backend import objects
from pypto_mlir.lowering.backend.generic_form import Parts
from pypto_mlir.lowering.backend.objects import Effort
from pypto_mlir.lowering.emit import linking
from pypto_mlir.lowering.emit.context import ModuleContext, SharedModule
from pypto_mlir.lowering.native.hooks import hooks_of
from pypto_mlir.runtime.cache.entries import Baseline, Entry, Part
from pypto_mlir.runtime.cache.linker import Linker, encoded_sites
from pypto_mlir.runtime.host.workers import Workers

_PART_OPS = {Effort.LEAST: 600, Effort.LIGHT: 500, Effort.FULL: 120}
"""The size at which a part is started. Each costs as much as a few hundred ops that are cold."""


_BOOKKEEPING = ("pypto.checks.", "pypto.native.", "pypto.pl.cores.")
"""The shared functions that compute nothing of a kernel's results."""


def _effort_for(shared: llvm.FuncOp, *, is_checked: bool) -> Effort:
    passthrough: Any = shared.properties["passthrough"]
    attributes = [attribute.data for attribute in passthrough]
    if "cold" in attributes:
        return Effort.LEAST
    is_minor = "minsize" in attributes or shared.sym_name.data.startswith(_BOOKKEEPING)
    return Effort.LIGHT if is_checked and is_minor else Effort.FULL


class _Batches:
    """The object files of one module. Where it is cut depends only on the module."""

    def __init__(self, workers: Workers, baselines: Mapping[Effort, Baseline]) -> None:
        """`baselines` says what kind of baseline is made in place of each effort, if any."""
        self._workers, self._baselines = workers, baselines
        self.symbols = ChainMap[str, Any]()
        self._roots: set[str] = set()
        self._printed = Parts(self.symbols, self._roots)
        self._open: dict[Effort, list[str]] = {}
        self.parts: list[Part] = []

    def add(self, efforts: Mapping[str, Effort]) -> None:
        """Takes complete functions for roots, and starts on each part that is now large enough.

        The roots are printed here, so their bodies are not needed afterwards.
        """
        self._roots.update(efforts)
        for name, effort in efforts.items():
            self._open.setdefault(effort, []).append(name)
        for effort in dict.fromkeys(efforts.values()):
            if self._printed.size(self._open[effort]) >= _PART_OPS[self._first_effort(effort)]:
                self._start(effort)

    def _first_effort(self, effort: Effort) -> Effort:
        return Effort.LEAST if self._baselines.get(effort) else effort

    def close(self) -> None:
        for effort in reversed(Effort):
            if effort in self._open:
                self._start(effort)

    def _start(self, effort: Effort) -> None:
        text, index = self._printed.text(self._open.pop(effort)).encode(), len(self.parts)
        baseline = self._baselines.get(effort)
        self.parts.append(Part(b"", text, baseline, effort.name) if baseline else Part(b""))

        def compile_part() -> None:
            file = objects.compile_text(text, self._first_effort(effort))
            self.parts[index] = self.parts[index]._replace(file=file)

        self._workers.start(compile_part)


class Build:
    """The compilation of a module, and of the shared functions that it is the first to need."""

    def __init__(self, workers: Workers, linker: Linker, allowed: Baseline) -> None:
        self._linker = linker
        kernel, checker = allowed & Baseline.KERNEL, allowed & Baseline.CHECKER
        self._own = _Batches(workers, {Effort.LIGHT: kernel, Effort.FULL: kernel})
        self._shared = _Batches(workers, {Effort.LIGHT: checker, Effort.FULL: kernel})
        self._effort, self._is_quick = Effort.FULL, bool(kernel) and not linker.is_checked
        self.context = linking.LinkingContext(linker.result_type_of, self._on_complete)
        """The context to lower the module in."""

    def _on_complete(self, module: ModuleContext, names: list[str]) -> None:
        if isinstance(module, SharedModule):
            self._shared.symbols.maps = [module.functions]
            effort_for = partial(_effort_for, is_checked=self._linker.is_checked)
            self._shared.add({name: effort_for(module.functions[name]) for name in names})
            for name in names:
                dismantle(module.functions[name])
        elif self._is_quick or any(hooks.is_serial for hooks in hooks_of(module)):
            # A serial one spends its time in the instrumentation. Others are optimised as a whole.
            self._effort = Effort.LIGHT
            self._own.symbols.maps = [module.functions, module.tables]
            self._own.add(dict.fromkeys(names, self._effort))

    def close(self, lowered: ModuleOp, exports: Sequence[str], facts: Any) -> Callable[[], Entry]:
        """Starts on the last parts, with a wrapper for each of `exports`, and empties the module.

        Once the workers have finished, the result loads the new unit and gives the module's entry.
        """
        ops: Any = list(lowered.ops)
        symbols = {op.sym_name.data: op for op in ops}
        wrappers = (linking.wrapper_of(symbols[name]) for name in exports)
        roots = {op.sym_name.data: op for op in wrappers}
        self._own.symbols.maps = [roots, symbols]
        self._own.add(dict.fromkeys([*exports, *roots], self._effort))
        self._own.close()
        self._shared.close()
        linker, unit = self._linker, None
        if (shared := self.context.shared) and shared.exports:
            unit_facts = {
                "library": linker.library,
                "result_types": linking.result_types(shared),
                "sites": encoded_sites({number: site for site, number in shared.sites.items()}),
            }
            imports = linker.imports(linking.imports_of(shared))
            unit = Entry(imports, unit_facts, self._shared.parts)
        names, parts = linking.imports_of(lowered), self._own.parts
        for op in ops:
            dismantle(op)

        def link() -> Entry:
            if unit:
                linker.add_unit(unit)
            return Entry(linker.imports(names), facts, parts)

        return link
