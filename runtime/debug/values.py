"""A kernel's values as NumPy arrays, from the bytes of `lowering.debug.values` or of memory."""

from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.float_values import decode

Array: TypeAlias = np.ndarray[Any, Any]

_EXTENSION_DTYPES = {
    DataType.BF16: ml_dtypes.bfloat16,
    DataType.FP8E4M3FN: ml_dtypes.float8_e4m3fn,
    DataType.FP8E5M2: ml_dtypes.float8_e5m2,
    DataType.FP8E8M0: ml_dtypes.float8_e8m0fnu,
    DataType.FP4E2M1: ml_dtypes.float4_e2m1fn,
    DataType.INT4: ml_dtypes.int4,
}


@cache
def _table(dtype: DataType) -> Array:
    """The value of each code of a narrow type."""
    return np.array(decode(memoryview(bytes(range(1 << dtype.width))), dtype), np.float32)


def from_bits(bits: Array, dtype: DataType) -> Array:
    """The elements whose bits are the low ones of some unsigned integers.

    A float that no NumPy type has, such as HF8, becomes `float32`.
    """
    bits = bits.astype(f"u{dtype.size}", copy=False)
    if dtype.width < 8:
        bits = bits & 15
    if dtype is DataType.BOOL:
        return bits != 0
    if dtype in _EXTENSION_DTYPES:
        return bits.view(_EXTENSION_DTYPES[dtype])
    if dtype.is_float() and dtype.size == 1:
        return _table(dtype)[bits]
    return bits.view(
        f"{'f' if dtype.is_float() else 'i' if dtype.is_signed() else 'u'}{dtype.size}"
    )


def from_bytes(data: Array, dtype: DataType) -> Array:
    """The elements that some bytes hold. Those of 4 bits lie two to a byte, the low half first."""
    if dtype.width < 8:
        return from_bits(np.stack([data, data >> 4], axis=-1).reshape(-1), dtype)
    return from_bits(data.view(f"u{dtype.size}"), dtype)


def as_doubles(values: Array) -> Array:
    with np.errstate(invalid="ignore"):  # A signalling NaN would warn.
        return values.astype(np.float64)


def mask_bits(data: Array) -> Array:
    """The 256 bits of a mask. A lane is active if the bit of its first byte is set."""
    return np.unpackbits(data, bitorder="little").view(bool)
