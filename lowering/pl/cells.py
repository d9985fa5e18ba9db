"""The value of a variable before its first assignment. Cells themselves are promoted away."""

from xdsl.dialects import llvm

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit import types
from pypto_mlir.lowering.emit.builder import POINTER
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.pl import arrays, structs, tiles, views


@rules.on(pl.ZeroOp)
def _zero(cx: FunctionContext, op: pl.ZeroOp) -> types.Lowered:
    type_ = op.result.type
    if isinstance(type_, pl.TileType | pl.TileGroupType):
        return tiles.empty(cx, type_)
    if isinstance(type_, pl.StructType | pl.StructArrayType):
        return structs.cleared(cx, type_)
    if isinstance(type_, pl.ArrayType):
        return arrays.cleared(cx, type_.data)
    if isinstance(type_, pl.TensorType):
        zero = cx.constant(0)
        nothing = types.Memory(cx.value(llvm.ZeroOp, [], POINTER), zero, zero)
        return views.new_tensor(cx, op.result, nothing, [zero] * len(type_.shape))
    parts = (
        cx.value(llvm.ZeroOp, [], part) if part == POINTER else cx.constant(0, part)
        for part in types.part_types(type_)
    )
    return types.join(type_, parts)
