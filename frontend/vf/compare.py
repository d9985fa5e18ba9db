"""Compares and `select`."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import NUMBERS, DataType, listing
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Number, Register
from pypto_mlir.frontend.vf.mask import combine_masks, registers_or_masks
from pypto_mlir.frontend.vf.operands import ZEROING, MergeMode, governing, reinterpret, source

__all__ = ["eq", "ge", "gt", "le", "lt", "ne", "select"]

SELECTABLE = (*NUMBERS, DataType.BOOL)
"""The dtypes that the device selects. The op takes all, as it also zeroes other ops' lanes."""


def _compare(cls: type[vf.CompareOp], symbol: str):  # noqa: ANN202  (inferred, so editors show it)
    def compare(
        src0: Register, src1: Register | Number, preg: Mask, /, *, cmp_dtype: DataType | None = None
    ) -> Mask:
        lhs = reinterpret(src0, cmp_dtype)
        rhs = source(
            reinterpret(src1, cmp_dtype) if isinstance(src1, Register) else src1, lhs.dtype
        )
        mask = governing(preg, lhs.dtype, cls.name)
        return Mask(emitter().value(cls, lhs.ssa, rhs, mask, to=mask.type), lhs.dtype)

    compare.__name__ = compare.__qualname__ = cls.name.removeprefix("vf.")
    compare.__doc__ = (
        f"A mask of the active lanes where `src0 {symbol} src1`. `src1` may be a scalar.\n\n"
        "`cmp_dtype` reinterprets both registers first."
    )
    return vf_operation(a="src0", b="src1")(compare)


eq = _compare(vf.EqOp, "==")
ne = _compare(vf.NeOp, "!=")
lt = _compare(vf.LtOp, "<")
le = _compare(vf.LeOp, "<=")
gt = _compare(vf.GtOp, ">")
ge = _compare(vf.GeOp, ">=")


@vf_operation(src_true="src0", src_false="src1")
def select(
    src0: Register | Mask, src1: Register | Mask, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> Register | Mask:
    """`src0` in the active lanes and `src1` in the others; for masks, bit by bit.

    Registers of one width may differ in dtype, and the result has that of `src0`. `mode` has no
    effect.
    """
    registers, masks = registers_or_masks("vf.select", [src0, src1])
    if masks:
        return combine_masks(vf.MaskSelectOp, masks, preg)
    lhs, rhs = registers
    for register in registers:
        if register.dtype not in SELECTABLE:
            raise InvalidType(
                f"'vf.select' does not take {register.dtype.keyword}; "
                f"use one of {listing(SELECTABLE)}"
            )
    if rhs.dtype.size == lhs.dtype.size:
        rhs = reinterpret(rhs, lhs.dtype)
    mask = governing(preg, lhs.dtype, "vf.select")
    return Register(emitter().value(vf.SelectOp, lhs.ssa, rhs.ssa, mask, to=lhs.ssa.type))
