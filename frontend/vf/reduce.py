"""Reductions over the lanes of a register."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.ambiguities import Ambiguity
from pypto_mlir.dialects.dtypes import X16, DataType
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Register
from pypto_mlir.frontend.vf.operands import (
    ZEROING,
    MergeMode,
    governing,
    refuse_merging,
    reinterpret,
)
from pypto_mlir.releases.meanings import NARROW_SUM, NarrowSum

__all__ = ["pair_reduce_sum", "reduce_max", "reduce_min", "reduce_sum"]


def _reduce(
    cls: type[vf.CrossLaneOp], src: Register, preg: Mask, mode: MergeMode, datablock: bool = False
) -> Register:
    refuse_merging(cls.name, mode)
    mask = governing(preg, src.dtype, cls.name)
    result_type = vf.RegType(cls.result_dtype(src.dtype))
    return Register(emitter().value(cls, src.ssa, mask, datablock=datablock, to=result_type))


@vf_operation()
def reduce_sum(
    src: Register, preg: Mask, /, *, datablock: bool = False, merge_mode: MergeMode = ZEROING
) -> Register:
    """The sum of the active lanes in lane 0, added as a tree.

    With `datablock`, lanes 0 to 7 get the sum of each 32 bytes. 16-bit integers widen to 32 bits,
    except under release 2026.08, where they wrap.
    """
    sums = _reduce(vf.ReduceSumOp, src, preg, merge_mode, datablock)
    if src.dtype in X16 and portability.meaning_of(NARROW_SUM) is NarrowSum.WRAPS:
        low_halves = emitter().value(vf.PackOp, sums.ssa, to=vf.RegType(DataType.UINT16))
        return reinterpret(Register(low_halves), src.dtype)
    if src.dtype in X16 and not portability.is_pinned():
        Ambiguity.NARROW_SUM.mark(sums.ssa)
    return sums


@vf_operation()
def reduce_max(
    src: Register, preg: Mask, /, *, datablock: bool = False, merge_mode: MergeMode = ZEROING
) -> Register:
    """The maximum of the active lanes in lane 0, and the bits of its lane number in lane 1.

    With `datablock`, lanes 0 to 7 get the maximum of each 32 bytes.
    """
    return _reduce(vf.ReduceMaxOp, src, preg, merge_mode, datablock)


@vf_operation()
def reduce_min(
    src: Register, preg: Mask, /, *, datablock: bool = False, merge_mode: MergeMode = ZEROING
) -> Register:
    """The minimum of the active lanes in lane 0, and the bits of its lane number in lane 1.

    With `datablock`, lanes 0 to 7 get the minimum of each 32 bytes.
    """
    return _reduce(vf.ReduceMinOp, src, preg, merge_mode, datablock)


@vf_operation()
def pair_reduce_sum(src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """The sums of neighbouring lanes, in the lower half. Inactive lanes count as 0."""
    return _reduce(vf.PairReduceSumOp, src, preg, mode)
