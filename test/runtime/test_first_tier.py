"""Which launches run in the first tier, and that nothing but their speed tells."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError
from pypto_mlir.language import Vf as vf
from pypto_mlir.passes.analysis.work import work_of
from pypto_mlir.runtime.cache import linker
from pypto_mlir.runtime.cache.entries import Baseline
from pypto_mlir.runtime.launch import first_tier, repeats
from pypto_mlir.runtime.launch.executable import Executable

LAUNCHES = 3
Rows = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_INT64]
Floats = pl.Tensor[[32, 64], pl.DT_FP32]


@pytest.fixture
def tiers(monkeypatch):
    """For each launch so far, whether the kernel's code was unoptimised."""
    seen, run = [], Executable.run

    def noting(self, *arguments):
        seen.append(Baseline.KERNEL in self._code.image.baseline)
        return run(self, *arguments)

    monkeypatch.setattr(Executable, "run", noting)
    monkeypatch.setattr(first_tier, "FIRST_TIER_LAUNCHES", LAUNCHES)
    monkeypatch.setattr(first_tier, "_MOST_BYTES", 1 << 18)
    monkeypatch.setattr(first_tier, "_MOST_WORK", 1 << 22)
    monkeypatch.setattr(repeats, "_WARM_UP_TIME", math.inf)
    monkeypatch.setattr(Executable, "ALLOWS_BASELINE", False)
    return seen


def set_checks(monkeypatch, level):
    monkeypatch.setenv("PYPTO_CHECK", level) if level else monkeypatch.delenv("PYPTO_CHECK")


def new_counter():
    """A kernel that no cache holds."""
    step = next(STEPS)

    @pl.jit
    def count(x: Rows, trips: pl.DT_INT64):
        total = x[0, 0]
        for _ in pl.range(trips):
            total = total + step
        x[0, 0] = total

    return count[1], step


STEPS = iter(range(1000, 2000))


@pytest.mark.parametrize("level", ["", "0", "1"])
def test_a_hot_kernel_is_optimised(level, tiers, monkeypatch):
    set_checks(monkeypatch, level)
    (count, step), x = new_counter(), np.zeros((1, 64), np.int64)
    for _ in range(LAUNCHES + 2):
        count(x, 2)
    assert tiers == [True] * LAUNCHES + [False] * 2
    assert x[0, 0] == 2 * step * (LAUNCHES + 2)


@pytest.mark.parametrize("level", ["", "0"])
@pytest.mark.parametrize("warm_ups", [0, 1])
@pytest.mark.parametrize(("rows", "trips"), [(1024, 1), (1, 10**7)])
def test_a_large_or_long_launch_is_optimised(level, warm_ups, rows, trips, tiers, monkeypatch):
    set_checks(monkeypatch, level)
    (count, step), x = new_counter(), np.zeros((rows, 64), np.int64)
    for _ in range(warm_ups):
        count(np.zeros((1, 64), np.int64), 1)
    count(x, trips)
    assert tiers == [True] * warm_ups + [False]
    assert x[0, 0] == step * trips


def test_the_work_of_launches_adds_up(tiers, monkeypatch):
    monkeypatch.setattr(first_tier, "work_of", lambda *_: 0.6 * first_tier._MOST_WORK)
    (count, _), x = new_counter(), np.zeros((1, 64), np.int64)
    for _ in range(2):
        count(x, 1)
    assert tiers == [True, False]


@dataclass
class Tiling:
    trips: int


@pytest.mark.parametrize(("trips", "is_small"), [(5, True), (10**7, False)])
def test_tiling_data_and_views_bound_loops(trips, is_small, tiers):
    @pl.jit
    def count(x: Rows, tiling: Tiling):
        view = pl.make_tensor(x, [tiling.trips, 1])
        total = x[0, 0]
        for _ in pl.range(view.shape[0]):
            total = total + trips
        x[0, 0] = total

    count[1](x := np.zeros((1, 64), np.int64), Tiling(trips))
    assert (tiers, x[0, 0]) == ([is_small], trips * trips)


@pl.vector_function
def approximate(tile):
    mask = vf.create_mask(dtype=pl.DT_FP32)
    x = vf.load_align(tile, 0)
    power = vf.exp(x, mask)
    logarithm = vf.ln(x, mask)
    ratio = vf.div(power, logarithm, mask)
    vf.store_align(tile, ratio, mask)


def on_tiles(x: Floats, y: Floats):
    kind = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    a, b = pl.make_tile(kind, addr=0), pl.make_tile(kind, addr=256)
    for row in pl.range(x.shape[0]):
        pl.load(a, x, [row, 0])
        pl.exp(b, a)
        approximate(a)
        pl.add(a, a, b)
        pl.store(y, a, [row, 0])


