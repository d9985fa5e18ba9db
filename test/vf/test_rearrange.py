import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from reference.formats import numpy_dtype
from reference.vf import rearrange
from reference.vf.mask import from_lanes
from support.cpus import compiled_with
from support.data import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    U8,
    assert_same_bits,
    generators,
    random_lanes,
    random_mask,
)
from support.lanewise_tables import CPUS, launcher
from support.vector_programs import MASK, program, show_mask

UNSIGNED = INTEGERS[1::2]
PARTS = ["LOWER", "UPPER"]
ORDERS = ["INCREASE_ORDER", "DECREASE_ORDER"]


def show_registers(values):
    return "".join(
        f"vf.store_align(out, {value}, everything, {256 * row})\n"
        for row, value in enumerate(values)
    )


def assert_rows(out, expected):
    for row, lanes in zip(out.reshape(-1, 256), expected, strict=False):
        assert_same_bits(row, lanes)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@given(rng=generators)
def test_register_forms(dtype, rng):
    a, b = random_lanes(rng, dtype), random_lanes(rng, dtype)
    body = (
        "x = vf.load_align(a)\ny = vf.load_align(b)\n"
        "t = vf.interleave(x, y)\n"
        "y, odd = vf.de_interleave(x, y, dtype=pl.DT_INT8)\n"
    )
    values = ["t[0]", "t[1]", "y", "odd"]
    expected = [*rearrange.interleave(a, b), *rearrange.de_interleave(a, b)]
    for part in PARTS:
        if dtype.size > 1:
            values.append(f"vf.pack(x, pl.DT_UINT{dtype.width // 2}, pl.PackPart.{part})")
            expected.append(rearrange.pack(a, part))
        if dtype in INTEGERS[:6]:
            wide = INTEGERS[INTEGERS.index(dtype) + 2]
            values.append(f"vf.unpack(x, pl.PackPart.{part}, {wide!r})")
            expected.append(rearrange.unpack(a, part))
    run = program(body + show_registers(values), tile_bytes=2048, a=dtype, b=dtype, out=U8)
    assert_rows(run(a=a, b=b).out, expected)


@pytest.mark.parametrize("widths", [(0, 0), (1, 1), (2, 2), (3, 3), (2, 1)], ids=str)
@given(rng=generators)
def test_mask_forms_move_raw_bits(widths, rng):
    dtypes = [UNSIGNED[width] for width in widths]
    a, b = (from_lanes(random_mask(rng)[:: dtype.size]) for dtype in dtypes)
    body = "".join(f"m{tile} = vf.ne(vf.load_align({tile}), 0, everything)\n" for tile in "ab")
    values, expected = [], []
    for name in ("interleave", "de_interleave"):
        for dtype in UNSIGNED[:3]:
            body += f"{name}_{dtype} = vf.{name}(ma, mb, dtype={dtype!r})\n"
            values += [f"{name}_{dtype}[0]", f"{name}_{dtype}[1]"]
            expected += getattr(rearrange, name)(a, b, numpy_dtype(dtype))
    for name in ("pack", "unpack"):
        values += [f"vf.{name}(ma)", f"vf.{name}(ma, part=pl.PackPart.UPPER)"]
        expected += [getattr(rearrange, name)(a, part) for part in PARTS]
    body += "".join(show_mask(value, "out", 256 * row) for row, value in enumerate(values))
    run = program(body, tile_bytes=4096, a=dtypes[0], b=dtypes[1], out=U8)
    assert_rows(run(a=a, b=b).out, expected)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("source", UNSIGNED, ids=str)
def test_masks_interleaved_with_an_empty_one(source, cpu):
    """LLVM aborts on a shuffle of booleans that it takes for a zero extension."""
    a = from_lanes(random_mask(np.random.default_rng(0))[:: source.size])
    body = "m = vf.ne(vf.load_align(a), 0, everything)\n"
    body += "none = vf.create_mask(pl.MaskPattern.ALLF, pl.DT_UINT8)\n"
    expected = []
    for dtype in UNSIGNED[:3]:
        wanted = a
        for times in range(3):
            body += f"low, high = vf.interleave({'low' if times else 'm'}, none, dtype={dtype!r})\n"
            wanted, high = rearrange.interleave(wanted, np.zeros_like(a), numpy_dtype(dtype))
            body += show_mask("high", "out", 256 * len(expected))
            expected.append(high)
    run = program(body, tile_bytes=4096, a=source, out=U8)
    assert_rows(run(a=a, launch=launcher(run, cpu)).out, expected)


