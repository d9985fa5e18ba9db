"""Typical kernels really do leave their copies out, which no value of theirs can show.

Each launch gets new cores, whose memory is zero, and no byte of the data is zero. So the bytes of
Vec memory that are not zero afterwards are those that the kernel wrote there.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir.language import Vf as vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.loops import LoopArguments
from pypto_mlir.runtime.launch import thread_pool

I32 = pl.DT_INT32
Words = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], I32]
ROWS, COLUMNS = 8, 128
TILE_BYTES = ROWS * COLUMNS * 4


def tiles(address, depth=1, shape=(ROWS, COLUMNS)):
    return pl.make_tile_group(type=pl.TileType(shape, I32), addrs=address, depth=depth)


def launch(kernel, shape, *, optimize=True):
    """Runs a kernel that doubles `x` on a new core, and gives that core."""
    pipeline = pypto_mlir.Pipeline.host(optimize=optimize)
    compiled = pypto_mlir.compile(pypto_mlir.translate(kernel), pipeline=pipeline)
    x = np.random.default_rng(0).integers(1, 16, (*shape, 4), np.uint8).view(np.int32)[..., 0]
    thread_pool.idle_teams.append(team := thread_pool.Team())
    try:
        compiled(x, y := np.zeros_like(x))
    finally:
        thread_pool.idle_teams.remove(team)
    assert_array_equal(y, 2 * x)
    return team.memories[0].core(0)


def bytes_written(core):
    vec = core.ptr.at(abi.VEC_OFFSET).bytes(abi.VEC_BYTES)
    return np.count_nonzero(np.frombuffer(vec, np.uint8))


@pl.jit
def tile_op(x: Words, y: Words):
    a, b = tiles(0)[0], tiles(0x8000)[0]
    for row in pl.range(0, x.shape[0], ROWS):
        pl.load(a, x, [row, 0])
        pl.add(b, a, a)
        pl.store(y, b, [row, 0])


@pl.jit
def fused_run(x: Words, y: Words):
    a, b = tiles(0)[0], tiles(0x8000)[0]
    for row in pl.range(0, x.shape[0], ROWS):
        pl.load(a, x, [row, 0])
        pl.mul(b, a, 3)
        pl.maximum(b, b, a)
        pl.sub(b, b, a)
        pl.store(y, b, [row, 0])


@pl.jit
def double_buffered(x: Words, y: Words):
    inputs, outputs = tiles(0, depth=2), tiles(0x8000, depth=2)
    pl.load(inputs.next(), x, [0, 0])
    for row in pl.range(0, x.shape[0], ROWS):
        a, b = inputs.current(), outputs.next()
        if row + ROWS < x.shape[0]:
            pl.load(inputs.next(), x, [row + ROWS, 0])
        pl.add(b, a, a)
        pl.store(y, b, [row, 0])


@pl.vector_function
def double(src, dst, rows, columns):
    for row in pl.range(rows):
        for column in pl.range(0, columns, 64):
            tail = vf.update_mask(columns - column, dtype=I32)
            x = vf.load_align(src, [row, column])
            vf.store_align(dst, vf.add(x, x, tail), tail, [row, column])


@pl.jit
def vector_function(x: Words, y: Words):
    a, b = tiles(0)[0], tiles(0x8000)[0]
    for row in pl.range(0, x.shape[0], ROWS):
        pl.set_validshape(a, [ROWS, x.shape[1]])
        pl.set_validshape(b, [ROWS, x.shape[1]])
        pl.load(a, x, [row, 0])
        double(a, b, ROWS, x.shape[1])
        pl.store(y, b, [row, 0])


@pl.jit
def narrow_tiles(x: Words, y: Words):
    a, b = tiles(0, shape=(32, 64))[0], tiles(0x8000, shape=(32, 64))[0]
    for column in pl.range(0, x.shape[1], 64):
        pl.load(a, x, [0, column])
        pl.add(b, a, a)
        pl.store(y, b, [0, column])


@pytest.mark.parametrize(
    ("kernel", "columns", "elided", "copied"),
    [
        (tile_op, COLUMNS, 0, 2 * TILE_BYTES),
        (fused_run, COLUMNS, 0, 2 * TILE_BYTES),
        (double_buffered, COLUMNS, 0, 4 * TILE_BYTES),
        (vector_function, COLUMNS, 0, 2 * TILE_BYTES),
        (vector_function, 100, 0, 2 * ROWS * 100 * 4),
        (narrow_tiles, 512, 0, 2 * 32 * 64 * 4),
    ],
    ids=["tile op", "fused run", "double buffering", "call", "ragged call", "narrow tiles"],
)
def test_data_stays_out_of_vec_memory(kernel, columns, elided, copied):
    assert bytes_written(launch(kernel, (32, columns))) == elided
    assert bytes_written(launch(kernel, (32, columns), optimize=False)) == copied


def test_narrow_tiles_are_computed_by_one_loop_over_the_tensor():
    core = launch(narrow_tiles, (32, 512))
    last_loop = LoopArguments(core.elision.pending.arguments)
    # Up to a cache line of the tensor has a call of its own.
    assert last_loop.lines.load() == 1
    assert 32 * 512 - 16 < last_loop.length.load() <= 32 * 512
