"""`astype`, `muls_cast`, `truncate` and `bit_cast`."""

import itertools
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from pypto_mlir.dialects import vf
from pypto_mlir.lowering.target import host_is_x86
from reference.formats import bits, numpy_dtype
from reference.vf import convert
from reference.vf.convert import EXACT, FIVE, PAIRS
from reference.vf.special import CTRL_AT_LAUNCH
from support.cpus import AVX512, compiled_with
from support.data import (
    ANY_DTYPE,
    FLOATS,
    U8,
    assert_same_bits,
    assert_same_values,
    generators,
    random_lanes,
    random_mask,
)
from support.kernels import load
from support.vector_programs import MASK, VectorProgram, program

F16, BF16, F32, HF8 = pl.DT_FP16, pl.DT_BF16, pl.DT_FP32, pl.DT_HF8
E4M3, E5M2, I32 = pl.DT_FP8E4M3FN, pl.DT_FP8E5M2, pl.DT_INT32

CPUS = ["host", "x86-64"] if host_is_x86() else ["host"]
ALL = np.ones(256, bool)
LAYOUTS = ["ZERO", "ONE", "TWO", "THREE"]
CTRL_BITS = (48, 50, 59, 60)
NEVER_SATURATE, ALWAYS_SATURATE = 1 << 60 | 1 << 59 | 1 << 48, 1 << 60


class Sweep:
    """Expressions of the register `x`, for any amount of data and with CTRL set from `n`."""

    BYTES = 16384

    def __init__(self, source, expressions, cpu="host", sets_ctrl=True):
        self.names = [f"out{index}" for index in range(len(expressions))]
        body = MASK + f"for i in pl.range(0, {self.BYTES}, 256):\n"
        body += f"    x = vf.load_align(a, i, dtype={source!r})\n"
        for name, expression in zip(self.names, expressions, strict=True):
            body += f"    vf.store_align({name}, {expression}, everything, i)\n"
        self.run = VectorProgram(body, dict.fromkeys(["a", "m", *self.names], U8), self.BYTES)
        writes = "".join(f"    pl.set_ctrl_spr({b}, {b}, n >> {b} & 1)\n" for b in CTRL_BITS)
        text = self.run.source.replace("    body(", writes * sets_ctrl + "    body(")
        self.launch = compiled_with(load(text).kernel, cpu=cpu)

    def __call__(self, data, mask=ALL, ctrl=CTRL_AT_LAUNCH, f=0.0):
        """The bytes of each expression's results."""
        chunks = np.split(data.view(np.uint8), range(self.BYTES, data.nbytes, self.BYTES))
        runs = [self.run(ctrl, f, self.launch, a=chunk, m=mask) for chunk in chunks]
        return [np.concatenate([vars(r)[name] for r in runs])[: data.nbytes] for name in self.names]


def astype(dtype, mode=None, layout=0, saturate=False, mask="everything"):
    return (
        f"vf.astype(x, {mask}, dtype={dtype!r}, layout=pl.CastLayout.{LAYOUTS[layout]}, "
        f"round_mode={mode and f'pl.VFRoundMode.CAST_{mode}'}, "
        f"saturate=pl.SaturateMode.{'ON' if saturate else 'OFF'})"
    )


def ratio(source, target):
    return max(source.width, target.width) // min(source.width, target.width)


def boundaries(source, target):
    """Wide values at and next to each place where a result changes, and random bits."""
    rng = np.random.default_rng(0)
    powers = 2 ** np.arange(65).astype(object)
    if source.is_int():
        # Ties lie at the odd multiples of the 25th bit from the top.
        offsets = (-3, -2, -1, 0, 1, 2, 3, 5)
        points = [p + k * (p >> shift) for p in powers for shift in (24, 25) for k in offsets]
        points = [sign * point % 2**source.width for point in points for sign in (1, -1)]
        centres = np.array(points, f"u{source.size}")
    else:
        if target.is_int() or target is F32:
            steps = np.unique(np.abs(powers[:, None] + np.arange(-4, 5)).astype(float))
        else:
            steps, _ = convert.ladder(target)
        points = [*steps, *(steps[1:] + steps[:-1]) / 2, *2.0 ** np.arange(-149, 128), np.inf]
        with np.errstate(over="ignore"):
            centres = bits(np.array(points).astype(np.float32))
        centres = np.concatenate([centres, centres | 1 << 31])
    lanes = np.concatenate([centres - 1, centres, centres + 1])
    return np.concatenate([lanes, bits(random_lanes(rng, source, 8192 - lanes.size % 64))])


