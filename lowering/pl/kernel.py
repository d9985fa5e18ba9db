"""The bodies of kernels and of vector functions."""

from xdsl.dialects import func
from xdsl.ir import Attribute, Block, Operation
from xdsl.traits import IsTerminator, SymbolTable

from pypto_mlir.dialects import pl
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies
from pypto_mlir.lowering.elision.executor import Windows, call_through_windows
from pypto_mlir.lowering.elision.inspector import Survey, SurveyContext, TileMemory, footprints_of
from pypto_mlir.lowering.emit.builder import POINTER, Val
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext, rules
from pypto_mlir.lowering.emit.types import part_types
from pypto_mlir.lowering.native import entry
from pypto_mlir.lowering.pl.parameters import unpack_arguments
from pypto_mlir.passes.analysis.accesses import accesses_of
from pypto_mlir.passes.pl.sections import is_split


def _function_symbol(name: str) -> str:
    return abi.entry_symbol(name).replace("kernel", "function", 1)


def _parameter_types(block: Block) -> list[Attribute]:
    return [part for type_ in block.arg_types for part in part_types(type_)]


def _lower_body(cx: FunctionContext, body: Block, parameters: list[Val]) -> None:
    cx.bind(body.args, parameters)
    cx.lower_ops(inner for inner in body.ops if not inner.has_trait(IsTerminator))


def lower_function(module: ModuleContext, op: Operation) -> None:
    if isinstance(op, pl.KernelOp):
        _lower_kernel(module, op)
    elif isinstance(op, pl.TableOp):
        pass  # Its first lookup lowers it.
    elif isinstance(op, pl.VectorFunctionOp) and module.only_borrowing_calls(op):
        pass  # Each such call lowers what it needs.
    elif isinstance(op, pl.VectorFunctionOp) or (
        isinstance(op, func.FuncOp) and len(op.body.blocks) == 1 and not op.function_type.outputs
    ):
        body = op.body.block
        cx, parameters = module.define(
            _function_symbol(op.sym_name.data),
            _parameter_types(body),
            public=isinstance(op, func.FuncOp),
        )
        _lower_body(cx, body, parameters)
        cx.finish()
    else:
        raise NotSupported(
            f"'{op.name}' cannot be lowered here: a module holds 'pl.kernel', "
            "'pl.vector_function' and 'func.func' ops that return nothing"
        )


def _lower_kernel(module: ModuleContext, kernel: pl.KernelOp) -> None:
    if not is_split(kernel):
        raise NotSupported("a kernel must hold only sections; run pl-split-sections first")
    symbol = abi.entry_symbol(kernel.sym_name.data)
    sections = {op.core.data: op for op in kernel.body.block.ops if isinstance(op, pl.SectionOp)}
    schedule = module.schedules[symbol] = entry.schedule_of(kernel)
    for core, section in sections.items():
        name = f"{symbol}.{core.name.lower()}"
        # Inlined into the entry point, the body would be held back by the setjmp there.
        cx, (launch,) = module.define(name, [POINTER], attributes=["noinline"])
        cx.promise_core_is_unshared(name)
        cx.core_kind, cx.schedule = core, schedule
        body = kernel.body.block
        cx.lowered.update(zip(body.args, unpack_arguments(cx, launch, body), strict=True))
        cx.lower_ops(section.body.block.ops)
        deferred_copies.run_merged_sweep(cx)
        cx.finish()
    entry.emit_entry(module, symbol, list(sections))


@rules.on(pl.CallOp)
def _call(cx: FunctionContext, op: pl.CallOp, arguments: list[Val]) -> None:
    symbol = _function_symbol(op.callee.string_value())
    if op.borrows:
        _call_borrowing(cx, op, symbol)
    else:
        cx.call(symbol, cx.core, *cx.parts(op.arguments))


def _call_borrowing(cx: FunctionContext, op: pl.CallOp, symbol: str) -> None:
    function = SymbolTable.lookup_symbol(op, op.callee)
    assert isinstance(function, pl.VectorFunctionOp)
    same_as = [
        op.arguments.index(value) if isinstance(value.type, pl.TileType) else index
        for index, value in enumerate(op.arguments)
    ]
    if (accesses := accesses_of(function, same_as)) is None:
        raise NotSupported(f"a call of {op.callee} cannot borrow: its addresses may depend on data")

    def variant(context_class: type[FunctionContext], memory_class: type[TileMemory]) -> str:
        name = f"{symbol}.{memory_class.__name__.lower()}.{'_'.join(map(str, same_as))}"
        if name not in cx.module.functions:
            types = [*_parameter_types(function.body.block), POINTER]
            inner, (*parameters, table) = cx.module.define(
                name, types, context_class=context_class, attributes=["noinline"]
            )
            inner.memory = memory = memory_class(inner, accesses, table)
            _lower_body(inner, function.body.block, parameters)
            memory.finish()
            inner.finish()
        return name

    survey = variant(SurveyContext, Survey)
    footprints = footprints_of(cx, op, function.body.block.args, accesses, survey)
    call_through_windows(cx, op, accesses, footprints, variant(FunctionContext, Windows))


_INDEX_FIELDS: dict[type[Operation], abi.Word] = {
    pl.GetBlockIdxOp: abi.Core.block_idx,
    pl.GetBlockNumOp: abi.Core.block_num,
    pl.GetSubblockIdxOp: abi.Core.subblock_idx,
    pl.GetSubblockNumOp: abi.Core.subblock_num,
}


@rules.on(*_INDEX_FIELDS)
def _core_index(cx: FunctionContext, op: pl.CoreIndexOp) -> Val:
    return cx.core.at(_INDEX_FIELDS[type(op)].offset).load()