def test_a_loop_carries_a_mask_that_grows_finer():
    body = "m = vf.create_mask(pl.MaskPattern.VL2, pl.DT_INT64)\nfor i in pl.range(n):\n"
    run = program(body + "    m = vf.pack(m)\n" + show_mask("m", "out"), out=U8)
    found = [np.flatnonzero(run(n=n).out).tolist() for n in range(5)]
    assert found == [[0, 8], [0, 4], [0, 2], [0, 1], [0]]


def test_respaced_masks_work_silently():
    body = """
        lo, hi = vf.update_mask(3), vf.update_mask(2)
        m16 = vf.create_mask(dtype=pl.DT_UINT8)
        m16, rest = vf.de_interleave(lo, hi, dtype=pl.DT_UINT16)
        vf.store_align(joined, vf.full(1, m16, dtype=pl.DT_UINT16), everything)
        lo, hi = vf.interleave(m16, m16, dtype=pl.DT_UINT16)
        vf.store_align(split, vf.full(1, hi), everything)
        vf.store_align(packed, vf.full(1, vf.pack(lo), dtype=pl.DT_UINT16), everything)
        vf.store_align(restored, vf.full(1, vf.unpack(vf.pack(lo))), everything)
    """
    halves, words = pl.DT_UINT16, pl.DT_INT32
    result = program(body, joined=halves, split=words, packed=halves, restored=words)()
    found = [np.flatnonzero(tile).tolist() for tile in vars(result).values()]
    assert found == [[0, 1, 2, 64, 65], [0, 1], [0, 1, 2], [0, 1, 2]]


@pytest.mark.parametrize(
    ("made", "bits"),
    [
        ("m16", [0, 2, 4, 6]),
        ("vf.unpack(m16)", [0, 4, 8, 12]),
        ("vf.or_(m16, vf.update_mask(0), everything)", [0, 2, 4, 6]),
    ],
    ids=["granularity", "not_nominal", "nominal_if_unknown"],
)
def test_the_default_width_of_a_mask_interleave(made, bits):
    body = f"m16 = vf.update_mask(2, pl.DT_FP16)\nm = {made}\nm, _ = vf.interleave(m, m)\n"
    assert np.flatnonzero(program(body + show_mask("m", "out"), out=U8)().out).tolist() == bits


@given(rng=generators)
def test_unsqueeze(rng):
    values = [f"vf.unsqueeze(mask, dtype={dtype!r})" for dtype in INTEGERS[:6]]
    mask = random_mask(rng)
    out = program(MASK + show_registers(values), tile_bytes=2048, m=U8, out=U8)(m=mask).out
    assert_rows(out, [rearrange.unsqueeze(mask, numpy_dtype(dtype)) for dtype in INTEGERS[:6]])


@pytest.mark.parametrize(
    ("made", "dtype"),
    [
        ("vf.create_mask(dtype=pl.DT_INT16)", pl.DT_INT16),
        ("vf.create_mask(dtype=pl.DT_BF16)", pl.DT_UINT16),
        ("vf.create_mask(dtype=pl.DT_FP4E2M1)", U8),
        ("vf.eq(x, x, everything, cmp_dtype=pl.DT_INT8)", pl.DT_INT8),
        ("vf.mask_gen_with_reg_tensor(x)", pl.DT_INT32),
        ("vf.move(vf.eq(x, x, everything), everything)", pl.DT_INT32),
        ("vf.pack(vf.eq(x, x, everything))", pl.DT_INT32),
        ("vf.pack(vf.eq(x, x, everything), dtype=pl.DT_INT16)", pl.DT_INT16),
        ("vf.interleave(everything, everything, dtype=pl.DT_INT16)[1]", pl.DT_INT16),
        ("vf.eq(x, x, everything)\nif n:\n    m = vf.create_mask(dtype=pl.DT_INT8)", pl.DT_UINT32),
    ],
)
def test_unsqueeze_defaults_to_the_nominal_dtype(made, dtype):
    body = f"x = vf.full(1)\nm = {made}\ny = vf.add(vf.unsqueeze(m), vf.load_align(a), everything)"
    program(body, a=dtype)()


@pytest.mark.parametrize("dtype", [*INTEGERS, pl.DT_FP16, pl.DT_FP32], ids=str)
@given(rng=generators)
def test_arange(dtype, rng):
    starts = ["n", "f"] if dtype in FLOATS else ["n"]
    values = [f"vf.arange({s}, pl.IndexOrder.{o}, {dtype!r})" for s in starts for o in ORDERS]
    run = program(show_registers(values), tile_bytes=1024, out=U8)
    drawn = int(rng.integers(-(2**63), 2**63)) >> int(rng.integers(64))
    real = float(np.float32(rng.standard_normal() * 10.0 ** rng.integers(-9, 6)))
    # The fixed ones come out differently if they are rounded twice.
    for n, f in [(drawn, real), (2**24 + 1, 2**-5 + 2**-28), (2**63 - 1, 3 * 2**-5 - 2**-27)]:
        given_starts = [n, f][: len(starts)]
        expected = [
            rearrange.arange(s, numpy_dtype(dtype), o) for s in given_starts for o in ORDERS
        ]
        assert_rows(run(n=n, f=f).out, expected)


