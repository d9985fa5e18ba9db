"""Ops whose lowering depends on their neighbours or on the CPU, at the values that tell."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from reference.vf import reduce
from support.cpus import AVX512, compiled_with
from support.data import assert_same_bits, assert_same_values, generators, random_lanes
from support.vector_programs import program

F32 = pl.DT_FP32
every_cpu = pytest.mark.parametrize("cpu", ["host", AVX512, "x86-64-v3", "x86-64"])


def flushed(x):
    return np.where(np.abs(x) < 2.0**-126, np.copysign(np.float32(0), x), x)


@every_cpu
def test_a_quotient_is_flushed_before_it_is_cast(cpu):
    body = """
        x, y = vf.load_align(a), vf.load_align(b)
        for_cast = vf.div(x, y, everything)
        vf.store_align(half, vf.astype(for_cast, everything, dtype=pl.DT_FP16), everything)
        for_bf16 = vf.div(x, y, everything)
        vf.store_align(wide, vf.astype(for_bf16, everything, dtype=pl.DT_BF16), everything)
        also_stored = vf.div(x, y, everything)
        vf.store_align(a, also_stored, everything)
        vf.store_align(again, vf.astype(also_stored, everything, dtype=pl.DT_FP16), everything)
    """
    run = program(body, a=F32, b=F32, half=pl.DT_FP16, wide=pl.DT_BF16, again=pl.DT_FP16)
    launch = compiled_with(run.kernel, cpu=cpu)
    a = np.resize(np.float32([1e-38, -1e-38, 2e-38, -1e-45, 0, 3, -np.inf, np.nan]), 64)
    for divisor, lane in itertools.product([0, 1e-39, -2e-38, 1e-33, 2.0**-64, 0.5, -4], [0, 57]):
        b = np.ones(64, np.float32)
        b[lane : lane + 7] = divisor
        out = run(a=a, b=b, launch=launch)
        with np.errstate(all="ignore"):
            quotient = flushed(flushed(a) / flushed(b))
            assert_same_values(out.half[::2], quotient.astype(np.float16))
        assert_same_values(out.wide[::2], quotient.astype(ml_dtypes.bfloat16))
        assert_same_values(out.a, quotient)


@every_cpu
def test_quotients_by_one_divisor_are_flushed(cpu):
    body = """
        y = vf.load_align(b)
        for _ in pl.range(n):
            vf.store_align(a, vf.div(vf.load_align(a), y, everything), everything)
    """
    run = program(body, a=F32, b=F32)
    launch = compiled_with(run.kernel, cpu=cpu)
    dividends = [0, -0.0, 1e-45, -1e-38, 2.0**-126, 2.0**-97, -(2.0**-95), 2.0**-90, 1, np.nan]
    divisors = [0, -1e-39, 2.0**-126, 0.25, 3, -(2.0**30), 2.0**32, 2.0**38, 3e38, np.inf, np.nan]
    for dividend, divisor in itertools.product(dividends, divisors):
        a, b = np.ones((2, 64), np.float32)
        a[41], b[41] = dividend, divisor
        with np.errstate(all="ignore"):
            assert_same_values(run(1, a=a, b=b, launch=launch).a, flushed(flushed(a) / flushed(b)))


@every_cpu
@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_BF16, F32], ids=str)
def test_extremes_of_every_pair_of_edges(dtype, cpu):
    body = """
        x, y = vf.load_align(a), vf.load_align(b)
        vf.store_align(a, vf.max(x, y, everything), everything)
        vf.store_align(b, vf.min(x, y, everything), everything)
    """
    run = program(body, a=dtype, b=dtype)
    rising = np.array([-np.inf, -2, -1, -0.0, 0, np.inf, np.nan, -np.nan], numpy_dtype(dtype))
    left, right = np.divmod(np.arange(64), 8)
    out = run(a=rising[left], b=rising[right], launch=compiled_with(run.kernel, cpu=cpu))
    higher, lower = np.maximum(left, right), np.minimum(left, right)
    assert_same_values(out.a[:64], rising[higher])
    assert_same_values(out.b[:64], rising[np.where(higher > 5, higher, lower)])


def test_maximum_of_magnitudes():
    body = """
        x, y = vf.abs(vf.load_align(a), everything), vf.load_align(b)
        vf.store_align(a, vf.max(x, vf.abs(y, everything), everything), everything)
        vf.store_align(b, vf.max(x, y, everything), everything)
    """
    edges = np.float32([-np.inf, -2, -1e-45, -0.0, 1, np.inf, np.nan, -np.nan])
    a, b = edges.repeat(8), np.tile(edges, 8)
    out = program(body, a=F32, b=F32)(a=a, b=b)
    assert_same_bits(out.a, np.maximum(np.abs(a), np.abs(b)))
    assert_same_values(out.b, np.maximum(np.abs(a), b + 0))


@pytest.mark.parametrize("dtype", [pl.DT_FP16, F32], ids=str)
@given(rng=generators)
def test_peak_of_magnitudes(dtype, rng):
    body = """
        x = vf.abs(vf.load_align(a), everything)
        vf.store_align(a, vf.reduce_max(x, everything), everything)
        vf.store_align(b, vf.reduce_max(x, everything, datablock=True), everything)
    """
    wild, active = random_lanes(rng, dtype), np.ones(256, bool)
    for a in (wild, rng.choice(wild[:3], wild.size)):
        out = program(body, a=dtype, b=dtype)(a=a)
        assert_same_values(out.a, reduce.reduce_max(np.abs(a), active))
        assert_same_values(out.b, reduce.reduce_max(np.abs(a), active, True))


@every_cpu
def test_exp_at_its_limits(cpu):
    body = """
        x = vf.load_align(a)
        vf.store_align(a, vf.exp(x, everything), everything)
        vf.store_align(b, vf.exp(x, everything, precision=True), everything)
    """
    run = program(body, a=F32, b=F32)
    launch = compiled_with(run.kernel, cpu=cpu)
    for edge in [88.72283, 88.72284, 89.5, 3e38, np.inf, np.nan, -87.3365, -87.34, -103.9, -104.1]:
        a = np.zeros(64, np.float32)
        a[37] = edge
        with np.errstate(over="ignore"):
            exact = np.exp(a.astype(np.float64)).astype(np.float32)
        out = run(a=a, launch=launch)
        np.testing.assert_allclose(out.a, flushed(exact), rtol=3e-7)
        np.testing.assert_allclose(out.b, exact, rtol=3e-7)
