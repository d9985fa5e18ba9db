"""Copies that are left out, ops that are fused and tiles that are merged change no bit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_pro.language as pl
from fuzz.aliasing_kernels import check
from pypto_mlir import KernelError
from pypto_mlir.language import Vf as vf
from support.cpus import AVX512
from support.guard_pages import guarded_copy
from support.kernels import load

I32 = pl.DT_INT32
Words = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], I32]


@pytest.mark.parametrize(("seed", "cpu"), list(enumerate(["host"] * 4 + ["x86-64", AVX512])))
def test_random_kernels_with_aliasing(seed, cpu):
    assert check(seed, cpu=cpu) > 0.4, "too many runs end in a fault"


def tiles(address):
    return pl.make_tile_group(type=pl.TileType([8, 64], I32), addrs=address, depth=2)


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


def test_a_tile_keeps_what_it_loaded_when_the_tensor_changes():
    @pl.jit
    def swap(x: Words, y: Words):
        xs, ys = tiles(0), tiles(0x1000)
        for column in pl.range(0, x.shape[1], 64):
            a, b = xs.next(), ys.next()
            pl.load(a, x, [0, column])
            pl.load(b, y, [0, column])
            pl.store(x, b, [0, column])
            pl.store(y, a, [0, column])

    x, y = numbers(8, 256), -numbers(8, 256)
    swap(x, y)
    assert_array_equal(x, -numbers(8, 256))
    assert_array_equal(y, numbers(8, 256))


@pl.jit
def add_one(x: Words, y: Words, divisor: pl.DT_INT32):
    inputs, outputs = tiles(0), tiles(0x1000)
    for column in pl.range(0, 256, 64):
        a, b = inputs.next(), outputs.next()
        pl.load(a, x, [0, column + 0 // (divisor - column)])
        pl.add(b, a, 1)
        pl.store(y, b, [0, column])


@pytest.mark.parametrize("shift", [0, 1, 64, 65])
def test_arguments_that_overlap_see_each_tile_stored_before_the_next_is_loaded(shift):
    buffer = numbers(9 * 256)
    expected = buffer.copy()
    x, y = (expected[start : start + 8 * 256].reshape(8, 256) for start in (0, shift))
    for column in range(0, 256, 64):
        y[:, column : column + 64] = x[:, column : column + 64] + 1
    add_one(*(buffer[start : start + 8 * 256].reshape(8, 256) for start in (0, shift)), -1)
    assert_array_equal(buffer, expected)


def test_tiles_stored_before_a_fault_are_in_the_tensor():
    x, y = numbers(8, 256), np.zeros((8, 256), np.int32)
    with pytest.raises(KernelError, match="zero"):
        add_one(x, y, 128)
    assert_array_equal(y[:, :128], x[:, :128] + 1)
    assert not y[:, 128:].any()


def test_a_tail_leaves_the_rest_of_its_tile_as_the_last_load_filled_it():
    @pl.jit
    def kernel(x: Words, y: Words):
        tile = tiles(0)[0]
        for row in pl.range(0, 16, 8):
            pl.set_validshape(tile, [8 - row // 2, 64 - row])
            pl.load(tile, x, [row, 0])
        pl.set_validshape(tile, [8, 64])
        pl.store(y, tile, [0, 0])

    x, y = numbers(16, 64), np.zeros((8, 64), np.int32)
    kernel(x, y)
    expected = x[:8].copy()
    expected[:4, :56] = x[8:12, :56]
    assert_array_equal(y, expected)


@pl.vector_function
def difference(body, out, count, back):
    for i in pl.range(0, count, 64):
        mask = vf.update_mask(count - i, dtype=I32)
        step = vf.sub(vf.load_align(body, i), vf.load(body + (i - back)), mask)
        vf.store_align(out, step, mask, i)


@pytest.mark.parametrize("address", [0, 0x2000])
def test_a_stencil_reads_the_halo_before_its_slice(address):
    @pl.jit
    def kernel(x: Words, y: Words, back: pl.DT_INT64):
        line = pl.make_tile_group(type=pl.TileType([1, 520], I32), addrs=address, mutex_ids=[0])[0]
        out = pl.make_tile_group(type=pl.TileType([1, 512], I32), addrs=0x4000, mutex_ids=[1])[0]
        for row in pl.range(y.shape[0]):
            pl.set_validshape(line, [1, x.shape[1]])
            pl.set_validshape(out, [1, y.shape[1]])
            pl.load(line, x, [row, 0])
            difference(line[0:1, 8:520], out, y.shape[1], back)
            pl.store(y, out, [row, 0])

    x = guarded_copy(numbers(4096, 80) ** 2)
    for back in (1, 8):
        kernel(x, y := guarded_copy(np.zeros((4096, 72), np.int32)), back)
        assert_array_equal(y, x[:, 8:] - x[:, 8 - back : -back])


FAULTS = {
    "division": "y[0, 0] = 1 // n",
    "unused division": "unused = 1 % n",
    "shift": "unused = 1 << (n - 1)",
    "event": "pl.system.sync_src(set_pipe=V, wait_pipe=MTE3, event_id=n - 1)",
    "wait": "pl.system.sync_src(set_pipe=V, wait_pipe=MTE3, event_id=1); "
    "pl.system.sync_dst(set_pipe=V, wait_pipe=MTE3, event_id=n)",
    "tile op": "pl.set_validshape(last, [9 - n, 64]); pl.neg(last, last)",
    "store": "pl.set_validshape(last, [9 - n, 64]); pl.store(x, last, [0, 0])",
    "call": "difference(last, last, 128 - 64 * n, -447)",
}


@pytest.mark.filterwarnings("ignore:.*ends beyond 248 KiB")
@pytest.mark.parametrize("fault", FAULTS)
def test_only_the_stores_before_a_fault_land(fault):
    source = f"""
    @pl.jit
    def kernel(x: Words, y: Words, before: Words, n: pl.DT_INT64):
        a, b = tiles(0)[0], tiles(0x1000)[0]
        last = pl.make_tile(pl.TileType([8, 64], I32), addr=0x40000 - 2048)
        for row in pl.range(0, x.shape[0], 8):
            pl.load(a, x, [row, 0])
            pl.add(b, a, 1)
            pl.store(before, a, [row, 0])
            {FAULTS[fault]}
            pl.store(y, b, [row, 0])
    """
    kernel = load(source, **globals(), V=pl.PipeType.V, MTE3=pl.PipeType.MTE3).kernel
    y, before = np.zeros((2, 8, 64), np.int32)
    with pytest.raises(KernelError):
        kernel(numbers(8, 64), y, before, 0)
    assert_array_equal(before, numbers(8, 64))
    assert not y.any()
    kernel(numbers(8, 64), y, before, 1)
    assert_array_equal(y, numbers(8, 64) + 1)


def test_a_function_that_faults_half_way_stores_nothing():
    @pl.vector_function
    def copy_twice(a, b, other, offset):
        mask = vf.create_mask(dtype=I32)
        for i in pl.range(0, 512, 64):
            x = vf.load_align(a, i)
            vf.store_align(b, x, mask, i)
            vf.store_align(other, x, vf.gt(x, 300, mask), offset)

    @pl.jit
    def kernel(x: Words, y: Words, offset: pl.DT_INT64):
        a, b, other = tiles(0)[0], tiles(0x1000)[0], tiles(0x2000)[0]
        for row in pl.range(0, x.shape[0], 8):
            pl.load(a, x, [row, 0])
            copy_twice(a, b, other, offset)
            pl.store(y, b, [row, 0])

    for offset in (1, 1 << 20):
        with pytest.raises(KernelError, match="misaligned or outside"):
            kernel(numbers(8, 64), y := np.zeros((8, 64), np.int32), offset)
        assert not y.any()
