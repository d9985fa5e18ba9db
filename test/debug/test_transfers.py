"""The inputs of one element across layouts, cores and the edges of memory, worked out by hand."""

import ml_dtypes
import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.runtime.debug.recorded import trace
from pypto_mlir.runtime.debug.recorded.rules import Note
from support.cube_kernels import in_cube, portable, whole_numbers
from support.explanations import explained, inputs_of
from support.kernels import kernel

pytestmark = pytest.mark.filterwarnings("ignore::pypto_mlir.KernelWarning")


def numbers_of(array):
    return np.arange(array.size).reshape(array.shape)


def flat(numbers):
    return sorted(np.ravel(numbers).tolist())


def test_a_scaled_product_has_the_scales_of_its_row_and_its_column():
    run = in_cube(
        "a: T[[16, 128], F8], b: T[[128, 32], F8], sa: T[[16, 2, 2], E8], sb: T[[2, 32, 2], E8], "
        "c: T[[16, 32], F32]",
        """
        left, right = tile([16, 128], F8, Left), tile([128, 32], F8, Right)
        of_left, of_right = tile([16, 4], E8, ScaleLeft), tile([4, 32], E8, ScaleRight)
        m = tile([16, 128], F8, Mat, pl.NZ); pl.load(m, a, [0, 0]); pl.move(left, m)
        n = tile([128, 32], F8, Mat, pl.NZ); pl.load(n, b, [0, 0]); pl.move(right, n)
        p = tile([16, 4], E8, Mat, pl.ZZ); pl.load(p, sa, [0, 0, 0]); pl.move(of_left, p)
        q = tile([4, 32], E8, Mat, pl.NN); pl.load(q, sb, [0, 0, 0]); pl.move(of_right, q)
        total = tile([16, 32], F32, Acc)
        pl.matmul_mx(total, left, right, of_left, of_right)
        pl.store(c, total, [0, 0])
        """,
    )
    a, b = (whole_numbers(*s, dtype=ml_dtypes.float8_e4m3fn) for s in [(16, 128), (128, 32)])
    sa, sb = (np.full(shape, 127, np.uint8) for shape in [(16, 2, 2), (2, 32, 2)])
    c = np.zeros((16, 32), np.float32)
    assert inputs_of(explained(run, a, b, sa, sb, c, of=c, at=(3, 20))) == {
        "a": flat(numbers_of(a)[3]),
        "b": flat(numbers_of(b)[:, 20]),
        "sa": flat(numbers_of(sa)[3]),
        "sb": flat(numbers_of(sb)[:, 20]),
    }


CONVOLVE = in_cube(
    "x: T[[1, 16, 4, 4], F16], w: T[[144, 16], F16], y: T[[16, 16], F32]",
    """
    image = ring([1, 1, 4, 4, 16], F16, Mat, 0, [0], pl.NC1HWC0).next()
    left, right = tile([16, 144], F16, Left), tile([144, 16], F16, Right)
    staged, total = tile([144, 16], F16, Mat, pl.NZ, addr=4096), tile([16, 16], F32, Acc)
    pl.load(image, x, [0, 0, 0, 0]); pl.load(staged, w, [0, 0]); pl.move(right, staged)
    window = pl.Img2ColConfig(kernel=[3, 3], stride=[1, 1], dilation=[1, 1], padding=[1] * 4)
    pl.img2col(left, image, config=window, pos_m=0, pos_k=0)
    pl.matmul(total, left, right)
    pl.store(y, total, [0, 0])
    """,
)


@pytest.mark.parametrize(("pixel", "window"), [(6, np.s_[0:3, 1:4]), (12, np.s_[2:4, 0:2])])
def test_a_convolution_has_its_window_without_the_padding(pixel, window):
    x, w, y = whole_numbers(1, 16, 4, 4), whole_numbers(144, 16), np.zeros((16, 16), np.float32)
    assert inputs_of(explained(CONVOLVE, x, w, y, of=y, at=(pixel, 5))) == {
        "w": flat(numbers_of(w)[:, 5]),
        "x": flat(numbers_of(x)[0, :, *window]),
    }


