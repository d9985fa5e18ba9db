import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from harness import (
    U8,
    VectorProgram,
    compiled_with,
    generators,
    line_of,
    program,
    random_mask,
    show_mask,
)
from pypto_mlir import KernelWarning
from reference import compare, logic, mask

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
    assert [line_of(record.message) for record in caught] == [line]
