import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from reference.vf import move
from support.data import (
    ANY_DTYPE,
    NUMBERS,
    U8,
    assert_same_bits,
    generators,
    random_lanes,
    random_mask,
)
from support.vector_programs import MASK, program, show_mask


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
    assert_same_bits(result.out, move.full(np.array(n).astype(old.dtype), mask))
    assert_same_bits(result.old, move.full(old.dtype.type(7), mask, old=old))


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
    assert_same_bits(result.a, move.full(a, mask))
    assert_same_bits(result.b, move.full(a, mask, "HIGHEST"))


def test_arithmetic_on_a_full_of_the_highest_byte():
    """Lowered as a plain splat, this sends LLVM into an endless loop on some CPUs."""
    body = """
        x = vf.full(vf.load_align(a), everything, pos=pl.DuplicatePos.HIGHEST)
        vf.store_align(a, vf.add(x, x, everything), everything)
    """
    result = program(body, a=U8)(a=np.arange(256, dtype=np.uint8))
    assert_same_bits(result.a, np.full(256, 254, np.uint8))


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
        ("True, dtype=pl.DT_BOOL", "cannot fill a BOOL register"),
        ("vf.load_align(a)", "needs a mask"),
        ("vf.load_align(a), everything, dtype=pl.DT_INT8", "keeps its register's dtype"),
    ],
)
def test_full_refusals(call, message):
    with pytest.raises(CompileError, match=message):
        program(f"y = vf.full({call})", a=U8)()


@pytest.mark.parametrize("dtype", [*NUMBERS, pl.DT_BOOL], ids=str)
@given(rng=generators)
def test_move(dtype, rng):
    body = MASK + (
        "x = vf.load_align(a)\n"
        "kept = vf.load_align(old)\n"
        "kept = vf.move(x, mask)\n"
        "vf.store_align(old, kept, everything)\n"
        "kept = vf.move(x)\n"
        "vf.store_align(whole, kept, everything)"
    )
    a, old, mask = random_lanes(rng, dtype), random_lanes(rng, dtype), random_mask(rng)
    result = program(body, a=dtype, old=dtype, whole=dtype, m=U8)(a=a, old=old, m=mask)
    assert_same_bits(result.old, move.move(a, mask, old))
    assert_same_bits(result.whole, move.move(a))


@pytest.mark.parametrize(
    "before",
    ["", "y = vf.create_mask()", "y = vf.full(1.0)", "y = vf.full(1)\nif n:\n    y = vf.full(1.0)"],
)
def test_move_copies_every_lane_if_there_is_nothing_to_keep(before):
    body = f"{before}\ny = vf.move(vf.full(7), vf.update_mask(1))\nvf.store_align(a, y, everything)"
    assert (program(body, a=pl.DT_INT32)(n=1).a == 7).all()


def test_a_loop_carries_the_target_of_a_move():
    body = """
        y = vf.full(9)
        for i in pl.range(n):
            y = vf.move(vf.full(i), vf.update_mask(n - i))
        vf.store_align(a, y, everything)
    """
    assert program(body, a=pl.DT_INT32)(n=3).a[:4].tolist() == [2, 1, 0, 9]


@pytest.mark.parametrize("before", ["", "y = vf.create_mask()", "y = vf.full(1.0)", "y = 3"])
@pytest.mark.parametrize(
    ("after", "trips", "expected"),
    [
        ("pass", 1, [5, 5, 5]),
        ("pass", 3, [7, 5, 5]),
        ("y = vf.full(1.0)", 3, [7, 7, 7]),
        ("if i == 0: y = vf.create_mask()", 3, [7, 6, 6]),
    ],
)
def test_a_move_in_a_loop_keeps_only_a_register_of_its_dtype(before, after, trips, expected):
    body = f"""
        {before}
        for i in pl.range(n):
            y = vf.move(vf.full(i + 5, dtype=pl.DT_INT32), vf.update_mask(1))
            vf.store_align(a, y, everything)
            {after}
    """
    assert program(body, a=pl.DT_INT32)(n=trips).a[:3].tolist() == expected


@pytest.mark.parametrize(("n", "inactive"), [(0, 7), (1, 1)])
def test_a_move_keeps_what_only_one_path_assigned(n, inactive):
    body = "if n:\n    y = vf.full(1)\ny = vf.move(vf.full(7), vf.update_mask(1))\n"
    body += "vf.store_align(a, y, everything)"
    assert program(body, a=pl.DT_INT32)(n=n).a[:2].tolist() == [7, inactive]


@given(rng=generators)
def test_move_of_a_mask_is_an_independent_copy(rng):
    body = MASK + (
        "guarded = vf.move(mask, vf.ne(vf.load_align(a), 0, everything))\n"
        "copy = vf.move(mask)\n"
        "mask = vf.create_mask()\n"
    )
    body += show_mask("guarded", "a") + show_mask("copy", "m")
    mask, guard = random_mask(rng), random_mask(rng)
    result = program(body, a=U8, m=U8)(a=guard, m=mask)
    assert_same_bits(result.a, move.move(mask, guard))
    assert_same_bits(result.m, move.move(mask))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("vf.full(1), everything, mode=pl.MergeMode.ZEROING", "does not support ZEROING"),
        ("everything, mode=pl.MergeMode.ZEROING", "does not support ZEROING"),
        ("vf.load_align(a)", "does not take hf8"),
        ("1.0", "needs a data register or a mask"),
    ],
)
def test_move_refusals(call, message):
    with pytest.raises(CompileError, match=message):
        program(f"y = vf.move({call})", a=pl.DT_HF8)()


@given(rng=generators)
def test_move_merg_only_reads_its_first_operand(rng):
    body = MASK + (
        "x, y = vf.load_align(a), vf.load_align(old)\n"
        "vf.store_align(a, vf.move_merg(y, x, mask), everything)\n"
        "vf.store_align(b, vf.move_acc(x, y, mask, mode=pl.MergeMode.MERGING), everything)\n"
        "vf.store_align(old, y, everything)\n"
        "p, q = vf.ne(vf.load_align(c), 0, everything), vf.create_mask(dtype=pl.DT_FP16)\n"
    )
    body += show_mask("vf.move_merg(p, q, mask)", "c")
    a, old = (random_lanes(rng, pl.DT_FP16) for _ in range(2))
    mask, p, q = random_mask(rng), random_mask(rng), np.arange(256) % 2 == 0
    run = program(body, **dict.fromkeys(("a", "b", "old"), pl.DT_FP16), c=U8, m=U8)
    result = run(a=a, old=old, c=p, m=mask)
    assert_same_bits(result.a, move.move_merg(old, a, mask))
    assert_same_bits(result.b, move.move_acc(a, old, mask))
    assert_same_bits(result.old, old)
    assert_same_bits(result.c, move.move_merg(p, q, mask))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("x, x, everything, mode=pl.MergeMode.ZEROING", "does not support ZEROING"),
        ("x, everything, everything", "one of each"),
        ("x, vf.full(1.0), everything", "registers of one dtype"),
        ("vf.load_align(a), vf.load_align(a), everything", "does not take hf8"),
        ("x, x", "missing the required argument 'preg'"),
    ],
)
def test_move_merg_refusals(call, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.full(1)\ny = vf.move_merg({call})", a=pl.DT_HF8)()
