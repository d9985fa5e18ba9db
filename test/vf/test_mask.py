import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelWarning
from reference.vf import compare, logic, mask
from support.cpus import compiled_with
from support.data import FLOATS, INTEGERS, U8, generators, random_lanes, random_mask
from support.releases import other_warned_lines
from support.vector_programs import VectorProgram, program, show_mask

WIDTHS = [U8, pl.DT_BF16, pl.DT_FP32, pl.DT_INT64]
PATTERNS = "ALL ALLF VL1 VL2 VL3 VL4 VL8 VL16 VL32 VL64 VL128 M3 M4 H Q"


@pytest.mark.parametrize("dtype", [*WIDTHS, pl.DT_FP4E2M1], ids=str)
def test_create_mask(dtype):
    names = PATTERNS.split()
    body = "".join(
        show_mask(f"vf.create_mask(pl.MaskPattern.{name}, {dtype!r})", "out", 256 * row)
        for row, name in enumerate(names)
    )
    rows = program(body, tile_bytes=256 * len(names), out=U8)().out.reshape(-1, 256)
    for row, name in zip(rows, names, strict=True):
        np.testing.assert_array_equal(row, mask.create_mask(name, 256 // dtype.size), name)


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
def test_update_mask(dtype):
    run = program(show_mask(f"vf.update_mask(n, dtype={dtype!r})", "out"), out=U8)
    for count in [0, 1, 20, 31, 32, 64, 127, 255, 256, 257, 65536, 0xFFFFFFFF, -1, 2**32 + 3]:
        np.testing.assert_array_equal(run(n=count).out, mask.update_mask(count, 256 // dtype.size))


@pytest.mark.parametrize(
    ("call", "bits"),
    [
        ("vf.create_mask()", range(0, 256, 4)),
        ("vf.create_mask(pl.DT_INT64, pl.MaskPattern.VL2)", [0, 8]),
        ("vf.update_mask(3)", [0, 4, 8]),
        ("vf.update_mask(2.9, pl.DT_FP16)", [0, 2]),
        ("vf.update_mask(-1, pl.DT_INT64)", range(0, 256, 8)),
    ],
)
def test_defaults_and_constants(call, bits):
    assert np.flatnonzero(program(show_mask(call, "out"), out=U8)().out).tolist() == list(bits)


@pytest.mark.parametrize(
    "widths", [(0, 0, 0), (2, 2, 2), (1, 2, 0), (3, 1, 2), (0, 3, 1), (2, 1, 3)]
)
@given(rng=generators)
def test_mask_logic_works_on_raw_bits(widths, rng):
    dtypes = [[U8, pl.DT_UINT16, pl.DT_UINT32, pl.DT_UINT64][width] for width in widths]
    body = "".join(f"m{tile} = vf.ne(vf.load_align({tile}), 0, everything)\n" for tile in "abc")
    calls = [
        "and_(ma, mb, mc)",
        "or_(ma, mb, mc)",
        "xor(ma, mb, mc)",
        "not_(ma, mc)",
        "select(ma, mb, mc)",
    ]
    body += "".join(show_mask(f"vf.{call}", "out", 256 * row) for row, call in enumerate(calls))
    run = program(body, tile_bytes=1280, a=dtypes[0], b=dtypes[1], c=dtypes[2], out=U8)
    a, b, c = (mask.from_lanes(random_mask(rng)[:: dtype.size]) for dtype in dtypes)
    expected = [
        logic.and_(a, b, c),
        logic.or_(a, b, c),
        logic.xor(a, b, c),
        logic.not_(a, c),
        compare.select(a, b, c),
    ]
    np.testing.assert_array_equal(run(a=a, b=b, c=c).out.reshape(5, 256), expected)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_loop_carries_masks_of_different_granularity(optimize):
    body = """
        carried = vf.create_mask(pl.MaskPattern.VL2, pl.DT_INT64)
        for i in pl.range(n):
            if i == 1:
                carried = vf.xor(carried, vf.update_mask(3, pl.DT_INT16), everything)
    """
    run = VectorProgram(body + "    " + show_mask("carried", "out"), {"out": U8})
    launch = compiled_with(run.kernel, optimize=optimize)
    assert np.flatnonzero(run(n=1, launch=launch).out).tolist() == [0, 8]
    assert np.flatnonzero(run(n=3, launch=launch).out).tolist() == [2, 4, 8]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "loop", ["while i < n:", "for _ in pl.range(9):\n    if i >= n: break"], ids=["while", "break"]
)
def test_a_loop_with_an_exit_carries_a_mask(loop, optimize):
    body = f"""i, carried = 0, vf.update_mask(1, pl.DT_INT64)\n{loop}
    i += 1
    carried = vf.xor(carried, vf.update_mask(i, pl.DT_INT16), everything)\n"""
    run = VectorProgram(body + show_mask("carried", "out"), {"out": U8})
    launch = compiled_with(run.kernel, optimize=optimize)
    assert np.flatnonzero(run(n=0, launch=launch).out).tolist() == [0]
    assert np.flatnonzero(run(n=3, launch=launch).out).tolist() == [4]


@pytest.mark.parametrize(
    ("made", "dtype", "lanes", "warning"),
    [
        ("vf.update_mask(5, pl.DT_FP16)", pl.DT_FP32, [0, 1, 2], "count of its mask is in 16-bit"),
        ("vf.update_mask(3, pl.DT_FP32)", U8, [0, 4, 8], "only one lane in 4"),
        ("vf.create_mask()", pl.DT_FP16, range(0, 128, 2), "only one lane in 2"),
    ],
)
def test_a_suspicious_granularity_works_and_warns(made, dtype, lanes, warning):
    line = f"y = vf.add(x, x, {made})"
    body = f"x = vf.full(1, dtype={dtype!r})\n{line}\nvf.store_align(out, y, everything)"
    with pytest.warns(KernelWarning, match=warning) as caught:
        out = VectorProgram(body, {"out": dtype})().out
    assert np.flatnonzero(out).tolist() == list(lanes)
    assert other_warned_lines(caught) == [line]


@pytest.mark.parametrize("dtype", [*INTEGERS[2:6], *FLOATS], ids=str)
@given(rng=generators)
def test_mask_gen_with_reg_tensor(dtype, rng):
    offsets, a = [0, 5, dtype.width - 1], random_lanes(rng, dtype)
    body = "".join(
        show_mask(f"vf.mask_gen_with_reg_tensor(vf.load_align(a), {offset})", "out", 256 * row)
        for row, offset in enumerate(offsets)
    )
    out = program(body, tile_bytes=768, a=dtype, out=U8)(a=a).out.reshape(3, 256)
    np.testing.assert_array_equal(out, [mask.mask_gen_with_reg_tensor(a, k) for k in offsets])


@pytest.mark.parametrize(("option", "lanes"), [("", [0, 2]), ("offset=1", range(8))])
def test_a_generated_mask_governs_lanes_of_its_source(option, lanes):
    made = f"vf.mask_gen_with_reg_tensor(vf.load_align(a), {option})"
    run = program(f"vf.store_align(a, vf.full(1, {made}), everything)", a=pl.DT_UINT32)
    assert np.flatnonzero(run(a=np.uint32([5, 0, 0xFF])).a).tolist() == list(lanes)


@pytest.mark.parametrize(
    ("dtype", "offset", "message"),
    [
        (U8, 0, "does not take ui8"),
        (pl.DT_INT64, 0, "does not take i64"),
        (pl.DT_FP16, 16, "offset from 0 to 15"),
        (pl.DT_FP32, -1, "offset from 0 to 31"),
        (pl.DT_FP32, "n", "needs a constant integer"),
    ],
)
def test_mask_gen_refusals(dtype, offset, message):
    with pytest.raises(CompileError, match=message):
        program(f"m = vf.mask_gen_with_reg_tensor(vf.load_align(a), offset={offset})", a=dtype)()


@pytest.mark.parametrize(
    "made",
    [
        "vf.mask_gen_with_reg_tensor(vf.full(1))",
        "vf.move(vf.create_mask(), everything)",
        "vf.pack(vf.create_mask(dtype=pl.DT_INT64))",
        "vf.unpack(vf.create_mask(dtype=pl.DT_INT16))",
        "vf.interleave(vf.create_mask(), everything)[0]",
        "vf.de_interleave(everything, everything, dtype=pl.DT_FP32)[1]",
    ],
)
def test_each_of_these_is_b32(made):
    line = f"y = vf.full(1, {made}, dtype=pl.DT_INT16)"
    with pytest.warns(KernelWarning, match="its mask is b32") as caught:
        VectorProgram(line, {"out": U8})()
    assert other_warned_lines(caught) == [line]


def test_granularity_is_unknown_past_either_end():
    body = """
        x = vf.full(1, vf.unpack(vf.create_mask(dtype=pl.DT_INT64)), dtype=pl.DT_INT8)
        y = vf.full(1, vf.unpack(vf.pack(everything)), dtype=pl.DT_INT8)
    """
    program(body, out=U8)()
