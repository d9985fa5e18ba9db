"""`saturate=True` stands for CTRL with bit 53 set and bit 48 clear."""

import numpy as np

from reference.formats import bits, is_integer
from reference.vf.mask import zeroing


def exact(lanes):
    """Python integers, or doubles, in which one step of arithmetic then rounds as if once."""
    with np.errstate(invalid="ignore"):
        return lanes.astype(object if is_integer(lanes) else np.float64)


def stored(values, dtype, saturate=False):
    """Exact values as lanes of `dtype`."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = np.clip(values, limits.min, limits.max) if saturate else values
        return (values % 2**limits.bits).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(all="ignore"):
        lanes = values.astype(dtype)
        return np.nan_to_num(lanes) if saturate and dtype == np.float16 else lanes


def lanewise(formula):
    """The model of an op on two registers, or on a register and a scalar."""

    def model(a, b, mask, old=None, *, saturate=False):
        with np.errstate(all="ignore"):
            values = formula(
                exact(a), exact(np.broadcast_to(np.asarray(b).astype(a.dtype), a.shape))
            )
        return zeroing(stored(values, a.dtype, saturate), mask, old)

    return model


def sum_of(a, b):
    """NumPy's and ml_dtypes' own addition: wrapping, or rounded to nearest even."""
    with np.errstate(all="ignore"):
        return a + b


def _larger(a, b):
    if a.dtype == object:
        return np.maximum(a, b)
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


add = adds = lanewise(np.add)
sub = subs = lanewise(np.subtract)
mul = muls = lanewise(np.multiply)
max = maxs = lanewise(_larger)
min = mins = lanewise(lambda a, b: -_larger(-a, -b))
prelu = leaky_relu = lanewise(lambda a, slope: np.where(a >= 0, a, a * slope))


def relu(a, mask, *, saturate=False):
    return maxs(a, 0, mask, saturate=saturate)


def abs(a, mask, *, saturate=False):
    values = np.abs(exact(a)) if is_integer(a) else (bits(a) << 1 >> 1).view(a.dtype)
    return zeroing(stored(values, a.dtype, saturate), mask)


def neg(a, mask, *, saturate=False):
    return zeroing(stored(-exact(a) if is_integer(a) else -a, a.dtype, saturate), mask)
