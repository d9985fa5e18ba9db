"""`check-portability`: each ambiguous value, compared with what the other release computes."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, ModuleOp, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.ambiguities import Ambiguity, toward_zero
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, X16, DataType
from pypto_mlir.dialects.instrumentation import subscribe
from pypto_mlir.dialects.placement import in_simt_function
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.rewriting import rebuild


@dataclass(frozen=True)
class CheckPortabilityPass(ModulePass):
    """Compare each value that depends on the vendor's release with the other release's.

    The frontend marks such ops with an `ambiguous.` attribute. Each mark gives way to ops that
    compute the other value, and a `check.portable` or `check.thread_portable`; one that does not
    suit its op is dropped. The pass also subscribes `check.pitches` to the transfers of tiles with
    `compact = as_written`, which warns where 0 and 1 would differ. Run it before
    `pl-promote-cells`.
    """

    name = "check-portability"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in ops_in(op):
            if isinstance(inner, pl.CopyingOp) and tiles_without_compact(inner):
                subscribe(inner, check.ClientName.PITCHES)
            if inner.attributes and inner.results:
                _expand_marks(inner)


def _expand_marks(op: Operation) -> None:
    marks = [(found, found.dtype_on(op)) for found in Ambiguity if found.attribute in op.attributes]
    for ambiguity, _ in marks:
        del op.attributes[ambiguity.attribute]
    builder = Builder(InsertPoint.after(op), op.location)
    for ambiguity, dtype in marks:
        if theirs := _OTHER_VALUE[ambiguity](builder, op, dtype):
            values = [_widened(builder, value) for value in (op.results[0], theirs)]
            cls = check.ThreadPortableOp if in_simt_function(op) else check.PortableOp
            builder.op(cls, *values, ambiguity=ambiguity)


def tiles_without_compact(op: pl.CopyingOp) -> list[SSAValue]:
    """The operands whose pitch in this op depends on what an omitted `compact` means."""
    if isinstance(op, pl.TileCopyOp) and op.packs:
        return []
    tiles = (value for value in op.operands if isinstance(value.type, pl.TileType))
    return [tile for tile in tiles if _is_as_written(pl.tile_type_of(tile).data)]


def _is_as_written(spec: pl.TileSpec) -> bool:
    return spec.compact is None and spec.can_be_packed


def _widened(builder: Builder, value: SSAValue, unsigned: bool = False) -> SSAValue:
    if value.type == i64 or not isinstance(value.type, IntegerType):
        return value
    return builder.value(pl.ConvertOp, value, unsigned=unsigned, to=i64)


def _wrapped(builder: Builder, value: SSAValue, dtype: DataType) -> SSAValue:
    """What an integer becomes in `dtype`, as an `i64`."""
    narrow = builder.value(pl.ConvertOp, value, to=SCALAR_TYPES[dtype])
    return _widened(builder, narrow, dtype.is_unsigned())


def _in_fewer_bits(builder: Builder, op: Operation, dtype: DataType | None) -> SSAValue | None:
    is_arithmetic = op.dialect_name() == "arith" or isinstance(op, pl.CheckedBinaryOp)
    if not (dtype and is_arithmetic and tuple(op.operand_types) == (i64, i64)):
        return None
    lhs, rhs = (_wrapped(builder, operand, dtype) for operand in op.operands)
    # The copy must not fault where the op does not. Hardware reads only a count's low bits.
    if isinstance(op, pl.FloorDivOp | pl.ModOp):
        is_zero = builder.compare("eq", rhs, builder.constant(0))
        rhs = builder.select(is_zero, builder.constant(1), rhs)
    elif isinstance(op, pl.CheckedBinaryOp):
        rhs = builder.arith(arith.AndIOp, rhs, builder.constant(dtype.width - 1))
    copy = op.clone()
    copy.operands = [lhs, rhs]
    result = builder.insert(copy).results[0]
    result.name_hint = None
    return _wrapped(builder, result, dtype) if result.type == i64 else result


def _as_other_dtype(builder: Builder, op: Operation, dtype: DataType | None) -> SSAValue | None:
    if not (dtype and isinstance(op, pl.GetOp) and isinstance(op.result.type, IntegerType)):
        return None
    if dtype is DataType.UINT64:  # Wrapping would leave the bits as they are.
        return builder.arith(arith.MaxSIOp, _widened(builder, op.result), builder.constant(0))
    return _wrapped(builder, op.result, dtype)


def _toward_zero(builder: Builder, op: Operation, _: object) -> SSAValue | None:
    if not (isinstance(op, pl.FloorDivOp | pl.ModOp) and op.dtype_of(op.result).is_signed()):
        return None
    return toward_zero(builder, op)


def _to_nearest(builder: Builder, op: Operation, _: object) -> SSAValue | None:
    if not isinstance(op, vf.TruncateOp):
        return None
    return rebuild(op, builder, round_mode=vf.VFRoundMode.CAST_RINT)[0]


def _low_half(builder: Builder, op: Operation, _: object) -> SSAValue | None:
    if not (isinstance(op, vf.ReduceSumOp) and op.dtype in X16):
        return None
    half, type_ = builder.constant(16), op.result.type
    raised = builder.value(vf.ShiftLeftOp, op.result, half, to=type_)
    return builder.value(vf.ShiftRightOp, raised, half, to=type_)


_OTHER_VALUE: dict[Ambiguity, Callable[[Builder, Operation, DataType | None], SSAValue | None]] = {
    Ambiguity.INTEGER_ELEMENT: _in_fewer_bits,
    Ambiguity.INTEGER_MERGE: _as_other_dtype,
    Ambiguity.INTEGER_DIVISION: _toward_zero,
    Ambiguity.TRUNCATE: _to_nearest,
    Ambiguity.NARROW_SUM: _low_half,
}
