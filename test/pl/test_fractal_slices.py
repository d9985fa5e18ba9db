"""Slices of NZ and ZN tiles in Vec, Mat and Acc."""

import numpy as np
import pytest

from pypto_mlir import CompileError, KernelError
from support.checked_cases import findings_of, lines_of
from support.cube_programs import places
from support.kernels import kernel, line_of, switch

CASES = {
    "operands": """
        left, right = tile([32, 32], F16, Space.Left), tile([32, 16], F16, Space.Right)
        pl.move(left, nz[r : r + 32, c:])
        pl.move(right, zn[c:, r : r + 16])
        pl.system.bar_all()
        small = tile([32, 16], F32, Space.Acc)
        pl.matmul(small, left, right)
        pl.system.bar_all()
        pl.store(y, small, [0, 0])
    """,
    "tail": """
        top = tile([64, 64], F16, Space.Mat, addr=0x7E000)
        left = tile([64, 64], F16, Space.Left, compact=None)
        right = tile([64, 64], F16, Space.Right)
        pl.load(top, a, [0, 0])
        pl.system.bar_all()
        pl.set_validshape(left, [64, 64 - c])
        pl.move(left, top[:, c:])
        pl.move(right, zn)
        pl.system.bar_all()
        pl.matmul(acc, left, right)
        pl.system.bar_all()
        pl.store(y, acc, [0, 0])
    """,
    "store": """
        multiply(acc, nz, zn)
        pl.store(y, acc[r : r + 20, c:][:, :21], [0, 0])
    """,
    "destination": """
        multiply(acc, nz, zn)
        right = tile([64, 64], F16, Space.Right, compact=1, valid=[64, 16])
        pl.move(right, zn)
        pl.system.bar_all()
        pl.matmul_acc(acc[:, c:], acc[:, :16], tile([64, 64], F16, Space.Left), right)
        pl.system.bar_all()
        pl.store(y, acc, [0, 0])
    """,
    "load": """
        pl.load(nz[r : r + 16, c : c + 16], b, [0, 0])
        pl.system.bar_all()
        multiply(acc, nz, zn)
        pl.store(y, acc, [0, 0])
    """,
    "bias": """
        row, bias = tile([1, 128], F16, Space.Mat, addr=0x7FF00), tile([1, 64], F32, Space.Bias)
        pl.load(row, pl.make_tensor(a, [1, 128]), [0, 0])
        pl.system.bar_all()
        pl.move(bias, row[:, c:])
        multiply(acc, nz, zn)
        pl.matmul(acc, tile([64, 64], F16, Space.Left), tile([64, 64], F16, Space.Right), bias)
        pl.system.bar_all()
        pl.store(y, acc, [0, 0])
    """,
    "extent": "y[0, 0] = acc[r:, c:].valid_shape[0]",
}
PRELUDE = """
def multiply(acc, a, b):
    left, right = tile([64, 64], F16, Space.Left), tile([64, 64], F16, Space.Right)
    pl.move(left, a)
    pl.move(right, b)
    pl.system.bar_all()
    pl.matmul(acc, left, right)
    pl.system.bar_all()

def run(case, r, c, a, b, y):
    nz, zn = tile([64, 64], F16, Space.Mat), tile([64, 64], F16, Space.Mat, pl.ZN, addr=8192)
    acc = tile([64, 64], F32, Space.Acc)
    pl.load(nz, a, [0, 0])
    pl.load(zn, b, [0, 0], order=[1, 0])
    pl.system.bar_all()
"""
ON_CUBE = kernel(
    "case: I64, r: I64, c: I64, a: T[[64, 64], F16], b: T[[64, 64], F16], y: T[[64, 64], F32]",
    "with pl.section_cube():\n    run(case, r, c, a, b, y)",
    PRELUDE + "".join(f"    {line}\n" for line in switch(CASES.values()).splitlines()),
    "pl.jit(sanitizer=True)",
)
A, B = np.random.default_rng(0).integers(-4, 5, (2, 64, 64)).astype(np.float16)
PRODUCT = A.astype(np.float32) @ B.T


def result(case, r=0, c=0):
    y = np.zeros((64, 64), np.float32)
    assert findings_of(ON_CUBE, list(CASES).index(case), r, c, A, B, y) == []
    return y


@pytest.mark.parametrize(("r", "c"), [(0, 0), (16, 32), (32, 16)])
def test_mat_slices_move_to_left_and_right(r, c):
    expected = A[r : r + 32, c : c + 32] @ B.T[c : c + 32, r : r + 16]
    np.testing.assert_array_equal(result("operands", r, c)[:32, :16], expected)


def test_a_move_to_a_tile_without_compact_stays_inside_the_slice():
    np.testing.assert_array_equal(result("tail", c=48), A[:, 48:] @ B.T[:16])


def test_a_slice_of_a_slice_of_acc_is_stored():
    expected = np.pad(PRODUCT[16:36, 32:53], ((0, 44), (0, 43)))
    np.testing.assert_array_equal(result("store", 16, 32), expected)


def test_acc_slices_are_a_products_destination_and_its_start():
    expected = PRODUCT.copy()
    expected[:, 32:48] = 2 * PRODUCT[:, :16]
    np.testing.assert_array_equal(result("destination", c=32), expected)


