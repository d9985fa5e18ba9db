import itertools
from functools import cache

import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from reference.vf.histogram import histograms
from support.cpus import GFNI, compiled_with
from support.data import U8, generators, random_lanes, random_mask
from support.vector_programs import MASK, program

U16 = pl.DT_UINT16
MODES = list(itertools.product(["BIN0", "BIN1"], ["FREQUENCY", "ACCUMULATE"]))
# Older CPUs count with tables; one with GFNI multiplies bit matrices.
PIPELINES = [{}, {"optimize": False}, {"cpu": "x86-64"}, {"cpu": "x86-64-v3"}, {"cpu": GFNI}]


@cache
def _launcher(run, options):
    return compiled_with(run.kernel, **dict(options))


def _options(bin_type, hist_type):
    return f"bin_type=pl.BinType.{bin_type}, hist_type=pl.HistType.{hist_type}"


@pytest.mark.parametrize("mode", MODES, ids="-".join)
@given(rng=generators)
def test_one_register(mode, rng):
    body = MASK + (
        "h = vf.load_align(bins)\n"
        f"h = vf.histograms(vf.load_align(x), mask, {_options(*mode)})\n"
        "vf.store_align(bins, h, everything)"
    )
    x, old, mask = random_lanes(rng, U8), random_lanes(rng, U16), random_mask(rng)
    result = program(body, x=U8, bins=U16, m=U8)(x=x, bins=old, m=mask)
    np.testing.assert_array_equal(result.bins, histograms(x, mask, *mode, old))


@pytest.mark.parametrize(
    ("mode", "start", "rest"),
    [
        (("BIN0", "FREQUENCY"), [0, 2, 0, 1], 0),
        (("BIN1", "FREQUENCY"), [0, 0, 1], 0),
        (("BIN0", "ACCUMULATE"), [0, 2, 2], 3),
        (("BIN1", "ACCUMULATE"), [3, 3], 4),
    ],
)
def test_worked_example(mode, start, rest):
    body = f"""
        zero = vf.full(0, dtype=pl.DT_UINT16)
        four = vf.update_mask(4, dtype=pl.DT_UINT8)
        h = vf.histogram_acc(zero, vf.load_align(x), four, {_options(*mode)})
        vf.store_align(bins, vf.add(h, zero, everything), everything)
    """
    bins = program(body, x=U8, bins=U16)(x=np.array([1, 1, 3, 130], np.uint8)).bins
    assert bins.tolist() == start + [rest] * (128 - len(start))


@pytest.mark.parametrize("pipeline", PIPELINES, ids=str)
@given(rng=generators)
def test_nested_loops_with_a_ragged_tail(pipeline, rng):
    """Five passes over up to 32 KiB: enough to fill every queue, and to wrap a bin."""
    body = "".join(f"h{k} = vf.load_align(bins, {128 * k})\n" for k in range(4))
    body += "for _ in pl.range(5):\n for i in pl.range(0, n, 256):\n"
    body += "  values, tail = vf.load_align(x, i), vf.update_mask(n - i, dtype=pl.DT_UINT8)\n"
    body += "".join(
        f"  h{k} = vf.histograms(values, tail, {_options(*m)})\n" for k, m in enumerate(MODES)
    )
    body += "".join(f"vf.store_align(bins, h{k}, everything, {128 * k})\n" for k in range(4))
    run = program(body, tile_bytes=32768, x=U8, bins=U16)
    x = rng.integers(0, rng.choice([1, 3, 70, 256, 256]), 32768).astype(np.uint8) + np.uint8(
        rng.integers(256)
    )
    old, n = random_lanes(rng, U16, 512), int(rng.choice([0, 300, 32768, rng.integers(32768)]))
    bins = run(x=x, bins=old, n=n, launch=_launcher(run, tuple(pipeline.items()))).bins
    counted = np.tile(x[:n], 5)
    for k, mode in enumerate(MODES):
        expected = histograms(counted, np.ones(counted.size, bool), *mode, old[128 * k :][:128])
        np.testing.assert_array_equal(bins[128 * k :][:128], expected)


