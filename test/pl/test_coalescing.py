"""Elementwise loops that wait for the tiles of later blocks, and results that pass the caches.

The model is NumPy, which applies the tiles one by one, a block after another.
"""

from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir.language import Vf as vf
from pypto_mlir.lowering.abi.elision import MAX_PENDING_PIECES
from pypto_mlir.lowering.elision.memory import ElisionHooks
from pypto_mlir.lowering.elision.streaming import STREAMED_BYTES
from support.guard_pages import guarded_pages

I32, I16 = pl.DT_INT32, pl.DT_INT16
Words, Halves = (pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype] for dtype in (I32, I16))
HEIGHT, WIDTH = 4, 640


@pl.vector_function
def affine(src, dst, rows, columns, addend):
    for row in pl.range(rows):
        for column in pl.range(0, columns, 64):
            tail = vf.update_mask(columns - column, dtype=I32)
            x = vf.load_align(src, [row, column])
            y = vf.adds(vf.muls(x, 3, tail), addend, tail)
            vf.store_align(dst, y, tail, [row, column])


@pl.vector_function
def affine_in_two_passes(src, dst, rows, columns, addend):
    for row in pl.range(rows):
        for column in pl.range(0, columns, 64):
            tail = vf.update_mask(columns - column, dtype=I32)
            x = vf.load_align(src, [row, column])
            vf.store_align(dst, vf.muls(x, 3, tail), tail, [row, column])
        vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
        for column in pl.range(0, columns, 64):
            tail = vf.update_mask(columns - column, dtype=I32)
            x = vf.load_align(dst, [row, column])
            vf.store_align(dst, vf.adds(x, addend, tail), tail, [row, column])


@pl.vector_function
def affine_to_halves(src, dst, rows, columns, addend):
    for row in pl.range(rows):
        for column in pl.range(0, columns, 64):
            tail = vf.update_mask(columns - column, dtype=I32)
            x = vf.load_align(src, [row, column])
            y = vf.adds(vf.muls(x, 3, tail), addend, tail)
            vf.store_align(dst, y, tail, [row, column], dist=pl.StoreDist.PACK_B32)


def tile_ops(src, dst, rows, columns, addend):
    pl.mul(dst, src, 3)
    pl.add(dst, dst, addend)


def by_way_of_vec(src, dst, rows, columns, addend):
    pl.mul(src, src, 3)
    pl.add(src, src, addend)
    pl.move(dst, src)


BODIES = [affine, affine_in_two_passes, tile_ops, by_way_of_vec]


class Walk(NamedTuple):
    """Tiles of a shape, `down` and `along` apart. Trip `i` takes the tile `i * hop`."""

    height: int
    width: int
    down: int
    along: int
    hop: int = 1
    period: int = 1 << 30
    """The trips after which the addend changes."""


