"""`abs`, `floor`, `ceil` and `ceildiv`, at run time and on constants."""

import math
from fractions import Fraction

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError
from pypto_mlir.errors import InvalidType, NotSupported, OutOfRange
from reference.formats import numpy_dtype
from support.data import assert_same_values
from support.kernels import kernel
from support.releases import expect_verdicts
from support.scalar_programs import both_ways, run, wrap

D = pl.DataType


@pytest.mark.parametrize("dtype", [D.INT8, D.INT64, D.UINT16, D.UINT64], ids=str)
def test_integers(dtype):
    lowest, highest = dtype.limits
    pairs = [(7, 2), (6, 2), (0, 5), (highest, 2), (highest, highest), (1, highest), (lowest, 3)]
    pairs += [(-7, 2), (7, -2), (-7, -2)] if lowest else []
    expressions = ["pl.ceildiv(x, y)", "pl.scalar_abs(x)", "abs(x)", "pl.floor(x)", "pl.ceil(x)"]
    expected = [
        [math.ceil(Fraction(x, y)), wrap(abs(x), dtype), wrap(abs(x), dtype), x, x]
        for x, y in pairs
    ]
    for out in both_ways(expressions, dtype, dtype, dtype, pairs):
        assert out.tolist() == expected


@pytest.mark.parametrize("dtype", [D.FP32, D.FP16, D.BF16], ids=str)
def test_floats(dtype):
    pairs = [(2.5, 2.0), (-2.5, 2.0), (-0.25, 4.0), (-0.0, 1.0), (1.0, 0.1), (6e4, -0.001)]
    pairs += [(-math.inf, 1.0), (math.nan, 1.0)]
    narrow = numpy_dtype(dtype)
    x, y = np.array(pairs, np.float32).astype(narrow).astype(np.float32).T
    with np.errstate(all="ignore"):
        expected = np.stack([np.abs(x), np.floor(x), np.ceil(x), -(-x // y)], 1).astype(narrow)
    expressions = ["pl.scalar_abs(x)", "pl.floor(x)", "pl.ceil(x)", "pl.ceildiv(x, y)"]
    for out in both_ways(expressions, dtype, dtype, D.FP32, pairs):
        assert_same_values(out, expected.astype(np.float32))


@pytest.mark.parametrize(
    ("left", "x", "right", "y", "results"),
    [
        (D.BOOL, True, D.BOOL, True, {"pl.floor(x) << 40": 2**40, "abs(x) + pl.ceildiv(x, y)": 2}),
        (D.INT8, -128, D.INT16, -1, {"pl.ceildiv(x, y)": 128, "pl.ceildiv(x, 2.5)": -51}),
        (D.BF16, 514.0, D.FP16, 1.0, {"pl.ceildiv(x, y + y + y)": 171, "pl.ceil(x) + y": 512}),
    ],
)
def test_dtypes(left, x, right, y, results):
    for out in both_ways(list(results), left, right, D.FP32, [(x, y)]):
        assert dict(zip(results, out[0].tolist(), strict=True)) == results


def test_results_of_constants_are_constant():
    body = (
        "t = (10, 11, 12)[: pl.ceildiv(7, pl.scalar_abs(-4))]; out[0] = len(t) + int(pl.ceil(0.5))"
    )
    assert run(body)[0] == 3
    assert (pl.ceildiv(-7, 2), pl.floor(-2.5), pl.ceil(True)) == (-3, -3.0, 1)


def test_a_zero_divisor_at_run_time():
    with pytest.raises(KernelError, match="division by zero"):
        run("out[0] = pl.ceildiv(7, n)")


@pytest.mark.parametrize(
    ("statement", "error", "phrase"),
    [
        ("pl.ceildiv(n, 0)", OutOfRange, "divisor 0"),
        ("pl.ceildiv(1.0, -0.0)", OutOfRange, "divisor 0"),
        ("pl.ceildiv(-(2**63), -1)", OutOfRange, "out of range"),
        ("pl.ceildiv(pl.const(-128, pl.DT_INT8), pl.const(-1, pl.DT_INT8))", OutOfRange, "128"),
        ("for i in pl.range(pl.ceil(n / 2)): pass", InvalidType, "must be an integer"),
        ("abs(out)", InvalidType, "abs needs a scalar"),
    ],
)
def test_refused(statement, error, phrase):
    with pytest.raises(error, match=phrase):
        run(statement)


def in_vector_function(expression):
    return kernel(
        "out: T[[1, 64], F32], n: I64, x: F32",
        "row = tile([1, 64], F32)\nbody(row, n, x)\npl.system.bar_all()\npl.store(out, row)",
        f"""
        @pl.vector_function
        def body(row, n, x):
            vf.store_align(row, vf.full({expression}, dtype=F32), vf.create_mask())
        """,
    )


def test_in_a_vector_function():
    out = np.zeros((1, 64), np.float32)
    in_vector_function("pl.ceildiv(n, 4) * abs(pl.floor(x)) + pl.ceil(x)")(out, 9, -1.5)
    assert out[0, 0] == 3 * 2 - 1
    with pytest.raises(NotSupported, match="ceildiv of floats"):
        in_vector_function("pl.ceildiv(x, 2)")(out, 9, -1.5)


@pytest.mark.parametrize(
    ("expression", "verdicts"),
    [
        *((e, "refuse run run") for e in ("abs(n)", "pl.scalar_abs(n)", "pl.ceildiv(n, 2)")),
        *((e, "run run run") for e in ("abs(-3)", "pl.max(n, -n)")),
    ],
)
def test_releases(expression, verdicts):
    main = kernel("out: T[[1], I64], n: pl.DT_INT64", f"out[0] = {expression}")
    expect_verdicts(main, verdicts, expression)
