"""Fixing the bits of NaNs, which LLVM is otherwise free to choose; see `passes.analysis.nans`."""

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val

INFINITY_BITS = {DataType.FP16: 0x7C00, DataType.BF16: 0x7F80, DataType.FP32: 0x7F80_0000}
_CANONICAL_BITS = {DataType.FP16: 0x7E00, DataType.BF16: 0x7FC0, DataType.FP32: 0x7FC0_0000}
"""The canonical NaN of each dtype: positive, quiet and without a payload, like NumPy's."""


class _Canonical(Val):
    """A value whose NaNs are canonical, with what it was before."""

    __slots__ = ("computed",)

    def __init__(self, value: Val, computed: Val) -> None:
        super().__init__(value.builder, value.ssa)
        self.computed = computed


def with_canonical_nan(value: Val, dtype: DataType | None) -> Val:
    """`value`, with every NaN replaced by the canonical one. Other dtypes are left alone."""
    if dtype not in _CANONICAL_BITS:
        return value
    bits = value.bits()
    if dtype is DataType.FP32:
        is_nan = value.compare("uno", value)
    else:
        is_nan = (bits & 0x7FFF) > INFINITY_BITS[dtype]
    nan = bits.like(_CANONICAL_BITS[dtype]).bitcast(value.type)
    return _Canonical(is_nan.select(nan, value), value)


def with_any_nan(value: Val) -> Val:
    """`value` for more arithmetic, which need not wait for its NaNs to be replaced."""
    return value.computed if isinstance(value, _Canonical) else value


def fenced(value: Val) -> Val:
    """An FP32 value that LLVM cannot merge with the ops that made it. This costs no instruction.

    A conversion keeps a NaN's sign and payload, but merged with a negation or with another
    conversion it could flip the one or leave a signalling NaN as it is.
    """
    return value.intrinsic("arithmetic.fence")