def tile_count(walk, shape):
    return -(-shape[0] // walk[2]) * -(-shape[1] // walk[3])


def tile_of(i, walk, shape):
    """The row, the column and the addend of a trip."""
    across, number = -(-shape[1] // walk[3]), i * walk[4] % tile_count(walk, shape)
    return number // across * walk[2], number % across * walk[3], 5 + i // walk[5]


@cache
def compiled(body, same_tile=False, dtype=I32):
    Result, Int = Words if dtype is I32 else Halves, pl.DT_INT64

    @pl.jit
    def kernel(x: Words, y: Result, h: Int, w: Int, down: Int, along: Int, hop: Int, period: Int):
        inputs = pl.make_tile_group(type=pl.TileType([HEIGHT, WIDTH], I32), addrs=0, depth=2)
        outputs = pl.make_tile_group(
            type=pl.TileType([HEIGHT, WIDTH], dtype), addrs=0x8000, depth=2
        )
        walk, shape = (h, w, down, along, hop, period), (y.shape[0], y.shape[1])
        for i in pl.range(pl.get_block_idx(), tile_count(walk, shape), pl.get_block_num()):
            row, column, addend = tile_of(i, walk, shape)
            rows, columns = pl.min(h, shape[0] - row), pl.min(w, shape[1] - column)
            src = inputs.next()
            dst = src if same_tile else outputs.next()
            pl.set_validshape(src, [rows, columns])
            pl.set_validshape(dst, [rows, columns])
            pl.load(src, x, [row, column])
            body(src, dst, rows, columns, addend)
            pl.store(y, dst, [row, column])

    return pypto_mlir.compile(pypto_mlir.translate(kernel), pipeline=pypto_mlir.Pipeline.host())


def check(kernel, x, y, walk, blocks):
    expected = y.copy()
    source = expected if x is y else x.copy()
    for block in range(blocks):
        for i in range(block, tile_count(walk, y.shape), blocks):
            row, column, addend = tile_of(i, walk, y.shape)
            end = min(column + walk.width, y.shape[1])
            place = np.s_[row : row + walk.height, column:end]
            expected[place] = (source[place] * 3 + addend).astype(y.dtype)
    kernel[blocks](x, y, *walk)
    assert_array_equal(y, expected, str((walk, blocks, x.shape, y.shape)))


def matrix(rng, shape, dtype=np.int32):
    """Random numbers that end at a guard page."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    array = guarded_pages(size)[-size:].view(dtype).reshape(shape)
    array[:] = rng.integers(-(2**15), 2**15, shape)
    return array


def random_walk(rng, may_overlap):
    height, width = int(rng.choice([1, 3, HEIGHT])), int(rng.choice([8, 40, 64, 100, 320, WIDTH]))
    gaps = [0, 0, 0, 0, 1, *([-1] * may_overlap)]
    down, along = max(height + rng.choice(gaps), 1), width + 3 * rng.choice(gaps)
    hop, period = rng.choice([1, 1, 1, -1, 7919]), rng.choice([1 << 30, 1 << 30, 5])
    return Walk(height, width, *map(int, (down, along, hop, period)))


@pytest.mark.parametrize(
    ("body", "same_tile", "dtype"),
    [
        *((body, False, I32) for body in BODIES),
        *((body, True, I32) for body in BODIES[:3]),
        (affine_to_halves, False, I16),
    ],
)
def test_any_walk_gives_the_result_of_its_tiles_one_by_one(body, same_tile, dtype, monkeypatch):
    rng, kernel = np.random.default_rng(0), compiled(body, same_tile, dtype)
    for _ in range(150):
        threads = int(rng.choice([1, 1, 3]))
        monkeypatch.setenv("PYPTO_NUM_THREADS", str(threads))
        shape = int(rng.choice([1, 5, 16, 37])), int(rng.choice([40, 104, 640, 1001, 2560]))
        y = matrix(rng, shape, np.int32 if dtype is I32 else np.int16)
        in_place = dtype is I32 and rng.random() < 0.3
        x = y if in_place else matrix(rng, (shape[0], shape[1] + rng.choice([0, 0, 24])))
        # Only one thread gives an order to tiles that overlap.
        check(kernel, x, y, random_walk(rng, threads == 1), int(rng.choice([1, 3, 8])))


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("columns", [2560, 2564, 2563])
def test_a_result_that_no_cache_holds_is_right_at_any_alignment(body, columns):
    rng, shape = np.random.default_rng(0), (STREAMED_BYTES // (4 * columns) + 3, columns)
    for walk in (Walk(HEIGHT, WIDTH, HEIGHT, WIDTH), Walk(HEIGHT, 602, HEIGHT, 604)):
        check(compiled(body), matrix(rng, shape), matrix(rng, shape), walk, 8)


def test_more_tiles_apart_than_can_be_pending():
    rng, shape = np.random.default_rng(0), (MAX_PENDING_PIECES + 9, 200)
    check(compiled(affine), matrix(rng, shape), matrix(rng, shape), Walk(1, 64, 1, 100), 2)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_barrier_ends_every_alias_and_pending_loop(threads, monkeypatch):
    """Each round a block takes its neighbour's rows, which that one then overwrites."""

    @pl.jit
    def kernel(x: Words, y: Words):
        a, b = [pl.make_tile(pl.TileType([HEIGHT, WIDTH], I32), addr=at) for at in (0, 0x8000)]
        me = pl.get_block_idx()
        for _ in pl.range(3):
            pl.load_tile(a, x, [(me + 1) % pl.get_block_num(), 0])
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
            pl.add(b, a, 1)
            pl.store_tile(x, b, [me, 0])
            pl.load_tile(a, x, [me, 0])
            pl.mul(b, a, 2)
            pl.store_tile(y, b, [me, 0])
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        pl.load_tile(a, y, [me, 0])
        pl.add(b, a, 5)
        pl.store_tile(x, b, [me, 0])

    monkeypatch.setenv("PYPTO_NUM_THREADS", threads)
    module, rng = pypto_mlir.translate(kernel), np.random.default_rng(0)
    x, y = (matrix(rng, (5 * HEIGHT, WIDTH)) for _ in range(2))
    expected = 2 * (np.roll(x, -3 * HEIGHT, axis=0) + 3)
    pypto_mlir.compile(module)[5](x, y)
    assert_array_equal(y, expected)
    assert_array_equal(x, expected + 5)


@pytest.mark.parametrize("is_serial", [False, True])
def test_a_fault_leaves_no_loop_pending_in_blocks_that_are_alive(is_serial, monkeypatch):
    """Instrumentation that `is_serial` keeps the blocks from running ahead."""
    addend = 1 + is_serial  # The cache does not know of the patch below.

    @pl.jit
    def kernel(x: Words, y: Words, divisor: pl.DT_INT32):
        a, b = [pl.make_tile(pl.TileType([HEIGHT, WIDTH], I32), addr=at) for at in (0, 0x8000)]
        me = pl.get_block_idx()
        pl.load_tile(a, x, [me, 0])
        pl.add(b, a, addend)
        pl.store_tile(y, b, [me, 0])
        if me == 2:
            pl.expands(a, 1 // divisor)
        pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)

    monkeypatch.setattr(ElisionHooks, "is_serial", is_serial)
    monkeypatch.setenv("PYPTO_NUM_THREADS", "1")
    compiled, rng = pypto_mlir.compile(pypto_mlir.translate(kernel)), np.random.default_rng(0)
    for divisor in (0, 1):
        x, y = (matrix(rng, (3 * HEIGHT, WIDTH)) for _ in range(2))
        with nullcontext() if divisor else pytest.raises(pypto_mlir.KernelError, match="zero"):
            compiled[3](x, y, divisor)
        assert_array_equal(y, x + addend)


def test_a_loop_that_polls_other_blocks_first_shows_them_its_results(monkeypatch):
    """Block 0 goes first, so block 1 finds its result while that one still waits for the answer."""

    @pl.jit
    def kernel(x: Words, y: Words, seen: Words):
        a, b = [pl.make_tile(pl.TileType([HEIGHT, WIDTH], I32), addr=at) for at in (0, 0x8000)]
        if pl.get_block_idx() == 0:
            pl.load_tile(a, x, [0, 0])
            pl.add(b, a, 1)
            pl.store_tile(y, b, [0, 0])
            trips = 0
            while trips < 100:
                trips += 1
                if x.shape[0] > HEIGHT:
                    pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
                    trips += seen[0, 0]
        else:
            seen[0, 0] = y[0, 0]

    monkeypatch.setenv("PYPTO_NUM_THREADS", "1")
    x, y, seen = (matrix(np.random.default_rng(seed), (HEIGHT, WIDTH)) for seed in range(3))
    pypto_mlir.compile(pypto_mlir.translate(kernel))[2](x, y, seen)
    assert seen[0, 0] == x[0, 0] + 1
