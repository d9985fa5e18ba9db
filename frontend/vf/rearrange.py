"""Moving lanes about, in registers and in masks, and numbering them."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import INTEGERS, DataType, integer
from pypto_mlir.dialects.vf import IndexOrder, PackPart
from pypto_mlir.errors import InvalidArgument
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Number, Register
from pypto_mlir.frontend.vf.mask import mask_for, registers_or_masks
from pypto_mlir.frontend.vf.operands import cast_mask, check_dtype_keyword

__all__ = ["arange", "de_interleave", "interleave", "pack", "unpack", "unsqueeze"]

Bits = Register | Mask

_COARSER = {1: 2, 2: 4, 4: 8}
_FINER = {coarse: fine for fine, coarse in _COARSER.items()}


def _weave(
    cls: type[vf.WeaveOp],
    mask_cls: type[vf.MaskWeaveOp],
    src0: Bits,
    src1: Bits,
    dtype: DataType | None,
) -> tuple[Bits, Bits]:
    registers_or_masks(cls.name, [src0, src1])
    if isinstance(src0, Register):
        first, second = emitter().op(cls, src0.ssa, src1.ssa, to=[src0.ssa.type] * 2).results
        return Register(first), Register(second)
    nominal = dtype or src0.nominal
    result_type = mask_for(dtype) if dtype else src0.ssa.type
    width = 8 * (vf.spacing_of(result_type) or nominal.size)
    op = emitter().op(mask_cls, src0.ssa, src1.ssa, width=width, to=[result_type] * 2)
    return Mask(op.results[0], nominal), Mask(op.results[1], nominal)


@vf_operation()
def interleave(src0: Bits, src1: Bits, /, *, dtype: DataType | None = None) -> tuple[Bits, Bits]:
    """The two halves of `src0[0], src1[0], src0[1], src1[1], ...`, for registers or masks.

    Masks move in lanes of `dtype`, by default those of `src0`. Registers ignore `dtype`.
    """
    return _weave(vf.InterleaveOp, vf.MaskInterleaveOp, src0, src1, dtype)


@vf_operation()
def de_interleave(src0: Bits, src1: Bits, /, *, dtype: DataType | None = None) -> tuple[Bits, Bits]:
    """The even and the odd lanes of `src0` followed by `src1`, for registers or masks.

    Masks move in lanes of `dtype`, by default those of `src0`. Registers ignore `dtype`.
    """
    return _weave(vf.DeInterleaveOp, vf.MaskDeInterleaveOp, src0, src1, dtype)


def _resize(cls: type[vf.ResizeOp], src: Register, part: PackPart, dtype: DataType | None) -> Bits:
    if dtype is None:
        raise InvalidArgument(f"{cls.name} of a data register needs the result's dtype")
    check_dtype_keyword(cls.name)
    return Register(emitter().value(cls, src.ssa, part=part, to=vf.RegType(dtype)))


def _resize_mask(
    cls: type[vf.MaskResizeOp],
    steps: dict[int, int],
    src: Mask,
    part: PackPart,
    dtype: DataType | None,
) -> Mask:
    result_type = vf.mask_type(steps.get(src.spacing, 0))
    return Mask(emitter().value(cls, src.ssa, part=part, to=result_type), dtype or src.nominal)


@vf_operation()
def pack(src: Bits, /, *, part: PackPart = PackPart.LOWER, dtype: DataType | None = None) -> Bits:
    """The low half of each lane's bits, or a mask's even bits, in one half of the result.

    The other half is 0. A register needs `dtype`: unsigned, and half as wide.
    """
    if isinstance(src, Mask):
        return _resize_mask(vf.MaskPackOp, _FINER, src, part, dtype)
    return _resize(vf.PackOp, src, part, dtype)


@vf_operation()
def unpack(src: Bits, /, *, part: PackPart = PackPart.LOWER, dtype: DataType | None = None) -> Bits:
    """One half of a register or mask, spread over lanes of twice the width.

    A register needs `dtype`: twice as wide, and of the same signedness.
    """
    if isinstance(src, Mask):
        return _resize_mask(vf.MaskUnpackOp, _COARSER, src, part, dtype)
    return _resize(vf.UnpackOp, src, part, dtype)


@vf_operation()
def unsqueeze(preg: Mask, /, *, dtype: DataType | None = None) -> Register:
    """In every lane, the number of active lanes below it.

    The default `dtype` is the one that the mask was made for, or for a float the unsigned integer
    of that width.
    """
    if dtype is None:
        nominal = preg.nominal
        dtype = nominal if nominal in INTEGERS else integer(8 * nominal.size, signed=False)
    return Register(
        emitter().value(vf.UnsqueezeOp, cast_mask(preg, dtype.size), to=vf.RegType(dtype))
    )


@vf_operation()
def arange(
    start: Number, dtype: DataType, *, index_order: IndexOrder = IndexOrder.INCREASE_ORDER
) -> Register:
    """`start, start + 1, ...`. In DECREASE_ORDER the lanes are reversed, so `start` is the last."""
    if scalars.dtype_of(start).is_float():
        first = scalars.materialize(start, DataType.FP32)
    elif dtype in INTEGERS:
        first = scalars.materialize(start, dtype)
    else:
        first = scalars.index(start, "the start of vf.arange")
    return Register(emitter().value(vf.ArangeOp, first, order=index_order, to=vf.RegType(dtype)))
