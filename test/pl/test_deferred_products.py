"""Tiled products whose copies and sums the cube core defers, against NumPy."""

from functools import cache

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError
from reference.formats import numpy_dtype
from support.cpus import AVX512, HOST, compiled_with
from support.cube_kernels import whole_numbers
from support.guard_pages import guarded_copy
from support.kernels import tile

Space = pl.MemorySpace


def staged(tensor, corner, shape, valid, space, transposed):
    mat = tile(shape, tensor.dtype, Space.Mat, addr=0x20000 * (space == Space.Right), valid=valid)
    if transposed:
        pl.load(mat, tensor, [corner[1], corner[0]], order=[1, 0])
    else:
        pl.load(mat, tensor, corner)
    operand = tile(shape, tensor.dtype, space, compact=1, valid=valid)
    pl.move(operand, mat)
    return operand


@cache
def tiled(dtype, tiles, cpu=HOST, transposed=(False, False)):
    (rows, steps, columns), matrix = tiles, [pl.DYNAMIC, pl.DYNAMIC]
    result = pl.DT_INT32 if dtype is pl.DT_INT8 else pl.DT_FP32

    @pl.jit
    def kernel(
        a: pl.Tensor[matrix, dtype],
        b: pl.Tensor[matrix, dtype],
        c: pl.Tensor[matrix, result],
        depth: pl.DT_INT64,
    ):
        with pl.section_cube():
            for i in pl.range(0, c.shape[0], rows):
                for j in pl.range(0, c.shape[1], columns):
                    m, n = pl.min(rows, c.shape[0] - i), pl.min(columns, c.shape[1] - j)
                    total = tile([rows, columns], result, Space.Acc, compact=1, valid=[m, n])
                    for t in pl.range(0, depth, steps):
                        k = pl.min(steps, depth - t)
                        lhs = staged(a, [i, t], [rows, steps], [m, k], Space.Left, transposed[0])
                        rhs = staged(
                            b, [t, j], [steps, columns], [k, n], Space.Right, transposed[1]
                        )
                        if t == 0:
                            pl.matmul(total, lhs, rhs)
                        else:
                            pl.matmul_acc(total, total, lhs, rhs)
                    pl.store(c, total, [i, j])

    return compiled_with(kernel, cpu=cpu)


def in_order(a, b, steps):
    """Each tile's sum, from zero and step by step, added to the total. The terms must be exact."""
    wide = np.int32 if a.dtype == np.int8 else np.float32
    a, b, total = a.astype(wide), b.astype(wide), np.zeros((len(a), b.shape[1]), wide)
    for start in range(0, len(b), steps):
        partial = np.zeros_like(total)
        for t in range(start, min(start + steps, len(b))):
            partial += np.outer(a[:, t], b[t])
        total += partial
    return total


def operands(dtype, m, k, n):
    rng, scale = np.random.default_rng([m, k, n]), 40 if dtype is pl.DT_INT8 else 1
    halves = (rng.normal(0, scale, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    return [values.astype(numpy_dtype(dtype)) for values in halves]


def check(dtype, tiles, sizes, transposed=(False, False), **options):
    a, b = operands(dtype, *sizes)
    expected = in_order(a, b, tiles[1])
    stored = [x.T.copy() if turned else x for x, turned in zip((a, b), transposed, strict=True)]
    c = np.zeros_like(expected)
    tiled(dtype, tiles, transposed=transposed, **options)(*map(guarded_copy, stored), c, sizes[1])
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3", AVX512])
@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_INT8], ids=str)
def test_sums_keep_their_order_on_each_cpu(dtype, cpu):
    for sizes in [(192, 160, 96), (64, 32, 256), (71, 105, 83)]:
        check(dtype, (32, 32, 32), sizes, cpu=cpu)


@pytest.mark.parametrize("transposed", [(False, False), (True, True)], ids=["plain", "transposed"])
@pytest.mark.parametrize("dtype", [pl.DT_BF16, pl.DT_FP32, pl.DT_FP8E5M2], ids=str)
def test_each_dtype_and_orientation(dtype, transposed):
    for sizes in [(192, 192, 192), (100, 88, 130)]:
        check(dtype, (64, 64, 96), sizes, transposed)


@pytest.mark.parametrize(
    ("tiles", "sizes"),
    [
        ((16, 16, 16), (16, 4400, 96)),
        ((48, 16, 80), (96, 1600, 480)),
        ((2048, 16, 16), (2048, 48, 32)),
        ((16, 16, 2048), (32, 48, 2048)),
    ],
    ids=["many pieces", "long panels", "tall", "wide"],
)
def test_operands_that_fill_the_queue_or_the_cache(tiles, sizes):
    check(pl.DT_FP16, tiles, sizes)


