from fractions import Fraction

import ml_dtypes
import numpy as np

from reference.formats import bits, is_integer
from reference.vf import arithmetic, math
from reference.vf.arithmetic import exact, stored
from reference.vf.mask import active, from_lanes, zeroing


def abs_sub(a, b, mask, *, saturate=False):
    return arithmetic.abs(arithmetic.sub(a, b, mask, saturate=saturate), mask, saturate=saturate)


def fused(a, b, c, saturate=False):
    """`a * b + c`, computed in rationals and rounded once."""
    with np.errstate(all="ignore"):
        values = exact(a) * exact(b) + exact(c)
    if not is_integer(a):
        info = ml_dtypes.finfo(a.dtype)
        for i in np.flatnonzero(np.isfinite(values) & (values != 0)):
            x, y, z = (Fraction(float(operand[i])) for operand in (a, b, c))
            ulp = Fraction(2) ** int(max(np.frexp(values[i])[1] - 1, info.minexp) - info.nmant)
            values[i] = np.copysign(float(round((x * y + z) / ulp) * ulp), values[i])
    return stored(values, a.dtype, saturate)


def mul_add_dst_acc(acc, a, b, mask, *, saturate=False):
    return zeroing(fused(a, b, acc, saturate), mask)


def mul_dst_add_acc(acc, a, b, mask, *, saturate=False):
    return zeroing(fused(acc, a, b, saturate), mask)


def axpy_acc(acc, a, scalar, mask, *, saturate=False):
    return mul_add_dst_acc(
        acc, a, np.full(a.shape, scalar).astype(a.dtype), mask, saturate=saturate
    )


def _reading_its_target(model):
    return lambda a, b, mask, old, *, saturate=False: model(old, a, b, mask, saturate=saturate)


mul_add_dst, mul_dst_add, axpy = map(
    _reading_its_target, (mul_add_dst_acc, mul_dst_add_acc, axpy_acc)
)


def exp_sub(a, b, mask, layout="ZERO"):
    read = slice(("ZERO", "ONE").index(layout), None, 2) if a.dtype == np.float16 else slice(None)
    with np.errstate(all="ignore"):
        difference = a[read].astype(np.float32) - b[read].astype(np.float32)
    return math.exp(difference, from_lanes(active(mask, a)[read]))


def mull(a, b, mask):
    return tuple(zeroing(stored(exact(a) * exact(b) >> n, a.dtype), mask) for n in (0, 32))


def addc(a, b, carry_src, mask):
    total = bits(a).astype(np.int64) + bits(b) + active(carry_src, a)
    return from_lanes((total >= 2**32) & active(mask, a)), zeroing(stored(total, a.dtype), mask)


def subc(a, b, borrow_src, mask):
    total = bits(a).astype(np.int64) - bits(b) - ~active(borrow_src, a)
    return from_lanes((total >= 0) & active(mask, a)), zeroing(stored(total, a.dtype), mask)
