"""The bias of an MX product, and its valid `k`."""

import ml_dtypes
import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from support.checked_cases import findings_of
from support.kernels import kernel, line_of
from support.releases import expect_verdicts

PARAMETERS = (
    "a: pl.Tensor[[32, 128], F8], b: pl.Tensor[[128, 48], F8], sa: pl.Tensor[[32, 2, 2], E8], "
    "sb: pl.Tensor[[2, 48, 2], E8], biases: pl.Tensor[[1, 48], F32], y: pl.Tensor[[32, 48], F32], "
    "k: pl.DT_INT64"
)
STAGING = """
def staged(tensor, offsets, shape, space, layout):
    mat = pl.make_tile(
        pl.TileType(shape=shape, dtype=tensor.dtype, target_memory=Space.Mat, layout=layout), addr=0
    )
    operand = pl.make_tile(
        pl.TileType(shape=shape, dtype=tensor.dtype, target_memory=space), addr=0
    )
    pl.load(mat, tensor, offsets)
    pl.system.bar_all()
    pl.move(operand, mat)
    pl.system.bar_all()
    return operand
"""


def product(arguments, decorator="pl.jit"):
    body = f"""
        with pl.section_cube():
            left = staged(a, [0, 0], [32, 128], Space.Left, pl.NZ)
            right = staged(b, [0, 0], [128, 48], Space.Right, pl.NZ)
            scale_a = staged(sa, [0, 0, 0], [32, 4], Space.ScaleLeft, pl.ZZ)
            scale_b = staged(sb, [0, 0, 0], [4, 48], Space.ScaleRight, pl.NN)
            bias = staged(biases, [0, 0], [1, 48], Space.Bias, pl.NZ)
            acc = pl.make_tile(
                pl.TileType(shape=[32, 48], dtype=F32, target_memory=Space.Acc), addr=0
            )
            pl.set_validshape(left, [32, k])
            pl.matmul_mx(acc, left, right, scale_a, scale_b{arguments})
            pl.system.bar_all()
            pl.store(y, acc, [0, 0])
    """
    names = {"F8": pl.DT_FP8E4M3FN, "E8": pl.DT_FP8E8M0}
    return kernel(PARAMETERS, body, STAGING, decorator, **names)


BIASED = product(", bias", "pl.jit(sanitizer=True)")
_rng = np.random.default_rng(0)
A, B, BIASES = (_rng.integers(-4, 5, shape) for shape in ((32, 128), (128, 48), (1, 48)))


def launch(k):
    operands = (matrix.astype(ml_dtypes.float8_e4m3fn) for matrix in (A, B))
    scales = np.full((32, 2, 2), 128, np.uint8), np.full((2, 48, 2), 129, np.uint8)
    y = np.ones((32, 48), np.float32)
    assert findings_of(BIASED, *operands, *scales, BIASES.astype(np.float32), y, k) == []
    return y


@pytest.mark.parametrize("k", [64, 128])
def test_the_bias_is_added_unscaled(k):
    np.testing.assert_array_equal(launch(k), (2 * A[:, :k]) @ (4 * B[:k]) + BIASES)


def test_scales_that_differ_must_be_packed_to_the_valid_k():
    operands = (matrix.astype(ml_dtypes.float8_e4m3fn) for matrix in (A, B))
    scales = np.full((32, 2, 2), 128, np.uint8), np.full((2, 48, 2), 129, np.uint8)
    scales[0][16:] = 127
    y = np.ones((32, 48), np.float32)
    (finding,) = findings_of(BIASED, *operands, *scales, BIASES.astype(np.float32), y, 64)
    assert "at a pitch of 2 columns, but pl.move wrote it at a pitch of 4" in finding.message


@pytest.mark.parametrize("k", [1, 32, 96])
def test_the_valid_k_is_a_multiple_of_64(k):
    with pytest.raises(KernelError, match=f"k = {k}, .* multiple of 64") as caught:
        launch(k)
    assert line_of(caught.value).startswith("pl.matmul_mx(")


@pytest.mark.parametrize(
    ("arguments", "verdicts"),
    [("", "run run run"), (", bias", "refuse run run"), (", bias_tile=bias", "refuse run run")],
)
def test_only_the_newest_release_has_the_bias(arguments, verdicts):
    expect_verdicts(product(arguments), verdicts, "pl.matmul_mx(", "bias_tile")


def test_the_bias_is_a_bias_tile():
    with pytest.raises(CompileError, match="its bias in Bias, but it is in Acc"):
        product(", acc").definition.translate()
