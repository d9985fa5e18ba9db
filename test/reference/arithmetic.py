import numpy as np

from reference.formats import bits, is_integer
from reference.mask import zeroing


def sum_of(a, b):
    """NumPy's and ml_dtypes' own addition: wrapping, or rounded to nearest even."""
    with np.errstate(all="ignore"):
        return a + b


def add(a, b, mask, old=None):
    return zeroing(sum_of(a, b), mask, old)


def abs(a, mask):
    return zeroing(np.abs(a) if is_integer(a) else (bits(a) << 1 >> 1).view(a.dtype), mask)
