import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from reference.formats import numpy_dtype
from reference.vf import math
from support.data import assert_same_values, assert_within_2_ulp, generators
from support.lanewise_tables import (
    CPUS,
    F16_F32,
    SETTINGS,
    X16_UP,
    Batch,
    assert_lanes,
    evaluate,
    launcher,
)
from support.vector_programs import program

APPROXIMATE = {"exp": np.exp, "ln": np.log, "log2": np.log2, "log10": np.log10}
OPTIONS = ("", ", precision=True")
BATCH = Batch(
    math,
    {f"div(x, y, mask{option})": [*X16_UP, *F16_F32] for option in OPTIONS}
    | {
        f"{op}(x, mask{option})": F16_F32
        for op in (*APPROXIMATE, "log", "sqrt")
        for option in OPTIONS
    },
)
INF, NAN = np.inf, np.nan


@BATCH.parametrize
@pytest.mark.parametrize("setting", SETTINGS)
@given(rng=generators)
def test_against_the_model(call, dtype, setting, rng):
    is_exact = call.startswith(("div", "sqrt"))
    BATCH.check(call, dtype, setting, rng, assert_same_values if is_exact else assert_within_2_ulp)


@pytest.mark.parametrize("call", [call for call in BATCH.calls if "precision" not in call])
def test_other_dtypes_are_refused(call):
    BATCH.check_other_dtypes_are_refused(call)


def worst_errors(dtype, cpu, inputs):
    """The largest distance of each approximate op from the true value, in ulp."""
    count, lanes = 32768 // dtype.size, 256 // dtype.size
    body = f"for i in pl.range(0, {count}, {lanes}):\n    x = vf.load_align(a, i)\n" + "".join(
        f"    vf.store_align({op}, vf.{op}(x, everything, precision=True), everything, i)\n"
        for op in APPROXIMATE
    )
    run = program(body, tile_bytes=32768, **dict.fromkeys(["a", *APPROXIMATE], dtype))
    info, worst = np.finfo(numpy_dtype(dtype)), dict.fromkeys(APPROXIMATE, 0.0)
    for x in inputs.reshape(-1, count):
        results = run(a=x, launch=launcher(run, cpu))
        for op, function in APPROXIMATE.items():
            with np.errstate(all="ignore"):
                true, found = function(x.astype(np.float64)), getattr(results, op)
                rounded = true.astype(x.dtype)
            plain = np.isfinite(rounded) & (rounded != 0)
            assert_same_values(found[~plain], rounded[~plain])
            ulp = 2.0 ** (np.maximum(np.frexp(true[plain])[1] - 1, info.minexp) - info.nmant)
            worst[op] = np.max(np.abs(found[plain] - true[plain]) / ulp, initial=worst[op])
    return worst


@pytest.mark.parametrize("cpu", CPUS)
def test_the_error_on_every_fp16_input(cpu):
    every = np.arange(65536, dtype=np.uint16).view(np.float16)
    assert all(error < 0.51 for error in worst_errors(pl.DT_FP16, cpu, every).values())


@pytest.mark.parametrize("cpu", CPUS)
def test_the_error_across_fp32(cpu):
    count = 1 << 17
    anywhere = np.random.default_rng(0).integers(0, 2**32, count, np.uint32).view(np.float32)
    ranges = [np.linspace(*ends, count, dtype=np.float32) for ends in ((0.25, 4), (-105, 90))]
    worst = worst_errors(pl.DT_FP32, cpu, np.concatenate([anywhere, *ranges]))
    assert all(error < 2 for error in worst.values())


@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        ("exp(x, mask)", [0, -0.0, INF, NAN, 88.72284], [1, 1, INF, NAN, INF]),
        ("exp(x, mask)", [-87.33655, -88, -89, -1e30, -INF], [0] * 5),
        ("exp(x, mask, precision=True)", [-89, -103.9, -104], [np.exp(-89.0), 1e-45, 0]),
        ("exp(x, mask, True)", [-89], [np.exp(-89.0)]),
        ("exp(x, mask, None, True)", [-89], [np.exp(-89.0)]),
        ("sqrt(x, mask)", [1e-40, -1e-40, -1, 4], [0, -0.0, NAN, 2]),
        ("sqrt(x, mask, precision=True)", [1e-40], [np.sqrt(np.float32(1e-40))]),
        ("ln(x, mask)", [1, 0, -0.0, -1, INF, -INF, 1e-39], [0, -INF, -INF, NAN, INF, NAN, -INF]),
        ("log2(x, mask, precision=True)", [1e-39], [np.log2(np.float32(1e-39))]),
        ("log2(x, mask, precision=True)", 2.0 ** np.arange(-149, 128, 6), range(-149, 128, 6)),
        ("log10(x, mask)", 10.0 ** np.arange(11), range(11)),
    ],
)
def test_fp32_examples(call, x, expected):
    assert_lanes(evaluate(call, pl.DT_FP32, x), expected)


def test_the_ends_of_the_range_of_exp():
    x = np.array([-87.33654, 88.72283], np.float32)
    expected = np.exp(x.astype(np.float64)).astype(np.float32)
    assert_within_2_ulp(evaluate("exp(x, mask)", pl.DT_FP32, x), expected)


@pytest.mark.parametrize("dtype", [pl.DT_INT16, pl.DT_INT32, pl.DT_INT64], ids=str)
def test_integer_division_never_traps(dtype):
    lowest, highest = dtype.limits
    x, y = [7, -7, 5, 0, lowest], [-2, 2, 0, 0, -1]
    for setting, last in (("launch", lowest), ("saturating", highest)):
        result = evaluate("div(x, y, mask)", dtype, x, y, setting=setting)
        assert_lanes(result, [-3, -3, -1, -1, last])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("exp(x, mask, precision='high')", "needs a constant bool for 'precision'"),
        ("ln(x, mask, mode=pl.MergeMode.MERGING)", "does not support MERGING"),
        ("div(x, 2.0, mask)", "needs a data register for 'src1'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(CompileError, match=message):
        evaluate(call, pl.DT_FP32)