def test_a_load_into_a_mat_slice_leaves_the_rest():
    patched = A.astype(np.float32)
    patched[48:, 16:32] = B[:16, :16]
    np.testing.assert_array_equal(result("load", 48, 16), patched @ B.T)


def test_a_slice_of_a_row_becomes_a_bias():
    np.testing.assert_array_equal(result("bias", c=64), PRODUCT + A[1])


@pytest.mark.parametrize(
    ("case", "r", "c", "line"),
    [
        ("bias", 0, 80, "pl.move(bias, row[:, c:])"),
        ("bias", 0, -(2**62), "pl.move(bias, row[:, c:])"),
        ("operands", 0, 2**62, "pl.move(left, nz[r : r + 32, c:])"),
        ("destination", 0, -16, "pl.matmul_acc("),
        ("store", 0, -16, "pl.store(y, acc["),
    ],
)
def test_a_slice_that_leaves_its_space_faults(case, r, c, line):
    with pytest.raises(KernelError, match=r"outside on-chip memory|of Acc, which has") as caught:
        result(case, r, c)
    assert line_of(caught.value).startswith(line)


@pytest.mark.parametrize(("r", "c"), [(8, 16), (16, 8)])
def test_a_misaligned_start_at_run_time_is_reported(r, c):
    arguments = list(CASES).index("extent"), r, c, A, B, np.zeros((64, 64), np.float32)
    (finding,) = findings_of(ON_CUBE, *arguments)
    assert (finding.kind, finding.severity, finding.tile) == ("bounds", "error", "acc")
    assert (
        f"starts at [{r}, {c}], which is not aligned to its blocks of [16, 16]" in finding.message
    )
    assert lines_of(finding) == [CASES["extent"]]


def test_vec_slices_are_loaded_and_stored():
    main = kernel(
        "x: T[[32, 16], F32, pl.NZ], y: T[[16, 8], F32, pl.NZ], raw: T[[1, 1536], F32]",
        """
        whole, flat = tile([48, 32], F32, layout=pl.NZ), tile([1, 1536], F32)
        pl.load(flat, raw, [0, 0])
        pl.load(whole[16:, 8:24], x, [0, 0])
        pl.store(y, whole[32:, 16:24], [0, 0])
        pl.store(raw, flat, [0, 0])
        """,
    )
    values = np.arange(1, 513, dtype=np.float32).reshape(32, 16)
    x, y, raw = (np.zeros(shape, np.float32) for shape in ((32, 16), (16, 8), (1, 1536)))
    x.flat[places("NZ", 32, 8, 32, 16)] = values
    main(x, y, raw)
    expected = np.zeros(1536, np.float32)
    expected[places("NZ", 48, 8, 32, 16, 16, 8)] = values
    np.testing.assert_array_equal(raw[0], expected)
    np.testing.assert_array_equal(y, values[16:, 8:])


def translate(line):
    prelude = "@pl.vector_function\ndef sliced(t):\n    part = t[16:, :]"
    kernel("n: I64", f"with pl.section_vector():\n    {line}", prelude).definition.translate()


@pytest.mark.parametrize(
    ("declaration", "aligned", "message"),
    [
        ("F16, Space.Vec, pl.NZ", "16:, 16:", "row 8.*multiple of 16"),
        ("F32, Space.Mat", "32:37, 8:11", "column 4.*multiple of 8"),
        ("U8, Space.Mat, pl.ZN", "32:, 16:", "row 16.*multiple of 32"),
        ("F4, Space.Mat", "32:, 64:", "column 32.*multiple of 64"),
        ("F32, Space.Acc", "32:, 16:", "column 8.*multiple of 16"),
    ],
)
def test_a_constant_start_is_the_corner_of_a_block(declaration, aligned, message):
    translate(f"part = tile([128, 128], {declaration})[{aligned}]")
    row, column = (int(bounds.split(":")[0]) // 2 for bounds in aligned.split(","))
    with pytest.raises(CompileError, match=message):
        translate(f"part = tile([128, 128], {declaration})[{row}:, {column}:]")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("part = tile([32, 32], F16, Space.Right)[16:, :]", "not one in Right"),
        ("part = tile([32, 2], pl.DT_FP8E8M0, Space.ScaleLeft)[16:, :]", "not one in ScaleLeft"),
        ("part = tile([32, 2], pl.DT_FP8E8M0, Space.Mat, pl.ZZ)[16:, :]", "not ZZ"),
        ("sliced(tile([32, 32], F16, layout=pl.NZ))", "slice it in the kernel"),
    ],
)
def test_tiles_that_cannot_be_sliced(line, message):
    with pytest.raises(CompileError, match=message):
        translate(line)


def test_a_product_explains_the_declared_shape_of_a_slice():
    body = """
        with pl.section_cube():
            left, right = tile([32, 32], F16, Space.Left), tile([32, 16], F16, Space.Right)
            pl.matmul(tile([32, 32], F32, Space.Acc)[:, 16:], left, right)
    """
    with pytest.raises(CompileError, match=r"not \[32, 32\]; a slice keeps.*pl\.reinterpret"):
        kernel("n: I64", body).definition.translate()
