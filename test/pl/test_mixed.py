"""Kernels of a cube core and two vector cores, in which features meet."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_pro.language as pl
from pypto_mlir.errors import CompileError

F16, F32, Space, Pipe = pl.DT_FP16, pl.DT_FP32, pl.MemorySpace, pl.PipeType
Halves, Floats = (pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype] for dtype in (F16, F32))
SPLIT_M = pl.AccToVecMode.DualModeSplitM
READY, FREE = (0, 1), [2, 3]


def operands(m, k=64, n=64):
    """Small integers, whose product is exact; that product; and room for it."""
    random = np.random.default_rng(0).integers
    a, b = (random(-3, 4, shape).astype(np.float16) for shape in [(m, k), (k, n)])
    return a, b, a.astype(np.float32) @ b, np.zeros((m, n), np.float32)


def group(rows, dtype, space, address=0, depth=1, layout=None, compact=None):
    kind = pl.TileType(
        shape=[rows, 64], dtype=dtype, target_memory=space, layout=layout, compact=compact
    )
    return pl.make_tile_group(type=kind, addrs=address, depth=depth)


def cube_tiles():
    return pl.make_tuple(
        a=group(64, F16, Space.Mat)[0],
        b=group(64, F16, Space.Mat, 0x2000)[0],
        left=group(64, F16, Space.Left, compact=1)[0],
        right=group(64, F16, Space.Right, compact=1)[0],
        total=group(64, F32, Space.Acc, compact=1)[0],
    )


def multiply(tiles, b, column=0):
    pl.load(tiles.b, b, [0, column])
    pl.move(tiles.left, tiles.a)
    pl.move(tiles.right, tiles.b)
    pl.matmul(tiles.total, tiles.left, tiles.right)
    return tiles.total


def signal(event):
    pl.system.set_cross_core(pipe=Pipe.S, event_id=event)


def wait(event):
    pl.system.wait_cross_core(pipe=Pipe.S, event_id=event)


def test_tails_pass_through_a_ring_with_credits():
    @pl.jit
    def kernel(a: Halves, b: Halves, out: Floats):
        tiles, ring, turn = cube_tiles(), group(32, F32, Space.Vec, depth=2), 0
        with pl.section_vector():
            signal(FREE[0])
            signal(FREE[1])
        block, k = pl.get_block_idx() // pl.get_subblock_num(), a.shape[1]
        for i in pl.range(block * 64, a.shape[0], pl.get_block_num() * 64):
            for j in pl.range(0, b.shape[1], 64):
                size = pl.struct("Size", m=pl.min(64, a.shape[0] - i), n=pl.min(64, b.shape[1] - j))
                slot = ring.next()
                with pl.section_cube():
                    pl.set_validshape(tiles.a, [size.m, k])
                    pl.set_validshape(tiles.left, [size.m, k])
                    pl.set_validshape(tiles.b, [k, size.n])
                    pl.set_validshape(tiles.right, [k, size.n])
                    pl.set_validshape(tiles.total, [size.m, size.n])
                    pl.set_validshape(slot, [64, 64])
                    pl.load(tiles.a, a, [i, 0])
                    wait(FREE[turn % 2])
                    pl.move(slot, multiply(tiles, b, j), acc_to_vec_mode=SPLIT_M)
                    signal(READY[turn % 2])
                with pl.section_vector():
                    half = (size.m + 1) // 2
                    first = pl.get_subblock_idx() * half
                    pl.set_validshape(slot, [pl.min(half, size.m - first), size.n])
                    wait(READY[turn % 2])
                    pl.store(out, slot, [i + first, j])
                    signal(FREE[turn % 2])
                turn += 1

    for shape in [(129, 40, 97), (225, 64, 130), (1, 1, 1)]:
        a, b, product, out = operands(*shape)
        kernel[2](a, b, out)
        assert_array_equal(out, product)


def test_vector_cores_keep_up_with_a_cube_core_that_never_waits():
    @pl.jit
    def kernel(a: Halves, b: Halves, out: Floats):
        half = group(32, F32, Space.Vec)[0]
        with pl.section_cube():
            tiles = cube_tiles()
            for row in pl.range(0, a.shape[0], 64):
                pl.load(tiles.a, a, [row, 0])
                pl.move(half, multiply(tiles, b), acc_to_vec_mode=SPLIT_M)
                signal(0)
        with pl.section_vector():
            for row in pl.range(pl.get_subblock_idx() * 32, a.shape[0], 64):
                wait(0)
                for column in pl.range(0, 64, 16):
                    pl.store(out, half[:, column : column + 16], [row, column])

    a, b, product, out = operands(320)
    kernel(a, b, out)
    assert_array_equal(out, product)


def test_a_cube_core_keeps_up_with_vector_cores_that_never_wait():
    @pl.jit
    def kernel(a: Halves, b: Halves, out: Floats, copy: Halves, stores: pl.DT_INT64):
        tiles = cube_tiles()
        with pl.section_cube():
            for row in pl.range(0, a.shape[0], 64):
                wait(0)
                pl.store(out, multiply(tiles, b), [row, 0])
        with pl.section_vector():
            rows, packed = group(32, F16, Space.Vec), group(32, F16, Space.Vec, 4096, layout=pl.NZ)
            for row in pl.range(pl.get_subblock_idx() * 32, a.shape[0], 64):
                pl.load(rows[0], a, [row, 0])
                pl.move(packed[0], rows[0])
                pl.insert(tiles.a, packed[0], [row % 64, 0])
                for _ in pl.range(stores):
                    pl.store(copy, rows[0], [row, 0])
                signal(0)

    for stores in range(4):
        a, b, product, out = operands(320)
        kernel(a, b, out, np.empty_like(a), stores)
        assert_array_equal(out, product, f"{stores=}")


def test_vector_cores_stay_in_step_across_sets():
    @pl.jit
    def kernel(x: Floats, before: pl.DT_INT64, between: pl.DT_INT64):
        with pl.section_cube():
            signal(1)
        with pl.section_vector():
            tile = group(1, F32, Space.Vec)[0]
            for _ in pl.range(3):
                for _ in pl.range(before * pl.get_subblock_idx()):
                    signal(0)
                pl.load(tile, x, [0, 0])
                for _ in pl.range(between):
                    signal(0)
                pl.add(tile, tile, tile)
                pl.store(x, tile, [0, 0])

    for before, between in np.ndindex(4, 3):
        x = np.ones((1, 64), np.float32)
        kernel(x, before, between)
        assert_array_equal(x, 8, f"{before=} {between=}")


def count(counters, step, out):
    counter = counters.next()
    with pl.section_cube():
        out[0, 0] += 1
    with pl.section_vector():
        counter[0, 0] = 64 // step
        out[0, 1 + pl.get_subblock_idx()] += counter[0, 0]


@pytest.mark.parametrize("in_helper", [False, True])
def test_common_code_uses_names_of_one_kind_of_core(in_helper):
    @pl.jit
    def kernel(out: Floats):
        with pl.section_vector():
            counters, step = group(1, F32, Space.Vec), 16
        if in_helper:
            count(counters, step, out)
        else:
            both = pl.make_tuple(counters=counters, half=step // 2)
            share = 32 // both.half
            pl.set_validshape(both.counters.next(), [1, step])
            with pl.section_cube():
                out[0, 0] += 1
            with pl.section_vector():
                out[0, 1 + pl.get_subblock_idx()] += share

    out = np.zeros((1, 3), np.float32)
    kernel(out)
    assert_array_equal(out, [[1, 4, 4]])


def test_common_code_that_neither_kind_of_core_can_run_is_refused():
    @pl.jit
    def kernel(out: Floats):
        with pl.section_cube():
            staged = group(64, F16, Space.Mat)
        with pl.section_vector():
            rows = group(64, F32, Space.Vec)
        both = pl.make_tuple(staged=staged, rows=rows)
        pl.set_validshape(both.row, [1, 1])

    with pytest.raises(CompileError, match="row"):
        kernel(np.zeros((1, 1), np.float32))
