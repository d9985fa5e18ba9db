"""The thread pool, and the fast paths that a repeated launch takes."""

import gc
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError, KernelWarning
from pypto_mlir.runtime.launch import thread_pool
from pypto_mlir.runtime.specialization_keys import TilingKeyField
from support.kernels import ended_by_ctrl_c

Vector = pl.Tensor[[pl.DYNAMIC], pl.DT_INT64]


@pl.jit
def count(out: Vector, by: Vector, at: Vector):
    i = pl.get_block_idx()
    out[at[i]] += 1 // by[i]


@pl.jit
def count_in_a_loop(out: Vector, by: Vector, at: Vector):
    i, left = pl.get_block_idx(), 1
    while left > 0:
        out[at[i]] += 1
        left -= by[i]


def vectors():
    return np.zeros(64, np.int64), np.ones(64, np.int64), np.arange(64)


@pytest.mark.parametrize("kernel", [count, count_in_a_loop])
def test_each_block_runs_once_whatever_the_threads(kernel, monkeypatch):
    rng, (out, by, at), expected = np.random.default_rng(0), vectors(), np.zeros(64, np.int64)
    for blocks, thread_count, pause in rng.integers(1, (65, 6, 30), (400, 3)).tolist():
        monkeypatch.setenv("PYPTO_NUM_THREADS", str(thread_count))
        if pause == 1:
            time.sleep(0.001)  # The helpers fall asleep.
        kernel[blocks](out, by, at)
        expected[:blocks] += 1
        assert (out == expected).all()


def test_launches_from_several_threads(monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "3")

    def work(kernel):
        out, by, at = vectors()
        for _ in range(200):
            kernel[64](out, by, at)
        return out.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [count, count_in_a_loop] * 2)) == [[200] * 64] * 4


def test_the_lowest_block_is_reported(monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "4")
    for lowest in [15, 31, 47] * 30:
        out, by, at = vectors()
        at[lowest:] = 64
        with pytest.warns(KernelWarning) as warned:
            count[64](out, by, at)
        assert all(f"(block {lowest})" in str(warning.message) for warning in warned)
        out, by, at = vectors()
        by[lowest:] = 0
        with pytest.raises(KernelError, match=rf"\(block {lowest}\)"):
            count[64](out, by, at)
        assert out[:lowest].all()


def test_ctrl_c_stops_every_thread(monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "3")
    out, by, at = vectors()
    count_in_a_loop[8](out, by, at)
    with ended_by_ctrl_c(after=0.1):
        count_in_a_loop[8](out, 0 * by, at)
    out[:] = 0
    count_in_a_loop[64](out, by, at)
    assert (out == 1).all()


@pytest.mark.parametrize("kernel", [count, count_in_a_loop])
def test_a_launch_needs_no_helper(kernel, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "4")
    monkeypatch.setattr(thread_pool.Team, "_start_helper", lambda *_: False)
    thread_pool.idle_teams.append(thread_pool.Team())
    out, by, at = vectors()
    kernel[64](out, by, at)
    thread_pool.idle_teams.pop()
    assert (out == 1).all()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_helpers_are_reused_and_fall_asleep(monkeypatch):
    def tasks():
        return set(Path("/proc/self/task").iterdir())

    def is_asleep(task):
        return (task / "stat").read_text().rpartition(")")[2].split()[0] == "S"

    thread_pool.idle_teams.append(thread_pool.Team())
    before, arguments = tasks(), vectors()
    for setting, helpers in (("1", 0), ("3", 2), ("2", 2), ("3", 2)):
        monkeypatch.setenv("PYPTO_NUM_THREADS", setting)
        count[8](*arguments)
        assert len(tasks() - before) == helpers
    deadline = time.monotonic() + 60
    while not all(map(is_asleep, tasks() - before)):
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_memory_does_not_grow_with_launches():
    @pl.jit
    def kernel(x: pl.Tensor[[pl.DYNAMIC, pl.STATIC], pl.DT_INT8]):
        x[0, 0] = 1

    def memory_after(sizes):
        for size in sizes:
            kernel[size](x[:size])
        gc.collect()  # It also empties the free lists, which fill at a pace of their own.
        return tracemalloc.get_traced_memory()[0]

    kernel[2](x := np.zeros((6000, 1), np.int8))
    tracemalloc.start()
    try:
        growth = -memory_after(range(1, 1025)) + memory_after(range(1025, 5121))
    finally:
        tracemalloc.stop()
    assert growth < 100_000


def test_an_array_that_changes_is_checked_again():
    out, by, at = vectors()
    count(out, by, at)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        count(out, by, at)
    with pytest.raises(ValueError, match="not contiguous"):
        count(np.zeros(128, np.int64)[::2], by, at)


def test_a_tensor_like_an_earlier_one_is_checked_again():
    torch = pytest.importorskip("torch")
    out, by, at = map(torch.from_numpy, vectors())
    for _ in range(3):
        count(out, by, at)
    assert out[0] == 3
    for wrong in (out.repeat(2)[::2], out.to("meta"), out.to_sparse(), out._neg_view(), out.int()):
        with pytest.raises(TypeError, match="argument 'out'"):
            count(wrong, by, at)


def test_a_launch_like_the_last_takes_its_own_arguments():
    @pl.jit
    def kernel(unused: Vector, out: pl.Tensor[[2], pl.DT_FP32], x: pl.DT_FP32, n: pl.DT_INT32):
        out[0] = x
        out[1] = n

    cases = [(0.0, 1), (0.0, 1), (-0.0, 1), (-0.0, 2), (0.5, 2), (0.5, 2)]
    outs = np.ones((len(cases), 2), np.float32)
    for out, scalars in zip(outs, cases, strict=True):
        kernel(None, out, *scalars)
    assert outs.tobytes() == np.array(cases, np.float32).tobytes()
    with pytest.raises(TypeError, match="must be an int"):
        kernel(None, out, 0.5, 2.0)
    out.resize((1, 2), refcheck=False)
    with pytest.raises(ValueError, match="rank 2"):
        kernel(None, out, 0.5, 2)


def test_a_subscript_like_an_earlier_one_is_checked_again():
    class Key:
        VALUE = TilingKeyField(bits=1, values=[1, 2])

    @pl.jit(tiling_key=Key)
    def kernel(out: Vector):
        out[0] = VALUE  # noqa: F821

    key, out = {}, np.zeros(1, np.int64)
    for key["VALUE"] in (1, 2, 1):
        kernel[None, 1, key](out)
        assert out[0] == key["VALUE"]
    for wrong in ({"VALUE": 1.0}, {"VALUE": [1]}):
        with pytest.raises(ValueError, match="not in its values"):
            kernel[None, 1, wrong]
    count[1]
    for wrong in (True, 1.0, (None, True), (0, 1)):
        with pytest.raises(TypeError):
            count[wrong]
