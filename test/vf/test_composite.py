import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelWarning
from reference.formats import numpy_dtype
from reference.vf import composite
from support.data import (
    FLOATS,
    U8,
    assert_same_bits,
    assert_same_values,
    assert_within_2_ulp,
    generators,
    random_lanes,
    random_mask,
)
from support.lanewise_tables import (
    F16_F32,
    SETTINGS,
    X16_UP,
    Batch,
    assert_lanes,
    evaluate,
    launcher,
)
from support.vector_programs import MASK, program, show_mask

F16, F32, I32, U32 = pl.DT_FP16, pl.DT_FP32, pl.DT_INT32, pl.DT_UINT32
ACCUMULATING = {
    ("axpy", "s"): [pl.DT_INT64, pl.DT_UINT64, *F16_F32],
    ("mul_add_dst", "y"): [*X16_UP, *FLOATS],
    ("mul_dst_add", "y"): FLOATS,
}
BATCH = Batch(
    composite,
    {"abs_sub(x, y, mask)": [pl.DT_INT64, *F16_F32]}
    | {f"{op}(x, {other}, mask, old)": dtypes for (op, other), dtypes in ACCUMULATING.items()}
    | {
        "axpy_acc(z, x, s, mask)": ACCUMULATING["axpy", "s"],
        "mul_add_dst_acc(z, x, y, mask)": ACCUMULATING["mul_add_dst", "y"],
        "mul_dst_add_acc(z, x, y, mask)": ACCUMULATING["mul_dst_add", "y"],
    },
)
LOAD = MASK + "x, y = vf.load_align(a), vf.load_align(b)\n"


@BATCH.parametrize
@pytest.mark.parametrize("setting", SETTINGS)
@given(rng=generators)
def test_against_the_model(call, dtype, setting, rng):
    BATCH.check(call, dtype, setting, rng)


@pytest.mark.parametrize("call", BATCH.calls)
def test_other_dtypes_are_refused(call):
    BATCH.check_other_dtypes_are_refused(call)


@pytest.mark.parametrize(
    ("dtype", "x", "y", "acc", "expected"),
    [
        # Each product lies on a tie, which only the tiny addend breaks.
        (F16, 3, 683, 2**-24, 2050),
        (F16, 7, 293, -(2**-24), 2050),
        (pl.DT_BF16, 7, 37, -(2.0**-100), 258),
        (pl.DT_BF16, 9, 29, 2.0**-100, 262),
        (F32, 1 + 2**-12, 1 + 2**-12, 2.0**-100, 1 + 2**-11 + 2**-23),
        # The product alone would overflow.
        (pl.DT_BF16, 2.0**64, 2.0**64, -(2.0**127), 2.0**127),
    ],
)
def test_a_multiply_add_rounds_once(dtype, x, y, acc, expected):
    before = f"r = vf.full({acc}, dtype={dtype!r})"
    assert_lanes(evaluate("mul_add_dst(x, y, mask)", dtype, [x], [y], before=before), [expected])
    lanes = (np.array([value], numpy_dtype(dtype)) for value in (x, y, acc))
    assert_lanes(composite.fused(*lanes), [expected])


def test_a_loop_carries_the_hidden_input():
    before = "r = vf.full(0.0, mask, dtype=pl.DT_FP32)\n"
    before += "for _ in pl.range(3):\n    r = vf.mul_add_dst(x, y, mask)"
    assert_lanes(evaluate("axpy(x, 10, mask)", F32, [1, 2], [3, 4], before=before), [19, 44])


@pytest.mark.parametrize("dtype", F16_F32, ids=str)
@given(rng=generators)
def test_exp_sub(dtype, rng):
    body = LOAD + (
        "vf.store_align(zero, vf.exp_sub(src=x, max_val=y, mask=mask), everything)\n"
        "vf.store_align(one, vf.exp_sub(x, y, mask, pl.DT_FP32, pl.CastLayout.ONE), everything)\n"
        "vf.store_align(a, vf.exp(vf.sub(x, y, mask), mask), everything)"
    )
    a, b, mask = random_lanes(rng, dtype), random_lanes(rng, dtype), random_mask(rng)
    result = program(body, a=dtype, b=dtype, zero=F32, one=F32, m=U8)(a=a, b=b, m=mask)
    assert_within_2_ulp(result.zero, composite.exp_sub(a, b, mask))
    assert_within_2_ulp(result.one, composite.exp_sub(a, b, mask, "ONE"))
    if dtype is F32:
        assert_same_values(result.zero, result.a)