def in_threads(x: Floats, y: Floats):
    row, column = pl.simt.block_idx().x, pl.simt.thread_idx().x
    value = x[row, column]
    y[row, column] = pl.simt.erf(value) + pl.simt.sin(value) * pl.simt.log(value)


def test_powers_have_the_same_bits(tiers):
    @pl.jit
    def powers(x: pl.Tensor[[16384], pl.DT_FP32], y: pl.Tensor[[2, 16384], pl.DT_FP32]):
        for index in pl.range(16384):
            half = 0.5
            if index < 0:  # Only LLVM finds out that it is a constant.
                half = x[0]
            y[0, index], y[1, index] = x[index] ** half, x[index] ** -1

    x = np.random.default_rng(0).uniform(0, 9, 16384).astype(np.float32)
    results = np.zeros((LAUNCHES + 1, 2, 16384), np.float32)
    for y in results:
        powers[1](x, y)
    assert (tiers[0], tiers[-1]) == (True, False)
    np.testing.assert_array_equal(results[0], results[-1])
    np.testing.assert_allclose(results[0], [np.sqrt(x), 1 / x], rtol=2e-7)


@pytest.mark.parametrize("kind", ["tiles", "threads"])
def test_approximate_functions_have_the_same_bits(kind, tiers, tmp_path, monkeypatch):
    """Their polynomials use `llvm.fmuladd`, which LLVM is free to fuse or not."""
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(linker, "_units", {})
    monkeypatch.setattr(linker, "_providers", {})
    is_simt = kind == "threads"
    run = (
        pl.jit(in_threads, mode="simt", max_threads=64)[32, 64] if is_simt else pl.jit(on_tiles)[1]
    )
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 9, (32, 64)).astype(np.float32)
    x[:8] = rng.integers(0, 1 << 32, (8, 64), np.uint32).view(np.float32)
    results = np.zeros((LAUNCHES + 1, 32, 64), np.float32)
    for y in results:
        run(x, y)
    assert tiers == [True] * LAUNCHES + [False]
    np.testing.assert_array_equal(results[0].view(np.uint32), results[-1].view(np.uint32))


@pytest.mark.parametrize(
    ("level", "expected"), [("0", "division by zero"), ("1", "nothing makes it wait")]
)
def test_faults_and_findings_are_the_same(level, expected, tiers, monkeypatch):
    @pl.jit
    def divide(x: Rows):
        x[0, 1] = 7 // x[0, 0] + pl.get_block_idx()

    set_checks(monkeypatch, level)
    messages = set()
    for _ in range(LAUNCHES + 1):
        with pytest.raises(KernelError, match=expected) as caught:
            divide[2](np.full((1, 64), int(level), np.int64))
        messages.add(str(caught.value))
    assert (tiers, len(messages)) == ([True] * LAUNCHES + [False], 1)


@pl.vector_function
def repeat(tile, count):
    for _ in pl.range(count):
        vf.mem_bar()


def by_rows(x: Rows, n: pl.DT_INT64):
    for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
        for column in pl.range(min(n, 64)):
            x[row, column] = 1


def by_tail(x: Rows, n: pl.DT_INT64):
    for column in pl.range(x[0, 0] % n):
        x[0, column] = 1


def by_branch(x: Rows, n: pl.DT_INT64):
    count = 1
    if x[0, 0]:
        count = n * n
    for column in pl.range(count):
        x[0, column] = 1


def by_call(x: Rows, n: pl.DT_INT64):
    repeat(pl.make_tile(pl.TileType([1, 64], pl.DT_FP32), addr=0), n // 2)


def by_data(x: Rows, n: pl.DT_INT64):
    for column in pl.range(x[0, 0]):
        x[0, column] = 1


def by_growth(x: Rows, n: pl.DT_INT64):
    count = 1
    for _ in pl.range(n):
        count = count * 2
    for column in pl.range(count):
        x[0, column] = 1


def by_test(x: Rows, n: pl.DT_INT64):
    while x[0, 0]:
        x[0, 0] = x[0, 0] - 1


@pytest.mark.parametrize(
    ("function", "trips"),
    [
        (by_rows, 4000 * 64),
        (by_tail, 8 * 999),
        (by_branch, 8 * 1000 * 1000),
        (by_call, 8 * 500),
        (by_data, math.inf),
        (by_growth, math.inf),
        (by_test, math.inf),
    ],
)
def test_the_work_follows_the_trips(function, trips):
    """Each trip takes between one and a few dozen scalar ops, on 4,000 rows in 8 blocks."""
    _, kernel, _ = pl.jit(function).definition.translate()
    assert trips <= work_of(kernel, [(4000, 64), 1000], 8) <= 32 * trips
