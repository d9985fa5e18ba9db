import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError, KernelWarning
from reference.formats import numpy_dtype
from support.cpus import skip_unless_x86
from support.data import WILD, numbers, unpack
from support.kernels import kernel, line_of


def test_a_pointer_takes_any_tensor_or_none():
    run = kernel(
        "p: P[U8], y: T[[2], I32]",
        """
        y[0] = p is None
        if p is not None:
            y[1] = pl.make_tensor(pl.addptr(pl.make_ptr(p, I32), 2), [4])[1]
        """,
    )
    y = np.zeros(2, np.int32)
    run(None, y)
    assert y.tolist() == [1, 0]
    run(numbers(2, 3).view(np.float16), y)
    assert y.tolist() == [0, 4]
    with pytest.raises(CompileError, match="not contiguous"):
        run(numbers(4, 4).T, y)


def test_a_retyped_pointer_may_start_inside_an_element():
    run = kernel(
        "p: P[U8], y: T[[1, 8], I32], n: I64",
        """
        t = tile([1, 8], I32)
        pl.load(t, pl.make_tensor(pl.addptr(p, n), [1, 8], dtype=I32), [0, 0])
        pl.store(y, t, [0, 0])
        """,
    )
    x, y = numbers(36, dtype=np.uint8), np.zeros((1, 8), np.int32)
    run(x, y, 3)
    assert_array_equal(y[0], x[3:35].view(np.int32))
    with pytest.warns(KernelWarning, match="reaches outside"):
        run(x, y, 5)
    assert y[0].tolist() == [*x[5:33].view(np.int32), 0]


@pytest.fixture(scope="module")
def strided():
    return kernel(
        "p: P[I32], y: T[[4, 8], I32], start: I64, a: I64, b: I64, n: I64",
        """
        view, t = pl.make_tensor(pl.addptr(p, start), [n, n], [a, b]), tile([4, 8], I32)
        pl.load(t, view, [1, 0])
        pl.store(y, t, [0, 0])
        pl.store(view, t, [1, 0])
        dense = pl.make_tensor(view, [n, n, n])
        if n != 8:
            pl.set_stride(dense, [a, b])
            pl.store_tile(dense, t, [a, b, n], atomic=pl.AtomicType.AtomicAdd)
            dense[a, b, 1] = view[b, a]
            pl.init_output(view, offset=a, size=b, value=7)
        """,
    )


@pytest.mark.parametrize(
    ("start", "a", "b"), [(0, 8, 1), (3, 20, 2), (90, -9, 1), (7, 0, -1), (0, 1, 8)]
)
def test_a_view_follows_its_strides_from_row_to_row(strided, start, a, b):
    x, y = numbers(128), np.zeros((4, 8), np.int32)
    strided(x, y, start, a, b, 8)
    assert_array_equal(y, x[start + np.arange(1, 5)[:, None] * a + np.arange(8)])


def test_no_view_leaves_its_buffer(strided):
    memory, y = np.full((3, 128), -1, np.int32), np.zeros((4, 8), np.int32)
    with warnings.catch_warnings(action="ignore"):
        for values in itertools.product(
            [*WILD[::2], 1], [*WILD, 8], [*WILD, 1], [-(2**63), 3, 2**62]
        ):
            memory[1] = 1
            strided(memory[1], y, *values)
            assert (memory[::2] == -1).all(), values
            assert (y >= 0).all(), values
        strided(None, y, 0, 8, 1, 3)


@pytest.mark.parametrize(
    "write",
    [
        "pl.store(view, tile([1, 8], I32), [0])",
        "view[0] = 1",
        "pl.init_output(view, size=8)",
    ],
)
def test_a_write_through_a_view_needs_a_writable_argument(write):
    run = kernel(
        "x: T[[8], I32], p: P[I32], q: P[I32], n: I64",
        f"""
        chosen = pl.make_ptr(x)
        for i in pl.range(n):
            chosen = pl.addptr(p, i)
        view = pl.make_tensor(chosen, [8])
        {write}
        y = pl.make_tensor(q, [8])[0]
        """,
    )
    frozen = np.broadcast_to(numbers(8), 8)
    run(numbers(8), numbers(8), frozen, 1)
    for arguments in [(frozen, numbers(8)), (numbers(8), frozen)]:
        with pytest.raises(CompileError, match="read-only"):
            run(*arguments, frozen, 1)


