from fractions import Fraction

import numpy as np

from reference.formats import bits, is_integer


def _rows(src, dtype):
    """One row for each lane. A mask needs the NumPy `dtype` of its lanes."""
    return src.reshape(-1, np.dtype(dtype).itemsize if src.dtype == bool else 1)


def interleave(a, b, dtype=None):
    return tuple(np.hstack([_rows(a, dtype), _rows(b, dtype)]).reshape(2, -1))


def de_interleave(a, b, dtype=None):
    rows = _rows(np.concatenate([a, b]), dtype)
    return rows[0::2].ravel(), rows[1::2].ravel()


def pack(src, part="LOWER"):
    low = (src if src.dtype == bool else src.view(f"u{src.itemsize // 2}"))[::2]
    halves = [low, np.zeros_like(low)]
    return np.concatenate(halves if part == "LOWER" else halves[::-1])


def unpack(src, part="LOWER"):
    half = np.split(src, 2)[part == "UPPER"]
    if src.dtype == bool:
        return np.column_stack([half, np.zeros_like(half)]).ravel()
    return half.astype(f"{src.dtype.kind}{2 * src.itemsize}")


def unsqueeze(mask, dtype):
    chosen = mask[:: np.dtype(dtype).itemsize]
    return np.array([chosen[:lane].sum() for lane in range(chosen.size)]).astype(dtype)


def _nearest(exact, dtype):
    info = np.finfo(dtype)
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    with np.errstate(over="ignore"):
        return dtype.type(np.copysign(float(round(exact / step) * step), float(exact)))


def arange(start, dtype, index_order="INCREASE_ORDER"):
    result = np.zeros(256 // np.dtype(dtype).itemsize, dtype)
    for lane in range(result.size):
        if is_integer(result):
            bits(result)[lane] = (start + lane) % 256**result.itemsize
        else:
            result[lane] = _nearest(Fraction(start) + lane, result.dtype)
    return result if index_order == "INCREASE_ORDER" else result[::-1].copy()
