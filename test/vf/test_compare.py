import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from reference.vf import compare
from support.data import NUMBERS, U8, assert_same_bits, generators, random_lanes, random_mask
from support.vector_programs import MASK, program, show_mask

RELATIONS = ["eq", "ne", "lt", "le", "gt", "ge"]
COMPARES = {f"vf.{op}(x, {rhs}, mask)": (op, rhs) for op in RELATIONS for rhs in ("y", "n")}


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@given(rng=generators)
def test_compares_with_registers_and_scalars(dtype, rng):
    body = MASK + "x, y = vf.load_align(a), vf.load_align(b)\n"
    cases = COMPARES.values()
    for row, call in enumerate(COMPARES):
        body += show_mask(call, "out", 256 * row)
    run = program(body, tile_bytes=256 * len(cases), a=dtype, b=dtype, m=U8, out=U8)
    a, b, mask = random_lanes(rng, dtype), random_lanes(rng, dtype), random_mask(rng)
    n = int(rng.integers(-2, 9))
    operands = {"y": b, "n": np.full(a.size, n).astype(a.dtype)}
    for row, (op, rhs) in zip(run(a=a, b=b, m=mask, n=n).out.reshape(-1, 256), cases, strict=True):
        np.testing.assert_array_equal(row, getattr(compare, op)(a, operands[rhs], mask), op)


def test_cmp_dtype_reinterprets_both_registers():
    call = "vf.eq(a=vf.load_align(a), b=vf.load_align(b), mask=everything, cmp_dtype=pl.DT_UINT8)"
    run = program(show_mask(call, "out"), a=U8, b=pl.DT_UINT32, out=U8)
    out = run(a=np.array([1, 2, 3, 4], np.uint8), b=np.array([0x04000201], np.uint32)).out
    assert out[:5].tolist() == [1, 1, 0, 1, 1]


@pytest.mark.parametrize("dtype", [*NUMBERS, pl.DT_BOOL], ids=str)
@given(rng=generators)
def test_select(dtype, rng):
    body = (
        MASK + "vf.store_align(a, vf.select(vf.load_align(a), vf.load_align(b), mask), everything)"
    )
    a, b, mask = random_lanes(rng, dtype), random_lanes(rng, dtype), random_mask(rng)
    run = program(body, a=dtype, b=dtype, m=U8)
    assert_same_bits(run(a=a, b=b, m=mask).a, compare.select(a, b, mask))


def test_select_takes_the_dtype_of_its_first_source():
    body = """
        first = vf.create_mask(pl.MaskPattern.VL1, pl.DT_UINT16)
        one, two = vf.full(1, dtype=pl.DT_UINT16), vf.full(2.0, dtype=pl.DT_BF16)
        x = vf.select(src_true=one, src_false=two, preg=first, mode=pl.MergeMode.MERGING)
        vf.store_align(out, vf.add(x, one, everything), everything)
    """
    assert program(body, out=pl.DT_UINT16)().out[:2].tolist() == [2, 0x4001]


@pytest.mark.parametrize(
    ("call", "dtype", "message"),
    [
        ("lt(x, x, everything)", pl.DT_FP8E5M2, "does not take f8E5M2"),
        ("lt(x, -1, everything)", pl.DT_UINT32, "-1 is out of range"),
        ("lt(x, 0.5, everything)", pl.DT_INT32, "not a whole number"),
        ("lt(x, vf.full(0.0), everything)", pl.DT_INT32, "one dtype"),
        ("select(x, x, everything)", pl.DT_HF8, "does not take hf8"),
        ("select(x, vf.full(0.0), everything)", pl.DT_INT16, "one dtype"),
        ("select(x, 0, everything)", pl.DT_INT16, "for 'src1', but got 0"),
        ("compare(x, x, everything)", U8, "unknown operation 'vf.compare'"),
    ],
)
def test_refusals(call, dtype, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.load_align(a)\ny = vf.{call}", a=dtype)()
