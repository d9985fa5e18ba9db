"""Scalars and lanes whose values depend on the release. Each case is worked out by hand."""

import math
import warnings
from functools import partial

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import KernelWarning, Pipeline
from support.kernels import kernel, line_of, switch
from support.releases import (
    NEWEST,
    OLDER,
    expect_verdicts,
    pinned,
    portability_warnings,
    under_every_pin,
    verdict,
)

ELEMENT, MERGE, DIVISION = "an integer element", "two integer dtypes", "a run-time integer `//`"
SCALARS = {
    # The statements, what they leave in `r` under 2026.08 and 2026.12, and the row that warns.
    "r = u8[0] + u8[1]": (300, 300, None),
    "r = u8[1] - u8[0]": (-100, -100, None),
    "r = -u8[0] + ~u8[1]": (-301, -301, None),
    "r = pl.getval(u8, 0) * pl.const(2, U8)": (400, 400, None),
    "r = u8[0] > pl.const(-1, pl.DT_INT8)": (1, 1, None),
    "r = i32[0] * i32[0]": (0, 2**32, ELEMENT),
    "r = i32[0] * i32[0] + i32[0] * i32[0]": (0, 2**33, ELEMENT),
    "r = (i32[0] + 0) * i32[0]": (2**32, 2**32, None),
    "r = i32[0] * i32[1]": (-7 * 2**16, -7 * 2**16, None),
    "r = i32[0] << i32[2] * i32[2] * i32[2] * i32[2]": (0, 2**32, ELEMENT),
    "r = i32[0] * 65536": (2**32, 2**32, None),
    "r = u32[1] - u32[0]": (2, 2 - 2**32, ELEMENT),
    "r = -u32[1]": (2**32 - 1, -1, ELEMENT),
    "r = u32[1] > i32[1]": (0, 1, ELEMENT),
    "r = max(u32[1], i32[1])": (2**32 - 7, 1, ELEMENT),
    "r = u8[0] in (pl.const(-56, pl.DT_INT8), 1)": (0, 0, None),
    "r = u32[0] in (i32[2], pl.const(-1, I32))": (1, 0, ELEMENT),
    "r = u32[0] > i32[2]": (1, 1, None),
    "v: I32 = i32[0]\nr = v * v": (0, 0, None),
    "v = i32[0]\nfor _ in pl.range(1):\n    v *= v\nr = v": (0, 2**32, ELEMENT),
    "v = 0\nfor _ in pl.range(2):\n    v += u32[0]\nr = v": (2**33 - 2, 2**33 - 2, None),
    "r = i16 if case < 0 else u16": (60000 - 2**16, 60000, MERGE),
    "r = i16 if case > 0 else u16": (-5, -5, None),
    "r = i32[1] if case < 0 else u32[0]": (-1, 2**32 - 1, MERGE),
    "r = (i32[1] if case > 0 else pl.const(1, pl.DT_UINT64)) < 0": (0, 1, MERGE),
    "r = (i32[2] if case > 0 else pl.const(1, pl.DT_UINT64)) * 3": (6, 6, None),
    "v = u16\nif case > 0:\n    v = i16\nr = v": (-5, -5, None),
    "v = u16\nfor _ in pl.range(1):\n    v = i16\nr = v\nr += v": (2**16 - 10, -10, MERGE),
    "v = u16\nfor _ in pl.range(1):\n    v = u8[0]\nr = v": (200, 200, None),
    "r = minus_seven // 2": (-3, -4, DIVISION),
    "r = minus_seven % 2": (-1, 1, DIVISION),
    "r = 7 % (minus_seven + 3)": (3, -1, DIVISION),
    "r = i16 // pl.const(2, pl.DT_INT16)": (-2, -3, DIVISION),
    "r = i32[1] // i32[2]": (-3, -4, DIVISION),
    "r = (pl.get_block_num() * 2**62 * 3 + 1) % 2": (-1, 1, DIVISION),
    "r = minus_seven // 7 + minus_seven % -2 + minus_seven // -2": (1, 1, None),
    "r = -7 // 2 + pl.const(-7, I32) % 2": (-3, -3, None),
    "r = minus_seven in pl.range(0, 8, 2)": (0, 0, None),
    "r = u16 in pl.range(i16, 2**16, 5)": (1, 1, None),
}
ALL_SCALARS = kernel(
    "out: T[[1], I64], case: pl.DT_INT64, u8: T[[2], U8], i32: T[[3], I32], "
    "u32: T[[2], U32], i16: pl.DT_INT16, u16: pl.DT_UINT16, minus_seven: pl.DT_INT64",
    switch(f"{case}\nout[0] = r" for case in SCALARS),
)


