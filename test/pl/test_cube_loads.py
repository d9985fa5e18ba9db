"""Global memory to Mat, as raw bytes."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError, KernelWarning
from support.cube_programs import BEFORE, cube_program, elements, places, up

rng = np.random.default_rng(0)


def random_bytes(*shape):
    return rng.integers(0, 256, shape, np.uint8)


def matrix(dtype):
    return f"pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], {dtype}]"


def loaded(values, layout, pitch, width):
    """Mat after a load of `values`, whose partly filled runs end in zeros."""
    expected, c0, (m, n) = elements(BEFORE, width), 256 // width, values.shape
    filled = {"NZ": (m, up(n, c0)), "ZN": (up(m, c0), n)}.get(layout, (m, n))
    expected[places(layout, pitch, c0, *filled)] = 0
    expected[places(layout, pitch, c0, m, n)] = values
    return expected


def test_the_model_gives_the_worked_examples():
    half = places("NZ", 32, 16, 32, 48)
    assert [half[0, 15], half[1, 0], half[0, 16], half[17, 35]] == [15, 16, 512, 1299]
    assert places("ZN", 32, 16, 48, 32)[35, 17] == 1299
    assert places("NZ", 32, 8, 32, 48)[17, 35] == 1163


@pytest.mark.parametrize(
    ("dtype", "layout", "order"),
    [
        ("FP16", "NZ", [0, 1]),
        ("FP4E2M1", "NZ", [0, 1]),
        ("INT8", "ZN", [1, 0]),
        ("FP4E2M1", "ZN", [1, 0]),
        ("INT8", "NZ", [1, 0]),
        ("FP16", "NZ", [1, 0]),
        ("FP32", "NZ", [1, 0]),
    ],
    ids=str,
)
def test_loads(dtype, layout, order):
    width = pl.DataType[dtype].width
    mat = f"tile([64, 64], {dtype}, Mat, {layout}, compact=1, valid=[m, n])"
    run = cube_program("Mat", f"pl.load({mat}, x, [r, c], order={order})", x=matrix(dtype))
    data = random_bytes(80, 10 * width)
    x = {16: data.view(np.float16), 32: data.view(np.float32), 8: data.view(np.int8)}.get(
        width, data
    )
    sizes = [(64, 64, 0, 0), (17, 35, 3, 6), (1, 1, 5, 7), (33, 48, 2, 1), (35, 32, 1, 3)]
    for m, n, r, c in [*sizes, (0, 9, 0, 0)]:
        values = elements(data, width)[r:, c:].transpose(order)[:m, :n]
        actual = elements(run(m, n, r, c, x), width)
        np.testing.assert_array_equal(actual, loaded(values, layout, 64, width))


def test_a_transposing_load_reads_zeros_beyond_the_tensor():
    body = "pl.load(tile([32, 32], FP16, Mat, NZ), x, [0, 0], order=[1, 0])"
    x = random_bytes(32, 64).view(np.uint16)
    with pytest.warns(KernelWarning):
        actual = cube_program("Mat", body, x=matrix("UINT16"))(x=x[:20].copy())
    x[20:] = 0
    np.testing.assert_array_equal(elements(actual, 16), loaded(x.T, "NZ", 32, 16))


def test_load_tile_counts_the_two_axes_in_tiles():
    body = "pl.load_tile(tile([16, 32], FP16, Mat, ZN), x, [1, 2, 3], order=[2, 0])"
    x = random_bytes(64, 3, 128).view(np.uint16)
    actual = cube_program("Mat", body, x="pl.Tensor[[64, 3, 64], UINT16]")(x=x)
    np.testing.assert_array_equal(elements(actual, 16), loaded(x[32:, 2, 48:].T, "ZN", 32, 16))


def test_the_older_reading_of_fp4_counts_bytes():
    body = """
        pl.set_stride(x, [1, 128])
        pl.load(tile([64, 16], FP4E2M1, Mat, ZN), x, [r, c], order=[1, 0])
    """
    x = random_bytes(32, 64)
    actual = cube_program("Mat", body, x="pl.Tensor[[32, 64], FP4E2M1]")(r=16, c=32, x=x)
    expected = loaded(elements(x, 4)[16:, 64:].T, "ZN", 16, 4)
    np.testing.assert_array_equal(elements(actual, 4), expected)


def test_an_nz_tensor():
    body = "pl.load(tile([32, 16], FP32, Mat), x, [1, 16, 8])"
    x = random_bytes(2, 48, 96).view(np.float32)
    actual = cube_program("Mat", body, x="pl.Tensor[[2, 48, 24], FP32, NZ]")(x=x)
    values = x[1].view(np.uint32).ravel()[places("NZ", 48, 8, 32, 16, 16, 8)]
    np.testing.assert_array_equal(elements(actual, 32), loaded(values, "NZ", 32, 32))


def test_int64_rows_stay_nd():
    body = "pl.load(tile([2, 16], INT64, Mat, ND, valid=[2, 7]), x, [1, 2])"
    x = random_bytes(4, 128).view(np.int64)
    actual = cube_program("Mat", body, x=matrix("INT64"))(x=x)
    expected = loaded(x.view(np.uint64)[1:3, 2:9], "ND", 16, 64)
    np.testing.assert_array_equal(elements(actual, 64), expected)


@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize("layout", ["ZZ", "NN"])
def test_scale_tensors(layout, is_swapped):
    turn = 1 if layout == "ZZ" else -1
    mat = f"tile({[32, 6][::turn]}, FP8E8M0, Mat, {layout}, valid=[m, n])"
    body = f"pl.load({mat}, x, [r, c, 0], order={[1, 0] if is_swapped else None})"
    run = cube_program("Mat", body, x="pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 2], FP8E8M0]")
    scales = random_bytes(40, 10)
    groups_first = (layout == "NN") != is_swapped
    x = scales.reshape(40, 5, 2).swapaxes(0, int(groups_first)).copy()
    for lines, groups in [(32, 6), (19, 3)]:
        values = scales[5 : 5 + lines, 2 : 2 + groups].transpose([0, 1][::turn])
        actual = run(*values.shape, *([1, 5] if groups_first else [5, 1]), x)
        np.testing.assert_array_equal(actual, loaded(values, layout, 6, 8))


def test_a_load_stays_inside_the_tensor_and_mat():
    mat = "tile([64, 64], FP16, Mat, NZ, compact=1, valid=[m, n])"
    run = cube_program("Mat", f"pl.load({mat}, x, [r, c], order=[0, 1])", x=matrix("FP16"))
    x = np.ones((2, 16), np.float16)
    with pytest.warns(KernelWarning, match="read as zero"):
        actual = run(3, 16, x=x)
    np.testing.assert_array_equal(actual.view(np.float16)[:48], [1] * 32 + [0] * 16)
    for shape in [(2**62, 1), (1, 2**63 - 1), (64, 4097)]:
        with pytest.raises(KernelError, match="outside on-chip memory"):
            run(*shape, x=x)