def inputs(source, target):
    """Every input, or the boundaries, in the lanes that layout ZERO reads."""
    if source.size > 2:
        lanes = boundaries(source, target)
    else:
        lanes = np.arange(256**source.size, dtype=f"u{source.size}")
    return lanes.repeat(ratio(source, target) if source.width < target.width else 1)


def assert_matches(found, expected):
    assert_same_values(found.view(expected.dtype), expected)


def check_values(source, target, modes, ctrls, cpus=CPUS):
    expressions = [astype(target, mode) for mode in modes]
    sweeps, data = [Sweep(source, expressions, cpu) for cpu in cpus], inputs(source, target)
    for ctrl in ctrls:
        results = [sweep(data, ctrl=ctrl) for sweep in sweeps]
        for mode, *found in zip(modes, *results, strict=True):
            expected = convert.astype(data, ALL, target, 0, mode, source=source, ctrl=ctrl)
            for result in found:
                assert_matches(result, expected)


def test_the_pairs_and_their_modes_are_those_of_the_language():
    offered = {
        pair: tuple(mode.name.removeprefix("CAST_") for mode in row.round_modes) or EXACT
        for pair, row in vf.CONVERSIONS.items()
    }
    assert offered == PAIRS


@pytest.mark.parametrize(("source", "target"), PAIRS, ids=str)
def test_values(source, target):
    check_values(source, target, PAIRS[source, target], [NEVER_SATURATE, ALWAYS_SATURATE])


@pytest.mark.parametrize("target", [E4M3, E5M2], ids=str)
def test_8_bit_floats_with_wide_vectors(target):
    check_values(F32, target, PAIRS[F32, target], [NEVER_SATURATE, ALWAYS_SATURATE], [AVX512])


@pytest.mark.parametrize(
    ("source", "target"), [(F32, F32), (F32, E4M3), (F32, E5M2), (I32, BF16)], ids=str
)
def test_what_the_lane_function_offers_beyond_astype(source, target, monkeypatch):
    monkeypatch.setitem(
        vf.CONVERSIONS, (source, target), vf.Conversion(tuple(pl.VFRoundMode), True)
    )
    check_values(source, target, (*FIVE, "ODD"), [NEVER_SATURATE])


@pytest.mark.parametrize(
    ("source", "target"),
    [(F32, F16), (F32, BF16), (F32, E4M3), (F32, E5M2), (F16, BF16), (BF16, F16)],
    ids=str,
)
def test_the_model_agrees_with_ml_dtypes(source, target):
    lanes = inputs(source, target).view(numpy_dtype(source))
    with np.errstate(all="ignore"):
        expected = lanes.astype(np.float32).astype(numpy_dtype(target))
    assert_same_values(convert.convert(lanes, source, target), expected)


def test_the_model_of_fp4_agrees_with_ml_dtypes():
    lanes = inputs(BF16, pl.DT_FP4E2M1).view(ml_dtypes.bfloat16)
    lanes = lanes[bits(lanes) & 0x7FFF <= 0x7F80]
    expected = lanes.astype(np.float32).astype(ml_dtypes.float4_e2m1fn)
    assert_same_bits(convert.convert(lanes, BF16, pl.DT_FP4E2M1), expected)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *itertools.permutations((F32, F16)),
        *itertools.permutations((F32, E4M3)),
        *itertools.permutations((U8, pl.DT_UINT16)),
        *itertools.permutations((F32, pl.DT_INT64)),
        *itertools.permutations((BF16, pl.DT_FP4E2M1)),
        *itertools.permutations((pl.DT_INT16, pl.DT_INT4)),
        (pl.DT_FP8E8M0, BF16),
        (F16, BF16),
    ],
    ids=str,
)
def test_layouts_and_masks(source, target):
    layouts = range(ratio(source, target) if source.width != target.width else 4)
    expressions = [astype(target, layout=layout, mask="mask") for layout in layouts]
    sweep, rng = Sweep(source, expressions, sets_ctrl=False), np.random.default_rng(0)
    for _ in range(12):
        data, mask = random_lanes(rng, source), random_mask(rng)
        for layout, found in enumerate(sweep(data, mask)):
            assert_matches(found, convert.astype(data, mask, target, layout, source=source))