@pytest.mark.parametrize("pipeline", [PIPELINES[0], *PIPELINES[2:]], ids=str)
@given(rng=generators)
def test_each_half_alone_under_masks_of_any_density(pipeline, rng):
    body = "".join(
        f"h = vf.load_align(bins, {128 * k})\n"
        "for i in pl.range(0, n, 256):\n"
        " chosen = vf.ne(vf.load_align(m, i), 0, everything)\n"
        f" h = vf.histograms(vf.load_align(x, i), chosen, {_options(*mode)})\n"
        f"vf.store_align(bins, h, everything, {128 * k})\n"
        for k, mode in enumerate(MODES)
    )
    run, n = program(body, tile_bytes=16384, x=U8, m=U8, bins=U16), rng.choice([256, 16384])
    x = rng.integers(0, rng.choice([1, 2, 256]), n).astype(np.uint8) + np.uint8(rng.integers(256))
    densities = rng.choice(rng.choice([0, 0.004, 0.1, 0.99, 1], 2), n // 256)
    mask, old = rng.random(n) < densities.repeat(256), random_lanes(rng, U16, 512)
    launch = _launcher(run, tuple(pipeline.items()))
    bins = run(x=x, m=mask, bins=old, n=int(n), launch=launch).bins
    for k, mode in enumerate(MODES):
        expected = histograms(x, mask, *mode, old[128 * k :][:128])
        np.testing.assert_array_equal(bins[128 * k :][:128], expected)


@pytest.mark.parametrize("cpu", ["host", GFNI])
def test_equal_bytes_at_any_two_places_of_a_word(cpu):
    """Products modulo 2 would lose such a pair. The pairs come after bytes that all differ."""
    body = "h = vf.full(0, dtype=pl.DT_UINT16)\nfor i in pl.range(0, 8192, 256):\n"
    body += f" h = vf.histograms(vf.load_align(x, i), everything, {_options(*MODES[0])})\n"
    body += "vf.store_align(bins, h, everything)"
    x = (np.arange(8192) % 128).astype(np.uint8).reshape(-1, 8)
    for word, pattern in zip(x[8:], itertools.cycle(range(256))):
        word[[place for place in range(8) if pattern >> place & 1]] = word[0]
    run = program(body, tile_bytes=8192, x=U8, bins=U16)
    bins = run(x=x, launch=compiled_with(run.kernel, cpu=cpu)).bins
    np.testing.assert_array_equal(bins[:128], np.bincount(x.ravel()))


def test_bins_that_a_loop_looks_at_are_current():
    body = """
        h = vf.full(0, dtype=pl.DT_UINT16)
        for i in pl.range(2):
            h = vf.histograms(vf.full(i, dtype=pl.DT_UINT8), everything)
            vf.store_align(bins, h, everything, 128 * i)
    """
    bins = program(body, tile_bytes=512, bins=U16)().bins
    assert bins.tolist() == [256] * 128 + [256] + [512] * 127


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("new = vf.histograms(x, everything)", "'new' has no value yet"),
        ("for i in pl.range(2):\n new = vf.histograms(x, everything)", "'new' has no value yet"),
        ("x = vf.histograms(x, everything)", "adds to a ui16 register"),
        ("everything = vf.histograms(x, everything)", "must be a data register"),
        ("h = vf.histograms(h, everything)", "use vf.bit_cast"),
        (
            "h = vf.histograms(x, vf.create_mask(dtype=pl.DT_UINT16))",
            "needs a b8 mask, but got b16",
        ),
        (
            "vf.store_align(a, vf.histograms(x, everything), everything)",
            "must be assigned to a name",
        ),
    ],
)
def test_refusals(body, message):
    with pytest.raises(CompileError, match=message):
        program(f"x, h = vf.load_align(a), vf.full(0, dtype=pl.DT_UINT16)\n{body}", a=U8)()