def test_arange_without_fp16_instructions():
    values = [f"vf.arange({s}, pl.DT_FP16, pl.IndexOrder.{o})" for s in "nf" for o in ORDERS]
    run, starts = program(show_registers(values), tile_bytes=1024, out=U8), (2001, 2**-5 + 2**-28)
    out = run(*starts, launch=compiled_with(run.kernel, cpu="x86-64")).out
    assert_rows(out, [rearrange.arange(s, np.float16, o) for s in starts for o in ORDERS])


@pytest.mark.parametrize(
    ("call", "first", "expected"),
    [
        ("interleave(x, vf.full(9, dtype=pl.DT_UINT16))[0]", 0, np.uint16([0x1234, 9, 0xFF, 9])),
        ("de_interleave(x, x)[1]", 64, np.uint16([0xFF, 1])),
        ("pack(x, dtype=pl.DT_UINT8)", 0, np.uint8([0x34, 0xFF])),
        ("pack(x, dtype=pl.DT_UINT8, part=pl.PackPart.UPPER)", 127, np.uint8([0, 0x34, 0xFF])),
        ("unsqueeze(vf.ne(x, 0xFF, everything))", 0, np.uint16([0, 1, 1, 2])),
        ("unsqueeze(everything)", 0, np.arange(256, dtype=np.uint8)),
        ("arange(10, pl.DT_UINT32, pl.IndexOrder.DECREASE_ORDER)", 0, np.uint32(range(73, 9, -1))),
        ("arange(-1, dtype=pl.DT_UINT8)", 0, np.uint8([255, 0, 1])),
        ("arange(float('-inf'), dtype=pl.DT_FP16)", 0, np.float16([-np.inf] * 128)),
    ],
)
def test_worked_examples(call, first, expected):
    run = program("x = vf.load_align(a)\n" + show_registers([f"vf.{call}"]), a=UNSIGNED[1], out=U8)
    out = run(a=np.uint16([0x1234, 0xFF, 1, 1])).out.view(expected.dtype)
    assert_same_bits(out[first:][: expected.size], expected)


@pytest.mark.parametrize(
    ("line", "dtype", "message"),
    [
        ("p, p = vf.interleave(x, x)", U8, "different names"),
        ("_, _ = vf.de_interleave(everything, everything)", U8, "different names"),
        ("t = vf.interleave(x, everything)", U8, "one of each"),
        ("t = vf.interleave(x, vf.full(1))", U8, "registers of one dtype"),
        ("t = vf.de_interleave(x, x)", pl.DT_HF8, "does not take hf8"),
        ("t = vf.interleave(everything, everything, pl.DT_INT64)", U8, "32 bits, not 64"),
        ("t = vf.interleave(vf.eq(x, x, everything), everything)", pl.DT_INT64, "not 64"),
        ("y = vf.pack(x)", pl.DT_INT16, "needs the result's dtype"),
        ("y = vf.pack(x, dtype=pl.DT_INT8)", pl.DT_INT16, "use dtype=pl.DT_UINT8"),
        ("y = vf.pack(x, dtype=pl.DT_UINT8)", U8, "does not take ui8"),
        ("y = vf.pack(x, x, everything)", pl.DT_INT16, "needs a member of pl.PackPart"),
        ("y = vf.unpack(x, dtype=pl.DT_UINT32)", pl.DT_INT16, "use dtype=pl.DT_INT32"),
        ("y = vf.unpack(x, dtype=pl.DT_FP32)", pl.DT_FP16, "does not take f16"),
        ("y = vf.unsqueeze(x)", U8, "needs a mask"),
        ("y = vf.unsqueeze(everything, dtype=pl.DT_FP32)", U8, "does not take f32"),
        ("y = vf.unsqueeze(vf.eq(x, x, everything))", pl.DT_INT64, "does not take i64"),
        ("y = vf.arange(0)", U8, "required argument 'dtype'"),
        ("y = vf.arange(0, pl.DT_BF16)", U8, "does not take bf16"),
        ("y = vf.arange(0.5, pl.DT_INT32)", U8, "needs a start of i32"),
        ("y = vf.arange(0, pl.DT_INT32, order=None)", U8, "unknown keyword 'order'"),
    ],
)
def test_refusals(line, dtype, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.load_align(a)\n{line}", a=dtype)()
