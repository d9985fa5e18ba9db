import platform

import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from harness import (
    MASK,
    NUMBERS,
    U8,
    assert_same_bits,
    assert_same_values,
    compiled_with,
    generators,
    program,
    random_lanes,
    random_mask,
)
from pypto_mlir import CompileError
from reference import arithmetic
from reference.formats import numpy_dtype

SIGNED = [pl.DT_INT8, pl.DT_INT16, pl.DT_INT32, pl.DT_INT64, pl.DT_FP16, pl.DT_FP32]


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@given(rng=generators)
def test_add(dtype, rng):
    body = MASK + (
        "x, y, kept = vf.load_align(a), vf.load_align(b), vf.load_align(old)\n"
        "vf.store_align(a, vf.add(x, y, mask), everything)\n"
        "kept = vf.add(x, y, mask, mode=pl.MergeMode.MERGING)\n"
        "vf.store_align(old, kept, everything)"
    )
    (a, b, old), mask = (random_lanes(rng, dtype) for _ in range(3)), random_mask(rng)
    result = program(body, a=dtype, b=dtype, old=dtype, m=U8)(a=a, b=b, old=old, m=mask)
    assert_same_values(result.a, arithmetic.add(a, b, mask))
    assert_same_values(result.old, arithmetic.add(a, b, mask, old))


@pytest.mark.parametrize("dtype", SIGNED, ids=str)
@given(rng=generators)
def test_abs(dtype, rng):
    body = MASK + "vf.store_align(a, vf.abs(vf.load_align(a), mask), everything)"
    a, mask = random_lanes(rng, dtype), random_mask(rng)
    assert_same_bits(program(body, a=dtype, m=U8)(a=a, m=mask).a, arithmetic.abs(a, mask))


@pytest.mark.parametrize("cpu", ["host", "x86-64"])
@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_BF16], ids=str)
def test_every_16_bit_float_as_an_addend(dtype, cpu):
    if cpu != "host" and platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 host")
    body = """
        for i in pl.range(0, 32768, 128):
            x = vf.add(vf.load_align(a, i), vf.load_align(b, i), everything)
            vf.store_align(a, x, everything, i)
    """
    run, rng = program(body, tile_bytes=65536, a=dtype, b=dtype), np.random.default_rng(0)
    launch = compiled_with(run.kernel, cpu=cpu)
    for codes in np.arange(65536, dtype=np.uint16).reshape(2, -1):
        nearby = codes + rng.integers(-3000, 3000, codes.size).astype(np.uint16)
        for other in (codes & 0x8000, codes, nearby, nearby ^ 0x8000, rng.permutation(codes)):
            a, b = codes.view(numpy_dtype(dtype)), other.view(numpy_dtype(dtype))
            assert_same_values(run(a=a, b=b, launch=launch).a, arithmetic.sum_of(a, b))


@pytest.mark.parametrize(
    ("statement", "dtype", "message"),
    [
        ("y = vf.abs(x, everything)", pl.DT_UINT16, "does not take ui16"),
        ("y = vf.abs(x, everything)", pl.DT_BF16, "does not take bf16"),
        ("y = vf.add(x, x, everything)", pl.DT_FP8E4M3FN, "does not take f8E4M3FN"),
        ("y = vf.add(x, 1.0, everything)", pl.DT_FP32, "needs a data register for 'src1'"),
        ("x = vf.abs(x, everything, mode=pl.MergeMode.MERGING)", pl.DT_FP32, "support MERGING"),
        ("y = vf.add(x, x, everything, mode=pl.MergeMode.MERGING)", U8, "'y' has no value yet"),
        ("y = vf.add(x, x, everything, mode=pl.BinType.BIN0)", U8, "member of pl.MergeMode"),
        ("vf.add(x, x, everything)", U8, "must be assigned"),
    ],
)
def test_refusals(statement, dtype, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.load_align(a)\n{statement}", a=dtype)()
