"""`**` with operands that are known only at run time."""

import math

import numpy as np
import pytest

from pypto_mlir import KernelError
from support.kernels import kernel, line_of

INTEGERS = kernel(
    "out: T[[4], I64], a: I64, b: I64, small: pl.DT_INT8, count: U8",
    """
    out[0] = a**b
    out[1] = 2**b
    out[2] = small**count
    for i in pl.range(3):
        if b > 0:
            out[3] += i ** (b - 1)
    """,
)
FLOATS = kernel(
    "out: T[[6], F32], x: F32, y: F32, n: I32",
    """
    out[0] = x**y
    out[1] = x**-0.5
    out[2] = x**-2
    out[3] = 2.0**n
    out[4] = n**-1
    out[5] = pl.const(4, I32) ** 0.5 + pl.const(4, I32) ** -1
    """,
)


def wrapped(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


@pytest.mark.parametrize(("a", "b"), [(0, 0), (3, 1), (-3, 5), (7, 22), (-5, 101)])
def test_integers_wrap(a, b):
    INTEGERS(out := np.zeros(4, np.int64), a, b, a, b)
    total = sum(i ** (b - 1) for i in range(3)) if b else 0
    expected = [wrapped(a**b, 64), wrapped(2**b, 64), wrapped(a**b, 8), wrapped(total, 64)]
    assert out.tolist() == expected


def test_an_integer_has_no_negative_power():
    with pytest.raises(KernelError, match="negative exponent -2; make the base a float") as caught:
        INTEGERS(np.zeros(4, np.int64), 2, -2, 1, 1)
    assert line_of(caught.value) == "out[0] = a**b"


@pytest.mark.parametrize(("x", "y", "n"), [(6.25, 1.5, 4), (0.3, -2.0, -3)])
def test_floats(x, y, n):
    FLOATS(out := np.zeros(6, np.float32), x, y, n)
    np.testing.assert_allclose(out, [x**y, x**-0.5, x**-2, 2.0**n, n**-1, 2.25], rtol=1e-6)


def test_a_root_of_a_negative_number_is_nan():
    FLOATS(out := np.zeros(6, np.float32), -2.0, 3.0, 1)
    assert (out[0], math.isnan(out[1])) == (-8, True)
