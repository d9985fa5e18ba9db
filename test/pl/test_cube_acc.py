"""Leaving Acc: where the elements go, and how they are converted."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError
from reference.formats import numpy_dtype
from reference.vf.convert import convert
from support.cube_programs import ACC, BEFORE, NAMES, VEC, cube_program, operand, places, up
from support.data import assert_same_values
from support.kernels import load


def acc_values(m, n, r=0, c=0, pitch=64):
    return ACC[places("NZ", pitch, 16, m, n, r, c)]


def parts(mode, values):
    m, n = values.shape
    if mode == "DualModeSplitM":
        return np.split(values, [up(m, 2) // 2])
    if mode == "DualModeSplitN":
        return np.split(values, [up(n, 32) // 2], axis=1)
    return [values, values[:0]][:: -1 if mode == "SingleModeVec1" else 1]


def check_vec(actual, dtype, layout, pitch, shares):
    expected = VEC.view(numpy_dtype(dtype)).copy()
    for core, share in zip(expected, shares, strict=True):
        core[places(layout, pitch, 32 // dtype.size, *share.shape)] = share
    np.testing.assert_array_equal(actual, expected.view(np.uint8))


@pytest.mark.parametrize(
    ("mode", "dtype", "layout"),
    [
        (None, pl.DT_FP32, "DN"),
        (None, pl.DT_FP16, "DN"),
        ("SingleModeVec1", pl.DT_FP32, "NZ"),
        ("SingleModeVec0", pl.DT_FP16, "NZ"),
        ("DualModeSplitM", pl.DT_FP32, "NZ"),
        ("DualModeSplitN", pl.DT_FP32, "ND"),
    ],
    ids=str,
)
def test_the_acc_tiles_valid_shape_goes_to_vec(mode, dtype, layout):
    dst = f"tile([48, 48], {dtype!r}, Vec, {layout}, valid=[1, 1])"
    src = "tile([48, 80], FP32, Acc, compact=1, valid=[m, n])"
    run = cube_program("Vec", f"pl.move({dst}, {src}, acc_to_vec_mode={mode})")
    for m, n in [
        (48, 48),
        (33, 33),
        (32, 35),
        (1, 1),
        (0, 4),
        *[(5, 65)] * (mode == "DualModeSplitN"),
    ]:
        values = acc_values(m, n, pitch=up(m, 16))
        check_vec(run(m, n), dtype, layout, 48, parts(mode, values))
    for shape in [(2**63 - 1, 16), (16, 2**63 - 1)]:
        with pytest.raises(KernelError, match="outside on-chip memory"):
            run(*shape)


def test_an_extract_takes_the_unsplit_valid_shape_of_the_destination():
    body = """
        dst, src = tile([16, 32], FP32, Vec, valid=[32, n]), tile([64, 64], FP32, Acc, valid=[1, 1])
        pl.move(dst, src, [r, c], acc_to_vec_mode=DualModeSplitM)
    """
    run = cube_program("Vec", body)
    for n, r, c in [(32, 16, 32), (21, 3, 13)]:
        shares = parts("DualModeSplitM", acc_values(32, n, r, c))
        check_vec(run(0, n, r, c), pl.DT_FP32, "ND", 32, shares)
    with pytest.raises(KernelError, match="outside on-chip memory"):
        run(0, 16, -1, 0)


def test_a_move_into_a_larger_tile_inserts():
    body = "pl.move(tile([64, 64], FP32, Vec), tile([16, 16], FP32, Acc), [3, 8])"
    expected = VEC.view(np.float32).copy()
    expected[0, places("ND", 64, 8, 16, 16, 3, 8)] = acc_values(16, 16, pitch=16)
    np.testing.assert_array_equal(cube_program("Vec", body)(), expected.view(np.uint8))


def test_acc_to_mat_uses_the_strips_of_the_new_dtype():
    src = "tile([64, 64], FP32, Acc, valid=[20, 40])"
    body = f"pl.insert(tile([64, 96], INT8, Mat), {src}, [5, 32], scale=2, phase=pl.STPhase.Final)"
    expected = BEFORE.view(np.int8).copy()
    expected[places("NZ", 64, 32, 20, 40, 5, 32)] = np.rint(acc_values(20, 40) * 2).clip(-128, 127)
    np.testing.assert_array_equal(cube_program("Mat", body)().view(np.int8), expected)


def test_a_store_to_an_nz_tensor():
    body = "pl.store_tile(x, tile([32, 48], FP32, Acc), [1, 1])"
    x = np.zeros((64, 96), np.float32)
    cube_program(None, body, x="pl.Tensor[[64, 96], FP32, NZ]")(x=x)
    expected = np.zeros(x.size, np.float32)
    expected[places("NZ", 64, 8, 32, 48, 32, 48)] = acc_values(32, 48, pitch=32)
    np.testing.assert_array_equal(x.ravel(), expected)


N = 64
ROW = """
@pl.jit
def kernel(
    zeros: pl.Tensor[[64, 64], {operand}], row: pl.Tensor[[1, 64], {source}],
    words: pl.Tensor[[1, 64], INT64], out: pl.Tensor[[{count}, 256], UINT8],
    f: FP32, i: INT32, w: INT64,
):
    with pl.section_cube():
        mat, bias = tile([1, 64], {source}, Mat), tile([1, 64], {source}, Bias)
        pl.load(mat, row, [0, 0])
        pl.move(bias, mat)
        scales = tile([1, 64], INT64, Scaling, addr=3584)
        pl.load(tile([1, 64], INT64, Mat, ND), words, [0, 0])
        pl.move(scales, tile([1, 128], FP32, Mat))
        acc = tile([64, 64], {source}, Acc, valid=[1, 64])
        pl.matmul(acc, operand(zeros, [64, 64], Left), operand(zeros, [64, 64], Right), bias)