def test_set_stride_changes_only_the_stepping_of_that_tensor():
    run = kernel(
        "x: T[[100, 16], I32], other: T[[100, 16], I32], y: T[[8, 16], I32], n: I64",
        """
        t, alias = tile([2, 16], I32), x if n else other
        for i in pl.range(2):
            pl.load(t, x, [3, 0])
            pl.store(y, t, [2 * i, 0])
            pl.set_stride(alias, [80, 1])
        pl.load(t, other, [3, 0])
        pl.store(y, t, [4, 0])
        pl.load(t, pl.make_tensor(x, [100, 16]), [3, 0])
        pl.store(y, t, [6, 0])
        """,
    )
    x, y = numbers(100, 16), np.zeros((8, 16), np.int32)
    run(x, x, y, 1)
    assert_array_equal(y, x[[3, 4, 3, 8, 3, 4, 3, 4]])
    run(x, x, y, 0)
    assert_array_equal(y, x[[3, 4, 3, 4, 3, 8, 3, 4]])


def test_subscripts_use_the_strides_and_flat_offsets_do_not():
    x = numbers(4, 6)
    kernel(
        "x: T[[4, 6], I32]",
        """
        turned, column = pl.make_tensor(x, [6, 4], [1, 6]), pl.make_tensor(x, [4], [6])
        turned[5, 0] = turned[1, 2]
        column[3] = pl.getval(column, 3)
        pl.setval(turned, 1, column[2])
        """,
    )(x)
    assert (x[0, 5], x[3, 0], x[0, 1]) == (14, 4, 13)


def test_the_tile_forms_scale_only_their_two_axes():
    x, y = numbers(2, 48, 4, 128), np.zeros((16, 64), np.int32)
    kernel(
        "x: T[[N, N, N, N], I32], y: T[[16, 64], I32]",
        """
        t = tile([16, 64], I32)
        pl.load_tile(t, x, [1, 2, 3, 1], order=[1, 3])
        pl.store(y, t)
        """,
    )(x, y)
    assert_array_equal(y, x[1, 32:, 3, 64:])


def test_four_bit_tensors_count_elements():
    run = kernel(
        "x: T[[N, N], F4], y: T[[4, pl.STATIC], F4], a: I64, b: I64, n: I64",
        """
        t = tile([4, 64], F4)
        pl.set_validshape(t, [3, n])
        pl.load(t, x, [1, a])
        pl.store(y, t, [0, b])
        """,
    )
    rng = np.random.default_rng(0)
    for a, b, n in itertools.product([0, 3, 6], [0, 5], [1, 31, 64]):
        x, y = rng.integers(0, 256, (2, 4, 40), np.uint8)
        expected = unpack(y)
        expected[:3, b : b + n] = unpack(x)[1:, a : a + n]
        run(x, y, a, b, n)
        assert_array_equal(unpack(y), expected)


@pytest.mark.parametrize("shape", ["[4, 40]", "[N, N]", "[...]", "[pl.STATIC, 40]"])
def test_set_stride_anywhere_makes_a_four_bit_tensor_count_bytes(shape):
    x = np.random.default_rng(0).integers(0, 256, (4, 40), np.uint8)
    y = np.zeros((2, 32), np.uint8)
    kernel(
        f"x: T[{shape}, F4], y: T[[2, 64], F4]",
        """
        t, width = tile([2, 64], F4), x.shape[1]
        every_other(x, 2 * width)
        pl.load(t, x, [1, 3])
        pl.store(y, t, [0, 0])
        """,
        "def every_other(tensor, pitch):\n    pl.set_stride(tensor, [2 * pitch, 1])",
    )(x, y)
    assert_array_equal(y, x[1::2, 3:35])


