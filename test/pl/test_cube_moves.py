"""Moves into and out of Mat, as raw bytes."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError, KernelWarning
from reference.formats import numpy_dtype
from support.cube_programs import BEFORE, NAMES, VEC, cube_program, elements, operand, places, up
from support.kernels import load, tile

Space = pl.MemorySpace


def operand_move(space, dtype, layout, compact):
    side = 128 if dtype == "FP4E2M1" else 64
    body = f"""
        src = tile([{side}, {side}], {dtype}, Mat, {layout}, valid=[1, 1])
        pl.move(tile([64, 64], {dtype}, {space}, compact={compact}, valid=[m, n]), src, [r, c])
    """
    return cube_program(space, body), side


@pytest.mark.parametrize(
    ("space", "dtype", "layout", "compact"),
    [
        ("Left", "FP16", "NZ", 0),
        ("Left", "FP16", "NZ", 1),
        ("Left", "FP32", "ZN", 1),
        ("Right", "FP16", "NZ", 0),
        ("Right", "INT8", "NZ", 1),
        ("Right", "FP4E2M1", "NZ", 1),
        ("Right", "INT8", "ZN", 1),
    ],
)
def test_moves_to_the_operand_spaces(space, dtype, layout, compact):
    (run, side), width = operand_move(space, dtype, layout, compact), pl.DataType[dtype].width
    c0, source = 256 // width, elements(BEFORE, width)
    target, block = ("NZ", (16, c0)) if space == "Left" else ("ZN", (c0, 16))
    cases = [(64, 64, 0, 0), (8, 24, 0, 0), (33, 17, 32, 16), (64, 64, 3, 5), (0, 5, 0, 0)]
    for m, n, r, c in [*cases, (9, 9, side, 2**62)]:
        rows, columns = map(up, (m, n), block) if compact else (64, 64)
        pitch = rows if space == "Left" else columns
        shape = min(rows, side - r), min(columns, side - c)
        expected = source.copy()
        if min(shape) > 0:
            values = source[places(layout, side, c0, *shape, r, c)]
            expected[places(target, pitch, c0, *shape)] = values
        np.testing.assert_array_equal(elements(run(m, n, r, c), width), expected)


@pytest.mark.parametrize(("compact", "byte"), [(0, 2048), (1, 512)])
def test_compact_packs_the_strips(compact, byte):
    left = operand_move("Left", "FP16", "NZ", compact)[0](8, 24)
    np.testing.assert_array_equal(left[byte : byte + 256], BEFORE[2048 : 2048 + 256])


def test_wild_extents_and_offsets_stay_inside():
    run, _ = operand_move("Left", "FP16", "NZ", 1)
    for arguments in [(2**63 - 1, 2**63 - 1), (16, 16, -1, 0), (16, 16, 0, -(2**63))]:
        with pytest.raises(KernelError, match="outside on-chip memory"):
            run(*arguments)


def test_aliases_see_the_physical_layout():
    @pl.jit
    def kernel(a: pl.Tensor[[64, 128], pl.DT_FP16], out: pl.Tensor[[64, 64], pl.DT_FP32]):
        with pl.section_cube():
            mat = tile([64, 128], pl.DT_FP16, Space.Mat)
            pl.load(mat, a, [0, 0])
            pl.move(tile([64, 64], pl.DT_FP16, Space.Left), mat)
            pl.move(tile([64, 64], pl.DT_FP16, Space.Left, addr=8192), mat, offset=[0, 64])
            right = tile([128, 64], pl.DT_FP16, Space.Right)
            pl.move(right, pl.reinterpret(mat, shape=[128, 64], layout=pl.ZN))
            total = tile([64, 64], pl.DT_FP32, Space.Acc)
            pl.matmul(total, tile([64, 128], pl.DT_FP16, Space.Left), right)
            pl.store(out, total, [0, 0])

    a = np.random.default_rng(0).integers(-9, 9, (64, 128)).astype(np.float16)
    kernel(a, out := np.zeros((64, 64), np.float32))
    np.testing.assert_array_equal(out, a.astype(np.float32) @ a.T)


@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_BF16], ids=str)
def test_bias_is_widened_as_far_as_the_source_reaches(dtype):
    @pl.jit
    def kernel(
        zeros: pl.Tensor[[32, 32], dtype],
        row: pl.Tensor[[1, 48], dtype],
        out: pl.Tensor[[32, 32], pl.DT_FP32],
        start: pl.DT_INT64,
    ):
        with pl.section_cube():
            mat, bias = tile([1, 48], dtype, Space.Mat), tile([1, 32], pl.DT_FP32, Space.Bias)
            pl.load(mat, row, [0, 0])
            pl.set_validshape(mat, [1, 1])
            pl.move(bias, mat)
            pl.move(bias, mat, [0, start])
            total = tile([32, 32], pl.DT_FP32, Space.Acc)
            left, right = (
                operand(zeros, [32, 32], Space.Left),
                operand(zeros, [32, 32], Space.Right),
            )
            pl.matmul(total, left, right, bias)
            pl.store(out, total, [0, 0])

    row, out = np.arange(48).astype(numpy_dtype(dtype))[None], np.zeros((32, 32), np.float32)
    kernel(np.zeros((32, 32), row.dtype), row, out, 29)
    assert out[0].tolist() == [*range(29, 48), *range(19, 32)]
    with pytest.raises(KernelError, match="non-negative"):
        kernel(np.zeros((32, 32), row.dtype), row, out, -1)


def test_compact_scale_tiles_are_packed_to_their_valid_groups():
    body = """
        mat_a, mat_b = tile([32, 8], FP8E8M0, Mat, ZZ), tile([8, 32], FP8E8M0, Mat, NN, addr=256)
        a = tile([32, 4], FP8E8M0, ScaleLeft, compact=1, addr=2048, valid=[32, 2])
        b = tile([4, 32], FP8E8M0, ScaleRight, compact=1, addr=2048, valid=[2, 32])
        pl.move(a, mat_a, [0, 4])
        pl.move(b, mat_b, [6, 0])
        ones, total = pl.make_tensor(x, [64, 64], dtype=FP8E5M2), tile([32, 32], FP32, Acc)
        pl.matmul_mx(total, operand(ones, [32, 64], Left), operand(ones, [64, 32], Right), a, b)
        pl.store(x, total, [32, 0])
    """
    x = np.full((64, 128), 0x3C, np.uint8).view(np.float32)
    cube_program(None, body, x="pl.Tensor[[64, 32], FP32]")(x=x)
    scales = np.where(BEFORE == 255, np.nan, 2.0 ** (BEFORE - 127.0))
    a, b = scales[places("ZZ", 8, 2, 32, 2, 0, 4)], scales[256 + places("NN", 8, 2, 2, 32, 6, 0)]
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(x[32:], (32 * a @ b).astype(np.float32), rtol=1e-6, atol=1e-40)


def from_vec(statement):
    return cube_program("Mat", vector=f"if pl.get_subblock_idx() == 1: {statement}")


@pytest.mark.parametrize(
    ("op", "source", "target"),
    [("insert", "NZ", "NZ"), ("move", "NZ", "ZN"), ("insert", "ZN", "ZN")],
)
def test_inserts_into_mat(op, source, target):
    src = f"tile([65, 64], FP16, Vec, {source}, valid=[m, n])"
    run = from_vec(f"pl.{op}(tile([80, 80], FP16, Mat, {target}, valid=[1, 1]), {src}, [r, c])")
    for m, n, r, c in [(64, 64, 16, 16), (7, 20, 3, 32), (0, 16, 0, 0)]:
        shape = m, up(n, 16) if source == "NZ" else n
        values = elements(VEC[1], 16)[places(source, 65 if source == "NZ" else 64, 16, *shape)]
        expected = elements(BEFORE, 16)
        expected[places(source, 80, 16, *shape, r, c)] = values
        np.testing.assert_array_equal(elements(run(m, n, r, c), 16), expected)
    with pytest.warns(KernelWarning, match="past the declared shape"):
        run(16, 32, 0, 64)
    with pytest.raises(KernelError, match="outside on-chip memory"):
        run(16, 16, 2**62, 0)


def test_the_worked_example_of_a_transposing_insert():
    src = "tile([65, 64], FP16, Vec, NZ, valid=[64, 64])"
    mat = from_vec(f"pl.insert(tile([128, 128], FP16, Mat, ZN), {src}, [64, 16])")()
    assert elements(mat, 16)[5155] == elements(VEC[1], 16)[1075]


def test_a_transposing_extract_has_the_swapped_extent():
    dst = "tile([32, 16], FP16, Mat, ZN, valid=[20, 9])"
    mat = from_vec(f"pl.move({dst}, tile([64, 64], FP16, Vec, NZ), [5, 16])")()
    expected = elements(BEFORE, 16)
    expected[places("NZ", 16, 16, 9, 32)] = elements(VEC[1], 16)[places("NZ", 64, 16, 9, 32, 5, 16)]
    np.testing.assert_array_equal(elements(mat, 16), expected)


def test_an_nd_source_is_not_repacked():
    with pytest.warns(KernelWarning, match="not repacked as NZ"):
        mat = from_vec("pl.move(tile([32, 64], INT8, Mat), tile([4, 32], INT8, Vec), [1, 32])")()
    expected = BEFORE.copy()
    expected[places("ND", 64, 32, 4, 32, 1, 32)] = VEC[1, :128].reshape(4, 32)
    np.testing.assert_array_equal(mat, expected)


@pytest.mark.parametrize(("core", "dst", "src"), [("cube", "Vec", "Acc"), ("vector", "Mat", "Vec")])
def test_a_move_to_another_core_only_warns_unless_the_kernel_is_mixed(core, dst, src):
    source = f"""
        @pl.jit
        def kernel(unused: INT64):
            with pl.section_{core}():
                pl.move(tile([16, 16], FP32, {dst}), tile([16, 16], FP32, {src}, NZ))
    """
    with pytest.warns(KernelWarning, match="does nothing"):
        load(source, **NAMES).kernel(0)


def test_outside_sections_each_op_runs_on_the_cores_that_can():
    @pl.jit
    def kernel(a: pl.Tensor[[16, 16], pl.DT_FP32], out: pl.Tensor[[16, 16], pl.DT_FP32]):
        total = tile([16, 16], pl.DT_FP32, Space.Acc)
        pl.matmul(total, operand(a, [16, 16], Space.Left), operand(a, [16, 16], Space.Right))
        pl.store(out, total, [0, 0], atomic=pl.AtomicType.AtomicAdd)
        with pl.section_cube():
            pass
        with pl.section_vector():
            pass

    kernel(np.ones((16, 16), np.float32), out := np.zeros((16, 16), np.float32))
    assert (out == 16).all()


@pytest.mark.parametrize(
    ("dst", "src", "dtypes"),
    [
        ("Vec, NZ", "Vec", "INT16 UINT8"),
        ("Mat", "Vec, NZ", "UINT8 INT32"),
        ("Left", "Mat", "INT32 HF8"),
    ],
)
def test_a_dtype_that_the_device_does_not_list_for_a_path_warns(dst, src, dtypes):
    for dtype, count in zip(dtypes.split(), (1, 0), strict=True):
        source = f"""
            @pl.jit
            def kernel(unused: INT64):
                pl.move(tile([32, 32], {dtype}, {dst}), tile([32, 32], {dtype}, {src}))
        """
        notices = load(source, **NAMES).kernel.definition.translate().warnings
        assert sum("may not build on the device" in str(notice) for notice in notices) == count