"""


def stored(row, stores, words=None, f=0.0, i=0, w=0, blocks=1):
    """What each (dtype, keywords) of a store makes of a row of Acc."""
    source, factor = ("FP32", "FP32") if row.dtype == np.float32 else ("INT32", "INT8")
    text = ROW.format(operand=factor, source=source, count=len(stores))
    for k, (dtype, keywords) in enumerate(stores):
        view = f"pl.make_tensor(out, [{len(stores)}, {256 // dtype.size}], dtype={dtype!r})"
        text += f"        pl.store({view}, acc, [{k}, 0], {keywords})\n"
    out = np.zeros((len(stores), 256), np.uint8)
    zeros = np.zeros((N, N), numpy_dtype(NAMES[factor]))
    words = np.zeros(N, np.int64) if words is None else words
    kernel = load(text, operand=operand, **NAMES).kernel
    kernel[blocks](zeros, row[None], words[None], out, f, i, w)
    return [line.view(numpy_dtype(d))[:N] for line, (d, _) in zip(out, stores, strict=True)]


EDGES = [0.5, 1.5, 2.5, -0.5, 127.5, -128.5, 255.5, 2049, 65520, 1e6, -1e9, 1.0625, np.inf, np.nan]
ROWS = {
    "FP32": np.array([*EDGES, *ACC[: N - len(EDGES)]], np.float32),
    "INT32": np.array([2**31 - 1, -(2**31), 2**24 + 1, 2049, *ACC[4:N] * 9], np.int32),
}


def rounded(values, source, dtype):
    if dtype is source:
        return values
    mode = "ROUND" if dtype is pl.DT_HF8 else "RINT"
    return convert(values, source, dtype, mode, saturate=dtype.size == 1, keep_nan=True)


@pytest.mark.parametrize(
    ("source", "plain", "scaled"),
    [
        ("FP32", "FP32 FP16 BF16", "INT8 UINT8 FP16 BF16 FP32 HF8 FP8E4M3FN"),
        ("INT32", "INT32 FP16 BF16", "INT8 UINT8 FP16 BF16"),
    ],
)
def test_every_dtype_pair(source, plain, scaled):
    row = ROWS[source]
    stores = [(NAMES[name], "") for name in plain.split()]
    stores += [(NAMES[name], "scale=1") for name in scaled.split()]
    for (dtype, keywords), actual in zip(stores, stored(row, stores), strict=True):
        values, start = (row.astype(np.float32), pl.DT_FP32) if keywords else (row, NAMES[source])
        assert_same_values(actual, rounded(values, start, dtype))


def test_the_scalar_forms_keep_ten_bits_of_mantissa():
    forms = ["scale=0.1", "scale=f", "scale=i", "scale=w", "scale=-2, relu_pre_mode=RELU"]
    bits, row = int(np.float32(0.1).view(np.int32)), ROWS["FP32"]
    *tenths, doubled = stored(
        row, [(pl.DT_FP32, f) for f in forms], f=0.1, i=bits, w=bits | 7 << 40
    )
    for actual in tenths:
        np.testing.assert_array_equal(actual, row * np.float32(0.0999755859375))
    np.testing.assert_array_equal(doubled, np.maximum(row, 0) * -2)


def test_a_scale_tile_has_a_factor_an_offset_and_a_sign_per_column():
    rng, row = np.random.default_rng(0), ROWS["INT32"]
    bits = rng.uniform(0.01, 1, N).astype(np.float32).view(np.uint32)
    offsets, is_signed = rng.integers(-256, 256, N), rng.integers(0, 2, N)
    words = bits.astype(np.int64) | (offsets & 511) << 37 | is_signed << 46
    small, half = stored(row, [(pl.DT_INT8, "scale=scales"), (pl.DT_FP16, "scale=scales")], words)
    products = row.astype(np.float32) * (bits & 0xFFFFE000).view(np.float32)
    expected = (np.rint(products) + offsets).clip(-128 * is_signed, 255 - 128 * is_signed)
    np.testing.assert_array_equal(small, expected.astype(np.int64).astype(np.int8))
    assert_same_values(half, rounded(products, pl.DT_FP32, pl.DT_FP16))


def test_scales_stay_inside_their_space():
    scales = "tile([1, 16], INT64, Scaling, addr=3968)"
    body = f"pl.move(tile([16, 32], FP16, Vec), tile([16, 32], FP32, Acc), scale={scales})"
    with pytest.raises(KernelError, match="needs 32 scales, but Scaling ends after 16"):
        cube_program(None, body)()


def test_atomic_stores_add_the_converted_values_of_every_block():
    row = np.arange(-32, 32, dtype=np.int32)
    stores = [(pl.DT_INT32, "atomic=ADD"), (pl.DT_FP16, "atomic=ADD, relu_pre_mode=RELU")]
    words, halves, small = stored(row, [*stores, (pl.DT_INT8, "atomic=ADD, scale=1")], blocks=8)
    np.testing.assert_array_equal(words, 8 * row)
    np.testing.assert_array_equal(halves, 8 * row.clip(0))
    np.testing.assert_array_equal(small, (8 * row).astype(np.int8))


@pytest.mark.parametrize("pitch", [48, 49])
def test_atomic_stores_at_any_alignment(pitch):
    body = "pl.store(x, tile([48, 80], FP32, Acc, valid=[m, n]), [r, c], atomic=ADD)"
    run = cube_program(None, body, x="pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], FP32]")
    for m, n, r, c in [(32, 48, 0, 0), (17, 35, 3, 4), (5, 19, 1, 1), (2, 3, 0, 8)]:
        x = np.arange(40 * pitch, dtype=np.float32).reshape(40, pitch)
        expected = x.copy()
        expected[r : r + m, c : c + n] += acc_values(m, n, pitch=48)
        run(m, n, r, c, x)
        np.testing.assert_array_equal(x, expected)


def test_dump_data_goes_through_its_workspace(capfd):
    body = "pl.dump_data(tile([16, 32], FP32, Acc), workspace=x)"
    x = np.zeros((16, 32), np.float32)
    cube_program(None, body, x="pl.Tensor[[16, 32], FP32]")(x=x)
    np.testing.assert_array_equal(x, acc_values(16, 32, pitch=16))
    text = capfd.readouterr().out
    assert "Acc Tile Window" in text
    assert f"{x[15, 31]:.4f}" in text
