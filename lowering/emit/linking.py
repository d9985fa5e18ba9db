"""Separate compilation: splitting the shared support functions off a kernel's module."""

from collections.abc import Callable
from functools import partial

from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects.parsing import print_attribute
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import POINTER, Val
from pypto_mlir.lowering.emit.context import ModuleContext, SharedModule
from pypto_mlir.lowering.target import HOST, target_named


class LinkingContext(Context):
    """A context in which the conversion only declares shared support functions.

    `result_type_of(cpu, name)` tells of those that are compiled already. The rest go to `shared`.
    `on_complete` is that of both modules.
    """

    def __init__(
        self,
        result_type_of: Callable[[str, str], str | None],
        on_complete: Callable[[ModuleContext, list[str]], None],
    ) -> None:
        super().__init__()
        self._result_type_of, self._on_complete = result_type_of, on_complete
        self.shared: SharedModule | None = None

    def attach(self, module: ModuleContext) -> None:
        result_type_of = partial(self._result_type_of, module.target.cpu)
        module.shared = self.shared = SharedModule(module.target, result_type_of)
        module.on_complete = self.shared.on_complete = self._on_complete


def imports_of(module: ModuleOp | SharedModule) -> list[str]:
    """The shared support functions that a lowered module declares."""
    ops = module.ops if isinstance(module, ModuleOp) else module.functions.values()
    declared = (op for op in ops if isinstance(op, llvm.FuncOp) and not op.body.blocks)
    return [name for op in declared if (name := op.sym_name.data).startswith("pypto.")]


def result_types(shared: SharedModule) -> dict[str, str]:
    """The result type of each function that a shared module exports, as text."""
    return {
        name: print_attribute(shared.functions[name].function_type.output)
        for name in shared.exports
    }


def wrapper_of(function: llvm.FuncOp) -> llvm.FuncOp:
    """A function that takes an array of pointers to the arguments of another, and to its result.

    The ExecutionEngine makes the same, under the same name.
    """
    module, name = ModuleContext(target_named(HOST)), function.sym_name.data
    cx, _ = module.define(abi.wrapper_symbol(name), [], public=True)
    inputs, output = function.function_type.inputs, function.function_type.output

    def place(index: int) -> Val:
        return cx.core.at(index * abi.WORD_BYTES).load(POINTER)

    arguments = [place(index).load(type_) for index, type_ in enumerate(inputs)]
    if isinstance(output, llvm.LLVMVoidType):
        cx.call(name, *arguments)
    else:
        place(len(inputs)).store(cx.call(name, *arguments, result=output))
    cx.finish()
    return module.functions[abi.wrapper_symbol(name)]
