"""Scalar arithmetic: folded constants and run-time values, against Python and NumPy."""

import itertools
import math

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from reference.formats import numpy_dtype
from support.data import assert_same_values
from support.scalar_programs import both_ways, run, wrap

D = pl.DataType
COMPARISONS = ["x < y", "x <= y", "x == y", "x != y", "x > y", "x >= y", "not x", "x and y"]
ARITHMETIC = ["x + y", "x - y", "x * y", "x // y", "x % y", "min(x, y)", "max(x, y)", "-x"]
BITWISE = ["x & y", "x | y", "x ^ y", "~x"]


@pytest.mark.parametrize(
    ("left", "right", "common"),
    [
        (D.INT8, D.INT8, D.INT8),
        (D.UINT8, D.INT16, D.INT16),
        (D.UINT32, D.INT32, D.UINT32),
        (D.INT32, D.UINT32, D.INT32),
        (D.INT64, D.INT64, D.INT64),
        (D.INT8, D.UINT64, D.UINT64),
    ],
)
def test_integers(left, right, common):
    a, b = np.iinfo(numpy_dtype(left)), np.iinfo(numpy_dtype(right))
    pairs = [(a.min, wrap(-1, right)), (a.max, b.max), (wrap(-7, left), 2), (7, wrap(-2, right))]
    pairs.append((3, 3))
    expressions = ARITHMETIC[:-1] + BITWISE[:-1]
    tests = COMPARISONS[:-1]
    expected = []
    for x, y in pairs:
        names = {"x": wrap(x, common), "y": wrap(y, common)}
        row = [wrap(eval(e, names), common) for e in expressions] + [eval(e, names) for e in tests]
        expected.append([wrap(v, D.INT64) for v in (*row, wrap(-x, left), wrap(~x, left))])
    for out in both_ways([*expressions, *tests, "-x", "~x"], left, right, D.INT64, pairs):
        assert out.tolist() == expected


@pytest.mark.parametrize("dtype", [D.FP32, D.FP16, D.BF16])
def test_floats(dtype):
    pairs = [(-7.0, 2.0), (4.0, -2.0), (1.0, 0.1), (6e4, 0.001), (-0.0, 3.0), (1.0, 0.0)]
    pairs += [(math.nan, 1.0), (-1.0, math.inf)]
    narrow = numpy_dtype(dtype)
    x, y = np.array(pairs, np.float32).astype(narrow).astype(np.float32).T
    expressions = [*ARITHMETIC, "x / y", *COMPARISONS[:6]]
    with np.errstate(all="ignore"):
        names = {"x": x, "y": y, "min": np.minimum, "max": np.maximum}
        expected = np.stack([eval(e, names) for e in expressions], 1).astype(narrow)
    for out in both_ways(expressions, dtype, dtype, D.FP32, pairs):
        assert_same_values(out, expected.astype(np.float32))


@pytest.mark.parametrize("dtype", [D.INT8, D.UINT16, D.INT64, D.UINT64])
def test_shifts(dtype):
    pairs = list(itertools.product([wrap(-100, dtype), 5], [0, 3, dtype.bits() - 1]))
    expected = [[wrap(x << y, dtype), x >> y] for x, y in pairs]
    for out in both_ways(["x << y", "x >> y"], dtype, dtype, dtype, pairs):
        assert out.tolist() == expected


@pytest.mark.parametrize(
    ("left", "x", "right", "y", "results"),
    [
        (D.BOOL, True, D.BOOL, True, {"x + y": 2, "-x": -1, "~x": -2, "x << y": 2, "+x": 1}),
        (D.INT32, 2**31 - 1, D.INT32, 2, {"x + 1": 2**31, "x * y": -2, "y ** 5": 32}),
        (D.INT64, 7, D.INT8, 2, {"x / y": 3.5, "0 or x": 1, "x and y": 1, "pl.min(x, 2.5)": 2.5}),
        (D.FP16, 2048.0, D.INT8, 1, {"x + y": 2049, "x + 1.0": 2049, "pl.max(y, x)": 2048}),
        (D.FP16, 2048.0, D.BF16, 1.0, {"x + y": 2048, "y + x": 2048, "x + y + y": 2048}),
        (D.FP16, 256.0, D.BF16, 1.0, {"x + y": 257, "y + x": 256, "x // (y + y + y)": 85}),
        (
            D.FP32,
            -2.75,
            D.INT32,
            2051,
            {
                "pl.astype(x, pl.DT_INT32)": -2,
                "pl.astype(x, pl.DT_BOOL)": 1,
                "pl.astype(y, pl.DT_INT8)": 3,
                "pl.astype(y, pl.DT_FP16)": 2052,
                "pl.astype(y, pl.DT_BF16)": 2048,
                "pl.astype(-y, pl.DT_UINT8)": 253,
            },
        ),
    ],
)
def test_promotion_and_conversion(left, x, right, y, results):
    for out in both_ways(list(results), left, right, D.FP32, [(x, y)]):
        assert dict(zip(results, out[0].tolist(), strict=True)) == results


def test_literals_fold_as_in_python():
    items = "-7 // 2, -7 % 3, (1 << 70) >> 68, 2**24 + 1.0 - 2**24, int(math.sqrt(17)), 1.0 // 0.1"
    expected = [*eval(items), 0, 0]
    assert run(f"out[0], out[1], out[2], out[3], out[4], out[5] = {items}") == expected


def test_an_annotation_converts_once():
    assert run("x: pl.DT_INT8 = n; out[0] = x; x = n; out[1] = x", 300)[:2] == [44, 300]


def test_the_largest_literal_is_unsigned():
    assert run("out[0] = (2**64 - 1) // n", 2, D.UINT64)[0] == 2**63 - 1


@pytest.mark.parametrize("expression", ["1 // n", "1 % 0", "1 << n + 64", "n >> -1", "1 << -1"])
def test_faults_wait_for_the_run(expression):
    assert run(f"if n: out[0] = {expression}")[0] == 0
    with pytest.raises(KernelError, match=r"division by zero|shift count"):
        run(f"out[0] = {expression}")


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "2**64",
            "-2**63 - 1",
            "n + 2**64",
            "1.0 & 1",
            "n << 1.0",
            "~1.5",
            "~(n / 2)",
            "abs(n, n)",
        ),
        *("pl.const(300, pl.DT_INT8)", "pl.const(-1, pl.DT_UINT8)", "pl.const(n, pl.DT_INT8)"),
        *("pl.astype(n, pl.DT_FP8E5M2)", "pl.min(n)", "min(n, 1, 2)", "10 ** 10 ** 10"),
    ],
)
def test_refused(expression):
    with pytest.raises(CompileError):
        run(f"out[0] = {expression}")