def test_nans_are_canonical_and_spoil_only_their_own_sums():
    a, b = operands(pl.DT_FP16, 64, 96, 64)
    a[3, 40], b[70, 50] = np.uint16(0xFD01).view(np.float16), np.inf
    c = np.zeros((64, 64), np.float32)
    tiled(pl.DT_FP16, (32, 32, 32))(a, b, c, 96)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(c, in_order(a, b, 32))
    assert (c[3].view(np.uint32) == 0x7FC00000).all()


def test_a_launch_sees_operands_that_changed_since_the_last():
    (a, b), c = operands(pl.DT_FP16, 32, 64, 32), np.zeros((32, 32), np.float32)
    for _ in range(2):
        tiled(pl.DT_FP16, (32, 32, 32))(a, b, c, 64)
        np.testing.assert_array_equal(c, in_order(a, b, 32))
        a += 1


EDGE, F32, ADD = 32, pl.DT_FP32, pl.AtomicType.AtomicAdd
SQUARE, ANY = pl.Tensor[[EDGE, EDGE], F32], pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], F32]


def times(a, b, row=0):
    shape = [EDGE, EDGE]
    total = tile(shape, F32, Space.Acc)
    lhs = staged(a, [row, 0], shape, shape, Space.Left, False)
    pl.matmul(total, lhs, staged(b, [0, 0], shape, shape, Space.Right, False))
    return total


@pl.jit
def add_products(a: SQUARE, b: SQUARE, c: ANY, column: pl.DT_INT64, count: pl.DT_INT64):
    """Adds to the same elements on every trip, and faults on the ninth."""
    with pl.section_cube():
        for trip in pl.range(count):
            row = pl.get_block_idx() % pl.min(2, 2 * (8 - trip))
            pl.store(c, times(a, b), [row, column], atomic=ADD)


@pytest.mark.parametrize("column", [0, 4, 3], ids=["aligned", "inside", "unaligned"])
def test_all_blocks_add_their_products(column):
    a, b, c = (whole_numbers(*shape, dtype=np.float32) for shape in [(32, 32)] * 2 + [(33, 40)])
    expected = c.copy()
    for row in range(2):
        expected[row : row + EDGE, column : column + EDGE] += 4 * 3 * (a @ b)
    add_products[8](a, b, c, column, 3)
    np.testing.assert_array_equal(c, expected)


def test_the_adds_before_a_fault_are_made():
    a, c = whole_numbers(EDGE, EDGE, dtype=np.float32), np.zeros((EDGE, EDGE), np.float32)
    with pytest.raises(KernelError, match="by zero"):
        add_products[1](a, a, c, 0, 9)
    np.testing.assert_array_equal(c, 8 * (a @ a))


def test_transfers_come_after_the_adds_before_them():
    @pl.jit
    def kernel(a: SQUARE, c: ANY, view: ANY):
        with pl.section_cube():
            for row in pl.range(0, 2 * EDGE, EDGE):
                pl.store(c, times(a, a), [row, 0], atomic=ADD)
                total = times(view, a, row)
                pl.store(c, total, [2 * EDGE, 0], atomic=ADD)
                pl.store(c, total, [2 * EDGE + 1, 0])

    a, c = whole_numbers(EDGE, EDGE, dtype=np.float32), np.zeros((3 * EDGE + 1, EDGE), np.float32)
    kernel(a, c, c[:])
    cubed = a @ a @ a
    np.testing.assert_array_equal(c, np.vstack([a @ a, a @ a, 2 * cubed[:1], cubed]))


@pytest.mark.parametrize("transposed", [False, True], ids=["plain", "transposed"])
def test_a_longer_product_of_the_same_tiles_reads_its_further_steps(transposed):
    @pl.jit
    def kernel(a: SQUARE, b: SQUARE, c: ANY):
        with pl.section_cube():
            shape = [EDGE, EDGE]
            lhs = staged(a, [0, 0], shape, shape, Space.Left, False)
            rhs = staged(b, [0, 0], shape, shape, Space.Right, transposed)
            total = tile(shape, F32, Space.Acc)
            for k in pl.range(1, EDGE + 1):
                pl.set_validshape(lhs, [EDGE, k])
                pl.matmul(total, lhs, rhs)
                pl.store(c, total, [(k - 1) * EDGE, 0])

    a, b = whole_numbers(2, EDGE, EDGE, dtype=np.float32)
    c = np.zeros((EDGE * EDGE, EDGE), np.float32)
    compiled_with(kernel)(a, b.T.copy() if transposed else b, c)
    np.testing.assert_array_equal(c, np.vstack([a[:, :k] @ b[:k] for k in range(1, EDGE + 1)]))
