"""Lane masks, and votes, reductions and shuffles among a warp's active lanes."""

from typing import Any

from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.simt.operands import family_member, operand, simt_operation
from pypto_mlir.frontend.values import Number, Scalar

__all__ = [
    "lanemask_eq",
    "lanemask_ge",
    "lanemask_gt",
    "lanemask_le",
    "lanemask_lt",
    "warp_active_mask",
    "warp_all",
    "warp_any",
    "warp_ballot",
    "warp_reduce_add",
    "warp_reduce_max",
    "warp_reduce_min",
    "warp_shfl",
    "warp_shfl_down",
    "warp_shfl_up",
    "warp_shfl_xor",
]

_BOOL, _I32, _U32 = DataType.BOOL, DataType.INT32, DataType.UINT32


def _lane_mask(relation: simt.Relation, lanes: str) -> Any:
    def lane_mask() -> Scalar:
        return Scalar(emitter().value(simt.LaneMaskOp, relation=relation, to=i32), _I32)

    doc = f"An INT32 with the bits of {lanes}, active or not."
    return family_member(lane_mask, f"lanemask_{relation.name.lower()}", doc)


lanemask_eq = _lane_mask(simt.Relation.EQ, "the lanes equal to the caller's")
lanemask_lt = _lane_mask(simt.Relation.LT, "the lanes below the caller's")
lanemask_le = _lane_mask(simt.Relation.LE, "the lanes up to the caller's")
lanemask_gt = _lane_mask(simt.Relation.GT, "the lanes above the caller's")
lanemask_ge = _lane_mask(simt.Relation.GE, "the lanes from the caller's on")


def _predicate(name: str, predicate: Number) -> Scalar:
    dtypes = [_I32] if type(predicate) is int else [_BOOL, _I32]
    return operand(name, dtypes, predicate=predicate)


def _ballot(predicate: Number) -> Scalar:
    holds = scalars.materialize(predicate, _BOOL)
    return Scalar(emitter().value(simt.BallotOp, holds, to=i32), _U32)


def flag(relation: str, lhs: Scalar, rhs: Number) -> Scalar:
    """A comparison of two UINT32 values, as the INT32 1 or 0."""
    holds = scalars.compare(relation, lhs, scalars.convert(rhs, _U32))
    return Scalar(scalars.materialize(holds, _I32), _I32)


@simt_operation()
def warp_active_mask() -> Scalar:
    """A UINT32 with the bits of the active lanes: those whose control flow is at this call."""
    return _ballot(True)


@simt_operation()
def warp_ballot(predicate: Number) -> Scalar:
    """A UINT32 with the bits of the active lanes whose BOOL or INT32 `predicate` is not zero."""
    return _ballot(_predicate("warp_ballot", predicate))


@simt_operation()
def warp_any(predicate: Number) -> Scalar:
    """The INT32 1 if the BOOL or INT32 `predicate` holds in some active lane, else 0."""
    return flag("ne", _ballot(_predicate("warp_any", predicate)), 0)


@simt_operation()
def warp_all(predicate: Number) -> Scalar:
    """The INT32 1 if the BOOL or INT32 `predicate` holds in every active lane, else 0."""
    return flag("eq", _ballot(scalars.negate(_predicate("warp_all", predicate))), 0)


def _reduction(kind: simt.ReduceKind, result: str) -> Any:
    name = f"warp_reduce_{kind.name.lower()}"

    def reduce(value: Number) -> Scalar:
        own = operand(name, simt.ReduceOp.DTYPES, value=value)
        unsigned = own.dtype.is_unsigned()
        total = emitter().value(
            simt.ReduceOp, own.ssa, kind=kind, unsigned=unsigned, to=own.ssa.type
        )
        return Scalar(total, own.dtype)

    doc = f"The {result} of an INT32, UINT32, FP16 or FP32 `value` over the active lanes."
    return family_member(reduce, name, doc)


warp_reduce_add = _reduction(simt.ReduceKind.ADD, "sum")
warp_reduce_max = _reduction(simt.ReduceKind.MAX, "maximum")
warp_reduce_min = _reduction(simt.ReduceKind.MIN, "minimum")


def _shuffle(
    kind: simt.ShuffleKind, value: Number, width: Number, dtype: DataType, **control: Number
) -> Scalar:
    name = f"warp_shfl{kind.suffix}"
    own = operand(name, simt.SHUFFLED, value=value)
    controls = operand(name, dtype, **control).ssa, operand(name, _I32, width=width).ssa
    result = emitter().value(simt.ShuffleOp, own.ssa, *controls, kind=kind, to=own.ssa.type)
    return Scalar(result, own.dtype)


@simt_operation()
def warp_shfl(value: Number, src_lane: Number, width: Number = WARP_SIZE) -> Scalar:
    """The `value` of lane `src_lane % width` of the caller's segment of `width` lanes.

    Both are INT32, and `width` is a power of two up to 32. The source must be active.
    """
    return _shuffle(simt.ShuffleKind.INDEX, value, width, _I32, src_lane=src_lane)


@simt_operation()
def warp_shfl_up(value: Number, delta: Number, width: Number = WARP_SIZE) -> Scalar:
    """The `value` of the lane a UINT32 `delta` below, or the caller's own past its segment."""
    return _shuffle(simt.ShuffleKind.UP, value, width, _U32, delta=delta)


@simt_operation()
def warp_shfl_down(value: Number, delta: Number, width: Number = WARP_SIZE) -> Scalar:
    """The `value` of the lane a UINT32 `delta` above, or the caller's own past its segment."""
    return _shuffle(simt.ShuffleKind.DOWN, value, width, _U32, delta=delta)


@simt_operation()
def warp_shfl_xor(value: Number, lane_mask: Number, width: Number = WARP_SIZE) -> Scalar:
    """The `value` of the lane `lane ^ lane_mask`. The mask is an INT32 below `width`."""
    return _shuffle(simt.ShuffleKind.XOR, value, width, _I32, lane_mask=lane_mask)