def test_a_b32_mask_reaches_only_the_even_fp16_lanes():
    body = LOAD + "vf.store_align(out, vf.exp_sub(x, y, vf.create_mask(), {}), everything)"
    tiles = {"a": F16, "b": F16, "out": F32, "m": U8}
    assert (program(body.format("pl.CastLayout.ZERO"), **tiles)().out == 1).all()
    with pytest.warns(KernelWarning, match="its mask is b32"):
        assert not program(body.format("pl.CastLayout.ONE"), **tiles)().out.any()


def wide_ops(dtype, setting, **contents):
    body = LOAD + (
        "incoming = vf.ne(vf.load_align(c), 0, everything)\n"
        "incoming = vf.or_(incoming, vf.create_mask(pl.MaskPattern.ALLF), everything)\n"
        "words = vf.mull(x, y, mask)\n"
        "carry, added = vf.addc(x, y, carry_in=incoming, preg=mask)\n"
        "borrow, x = vf.subc(x, y, borrow_in=incoming, preg=mask, mode=pl.MergeMode.ZEROING)\n"
    )
    stored = {"low": "words[0]", "high": "words[1]", "total": "added", "difference": "x"}
    body += "".join(f"vf.store_align({tile}, {x}, everything)\n" for tile, x in stored.items())
    body += show_mask("carry", "carries") + show_mask("borrow", "borrows")
    masks = dict.fromkeys(["m", "c", "carries", "borrows"], U8)
    run = program(body, **dict.fromkeys(["a", "b", *stored], dtype), **masks)
    return run(1, launch=launcher(run, setting), **contents)


@pytest.mark.parametrize("dtype", [I32, U32], ids=str)
@pytest.mark.parametrize("setting", SETTINGS)
@given(rng=generators)
def test_wide_integer_ops(dtype, setting, rng):
    a, b = random_lanes(rng, dtype), random_lanes(rng, dtype)
    carry, mask = random_mask(rng), random_mask(rng)
    r = wide_ops(dtype, setting, a=a, b=b, c=carry, m=mask)
    found = r.low, r.high, r.carries, r.total, r.borrows, r.difference
    sums = *composite.addc(a, b, carry, mask), *composite.subc(a, b, carry, mask)
    for actual, expected in zip(found, (*composite.mull(a, b, mask), *sums), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("no_borrow", [True, False])
def test_wide_integer_examples(no_borrow):
    operands = {"a": np.int32([-2]), "b": np.int32([3]), "c": np.full(256, no_borrow)}
    result = wide_ops(I32, "launch", m=np.ones(256, bool), **operands)
    assert (result.low[0], result.high[0]) == (-6, -1)
    assert result.difference[0] == (-5 if no_borrow else -6)


def test_a_carry_of_another_granularity_warns():
    with pytest.warns(KernelWarning, match="its carry mask is b8"):
        assert_lanes(evaluate("addc(x, y, everything, mask)[1]", U32, [1], [2]), [4])


@pytest.mark.parametrize(
    ("statement", "dtype", "message"),
    [
        ("z = vf.axpy(x, 2, mask)", F32, "vf.axpy reads its target, but 'z' has no value yet"),
        ("mask = vf.mul_dst_add(x, y, mask)", F32, "'mask' must be a data register"),
        ("z = vf.neg(vf.mul_add_dst(x, y, mask), mask)", F32, "must be assigned to a name"),
        ("z = vf.full(0, dtype=pl.DT_FP16); z = vf.axpy(x, 2, mask)", F32, "of one dtype"),
        ("x = vf.mul_add_dst(x, y, mask, mode=pl.MergeMode.MERGING)", F32, "support MERGING"),
        ("z = vf.exp_sub(x, y, mask)", pl.DT_BF16, "does not take bf16"),
        ("z = vf.exp_sub(x, y, mask, dtype=pl.DT_FP16)", F16, "reg<f32> for its result"),
        ("z = vf.exp_sub(x, y, mask, layout=pl.CastLayout.TWO)", F16, "no layout TWO"),
        ("z = vf.exp_sub(x, y, mask, precision=True)", F32, "unknown keyword 'precision'"),
        ("p, q = vf.mull(x, y, mask)", pl.DT_INT16, "does not take i16"),
        ("p, q = vf.addc(x, y, mask, mask)", F32, "does not take f32"),
        ("p, q = vf.subc(x, y, x, mask)", U32, "needs a mask for 'borrow_src'"),
        ("_, _ = vf.mull(x, y, mask)", U32, "different names"),
        ("p, p = vf.addc(x, y, mask, mask)", U32, "different names"),
        ("p, q = vf.mull(x, y, mask, mode=pl.MergeMode.MERGING)", U32, "support MERGING"),
        ("vf.mull(x, y, mask)", U32, "must be assigned"),
    ],
)
def test_refusals(statement, dtype, message):
    with pytest.raises(CompileError, match=message):
        program(LOAD + statement, a=dtype, b=dtype, m=U8)()
