"""Products, against float64."""

from functools import cache

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from reference.formats import numpy_dtype
from support.cpus import AVX512, compiled_with
from support.kernels import line_of, load, tile

I64, Space = pl.DT_INT64, pl.MemorySpace
E4M3, E5M2 = pl.DT_FP8E4M3FN, pl.DT_FP8E5M2
M, K, N = 48, 128, 80


def matrix(dtype):
    return pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype]


def staged(tensor, shape, valid, space, compact):
    mat = tile(shape, tensor.dtype, Space.Mat)
    pl.set_validshape(mat, valid)
    pl.load(mat, tensor, [0, 0])
    operand = tile(shape, tensor.dtype, space, addr=512, compact=compact)
    if compact:
        pl.set_validshape(operand, valid)
    pl.move(operand, mat)
    return operand


@cache
def product(left, right, packed):
    """`plain = a @ b` and `biased = bias + 2 * a @ b`, with tails in one of the two idioms."""
    result = pl.DT_INT32 if left is pl.DT_INT8 else pl.DT_FP32

    @pl.jit
    def kernel(
        a: matrix(left),
        b: matrix(right),
        bias: matrix(result),
        plain: matrix(result),
        biased: matrix(result),
    ):
        (m, k), n = a.shape, b.shape[1]
        with pl.section_cube():
            lhs = staged(a, [M, K], [m, k], Space.Left, packed)
            rhs = staged(b, [K, N], [k, n], Space.Right, packed)
            biases = staged(bias, [1, N], [1, n], Space.Bias, 0)
            if not packed:
                pl.set_validshape(lhs, [M, k])
            first = tile([M, N], result, Space.Acc, compact=packed)
            second = tile([M, N], result, Space.Acc, addr=4096, compact=packed)
            pl.set_validshape(first, [m, n])
            pl.set_validshape(second, [m, n])
            pl.matmul(first, lhs, rhs)
            pl.store(plain, first, [0, 0])
            pl.matmul(first, lhs, rhs, biases, phase=pl.AccPhase.Partial)
            pl.matmul_acc(second, first, lhs, rhs, phase=pl.AccPhase.Final)
            pl.store(biased, second, [0, 0])

    return kernel


def check_product(launch, left, right, m, k, n):
    rng = np.random.default_rng(m * k * n)
    if left is pl.DT_INT8:
        a, b = (rng.integers(-128, 128, shape, np.int8) for shape in ((m, k), (k, n)))
        bias = rng.integers(-(2**30), 2**30, (1, n), np.int32)
    else:
        a = rng.normal(size=(m, k)).astype(numpy_dtype(left))
        b = rng.normal(size=(k, n)).astype(numpy_dtype(right))
        bias = rng.normal(size=(1, n)).astype(np.float32)
    plain, biased = np.zeros((2, m, n), bias.dtype)
    launch(a, b, bias, plain, biased)
    exact, tolerance = a.astype(np.float64) @ b.astype(np.float64), 1e-4 * left.is_float()
    np.testing.assert_allclose(plain, exact, rtol=0, atol=tolerance)
    np.testing.assert_allclose(biased, bias + 2 * exact, rtol=0, atol=tolerance)


SIZES = [(M, K, N), (1, 1, 1), (17, 33, 47), (8, 24, 16), (33, 127, 65)]
SAME = [pl.DT_FP16, pl.DT_BF16, pl.DT_FP32, pl.DT_INT8, E4M3, E5M2]


@pytest.mark.parametrize("packed", [1, 0])
@pytest.mark.parametrize(
    "dtypes", [*zip(SAME, SAME, strict=True), (E4M3, E5M2), (E5M2, E4M3)], ids=str
)
def test_products_with_tails_in_both_idioms(dtypes, packed):
    for size in SIZES:
        check_product(product(*dtypes, packed), *dtypes, *size)


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3", AVX512])
@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_INT8], ids=str)
def test_the_register_blocks_of_each_cpu(dtype, cpu):
    launch = compiled_with(product(dtype, dtype, 1), cpu=cpu)
    for size in SIZES:
        check_product(launch, dtype, dtype, *size)


def test_hf8():
    values = {0x08: 1, 0x10: 2, 0x18: 0.5, 0x41: 20, 0x88: -1, 0x00: 0}
    a, b = (
        np.random.default_rng(0).choice(list(values), shape).astype(np.uint8)
        for shape in ((5, 40), (40, 9))
    )
    plain, biased = np.zeros((2, 5, 9), np.float32)
    product(pl.DT_HF8, pl.DT_HF8, 1)(a, b, np.zeros((1, 9), np.float32), plain, biased)
    decode = np.vectorize(values.get, otypes=[float])
    np.testing.assert_array_equal(plain, decode(a) @ decode(b))


def test_stale_nans_beyond_the_valid_shape_do_not_leak():
    kernel = product(pl.DT_FP16, pl.DT_FP16, 0)
    nans = (np.full(shape, np.nan, np.float16) for shape in ((M, K), (K, N)))
    kernel(*nans, np.zeros((1, N), np.float32), *np.zeros((2, M, N), np.float32))
    check_product(kernel, pl.DT_FP16, pl.DT_FP16, 17, 20, 5)


