import numpy as np
import pytest
from hypothesis import given

from harness import (
    ANY_DTYPE,
    MASK,
    NUMBERS,
    U8,
    assert_same_bits,
    generators,
    program,
    random_lanes,
    random_mask,
)
from pypto_mlir import CompileError
from reference.mask import zeroing


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@given(rng=generators)
def test_full_of_a_scalar(dtype, rng):
    body = MASK + (
        f"vf.store_align(out, vf.full(n, mask, dtype={dtype!r}), everything)\n"
        "kept = vf.load_align(old)\n"
        f"kept = vf.full(7, mask, dtype={dtype!r}, mode=pl.MergeMode.MERGING)\n"
        "vf.store_align(old, kept, everything)"
    )
    old, mask, n = random_lanes(rng, dtype), random_mask(rng), int(rng.integers(-60000, 60000))
    result = program(body, out=dtype, old=dtype, m=U8)(old=old, m=mask, n=n)
    assert_same_bits(result.out, zeroing(np.full(old.size, n).astype(old.dtype), mask))
    assert_same_bits(result.old, zeroing(np.full(old.size, 7, old.dtype), mask, old))


@pytest.mark.parametrize("dtype", ANY_DTYPE, ids=str)
@given(rng=generators)
def test_full_of_a_register(dtype, rng):
    body = MASK + (
        "x = vf.load_align(a)\n"
        "vf.store_align(a, vf.full(x, mask), everything)\n"
        "vf.store_align(b, vf.full(x, mask, pos=pl.DuplicatePos.HIGHEST), everything)"
    )
    a, mask = random_lanes(rng, dtype), random_mask(rng)
    result = program(body, a=dtype, b=dtype, m=U8)(a=a, m=mask)
    assert_same_bits(result.a, zeroing(a[:1].repeat(a.size), mask))
    assert_same_bits(result.b, zeroing(a[-1:].repeat(a.size), mask))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("1.5", np.float32(1.5)),
        ("-3", np.int32(-3)),
        ("-0.0", np.float32(-0.0)),
        ("float('-inf')", np.float32(-np.inf)),
        ("pl.const(9, pl.DT_UINT8)", np.uint8(9)),
        ("1e9, dtype=pl.DT_FP16", np.float16(np.inf)),
        ("2049.0, dtype=pl.DT_FP16", np.float16(2048)),
        ("f, dtype=pl.DT_INT16", np.int16(-2)),
        ("2**64 - 1, dtype=pl.DT_UINT64", np.uint64(2**64 - 1)),
    ],
)
def test_scalars_convert_by_value(call, expected):
    out = program(f"vf.store_align(out, vf.full({call}), everything)", out=U8)(f=-2.9).out
    assert out.tobytes() == expected.tobytes() * (256 // expected.itemsize)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("256, dtype=pl.DT_UINT8", "out of range"),
        ("0, dtype=pl.DT_FP8E5M2", "storage type"),
        ("vf.load_align(a)", "needs a mask"),
        ("vf.load_align(a), everything, dtype=pl.DT_INT8", "keeps its register's dtype"),
    ],
)
def test_full_refusals(call, message):
    with pytest.raises(CompileError, match=message):
        program(f"y = vf.full({call})", a=U8)()