@pytest.mark.parametrize(
    ("source", "target"),
    [(F32, F16), (F32, E4M3), (F32, E5M2), (F32, HF8), (F32, pl.DT_INT16), (I32, U8), (F16, BF16)],
    ids=str,
)
def test_ctrl_and_the_option_decide_saturation(source, target):
    expressions = [astype(target, saturate=saturate) for saturate in (False, True)]
    data = random_lanes(np.random.default_rng(0), source, 1024)
    run_time, constant = Sweep(source, expressions), Sweep(source, expressions, sets_ctrl=False)
    ctrls = map(sum, itertools.product(*((0, 1 << bit) for bit in CTRL_BITS)))
    for sweep, ctrl in [(constant, CTRL_AT_LAUNCH), *((run_time, ctrl) for ctrl in ctrls)]:
        for saturate, found in enumerate(sweep(data, ctrl=ctrl)):
            options = {"saturate": bool(saturate), "source": source, "ctrl": ctrl}
            assert_matches(found, convert.astype(data, ALL, target, **options))


def test_truncating_every_second_float_to_int64_under_the_launch_ctrl():
    sweep = Sweep(F32, [astype(pl.DT_INT64, "TRUNC")], sets_ctrl=False)
    data = np.repeat(np.arange(-16, 16, dtype=np.float32) * 2.75, 2)
    (found,) = sweep(data)
    np.testing.assert_array_equal(found.view(np.int64).ravel(), np.trunc(data[::2]))


@cache
def one_expression(source, expression):
    return Sweep(source, [expression])


