"""Tables, as constant globals. One that nothing reads is left out."""

from xdsl.dialects import llvm
from xdsl.dialects.builtin import i1, i8

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules


def _address(cx: FunctionContext, op: pl.LookupOp) -> Val:
    symbol = f"pypto.table.{op.table.string_value()}"
    if symbol not in cx.module.tables:
        data = op.entries.data
        type_ = llvm.LLVMArrayType(len(data.data), i8)
        cx.module.tables[symbol] = llvm.GlobalOp(
            type_, symbol, "private", constant=True, value=data, alignment=8
        )
    return cx.function_pointer(symbol)


@rules.on(pl.LookupOp)
def _lookup(cx: FunctionContext, op: pl.LookupOp, index: Val) -> Val:
    entries, start, type_ = op.entries, op.start.data, op.result.type
    last, size = len(entries) - 1 - start, entries.elt_type.size
    position = index.compare("ule", last).select(index, last) + start
    entry = _address(cx, op).at(position * size)
    return entry.load(i8).ne(0) if type_ == i1 else entry.load(type_, size)
