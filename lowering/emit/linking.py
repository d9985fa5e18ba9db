"""Separate compilation: splitting the shared support functions off a kernel's module."""

from collections.abc import Callable
from functools import partial

from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects.parsing import print_attribute
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.context import ModuleContext, SharedModule


class LinkingContext(Context):
    """A context in which the conversion only declares shared support functions.

    `result_type_of(cpu, name)` tells of those that are compiled already. The rest go to `shared`.
    """

    def __init__(self, result_type_of: Callable[[str, str], str | None]) -> None:
        super().__init__()
        self._result_type_of = result_type_of
        self.shared: SharedModule | None = None

    def attach(self, module: ModuleContext) -> None:
        result_type_of = partial(self._result_type_of, module.target.cpu)
        module.shared = self.shared = SharedModule(module.target, result_type_of)


def imports_of(lowered: ModuleOp) -> list[str]:
    """The shared support functions that a lowered module declares."""
    declared = (op for op in lowered.ops if isinstance(op, llvm.FuncOp) and not op.body.blocks)
    return [name for op in declared if (name := op.sym_name.data).startswith("pypto.")]


def result_types(shared: SharedModule) -> dict[str, str]:
    """The result type of each function that a shared module exports, as text."""
    return {
        name: print_attribute(shared.functions[name].function_type.output)
        for name in shared.exports
    }


def finish(shared: SharedModule, locator: str) -> ModuleOp:
    """The module, with a function `locator` that writes the exports' addresses to an array.

    The ExecutionEngine gives only the address of a wrapper, which it makes for a public function.
    """
    cx, _ = shared.define(locator, [], public=True)
    for index, name in enumerate(shared.exports):
        cx.core.at(index * abi.WORD_BYTES).store(cx.function_pointer(name))
    cx.finish()
    return ModuleOp(list(shared.functions.values()))