def result_of(source, values, expression, target, **options):
    """The first lanes of the result for a register that starts with `values`."""
    data = np.zeros(256 // source.size, numpy_dtype(source))
    data[: len(values)] = values
    return one_expression(source, expression)(data, **options)[0].view(numpy_dtype(target))


B32 = "vf.create_mask()"
MULS_CAST = "vf.muls_cast(x, 2, everything, pl.DT_FP16{})"
HF8_CODES = [0x08, 0x10, 0x18, 0x41, 0x7E, 0x01, 0x6E]
HF8_VALUES = [1, 2, 0.5, 20, 2**-15, 2**-22, 32768]
TIES = [2.5, -2.5, 3.5]


@pytest.mark.parametrize(
    ("source", "values", "expression", "target", "expected"),
    [
        (F32, [1, 2, 3], astype(F16), F16, [1, 0, 2, 0, 3, 0]),
        (F32, [1, 2], astype(F16, layout=1), F16, [0, 1, 0, 2]),
        (F16, [1, 2, 3, 4], astype(F32), F32, [1, 3]),
        (F16, [1, 2, 3, 4], astype(F32, layout=1), F32, [2, 4]),
        (F16, [1, 2, 3, 4], astype(F32, layout=1, mask=B32), F32, [0, 0]),
        (F16, [1, 2, 3, 4], astype(BF16, mask=B32), BF16, [1, 0, 3, 0]),
        (F32, TIES, astype(I32), I32, [2, -2, 4]),
        (F32, TIES, astype(I32, "ROUND"), I32, [3, -3, 4]),
        (F32, TIES, astype(I32, "FLOOR"), I32, [2, -3, 3]),
        (F32, TIES, astype(I32, "CEIL"), I32, [3, -2, 4]),
        (F32, TIES, astype(I32, "TRUNC"), I32, [2, -2, 3]),
        (F16, [257], astype(U8), U8, [255]),
        (F32, [464, 465, -np.inf], astype(E4M3), pl.DT_UINT32, [0x7E, 0x7F, 0xFF]),
        (F32, [61439, 61440, np.nan], astype(E5M2), pl.DT_UINT32, [0x7B, 0x7C, 0x7F]),
        (F32, HF8_VALUES, astype(HF8), pl.DT_UINT32, HF8_CODES),
        (F32, [40959, 40960, -0.0, np.nan], astype(HF8), pl.DT_UINT32, [0x6E, 0x6F, 0, 0x80]),
        (F32, [2**-23, -0.99 * 2**-23], astype(HF8), pl.DT_UINT32, [1, 0]),
        (HF8, np.repeat(HF8_CODES, 4), astype(F32), F32, HF8_VALUES),
        (BF16, [1, -3, np.inf, np.nan], astype(pl.DT_FP8E8M0), pl.DT_UINT16, [127, 128, 254, 255]),
        (BF16, [0.5, -6, np.inf, np.nan], astype(pl.DT_FP4E2M1), pl.DT_UINT32, [0xF1, 0x07]),
        (pl.DT_INT16, [-5, 0, 5], astype(pl.DT_UINT32), pl.DT_UINT32, [0, 5]),
        (F32, [3.7, -2.3], "vf.truncate(x, everything)", F32, [3, -2]),
        (F32, [1, 2, 1024.5], MULS_CAST.format(""), F16, [2, 0, 4, 0, 2050]),
        (F32, [1, 2], MULS_CAST.format(", layout=pl.CastLayout.ONE"), F16, [0, 2, 0, 4]),
        (U8, [1, 2, 0, 0], "vf.bit_cast(x, dtype=pl.DT_INT32)", I32, [513]),
        # A pair that never rounds ignores the mode.
        (F16, [1.5], astype(F32, "ODD"), F32, [1.5]),
        # The older call forms.
        (F32, [2.5], "vf.astype(x, everything, pl.VFRoundMode.CAST_CEIL, pl.DT_INT32)", I32, [3]),
        (F32, [2.5], "vf.astype(src=x, mask=everything, dtype=pl.DT_INT32)", I32, [2]),
        (F32, [3], "vf.muls_cast(x, scalar=2.0, preg=everything, dtype=pl.DT_FP16)", F16, [6]),
    ],
)
def test_examples(source, values, expression, target, expected):
    assert result_of(source, values, expression, target)[: len(expected)].tolist() == expected


def test_wrapping_keeps_the_low_bits():
    found = result_of(F16, [257, np.inf, -np.inf, np.nan], astype(U8), U8, ctrl=NEVER_SATURATE)
    assert found[:8:2].tolist() == [1, 255, 0, 0]


@pytest.mark.parametrize(
    ("source", "target", "mask_dtype"),
    [
        (F16, F32, F32),
        (E4M3, F32, F32),
        (pl.DT_INT8, F16, F16),
        (pl.DT_FP4E2M1, BF16, BF16),
        (F16, F32, F16),
        (F32, F16, F16),
        (F16, BF16, F32),
    ],
    ids=str,
)
def test_masks_of_either_width_compile_silently(source, target, mask_dtype):
    layouts = range(ratio(source, target))
    makers = [f"vf.create_mask(dtype={mask_dtype!r})", f"vf.update_mask(999, dtype={mask_dtype!r})"]
    cases = list(itertools.product(layouts, makers))
    sweep = Sweep(source, [astype(target, None, k, mask=m) for k, m in cases], sets_ctrl=False)
    data = random_lanes(np.random.default_rng(0), source)
    mask = np.arange(256) % mask_dtype.size == 0
    for (layout, _), found in zip(cases, sweep(data), strict=True):
        assert_matches(found, convert.astype(data, mask, target, layout, source=source))


def test_the_mask_of_the_source_can_store_the_widened_result():
    body = """
        halves = vf.create_mask(dtype=pl.DT_FP16)
        vf.store_align(b, vf.astype(vf.load_align(a), halves, dtype=pl.DT_FP32), halves)
    """
    a = np.arange(128, dtype=np.float16)
    assert program(body, a=F16, b=F32)(a=a).b.tolist() == a[::2].tolist()


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_truncate(dtype, cpu):
    data, mask = inputs(dtype, dtype).view(numpy_dtype(dtype)), np.arange(256) % 3 == 0
    expressions = ["vf.truncate(x, everything)", "vf.truncate(x, mask)"]
    modes = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
    expressions += [f"vf.truncate(x, mask, round_mode=pl.VFRoundMode.CAST_{m})" for m in modes]
    whole, masked, *rounded = Sweep(dtype, expressions, cpu)(data, mask, ALWAYS_SATURATE)
    for mode, result in zip(modes, rounded, strict=True):
        assert_matches(result, convert.truncate(data, mask, mode))
    assert_matches(whole, convert.truncate(data, ALL))
    assert_matches(masked, convert.truncate(data, mask))


@pytest.mark.parametrize("layout", [0, 1])
@given(rng=generators)
def test_muls_cast(layout, rng):
    expression = f"vf.muls_cast(x, f, mask, pl.DT_FP16, layout=pl.CastLayout.{LAYOUTS[layout]})"
    data, mask = random_lanes(rng, F32, 1024), random_mask(rng)
    for ctrl, f in itertools.product((CTRL_AT_LAUNCH, ALWAYS_SATURATE), (0.1, -4098.0)):
        (found,) = one_expression(F32, expression)(data, mask, ctrl, f)
        assert_matches(found, convert.muls_cast(data, f, mask, F16, layout, ctrl=ctrl))


def test_bit_cast_moves_no_byte():
    body = "x = vf.load_align(a)\n" + "".join(
        f"x = vf.bit_cast(x, dtype={dtype!r})\nvf.store_align(b, x, everything, {256 * index})\n"
        for index, dtype in enumerate(ANY_DTYPE)
    )
    a = random_lanes(np.random.default_rng(0), F32)
    found = program(body, 256 * len(ANY_DTYPE), a=F32, b=U8)(a=a).b
    for row in found.reshape(-1, 256):
        assert_same_bits(row, convert.bit_cast(a, U8))


@pytest.mark.parametrize(
    ("expression", "dtype", "message"),
    [
        (astype(F32), F32, "cannot convert f32 to f32"),
        (astype(F32), U8, "cannot convert ui8 to f32; from pl.DT_UINT8 it gives ui16, ui32, f16"),
        (astype(F16), I32, "cannot convert i32 to f16"),
        (astype(F32), pl.DT_UINT32, "cannot convert ui32 to f32"),
        (astype(E4M3), F16, "cannot convert f16 to f8E4M3FN"),
        (astype(F32), pl.DT_UINT64, "does not take ui64"),
        (astype(pl.DT_UINT4), F16, "ui4"),
        (astype(F16, layout=2), F32, "has no layout TWO; use ZERO or ONE"),
        (astype(F32, layout=3), F16, "has no layout THREE"),
        (astype(BF16, "ODD"), F32, "cannot round f32 to bf16 by CAST_ODD"),
        (astype(E4M3, "ROUND"), F32, "use one of CAST_RINT"),
        (astype(HF8, "RINT"), F32, "use one of CAST_ROUND, CAST_HYBRID"),
        ("vf.astype(x, everything)", F32, "missing the required argument 'dtype'"),
        ("vf.astype(everything, everything, dtype=pl.DT_FP16)", F32, "needs a data register"),
        ("vf.astype(x, x, dtype=pl.DT_FP16)", F32, "needs a mask"),
        ("vf.astype(x, everything, pl.DT_FP16, mode=pl.MergeMode.MERGING)", F32, "MERGING"),
        ("vf.truncate(x, everything)", I32, "does not take i32"),
        ("vf.truncate(x, everything, round_mode=pl.VFRoundMode.CAST_ODD)", F32, "by CAST_ODD"),
        ("vf.truncate(x, everything, mode=pl.MergeMode.MERGING)", F32, "support MERGING"),
        (MULS_CAST.format(""), F16, "does not take f16"),
        (MULS_CAST.format(", layout=pl.CastLayout.TWO"), F32, "has no layout TWO"),
        ("vf.muls_cast(x, 2, everything, pl.DT_BF16)", F32, "gives only f16"),
        ("vf.muls_cast(x, 2, everything)", F32, "missing the required argument 'dtype'"),
        ("vf.muls_cast(x, x, everything, pl.DT_FP16)", F32, "needs a scalar"),
        ("vf.bit_cast(x)", F32, "missing the required argument 'dtype'"),
        ("vf.bit_cast(everything, dtype=pl.DT_FP32)", F32, "needs a data register"),
    ],
)
def test_refusals(expression, dtype, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.load_align(a)\ny = {expression}", a=dtype)()
