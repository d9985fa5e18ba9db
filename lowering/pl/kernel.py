"""The bodies of kernels and of vector functions."""

from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.traits import IsTerminator, SymbolTable

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.errors import CompileError, NotSupported
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import memory, streaming
from pypto_mlir.lowering.elision.executor import BoundMemory, execute
from pypto_mlir.lowering.elision.inspector import Inspection, footprints_of
from pypto_mlir.lowering.emit.builder import POINTER, Val
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext, needs_pass, rules
from pypto_mlir.lowering.emit.types import part_types
from pypto_mlir.lowering.native import entry
from pypto_mlir.lowering.pl.maps import map_of, try_as_loop
from pypto_mlir.lowering.pl.parameters import unpack_arguments
from pypto_mlir.passes.pl.sections import is_split


def function_symbol(name: str) -> str:
    """The symbol of a function. A name that is not of plain ASCII words is written in hex."""
    is_plain = name.isascii() and all(part.isidentifier() for part in name.split("."))
    return f"pypto.function.{name if is_plain else '.' + name.encode().hex()}"


def _parameter_types(block: Block) -> list[Attribute]:
    return [part for type_ in block.arg_types for part in part_types(type_)]


def _lower_body(cx: FunctionContext, body: Block) -> None:
    cx.lower_ops(inner for inner in body.ops if not inner.has_trait(IsTerminator))


def lower_module(module: ModuleContext, source: ModuleOp) -> None:
    """Lowers each function, and the kernels last, since their stacks must hold what they call."""
    if any("borrows" in op.properties for op in ops_in(source)):
        module.extension(memory.ElisionHooks)
    functions = pl.vector_functions(source).values()
    inspectors = {_inspector_of(function) for function in functions if function.inspector}
    # A map is lowered as the body of a loop, and needs no function unless stored IR calls it.
    called = {op.callee.string_value() for op in ops_of_type(source, pl.CallOp)}
    maps = {map_of(f) for f in functions if f.map and f.map.string_value() not in called}
    for op in sorted(source.ops, key=lambda op: isinstance(op, pl.KernelOp)):
        try:
            if op in inspectors:
                _lower_inspector(module, op)
            elif op not in maps:
                _lower_function(module, op)
        except CompileError as error:
            error.position = error.position or position_of(op)
            raise


def _inspector_of(executor: pl.VectorFunctionOp) -> Any:
    return executor.inspector and SymbolTable.lookup_symbol(executor, executor.inspector)


def _lower_function(module: ModuleContext, op: Operation) -> None:
    if isinstance(op, pl.KernelOp):
        _lower_kernel(module, op)
    elif isinstance(op, pl.TableOp | simt.FuncOp):
        pass  # Its first lookup or launch lowers it.
    elif isinstance(op, pl.VectorFunctionOp) and op.inspector:
        cx, table = _define_with_table(module, op)
        cx.memory = BoundMemory(cx, op, table)
        _lower_body(cx, op.body.block)
        cx.finish()
    elif isinstance(op, pl.VectorFunctionOp) or (
        isinstance(op, func.FuncOp) and len(op.body.blocks) == 1 and not op.function_type.outputs
    ):
        body, symbol = op.body.block, function_symbol(op.sym_name.data)
        cx, parameters = module.define(
            symbol, _parameter_types(body), public=isinstance(op, func.FuncOp)
        )
        cx.bind(body.args, parameters)
        _lower_body(cx, body)
        cx.finish()
        module.on_complete(module, [symbol])
    else:
        raise NotSupported(
            f"'{op.name}' cannot be lowered here: a module holds 'pl.kernel', "
            "'pl.vector_function' and 'func.func' ops that return nothing"
        )


def _lower_inspector(module: ModuleContext, op: Any) -> None:
    cx, table = _define_with_table(module, op)
    cx.extensions[Inspection] = inspection = Inspection(cx, op)
    _lower_body(cx, op.body.block)
    inspection.copy_to(table)
    cx.finish()


def _define_with_table(
    module: ModuleContext, op: pl.VectorFunctionOp
) -> tuple[FunctionContext, Val]:
    """Starts an inspector or an executor, whose last parameter has a record for each tile."""
    body, symbol = op.body.block, function_symbol(op.sym_name.data)
    types = [*_parameter_types(body), POINTER]
    cx, (*parameters, table) = module.define(symbol, types, attributes=["noinline"])
    cx.bind(body.args, parameters)
    return cx, table


def _lower_kernel(module: ModuleContext, kernel: pl.KernelOp) -> None:
    if not is_split(kernel):
        raise NotSupported("a kernel must hold only sections; run pl-split-sections first")
    symbol = abi.entry_symbol(kernel.sym_name.data)
    sections = {op.core.data: op for op in kernel.body.block.ops if isinstance(op, pl.SectionOp)}
    schedule = module.schedules[symbol] = entry.schedule_of(module, kernel)
    for core, section in sections.items():
        name = f"{symbol}.{core.name.lower()}"
        # Inlined into the entry point, the body would be held back by the setjmp there.
        cx, (launch,) = module.define(name, [POINTER], attributes=["noinline"])
        cx.promise_core_is_unshared(name)
        cx.core_kind, cx.schedule = core, schedule
        body = kernel.body.block
        cx.lowered.update(zip(body.args, unpack_arguments(cx, launch, body), strict=True))
        cx.lower_ops(section.body.block.ops)
        if schedule.together and memory.is_enabled(cx):  # No later block will reuse this core.
            memory.before_tensor_read(cx)
            streaming.fence(cx)
        cx.finish()
        module.on_complete(module, [name])
    entry.emit_entry(module, symbol, list(sections))


@rules.on(pl.CallOp)
def _call(cx: FunctionContext, op: pl.CallOp, arguments: list[Val]) -> None:
    function: Any = SymbolTable.lookup_symbol(op, op.callee)
    symbol = function_symbol(function.sym_name.data)
    if inspector := _inspector_of(function):
        if not op.borrows:
            raise needs_pass(op, "pl-drop-hints")
        footprints = footprints_of(cx, op, inspector, function_symbol(inspector.sym_name.data))
        has_run = try_as_loop(cx, op, function, footprints)
        cx.if_(~has_run, lambda: execute(cx, op, function, footprints, symbol))
    else:
        if op.borrows:
            memory.materialize_all(cx)
        cx.call(symbol, cx.core, *cx.parts(op.arguments))


_INDEX_FIELDS: dict[type[Operation], abi.Word] = {
    pl.GetBlockIdxOp: abi.Core.block_idx,
    pl.GetBlockNumOp: abi.Core.block_num,
    pl.GetSubblockIdxOp: abi.Core.subblock_idx,
    pl.GetSubblockNumOp: abi.Core.subblock_num,
}


@rules.on(*_INDEX_FIELDS)
def _core_index(cx: FunctionContext, op: pl.CoreIndexOp) -> Val:
    return cx.core.at(_INDEX_FIELDS[type(op)].offset).load()
