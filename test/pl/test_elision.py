"""Copies that are left out, ops that are fused and tiles that are merged change no bit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_pro.language as pl
from kernel_programs import check
from pypto_mlir import KernelError

I32 = pl.DT_INT32
Words = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], I32]


@pytest.mark.parametrize(("seed", "cpu"), list(enumerate(["host"] * 4 + ["x86-64-v3", "x86-64"])))
def test_random_kernels_with_aliasing(seed, cpu):
    assert check(seed, cpu=cpu) > 0.5, "too many runs end in a fault"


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
