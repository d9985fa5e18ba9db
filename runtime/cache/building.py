"""Compiling a module in parts, which other threads take on while the rest is being lowered."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp, StringAttr

from pypto_mlir.lowering.backend import objects
from pypto_mlir.lowering.backend.generic_form import Parts
from pypto_mlir.lowering.backend.objects import Effort
from pypto_mlir.lowering.emit.context import ModuleContext, SharedModule
from pypto_mlir.lowering.emit.linking import wrapper_of
from pypto_mlir.lowering.native.hooks import hooks_of
from pypto_mlir.runtime.host.workers import Workers

_PART_OPS = 600
"""The least size of a part but the last, since each costs as much as a hundred ops."""


def _effort_for(shared: llvm.FuncOp) -> Effort:
    attributes: Any = shared.properties["passthrough"]
    if StringAttr("cold") in attributes:
        return Effort.LEAST
    return Effort.LIGHT if shared.sym_name.data.startswith("pypto.checks.") else Effort.FULL


class _Batches:
    """The object files of one module. Where it is cut depends only on the module."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self.symbols = ChainMap[str, Any]()
        self._roots: set[str] = set()
        self._parts = Parts(self.symbols, self._roots)
        self._open: dict[Effort, list[str]] = {}
        self.files: list[bytes] = []

    def add(self, efforts: Mapping[str, Effort]) -> None:
        """Takes complete functions for roots, and starts on each part that is now large enough."""
        self._roots.update(efforts)
        for name, effort in efforts.items():
            self._open.setdefault(effort, []).append(name)
        for effort in dict.fromkeys(efforts.values()):
            if effort is not Effort.LEAST and self._parts.size(self._open[effort]) >= _PART_OPS:
                self._start(effort)

    def close(self) -> None:
        for effort in reversed(Effort):
            if effort in self._open:
                self._start(effort)

    def _start(self, effort: Effort) -> None:
        text, index = self._parts.text(self._open.pop(effort)), len(self.files)

        def compile_() -> None:
            self.files[index] = objects.compile_object(text, effort)

        self.files.append(b"")
        self._workers.start(compile_)


class Build:
    """The compilation of a module, and of the shared functions that it is the first to need."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._own, self._shared = _Batches(workers), _Batches(workers)
        self._effort = Effort.FULL

    def on_complete(self, module: ModuleContext, names: list[str]) -> None:
        if isinstance(module, SharedModule):
            self._shared.symbols.maps = [module.functions]
            self._shared.add({name: _effort_for(module.functions[name]) for name in names})
        elif any(hooks.is_serial for hooks in hooks_of(module)):
            # Such a kernel spends its time in the instrumentation. Others are optimised as a whole.
            self._effort = Effort.LIGHT
            self._own.symbols.maps = [module.functions, module.tables]
            self._own.add(dict.fromkeys(names, self._effort))

    def finish(self, lowered: ModuleOp, entries: Sequence[str]) -> tuple[list[bytes], list[bytes]]:
        """The module's object files, with wrappers for `entries`, and the shared ones."""
        ops: Any = lowered.ops
        symbols = {op.sym_name.data: op for op in ops}
        wrappers = {op.sym_name.data: op for op in (wrapper_of(symbols[name]) for name in entries)}
        self._own.symbols.maps = [wrappers, symbols]
        self._own.add(dict.fromkeys([*entries, *wrappers], self._effort))
        self._own.close()
        self._shared.close()
        self._workers.finish()
        return self._own.files, self._shared.files