@pytest.mark.parametrize("dtype", ["INT8", "INT16", "INT32", "FP16", "BF16", "FP32"])
def test_atomic_stores_lose_nothing(dtype):
    dtype = pl.DataType[dtype]
    run = kernel(
        "x: T[[2, 32], D], y: T[[3, 32], D], n: I64",
        """
        t = tile([2, 32], D, valid_shape=[2, 30])
        pl.load(t, x, [0, 0])
        for i in pl.range(n):
            pl.store(y, t, [1, 1], atomic=pl.AtomicType.AtomicAdd)
        """,
        D=dtype,
    )
    trips = 3 if dtype.is_float() and dtype.size == 2 else 501
    x, y = np.ones((2, 32), numpy_dtype(dtype)), np.ones((3, 32), numpy_dtype(dtype))
    expected = np.ones((3, 32), np.int64)
    expected[1:, 1:31] += 64 * trips
    run[64](x, y, trips)
    assert_array_equal(y, expected.astype(y.dtype))


@pytest.mark.parametrize("cpu", ["host", "x86-64"])
@pytest.mark.parametrize("columns", [18, 20, 21])
def test_an_atomic_store_adds_overlapping_rows_in_order(cpu, columns):
    skip_unless_x86(cpu)
    run = kernel(
        "x: T[[4, 32], F16], y: T[[64], F16]",
        f"""
        t = tile([4, 32], F16, valid_shape=[4, {columns}])
        pl.load(t, x, [0, 0])
        pl.store(pl.make_tensor(y, [4, 32], [8, 1]), t, [0, 0], atomic=pl.AtomicType.AtomicAdd)
        """,
    )
    x = np.repeat(np.float16([[1], [4096], [-4096], [3]]), 32, 1)  # 4096 swallows what came before.
    y, expected = np.full((2, 64), 0.5, np.float16)
    for row in range(4):
        expected[8 * row :][:columns] += x[row, :columns]
    pypto_mlir.compile(pypto_mlir.translate(run), pipeline=pypto_mlir.Pipeline.host(cpu=cpu))(x, y)
    assert_array_equal(y, expected)


def test_init_output_sets_a_range():
    run = kernel(
        "y: T[[N, 5], F16], a: I64, n: I64", "pl.init_output(y, offset=a, size=n, value=1.5)"
    )
    y = np.zeros((2, 5), np.float16)
    run(y, 3, 4)
    assert y.ravel().tolist() == [0] * 3 + [1.5] * 4 + [0] * 3
    with pytest.warns(KernelWarning, match="outside a tensor of 10"):
        run(y, 9, 2**63 - 1)
    assert y.ravel().tolist()[7:] == [0, 0, 1.5]


def test_a_slice_has_its_parents_pitch_and_its_own_valid_shape():
    run = kernel(
        "x: T[[16, 32], F32], y: T[[16, 32], F32], shape: T[[2], I32], r: I64",
        """
        t = tile([16, 32], F32)
        pl.load(t, x, [0, 0])
        pl.set_validshape(t, [10, 20])
        part = t[r:12, 8:]
        pl.set_validshape(t, [1, 1])
        pl.store(y, part, [0, 0])
        shape[0], shape[1] = part.valid_shape
        """,
    )
    x, shape = numbers(16, 32, dtype=np.float32), np.zeros(2, np.int32)
    for row, rows in [(4, 6), (10, 0), (2**63 - 1, 0)]:
        y, expected = np.zeros((2, 16, 32), np.float32)
        expected[:rows, :12] = x[row:10, 8:20]
        run(x, y, shape, row)
        assert_array_equal(y, expected)
        assert shape.tolist() == [rows, 12]
    for row in (-1, -(2**63)):
        with pytest.raises(KernelError, match="outside on-chip memory"):
            run(x, np.zeros_like(x), shape, row)


def test_slices_from_earlier_trips_keep_their_valid_shapes():
    y = np.zeros((6, 3), np.int32)
    kernel(
        "y: T[[6, 3], I32]",
        """
        t = tile([16, 8], I32)
        last, kept = t, t
        for i in pl.range(2):
            for j in pl.range(3):
                k = 3 * i + j
                part = t[: k + 1, :]
                y[k, 0], y[k, 1] = part.valid_shape[0], last.valid_shape[0]
                y[k, 2] = kept.valid_shape[0]
                if k == 1:
                    kept = part
                last = part
        """,
    )(y)
    assert y.T.tolist() == [[1, 2, 3, 4, 5, 6], [16, 1, 2, 3, 4, 5], [16, 16, 2, 2, 2, 2]]


