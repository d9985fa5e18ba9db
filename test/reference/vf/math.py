"""Correctly rounded models; the compiler's `exp` and logarithms may differ from them by 2 ulp."""

import numpy as np

from reference.formats import is_integer
from reference.vf.arithmetic import exact, stored
from reference.vf.mask import zeroing


def flushed(lanes, precision):
    if precision or lanes.dtype != np.float32:
        return lanes
    return np.where(np.abs(lanes) < np.finfo(np.float32).tiny, np.copysign(0, lanes), lanes)


def _apply(function, operands, mask, precision, saturate):
    with np.errstate(all="ignore"):
        values = function(*(exact(flushed(operand, precision)) for operand in operands))
        return zeroing(flushed(stored(values, operands[0].dtype, saturate), precision), mask)


def _unary(function):
    def model(a, mask, *, precision=False, saturate=False):
        return _apply(function, [a], mask, precision, saturate)

    return model


sqrt, exp, ln, log2, log10 = map(_unary, (np.sqrt, np.exp, np.log, np.log2, np.log10))
log = ln


def div(a, b, mask, *, precision=False, saturate=False):
    if not is_integer(a):
        return _apply(np.divide, [a, b], mask, precision, saturate)
    magnitude = np.abs(exact(a)) // np.maximum(np.abs(exact(b)), 1)
    quotient = stored(np.where((a < 0) == (b < 0), magnitude, -magnitude), a.dtype, saturate)
    return zeroing(np.where(b == 0, ~b, quotient), mask)