def run_scalars(case, launch=None):
    out = np.zeros(1, np.int64)
    u8, u32 = np.array([200, 100], np.uint8), np.array([2**32 - 1, 1], np.uint32)
    i32 = np.array([2**16, -7, 2], np.int32)
    launch = launch or ALL_SCALARS[1]
    launch(out, list(SCALARS).index(case), u8, i32, u32, -5, 60000, -7)
    return out[0]


@under_every_pin
@pytest.mark.parametrize("check", [False, True])
def test_integers(release, check):
    for case, (older, newest, row) in SCALARS.items():
        with pinned(release, check), portability_warnings() as found:
            assert run_scalars(case) == (older if release == OLDER else newest), case
        assert len(found) == bool(row and check and not release), case
        for warning in found:
            assert row in warning.message
            assert line_of(warning) in [line.strip() for line in case.splitlines()]


def test_the_check_runs_alone_on_stored_ir():
    with pinned(None):
        text = pypto_mlir.to_text(pypto_mlir.translate(ALL_SCALARS))
    compiled = pypto_mlir.compile(
        pypto_mlir.parse(text), pipeline=Pipeline.host(checks=["portability"])
    )
    report = pypto_mlir.Report()
    run_scalars("r = minus_seven // 2", partial(compiled, report=report))
    (warning,) = report.warnings
    (finding,) = warning.findings
    assert (finding.kind, finding.severity) == ("portability", "warning")
    assert finding.message.startswith("this gives -4 as in Python, but -3 as in C")
    assert "non-negative" in finding.fix


def test_a_division_of_counts_is_not_marked():
    counts = kernel(
        "x: T[[N], U8]",
        """
        for i in pl.range(pl.get_block_idx(), (x.shape[0] + 63) // 64, pl.get_block_num()):
            x[i % 2] = x[i // 2] // 3
        """,
    )
    with pinned(None):
        assert "ambiguous" not in pypto_mlir.to_text(pypto_mlir.translate(counts))


def on_a_register(dtype, expression):
    """A kernel that replaces a register `x` by an expression of it and a mask `m` of `n` lanes."""
    return kernel(
        "data: T[[1, 256 // D.size], D], n: pl.DT_INT64",
        """
        type_ = pl.TileType(shape=[1, data.shape[1]], dtype=D, target_memory=Space.Vec)
        row = pl.make_tile_group(type=type_, addrs=0, mutex_ids=[0])[0]
        pl.load(row, data, [0, 0])
        body(row, n)
        pl.store(data, row, [0, 0])
        """,
        f"""
        @pl.vector_function
        def body(row, n):
            x = vf.load_align(row)
            m = vf.update_mask(n, dtype=D)
            y = {expression}
            bits = vf.bit_cast(y, dtype=D)
            everything = vf.create_mask(dtype=D)
            vf.store_align(row, bits, everything)
        """,
        D=dtype,
    )