def test_a_slice_in_a_vector_function_is_a_pointer():
    run = kernel(
        "x: T[[4, 64], I32]",
        """
        t = tile([4, 64], I32)
        pl.load(t, x)
        copy(t, t[3:, :])
        pl.store(x, t)
        """,
        """
        @pl.vector_function
        def copy(t, out):
            vf.store_align(out, vf.load_align(t[1:2, 8:]), vf.create_mask(dtype=I32))
        """,
    )
    x = numbers(4, 64)
    with pytest.warns(KernelWarning, match="a tile slice in a vector function"):
        run(x)
    assert_array_equal(x[3], np.arange(73, 137))


def test_a_reinterpreted_group_shares_the_cursor_but_not_the_valid_shape():
    x, y = numbers(3, 8), np.zeros((3, 32), np.uint8)
    kernel(
        "x: T[[3, 8], I32], y: T[[3, 32], U8]",
        """
        ring = pl.make_tile_group(type=pl.TileType([1, 8], I32), addrs=[0, 256, 64], depth=3)
        for i in pl.range(3):
            pl.load(ring[i], x, [i, 0])
        pl.set_validshape(ring, [1, 2])
        raw = pl.reinterpret(ring, dtype=U8, shape=[1, 32])
        ring.next()
        pl.store(y, raw.current(), [0, 0])
        pl.store(y, raw.next(), [1, 0])
        pl.store(y, pl.reinterpret(ring.next(), dtype=U8, shape=[1, 32]), [2, 0])
        """,
    )(x, y)
    assert_array_equal(y.view(np.int32), x)


REFUSALS = {
    "pl.addptr(pl.make_ptr(p, F4), 2)": "sub-byte",
    "pl.addptr(x, 2)": "needs a pl.Ptr",
    "pl.make_tensor(p, [4, 4], [4])": "1 strides for rank 2",
    "pl.make_tensor(p, [4, 0])": "must be positive",
    "pl.make_tensor(p, [4, 1.5])": "constant integers",
    "pl.make_tensor(p, [4, 4], [4, n], F4)": "constant 1 as last stride",
    "pl.set_stride(x, [1])": "row_stride, col_stride",
    "y = x is None": "a pl.Ptr with None",
    "y = p is p": "compares a pl.Ptr with None",
    "y = t[0:4:2, :]": "cannot have a step",
    "y = t[-1:, :]": "non-negative",
    "y = t[4:4, :]": "empty range",
    "y = t[16:, :]": "starts at 16",
    "y = t[1, :]": "a range for each axis",
    "y = x[0:1, :]": "slices of a tensor",
    "t[:, :] = 0": "cannot assign to a slice",
    "y = tile([16, 32], F32, layout=pl.ZN)[:, :]": "not ZN",
    "pl.reinterpret(t)": "at least one",
    "pl.reinterpret(t, dtype=F16)": "needs shape=",
    "pl.reinterpret(t, shape=[n, 8])": "constant integers",
    "pl.reinterpret(t, shape=[4, 4])": "not 32-byte aligned",
    "pl.reinterpret(t[:, 1:], dtype=I64, shape=[1, 4])": "not aligned to the 8 bytes",
    "pl.init_output(x, size=0)": "must be positive",
    "pl.init_output(x, offset=500, size=13)": "exceeds the tensor's 512",
    "pl.init_output(pl.make_tensor(p, [4]), size=4, value=256)": "256",
    "pl.store(pl.make_tensor(p, [32]), tile([1, 32], U8), atomic=pl.AtomicType.AtomicAdd)": "ui8",
    "pl.store(x, t, relu_pre_mode=pl.ReluPreMode.NormalRelu)": "from an Acc tile",
}


@pytest.mark.parametrize("line", REFUSALS)
def test_refusals(line):
    run = kernel("x: T[[16, 32], F32], p: P[U8], n: I64", f"t = tile([16, 32], F32)\n{line}")
    with pytest.raises(CompileError, match=REFUSALS[line]) as caught:
        run.definition.translate()
    assert line_of(caught.value) == line