def test_long_integer_sums_are_exact():
    @pl.jit
    def kernel(a: matrix(pl.DT_INT8), b: matrix(pl.DT_INT8), c: matrix(pl.DT_INT32)):
        with pl.section_cube():
            lhs = staged(a, [16, 3968], [16, 3968], Space.Left, 0)
            rhs = staged(b, [3968, 16], [3968, 16], Space.Right, 0)
            total = tile([16, 16], pl.DT_INT32, Space.Acc)
            pl.matmul(total, lhs, rhs)
            pl.store(c, total, [0, 0])

    c = np.zeros((16, 16), np.int32)
    kernel(np.full((16, 3968), 127, np.int8), np.full((3968, 16), -127, np.int8), c)
    assert (c == -127 * 127 * 3968).all()


FP4_VALUES = {pl.DT_FP4E2M1: [0, 0.5, 1, 1.5, 2, 3, 4, 6], pl.DT_FP4E1M2: np.arange(8) / 4}


def mx_operand(rng, dtype, shape):
    """The bytes to pass, and the values that they hold."""
    if dtype in FP4_VALUES:
        codes = rng.integers(0, 16, shape, np.uint8)
        return codes[:, ::2] | codes[:, 1::2] << 4, np.array(FP4_VALUES[dtype])[
            codes & 7
        ] * np.where(codes & 8, -1, 1)
    data = rng.normal(size=shape).astype(numpy_dtype(dtype))
    return data, data.astype(np.float64)


@pytest.mark.parametrize(
    ("dtypes", "cpu"),
    [
        ((E4M3, E5M2), "host"),
        ((E5M2, E5M2), "host"),
        ((pl.DT_FP4E2M1, pl.DT_FP4E1M2), "host"),
        ((pl.DT_FP4E1M2, pl.DT_FP4E2M1), "host"),
        ((pl.DT_FP4E2M1, pl.DT_FP4E2M1), "x86-64-v3"),
        ((E4M3, E4M3), AVX512),
    ],
    ids=str,
)
def test_scaled_products(dtypes, cpu):
    m, k, n, e8 = 32, 128, 64, pl.DT_FP8E8M0
    scales = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 2], e8]

    @pl.jit
    def kernel(
        a: matrix(dtypes[0]), b: matrix(dtypes[1]), sa: scales, sb: scales, c: matrix(pl.DT_FP32)
    ):
        with pl.section_cube():
            lhs, rhs = (
                staged(a, [m, k], [m, k], Space.Left, 0),
                staged(b, [k, n], [k, n], Space.Right, 0),
            )
            a_mat = tile([m, k // 32], e8, Space.Mat, pl.ZZ)
            b_mat = tile([k // 32, n], e8, Space.Mat, pl.NN, addr=1024)
            a_scale = tile([m, k // 32], e8, Space.ScaleLeft, addr=512 >> 4)
            b_scale = tile([k // 32, n], e8, Space.ScaleRight, addr=512 >> 4)
            pl.load(a_mat, sa, [0, 0, 0])
            pl.load(b_mat, sb, [0, 0, 0])
            pl.move(a_scale, a_mat)
            pl.move(b_scale, b_mat)
            total = tile([m, n], pl.DT_FP32, Space.Acc)
            pl.matmul_mx(total, lhs, rhs, a_scale, b_scale)
            pl.matmul_mx_acc(total, total, lhs, rhs, a_scale, b_scale)
            pl.store(c, total, [0, 0])

    rng = np.random.default_rng(0)
    (a, a_values), (b, b_values) = (
        mx_operand(rng, dtypes[0], (m, k)),
        mx_operand(rng, dtypes[1], (k, n)),
    )
    sa, sb = rng.integers(124, 130, (m, 4), np.uint8), rng.integers(124, 130, (4, n), np.uint8)
    sa[:, 1], sb[1], sa[3, 2] = 0, 254, 255  # The extremes cancel, and 255 is NaN.
    c = np.zeros((m, n), np.float32)
    launch = compiled_with(kernel, cpu=cpu)
    launch(a, b, sa.reshape(m, 2, 2), sb.reshape(2, 2, n).swapaxes(1, 2).copy(), c)
    a_values = a_values * np.where(sa == 255, np.nan, 2.0 ** (sa - 127.0)).repeat(32, axis=1)
    expected = 2 * a_values @ (b_values * (2.0 ** (sb - 127.0)).repeat(32, axis=0))
    np.testing.assert_allclose(c, expected, atol=2e-3)


def run(line, extent=16):
    load(
        f"""
        @pl.jit
        def kernel(n: pl.DT_INT64):
            a = tile([16, 16], pl.DT_FP16, Space.Left)
            b = tile([16, 16], pl.DT_FP16, Space.Right)
            c = tile([16, 16], pl.DT_FP32, Space.Acc)
            with pl.section_cube():
                pl.set_validshape(a, [n, n])
                {line}
        """,
        tile=tile,
        Space=Space,
    ).kernel(extent)


@pytest.mark.parametrize(
    ("extent", "message"),
    [(0, r"m = 0.*\[1, 4095\]"), (4096, "m = 4096"), (-(2**63), "m = -9"), (1000, "of Left")],
)
def test_extents_are_checked_at_run_time(extent, message):
    with pytest.raises(KernelError, match=message) as caught:
        run("pl.matmul(c, a, b)", extent)
    assert line_of(caught.value) == "pl.matmul(c, a, b)"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pl.matmul(c, b, a)", "lhs in Left, but it is in Right"),
        ("pl.matmul(c, a, b, bias_tile=c)", "not as a keyword"),
        ("pl.matmul(c, a, b, phase=1)", "member of pl.AccPhase"),
        ("pl.matmul_mx(c, a, b, a, b)", "does not take f16"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(CompileError, match=message):
        run(line)
