"""The values of floats that NumPy has no type for."""

from functools import cache
from typing import Any

import numpy as np

from pypto_mlir.dialects.dtypes import DataType

_HF8_TIERS = ((0x60, 8, 0x10, 1), (0x40, 4, 0x10, 2), (0x20, 2, 0x10, 3), (0x10, 1, 0x08, 3))
"""For each range of HF8 codes: its first, least exponent, exponent's sign and mantissa width."""
HF8_INFINITY, HF8_NAN = 0x6F, 0x80

_NIBBLES = {
    DataType.INT4: [*range(8), *range(-8, 0)],
    DataType.FP4E2M1: [sign * v for sign in (1.0, -1.0) for v in (0, 0.5, 1, 1.5, 2, 3, 4, 6)],
    DataType.FP4E1M2: [sign * code / 4 for sign in (1.0, -1.0) for code in range(8)],
}
"""The value of each 4-bit code. The other 4-bit types have none, and show their codes."""


def hf8_magnitude(code: int) -> float:
    """The value of an HF8 code below 128.

    The code for infinity gives the value that it displaces.
    """
    for first, least, sign, mantissa in _HF8_TIERS:
        if code >= first:
            exponent = least + (((code - first) & ~sign) >> mantissa)
            fraction = code % (1 << mantissa) / (1 << mantissa)
            return (1 + fraction) * 2.0 ** (-exponent if code & sign else exponent)
    return code / 8 if code >= 8 else 2.0 ** (code - 23) if code else 0.0


@cache
def _byte_values(dtype: DataType) -> Any:
    codes = np.arange(256)
    if dtype is DataType.FP8E5M2:
        return (codes << 8).astype(np.uint16).view(np.float16)
    if dtype is DataType.FP8E8M0:
        return np.append(2.0 ** (codes[:-1] - 127), np.nan)
    if dtype is DataType.HF8:
        half = np.array([np.inf if c == HF8_INFINITY else hf8_magnitude(c) for c in range(128)])
        return np.concatenate([half, [np.nan], -half[1:]])
    exponent, mantissa = codes[:127] >> 3, codes[:127] & 7
    half = np.append(
        (mantissa + 8 * (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - 10), np.nan
    )
    return np.concatenate([half, -half])


def decode(data: memoryview, dtype: DataType) -> list[Any]:
    """The Python numbers that `data` holds, with a byte for each 4-bit element."""
    if dtype.width < 8:
        return [_NIBBLES.get(dtype, range(16))[code] for code in data]
    if dtype is DataType.BF16:
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32).tolist()
    if dtype.is_float() and dtype.size == 1:
        return _byte_values(dtype)[np.frombuffer(data, np.uint8)].tolist()
    kind = "f" if dtype.is_float() else "i" if dtype.is_signed() else "u"
    return np.frombuffer(data, f"{kind}{dtype.size}").tolist()


def encode_hf8(values: Any) -> Any:
    """The nearest HF8 codes, with ties away from zero, as `pl.cast` gives them."""
    codes = np.array(sorted(range(128), key=hf8_magnitude), np.uint8)
    steps = np.array([hf8_magnitude(int(code)) for code in codes])
    nearest = codes[np.searchsorted((steps[:-1] + steps[1:]) / 2, np.abs(values), side="right")]
    signed = np.where((values < 0) & (nearest != 0), nearest | 0x80, nearest)
    return np.where(np.isnan(values), HF8_NAN, signed).astype(np.uint8)
