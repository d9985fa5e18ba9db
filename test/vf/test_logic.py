import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from reference.vf import logic
from support.data import (
    FLOAT8,
    INTEGERS,
    U8,
    assert_same_bits,
    generators,
    random_lanes,
    random_mask,
)
from support.vector_programs import MASK, program

NOT_DTYPES = [*INTEGERS, pl.DT_FP16, pl.DT_FP32]


@pytest.mark.parametrize("dtype", [*NOT_DTYPES, pl.DT_BF16, *FLOAT8], ids=str)
@pytest.mark.parametrize("op", ["and_", "or_", "xor"])
@given(rng=generators)
def test_binary_logic(op, dtype, rng):
    call = f"vf.{op}(vf.load_align(a), vf.load_align(b), mask)"
    run = program(
        f"{MASK}vf.store_align(out, {call}, everything)", a=dtype, b=dtype, m=U8, out=dtype
    )
    a, b, mask = random_lanes(rng, dtype), random_lanes(rng, dtype), random_mask(rng)
    assert_same_bits(run(a=a, b=b, m=mask).out, getattr(logic, op)(a, b, mask))


@pytest.mark.parametrize("dtype", NOT_DTYPES, ids=str)
@given(rng=generators)
def test_not(dtype, rng):
    body = MASK + "vf.store_align(out, vf.not_(vf.load_align(a), mask), everything)"
    a, mask = random_lanes(rng, dtype), random_mask(rng)
    assert_same_bits(program(body, a=dtype, m=U8, out=dtype)(a=a, m=mask).out, logic.not_(a, mask))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("op", ["shift_left", "shift_right"])
@given(rng=generators)
def test_shifts(op, dtype, rng):
    """By a register, by a run-time scalar, and by constants around the width."""
    width, signed = dtype.bits(), pl.DataType[f"INT{dtype.bits()}"]
    constants = [0, 1, width - 1, width, width + 1, 256]
    body = MASK + "x = vf.load_align(a)\n"
    for row, count in enumerate(["vf.load_align(counts)", "n", *constants]):
        body += (
            f"vf.store_align(out, vf.{op}(x, {count}, mask), everything, {row * 2048 // width})\n"
        )
    run = program(body, tile_bytes=2048, a=dtype, counts=signed, m=U8, out=dtype)
    a, counts, mask = random_lanes(rng, dtype), random_lanes(rng, signed), random_mask(rng)
    n = int(rng.choice([-1, 0, 3, width - 1, width, 256, 2**32, 2**32 + 1, -(2**63)]))
    rows = run(a=a, counts=counts, m=mask, n=n).out.reshape(8, -1)
    for row, count in zip(rows, [counts, n, *constants], strict=True):
        assert_same_bits(row, getattr(logic, op)(a, count, mask))


@pytest.mark.parametrize(
    ("call", "dtype", "expected"),
    [
        ("shift_left(x, 1, everything)", pl.DT_UINT16, 0x5554),
        ("shift_left(x, 3, everything)", pl.DT_INT16, 0x5550),
        ("shift_right(x, 1, everything)", pl.DT_UINT16, 0x5555),
        ("shift_right(x, 1, everything)", pl.DT_INT16, 0xD555),
        ("shift_right(x, 3, everything)", pl.DT_INT16, 0xF555),
        ("shift_right(x, 1, everything, dtype=pl.DT_INT16)", pl.DT_UINT16, 0xD555),
        ("shift_right(x, vf.full(4, dtype=pl.DT_UINT16), everything)", pl.DT_UINT16, 0x0AAA),
        (
            "xor(x, vf.full(-1, dtype=pl.DT_INT16), everything, dtype=pl.DT_UINT16)",
            pl.DT_FP16,
            0x5555,
        ),
        ("and_(src0=x, src1=x, mask=everything, mode=None)", pl.DT_BF16, 0xAAAA),
        ("or_(x, x, everything, pl.MergeMode.ZEROING)", pl.DT_UINT16, 0xAAAA),
    ],
)
def test_worked_examples_and_call_forms(call, dtype, expected):
    run = program(f"x = vf.load_align(a)\nvf.store_align(a, vf.{call}, everything)", a=dtype)
    assert set(run(a=np.full(128, 0xAAAA, np.uint16)).a.view(np.uint16)) == {expected}


def test_a_nan_payload_survives():
    payloads = np.resize(np.array([0x7F800001, 0xFFA00123], np.uint32), 64)
    body = (
        "x = vf.load_align(a)\nvf.store_align(b, vf.or_(x, vf.full(0.0), everything), everything)"
    )
    assert_same_bits(program(body, a=pl.DT_FP32, b=pl.DT_FP32)(a=payloads).b, payloads)


@pytest.mark.parametrize(
    ("combine", "keeps"),
    [
        ("vf.and_(not_negative, full, preg)", lambda x: x >= 0),
        ("vf.or_(not_negative, vf.lt(x, 0.0, preg), preg)", lambda x: x == x),
        ("vf.xor(not_negative, full, preg)", lambda x: x < 0),
        ("vf.not_(not_negative, preg)", lambda x: x < 0),
    ],
)
def test_a_combined_mask_drives_abs(combine, keeps):
    body = f"""
        preg = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
        full = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
        x = vf.load_align(a, 0)
        not_negative = vf.ge(x, 0.0, preg)
        vf.store_align(a, vf.abs(x, {combine}), preg)
    """
    x = np.random.default_rng(1).normal(size=64).astype(np.float32)
    assert_same_bits(program(body, a=pl.DT_FP32)(a=x).a, np.where(keeps(x), np.abs(x), 0))


@pytest.mark.parametrize(
    ("call", "dtype", "message"),
    [
        ("not_(x, everything)", pl.DT_BF16, "does not take bf16"),
        ("not_(x, everything)", pl.DT_FP8E5M2, "does not take f8E5M2"),
        ("shift_left(x, 1, everything)", pl.DT_FP32, "does not take f32"),
        ("shift_left(x, -1, everything)", pl.DT_INT32, "negative shift count -1"),
        ("shift_left(x, 1.0, everything)", pl.DT_INT32, "must be an integer scalar"),
        (
            "shift_right(x, vf.full(1, dtype=pl.DT_INT16), everything)",
            pl.DT_INT32,
            "signed register",
        ),
        (
            "shift_right(x, vf.full(1, dtype=pl.DT_UINT32), everything)",
            pl.DT_INT32,
            "signed register",
        ),
        ("shift_left(everything, 1, everything)", U8, "needs a data register for 'src'"),
        ("and_(x, x, everything, mode=pl.MergeMode.MERGING)", U8, "does not support MERGING"),
        ("not_(everything, everything, mode=pl.MergeMode.MERGING)", U8, "does not support MERGING"),
        ("and_(x, everything, everything)", U8, "one of each"),
        ("and_(x, x, x)", U8, "needs a mask for 'preg'"),
        ("and_(x, 1, everything)", U8, "for 'src1', but got 1"),
        ("xor(x, vf.full(1, dtype=pl.DT_INT8), everything)", U8, "one dtype, but got ui8 and i8"),
    ],
)
def test_refusals(call, dtype, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.load_align(a)\ny = vf.{call}", a=dtype)()
