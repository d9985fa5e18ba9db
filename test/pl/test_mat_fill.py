"""`pl.expands` on a Mat tile."""

import ml_dtypes
import numpy as np
import pytest

from pypto_mlir import CompileError, KernelError
from support.checked_cases import TensorCases, lines_of
from support.cube_programs import BEFORE, cube_program
from support.kernels import kernel, switch

FILLS = {
    "pl.expands(tile([32, 32], FP16, Mat, addr=64, valid=[3, 0]), 1.5)": (1024, np.float16(1.5)),
    "pl.expands(tile([16, 32], BF16, Mat, ZN, addr=64), n)": (512, ml_dtypes.bfloat16(-7)),
    "pl.expands(tile([1, 5], FP32, Mat, addr=64), n / 2)": (5, np.float32(-3.5)),
    "pl.expands(tile([32, 32], INT8, Mat, addr=64), n)": (1024, np.int8(-7)),
    "pl.expands(tile([16, 16], UINT16, Mat, addr=64), 65535)": (256, np.uint16(65535)),
    "pl.expands(tile([1, 64], INT32, Mat)[:, c:], n)": (64, np.int32(-7)),
}


def fill(case, column=16):
    return cube_program("Mat", switch(FILLS).replace("case", "m"))(case, -7, c=column)


@pytest.mark.parametrize(("case", "line"), list(enumerate(FILLS)))
def test_the_declared_shape_is_filled_and_no_more(case, line):
    count, value = FILLS[line]
    expected = BEFORE.copy()
    expected[64:].view(value.dtype)[:count] = value
    np.testing.assert_array_equal(fill(case), expected)


@pytest.mark.parametrize("column", [-8, 131072 - 56, 2**62])
def test_a_slice_that_leaves_mat_faults(column):
    with pytest.raises(KernelError, match=r"256 bytes .* outside on-chip memory"):
        fill(len(FILLS) - 1, column)


CHECKED = TensorCases(
    {
        "load": """
            pl.expands(mat, 2.0)
            pl.system.bar_mte2()  # fix
            pl.set_validshape(mat, [4, 16])
            pl.load(mat, x, [0, 0])
        """,
        "undefined": """
            pl.expands(mat, 2.0)  # fix
        """,
    },
    "cube",
    before="""
        mat = group(0, [0], [16, 16], space=Space.Mat).next()
        left = group(0, [1], [16, 16], space=Space.Left).next()
        right = group(0, [2], [16, 16], space=Space.Right).next()
        acc = group(0, [3], [16, 16], space=Space.Acc).next()
    """,
    after="""
        pl.move(left, mat)
        pl.move(right, mat)
        pl.matmul(acc, left, right)
        pl.store(y, acc, [0, 0])
    """,
)


def test_a_load_after_it_needs_a_barrier_even_under_a_mutex():
    (finding,) = CHECKED.faulty("load")
    assert (finding.kind, finding.pipe) == ("race", "MTE2")
    assert lines_of(finding) == ["pl.load(mat, x, [0, 0])", "pl.expands(mat, 2.0)"]
    assert "bar_mte2" in finding.fix
    padded = np.vstack([CHECKED.x[:4, :16], np.full((12, 16), 2)])
    np.testing.assert_array_equal(CHECKED.y[:, :16], padded @ padded)


def test_it_defines_the_tile():
    assert {finding.kind for finding in CHECKED.faulty("undefined")} == {"undefined"}


@pytest.mark.parametrize(
    ("core", "declaration", "message"),
    [
        ("vector", "F16, Space.Mat", "runs on a cube core"),
        ("cube", "I64, Space.Mat", "does not take i64"),
        ("cube", "pl.DT_FP8E5M2, Space.Mat", "does not take f8E5M2"),
    ],
)
def test_refusals(core, declaration, message):
    body = f"with pl.section_{core}(): pl.expands(tile([32, 32], {declaration}), 0)"
    with pytest.raises(CompileError, match=message):
        kernel("n: I64", body).definition.translate()
