"""Fixing the bits of NaNs, which LLVM is otherwise free to choose; see `passes.nans`."""

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emitter import Val

INFINITY_BITS = {DataType.FP16: 0x7C00, DataType.BF16: 0x7F80, DataType.FP32: 0x7F80_0000}
_CANONICAL_BITS = {DataType.FP16: 0x7E00, DataType.BF16: 0x7FC0, DataType.FP32: 0x7FC0_0000}
"""Positive, quiet and without a payload, like NumPy's `nan`."""


def with_canonical_nan(value: Val, dtype: DataType | None) -> Val:
    """`value`, with every NaN replaced by the canonical one. Other dtypes are left alone."""
    if dtype not in _CANONICAL_BITS:
        return value
    if dtype is DataType.FP32:
        nan = value.bits().like(_CANONICAL_BITS[dtype]).bitcast(value.type)
        return value.compare("uno", value).select(nan, value)
    return ((value & 0x7FFF) > INFINITY_BITS[dtype]).select(_CANONICAL_BITS[dtype], value)


def fenced(value: Val) -> Val:
    """An FP32 value that LLVM cannot merge with the ops that made it. This costs no instruction.

    A conversion keeps a NaN's sign and payload, but merged with a negation or with another
    conversion it could flip the one or leave a signalling NaN as it is.
    """
    return value.intrinsic("arithmetic.fence")
