"""The ways out of Acc that some release, or the hardware, does not have."""

import numpy as np
import pytest

from pypto_mlir import errors
from support.cube_kernels import in_cube, portable, whole_numbers
from support.kernels import block, line_of, suite, switch
from support.releases import expect_verdicts, under_every_pin

TENSORS = "x: T[[32, 32], F16], u8: T[[32, 32], U8], bf: T[[32, 32], pl.DT_BF16], bits: I64"
TILES = """
acc, sums = full([32, 32], F32, Acc), full([32, 32], I32, Acc)
vec, halves = full([16, 32], F32, Vec), full([32, 32], F16, Vec)
scales = full([1, 32], I64, Scaling)
dn, mat = ring([32, 32], F32, Vec, 0, [0], pl.DN)[0], full([32, 32], F16, Mat)
"""
RELU = "relu_pre_mode=pl.ReluPreMode.NormalRelu"
BY_ROWS, BY_COLUMNS = (f"acc_to_vec_mode=pl.AccToVecMode.DualModeSplit{axis}" for axis in "MN")
SINGLE = "acc_to_vec_mode=pl.AccToVecMode.SingleModeVec1"
NEWER, NEITHER, BOTH = "refuse run run", "refuse refuse warn", "run run run"


@pytest.mark.parametrize(
    ("call", "verdicts", "phrase"),
    [
        ("pl.move(dn, acc, [0, 0])", NEITHER, "into a DN tile"),
        ("pl.move(dn, acc)", BOTH, ""),
        ("pl.move(vec, acc, [16, 0])", BOTH, ""),
        ("pl.move(halves, acc, [0, 0], scale=2)", "run refuse warn", "both an offset and `scale`"),
        (f"pl.store(x, acc, [0, 0], scale=scales, {RELU})", NEWER, "relu_pre_mode"),
        (f"pl.store(x, acc, [0, 0], scale=2, {RELU})", BOTH, ""),
        (f"pl.move(halves, acc, scale=scales, {RELU})", BOTH, ""),
        ("pl.store_tile(x, acc, [0, 0], scale=scales, phase=pl.STPhase.Final)", NEWER, "phase"),
        ("pl.store(x, acc, [0, 0], scale=scales, phase=pl.STPhase.Unspecified)", BOTH, ""),
        ("pl.store(x, acc, [0, 0], scale=2, phase=pl.STPhase.Final)", BOTH, ""),
        ("pl.store(u8, acc, [0, 0], scale=2)", NEWER, "UINT8"),
        ("pl.move(full([32, 32], U8, Vec), sums, scale=scales)", NEWER, "UINT8"),
        ("pl.store(bf, acc, [0, 0], scale=2)", NEWER, "BF16"),
        ("pl.store(bf, sums, [0, 0], scale=bits)", NEWER, "BF16"),
        ("pl.store(bf, acc, [0, 0])", BOTH, ""),
        ("pl.move(mat, acc)", NEWER, "from Acc to Mat"),
        ("pl.insert(mat, acc, [0, 0])", NEWER, "from Acc to Mat"),
        ("pl.store(x, acc, [0, 0], pre_quant_scalar=bits)", NEITHER, "as `scale=`"),
        ("pl.store_tile(x, acc, [0, 0], pre_quant_scalar=0)", NEITHER, "as `scale=`"),
        ("pl.move(halves, acc, pre_quant_scalar=bits)", NEITHER, "as `scale=`"),
        (f"pl.move(vec, acc, [0, 0], {BY_ROWS})", BOTH, ""),
        (f"pl.move(halves, acc, scale=2, {RELU}, {SINGLE})", BOTH, ""),
        ("pl.set_validshape(acc, [3, 5])", BOTH, ""),
        ("full([1, 40], F16, Mat)", BOTH, ""),
    ],
)
def test_forms(call, verdicts, phrase):
    expect_verdicts(in_cube(TENSORS, TILES, call), verdicts, call, phrase)


@under_every_pin
@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        (f"pl.move(vec, acc, scale=2, {BY_ROWS})", "InvalidArgument", "a scale in a dual mode"),
        (f"pl.move(vec, acc, scale=scales, {BY_ROWS})", "InvalidArgument", "in a dual mode"),
        (f"pl.move(vec, acc, {RELU}, {BY_COLUMNS})", "InvalidArgument", "relu_pre_mode in a dual"),
        (f"pl.move(halves, acc, {BY_COLUMNS})", "InvalidType", "cannot convert .* in a dual mode"),
        (f"pl.move(dn, acc, {BY_ROWS})", "InvalidFormat", "ND or NZ, not DN"),
        ("pl.TileType(shape=[16, 24], dtype=F32, target_memory=Acc)", "InvalidShape", "not 24"),
    ],
)
def test_what_the_hardware_rules_out(release, call, error, phrase):
    with pytest.raises(getattr(errors, error), match=phrase) as caught:
        in_cube(TENSORS, TILES, call).definition.translate(release=release)
    assert line_of(caught.value) == call


@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        ("pl.reinterpret(acc, shape=[128, 8])", "InvalidShape", "a multiple of 16, not 8"),
        ("pl.store(x, acc, scale=2, pre_quant_scalar=bits)", "InvalidArgument", "give only scale"),
        ("pl.store(x, acc, pre_quant_scalar=2.0)", "InvalidType", "holds FP32 bits"),
    ],
)
def test_refusals(call, error, phrase):
    with pytest.raises(getattr(errors, error), match=phrase):
        in_cube(TENSORS, TILES, call).definition.translate()


def test_pre_quant_scalar_holds_the_bits_of_the_scale():
    product = """
        mat, left = ring([32, 32], F16, Mat, 0, [0])[0], ring([32, 32], F16, Left, 0, [1])[0]
        right, acc = ring([32, 32], F16, Right, 0, [2])[0], ring([32, 32], F32, Acc, 0, [3])[0]
        pl.load(mat, x)
        pl.move(left, mat)
        pl.move(right, mat)
        pl.matmul(acc, left, right)
    """
    calls = [
        "pl.store(x, acc, pre_quant_scalar=0xC0000000)",
        "pl.store_tile(x, acc, pre_quant_scalar=bits)",
        "pl.move(vec, acc, pre_quant_scalar=pl.astype(bits, U32))",
    ]
    body = block(
        "vec = full([32, 32], F16, Vec)",
        suite("with pl.section_cube()", product, switch(calls)),
        "pl.system.sync_all()",
        "with pl.section_vector():\n if case == 2 and pl.get_subblock_idx() == 0: pl.store(x, vec)",
    )
    run, a = portable("x: T[[32, 32], F16], bits: I64, case: I64", body), whole_numbers(32, 32)
    for case, factor in enumerate([-2, 0.5, 0.5]):
        run[1](x := a.copy(), int(np.float32(0.5).view(np.int32)), case)
        np.testing.assert_array_equal(x, factor * (np.float32(a) @ a))