def run_lanes(main, release, values, dtype, n):
    """The register afterwards, and the lanes that the warnings name."""
    data = np.resize(np.array(values, dtype), (1, 256 // np.dtype(dtype).itemsize))
    with pinned(release, check=True), portability_warnings() as found:
        main[1](data, n)
    assert all(line_of(warning).startswith("y = ") for warning in found)
    return data[0], [lane for warning in found for lane in warning.findings[0].lanes]


@under_every_pin
def test_truncate_without_a_mode(release):
    main = on_a_register(pl.DT_FP32, "vf.truncate(x, m)")
    values = [2.5, -0.25, math.nan, 2.75, -3.5]
    rounded, lanes = run_lanes(main, release, values, np.float32, 5)
    last = [3, -4] if release == NEWEST else [2, -3]
    np.testing.assert_array_equal(rounded[:6], [2, 0, math.nan, *last, 0])
    assert lanes == ([] if release else [3])
    assert run_lanes(main, release, values, np.float32, 3)[1] == []


def test_truncate_with_a_mode():
    main = on_a_register(pl.DT_FP32, "vf.truncate(x, m, round_mode=pl.VFRoundMode.CAST_TRUNC)")
    expect_verdicts(main, "refuse run run", "vf.truncate", "round_mode")
    for release in (NEWEST, None):
        rounded, lanes = run_lanes(main, release, [2.75], np.float32, 1)
        assert (rounded[0], lanes) == (2, [])


@under_every_pin
def test_a_sum_of_signed_halves(release):
    main = on_a_register(pl.DT_INT16, "vf.reduce_sum(x, m)")
    sums, lanes = run_lanes(main, release, [-16384], np.int16, 3)
    if release == OLDER:
        assert sums[:2].tolist() == [16384, 0]
    else:
        assert sums.view(np.int32)[0] == -49152
    assert lanes == ([] if release else [0])
    assert run_lanes(main, release, [-16384], np.int16, 2)[1] == []


@pytest.mark.parametrize("release", [OLDER, None])
def test_sums_of_blocks_of_unsigned_halves(release):
    main = on_a_register(pl.DT_UINT16, "vf.reduce_sum(x, m, datablock=True)")
    sums, lanes = run_lanes(main, release, [4000] * 16 + [5000] * 16, np.uint16, 32)
    if release:
        assert (sums[:3].tolist(), lanes) == ([64000, 80000 - 2**16, 0], [])
    else:
        assert (sums.view(np.uint32)[:3].tolist(), lanes) == ([64000, 80000, 0], [1])


def with_floats(statement):
    return kernel(
        "out: T[[1], F32], h: T[[1], F16], x: pl.DT_FP32, n: pl.DT_INT64",
        statement,
        math=math,
        TABLE=tuple(k / 1024 for k in range(20)),
    )


@pytest.mark.parametrize(
    "statement",
    [
        *("out[0] = x * (1 / 1024)", "out[0] = x + 1e-8 - 1e-9", "out[0] = x > 1e-7"),
        *("h[0] = 1 / 1024", "out[0] = pl.const(1e-8, F32)", "out[0] = TABLE[n]"),
        *("out[0] = x in TABLE", "out[0] = 1e-8 if n else 1.0"),
    ],
)
def test_a_constant_that_six_decimals_spoil(statement):
    expect_verdicts(with_floats(statement), "run run warn", statement, "six decimals")


@pytest.mark.parametrize(
    "statement",
    [
        *("out[0] = x * (1 / math.sqrt(128))", "out[0] = x + 1e-5", "out[0] = x / 1024"),
        *("out[0] = 1e-8 * 1e8", "out[0] = x * pl.const(0.001, F16)", "h[0] = 0.001"),
        *("unused = 1e-8", "out[0] = 1e-8 > 0", "out[0] = 3.0e38", "if False: out[0] = 1e-8"),
    ],
)
def test_a_constant_that_is_safe(statement):
    for release in (OLDER, NEWEST, None):
        assert with_floats(statement).definition.translate(release=release).warnings == []


@under_every_pin
def test_only_the_older_release_rounds_constants(release):
    main = kernel("out: T[[2], F32]", "out[0] = 1 / 1024\nout[1] = 1 / 3")
    out = np.zeros(2, np.float32)
    with pinned(release), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelWarning)
        main[1](out)
    expected = [0.000977, 0.333333] if release == OLDER else [1 / 1024, 1 / 3]
    np.testing.assert_array_equal(out, np.float32(expected))
    tags = [item.message.message.endswith("[portability]") for item in caught]
    assert tags == {OLDER: [False], NEWEST: [], None: [True]}[release]


def test_a_constant_scale_is_exact():
    main = kernel(
        "out: T[[16, 16], F16]",
        """
        with pl.section_cube():
            type_ = pl.TileType(shape=[16, 16], dtype=F32, target_memory=Space.Acc)
            pl.store(out, pl.make_tile(type_, addr=0), [0, 0], scale=1 / 1024)
        """,
    )
    module, _, notices = main.definition.translate(release=OLDER)
    (store,) = (op for op in module.walk() if op.name == "pl.store")
    assert store.scale.owner.value.value.data == 1 / 1024
    assert (notices, verdict(main, None)) == ([], "run")


@pytest.mark.parametrize(
    ("statement", "verdicts"),
    [
        ('out[0] = max(x, float("-inf"))', "refuse run run"),
        ("out[0] = math.nan", "refuse run run"),
        ("out[0] = min(math.inf, 2.0)", "run run run"),
        ("h[0] = 1e10", "run run run"),
    ],
)
def test_a_constant_that_is_not_finite(statement, verdicts):
    expect_verdicts(with_floats(statement), verdicts, statement, "infinite or NaN")
