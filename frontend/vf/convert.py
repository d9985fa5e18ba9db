"""Changing the dtype of a register."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.ambiguities import Ambiguity
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import CastLayout, SaturateMode, VFRoundMode
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Number, Register
from pypto_mlir.frontend.vf.operands import (
    ZEROING,
    MergeMode,
    cast_mask,
    check_dtype_keyword,
    governing,
    lanewise,
    refuse_merging,
    reinterpret,
)
from pypto_mlir.releases.meanings import TRUNCATE, Truncation

__all__ = ["astype", "bit_cast", "muls_cast", "truncate"]


@vf_operation()
def astype(
    src: Register,
    preg: Mask,
    /,
    *,
    dtype: DataType,
    layout: CastLayout = CastLayout.ZERO,
    round_mode: VFRoundMode | None = None,
    saturate: SaturateMode = SaturateMode.OFF,
    mode: MergeMode = ZEROING,
) -> Register:
    """The values of `src` as `dtype`. The mask governs the lanes of `src`; the rest are 0.

    Narrow values are interleaved, one to each wide lane, at the place that `layout` names.
    `round_mode` defaults to `CAST_RINT`, or for HF8 to `CAST_ROUND`. Unless the kernel changes
    CTRL, integer results saturate whatever `saturate` says.
    """
    refuse_merging(vf.AsTypeOp.name, mode)
    check_dtype_keyword(vf.AsTypeOp.name)
    return Register(
        emitter().value(
            vf.AsTypeOp,
            src.ssa,
            # Kernels pass masks made for either width, so none is suspicious.
            cast_mask(preg, src.dtype.size),
            layout=layout,
            round_mode=round_mode,
            saturate=saturate is SaturateMode.ON,
            to=vf.RegType(dtype),
        )
    )


@vf_operation()
def muls_cast(
    src: Register,
    scalar: Number,
    preg: Mask,
    /,
    *,
    dtype: DataType,
    layout: CastLayout = CastLayout.ZERO,
) -> Register:
    """FP32 `src * scalar` as FP16, ties away from zero, in the even or (`ONE`) the odd lanes."""
    check_dtype_keyword(vf.MulsCastOp.name)
    factor = scalars.lane_scalar(scalar, DataType.FP32)
    mask = governing(preg, src.dtype, vf.MulsCastOp.name)
    return Register(
        emitter().value(vf.MulsCastOp, src.ssa, factor, mask, layout=layout, to=vf.RegType(dtype))
    )


@vf_operation()
def truncate(
    src: Register,
    preg: Mask,
    /,
    *,
    round_mode: VFRoundMode | None = None,
    mode: MergeMode = ZEROING,
) -> Register:
    """Floats rounded to whole numbers of the same dtype. Inactive lanes are 0.

    Without `round_mode` they round toward zero, or under release 2026.12 to nearest even.
    """
    if not round_mode and portability.meaning_of(TRUNCATE) is Truncation.NEAREST_EVEN:
        round_mode = VFRoundMode.CAST_RINT
    result = lanewise(vf.TruncateOp, src.dtype, [src.ssa], preg, mode, round_mode=round_mode)
    if not round_mode and not portability.is_pinned():
        Ambiguity.TRUNCATE.mark(result.ssa)
    return result


@vf_operation()
def bit_cast(src: Register, /, *, dtype: DataType) -> Register:
    """The same 256 bytes under another dtype, of any width."""
    check_dtype_keyword(vf.BitCastOp.name)
    return reinterpret(src, dtype)