SPLIT = portable(
    "a: T[[32, 32], F16], c: T[[32, 32], F32]",
    """
    half = tile([16, 32], F32)
    with pl.section_cube():
        staged, total = tile([32, 32], F16, Mat, pl.NZ), tile([32, 32], F32, Acc)
        left, right = tile([32, 32], F16, Left), tile([32, 32], F16, Right)
        pl.load(staged, a, [0, 0]); pl.move(left, staged); pl.move(right, staged)
        pl.matmul(total, left, right)
        pl.move(half, total, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
        pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=0)
    with pl.section_vector():
        pl.system.wait_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
        pl.store(c, half, [16 * pl.get_subblock_idx(), 0])
    """,
)


@pytest.mark.parametrize("row", [3, 19])
def test_each_vector_core_gets_its_half_of_a_product(row):
    a, c = whole_numbers(32, 32), np.zeros((32, 32), np.float32)
    expected = np.union1d(numbers_of(a)[row], numbers_of(a)[:, 7])
    assert inputs_of(explained(SPLIT, a, c, of=c, at=(row, 7))) == {"a": flat(expected)}


@pytest.mark.parametrize(("byte", "expected"), [(0, {"x": [1], "y": [0]}), (1, {"x": [1, 2]})])
def test_a_byte_of_four_bit_elements_has_the_origins_of_both(byte, expected):
    body = "t = tile([1, 64], F4)\npl.load(t, x, [0, 2])\npl.store(y, t, [0, 1])"
    run = kernel("x: T[[1, 80], F4], y: T[[1, 80], F4]", body)
    x, y = np.arange(80, dtype=np.uint8).reshape(2, 1, 40)
    assert inputs_of(explained(run, x, y, of=y, at=(0, byte))) == expected


COPY = kernel(
    "x: T[[N, 8], F32], y: T[[N, 8], F32], row: I64, pitch: I64",
    """
    t = tile([2, 8], F32)
    pl.load(t, x, [row, 0])
    pl.store(pl.make_tensor(y, [2, 8], [pitch, 1]), t, [0, 0])
    """,
)


@pytest.mark.parametrize("row", [3, -2, 2**40, 2**63 - 1, -(2**63)])
def test_a_load_from_outside_its_tensor_has_no_input(row):
    x, y = np.ones((4, 8), np.float32), np.ones((2, 8), np.float32)
    found = explained(COPY, x, y, row, 8, of=y, at=(1, 2))
    assert (inputs_of(found), found.steps[-1].notes) == ({}, [Note.OUTSIDE])


def test_of_rows_that_overlap_the_last_one_stays():
    x, y = np.arange(16, dtype=np.float32).reshape(2, 8), np.zeros((2, 8), np.float32)
    assert inputs_of(explained(COPY, x, y, 0, 4, of=y, at=(0, 5))) == {"x": [9]}


def test_arguments_that_overlap_are_one_memory():
    both = np.arange(32, dtype=np.float32).reshape(4, 8)
    found = explained(COPY, both, both[1:], 0, 8, of=both, at=(2, 3))
    assert inputs_of(found) == {"x": [11]}


def test_an_op_that_writes_two_memories_is_found_in_both_in_any_chunk(monkeypatch):
    monkeypatch.setattr(trace, "_LEAST_CACHE_BYTES", 1)
    body = """
    t = tile([1, 8], F32)
    for i in pl.range(x.shape[0]):
        pl.init_output(y, offset=2 * i, size=1, value=x[i])
        y[2 * i + 1] = t[0, 3]
    """
    run = kernel("x: T[[N], F32], y: T[[N], F32]", body)
    x, y = np.arange(600, dtype=np.float32), np.zeros(1200, np.float32)
    for at in (0, 481, 482, 1199):
        assert inputs_of(explained(run, x, y, of=y, at=at)) == {"x": [at // 2]}


def test_the_tensors_of_a_list_go_by_their_places_in_it():
    body = """
    second = pl.make_tensor(pl.dynamic_input_ptr(xs, 1), [4])
    y[0] = second[2]
    """
    run, y = kernel("xs: P[F32], y: T[[1], F32]", body), np.zeros(1, np.float32)
    arrays = [np.arange(4, dtype=np.float32) + 10 * k for k in range(2)]
    listed = pl.make_list_tensor_desc([a.ctypes.data for a in arrays], [4])
    assert inputs_of(explained(run, listed, y, of=y, at=0)) == {"xs[1]": [2]}
