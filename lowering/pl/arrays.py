"""Arrays, as pointers to stack memory.

The elements are followed by a byte for each, in which checked mode notes that it has been written,
and then by another for the origin of undefined data in it. Those bytes go wherever the pointer
goes, and LLVM drops them from a kernel that never reads them.
"""

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.pl.structs import item_at, load_scalar, store_scalar


def cleared(cx: FunctionContext, spec: pl.ArraySpec) -> Val:
    storage = cx.stack(size := spec.size + 2 * spec.length)
    cx.clear(storage, size)
    return storage


def written_flag(cx: FunctionContext, array: SSAValue, index: Val) -> Val:
    spec = pl.array_spec_of(array)
    return item_at(cx, cx.lowered[array].at(spec.size), index, spec.length, 1)


def item_origin(cx: FunctionContext, array: SSAValue, index: Val) -> Val:
    return written_flag(cx, array, index).at(pl.array_spec_of(array).length)


@rules.on(pl.MakeArrayOp)
def _make(cx: FunctionContext, op: pl.MakeArrayOp) -> Val:
    return cleared(cx, pl.array_spec_of(op.result))


@rules.on(pl.GetItemOp)
def _get(cx: FunctionContext, op: pl.GetItemOp, array: Val, index: Val) -> Val:
    length, dtype = pl.array_spec_of(op.array)
    return load_scalar(item_at(cx, array, index, length, dtype.size), dtype)


@rules.on(pl.SetItemOp)
def _set(cx: FunctionContext, op: pl.SetItemOp, array: Val, index: Val, value: Val) -> None:
    length, dtype = pl.array_spec_of(op.array)
    store_scalar(item_at(cx, array, index, length, dtype.size), value)
