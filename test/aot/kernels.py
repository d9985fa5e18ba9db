"""The kernels that `calls.c` calls."""

from __future__ import annotations

from dataclasses import dataclass

import pypto_mlir.language as pl

I64 = pl.DT_INT64
Words = pl.Tensor[[pl.DYNAMIC], I64]
system, V, FIX = pl.system, pl.PipeType.V, pl.PipeType.FIX


@pl.jit
def scale(x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32], factor: pl.DT_FP32):
    row = pl.make_tile(pl.TileType([1, 64], pl.DT_FP32), addr=0)
    for i in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
        pl.load(row, x, [i, 0])
        pl.mul(row, row, factor)
        pl.store(x, row, [i, 0])


@dataclass
class Tiling:
    switch: bool
    gain: float
    steps: int[3]
    last: bool


@pl.jit
def echo(
    out: pl.Tensor[[8], I64],
    floats: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    buffer: pl.Ptr[pl.DT_INT16],
    nibbles: pl.Tensor[[pl.DYNAMIC], pl.DT_INT4],
    char: pl.DT_INT8,
    行: pl.DT_UINT32,
    blocks: pl.DT_BOOL,
    half: pl.DT_FP16,
    brain: pl.DT_BF16,
    tiling: Tiling,
):
    out[0], out[1], out[2], out[3] = char, 行, blocks, pl.make_tensor(buffer, [4])[2]
    out[4], out[5], out[6], out[7] = tiling.switch, tiling.steps[2], tiling.last, nibbles.shape[0]
    floats[0], floats[1], floats[2] = half, brain, tiling.gain


@pl.jit
def ping_pong(cells: Words, rounds: I64, answers: I64):
    """Each round, the cube core doubles the sum of what its two vector cores added."""
    base = 3 * (pl.get_block_idx() // pl.get_subblock_num())
    with pl.section_cube():
        for i in pl.range(answers):
            system.wait_cross_core(pipe=FIX, event_id=0)
            cells[base] = 2 * (cells[base + 1] + cells[base + 2])
            system.set_cross_core(pipe=FIX, event_id=7)
    with pl.section_vector():
        for i in pl.range(rounds):
            cells[base + 1 + pl.get_subblock_idx()] = cells[base] + pl.get_block_idx()
            system.set_cross_core(pipe=V, event_id=0)
            system.wait_cross_core(pipe=V, event_id=7)  # unanswered


@pl.jit
def rotate(ring: Words):
    value = ring[(pl.get_block_idx() + 1) % pl.get_block_num()]
    system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
    ring[pl.get_block_idx()] = value


@pl.jit
def take_turns(cells: Words):
    """From the last block down, each appends its number to `cells[8]`."""
    block = pl.get_block_idx()
    while pl.atomic_load(cells, 0) != pl.get_block_num() - 1 - block:
        system.nop(10)
    cells[8] = 10 * cells[8] + block
    pl.atomic_add(cells, 0, 1)


def inverse(n):
    return 60 // n  # divides


@pl.jit
def free(out: Words, first_zero: I64):
    block = pl.get_block_idx()
    out[block] = inverse(pl.max(first_zero - block, 0))  # stores


@pl.jit
def greet(n: I64):
    with pl.section_vector():
        pl.printf("v%d", pl.get_block_idx())
        system.wait_cross_core(pipe=V, event_id=0)
        pl.printf("!\n")
    with pl.section_cube():
        pl.printf("c%d", pl.get_block_idx() + n)
        system.set_cross_core(pipe=FIX, event_id=0)


@pl.jit
def show(x: pl.Tensor[[2, 1, 2], pl.DT_FP16], n: I64, f: pl.DT_FP32):
    pl.printf("%+5d|%-4u|%#06x|%.0d|%08.2f|%p|{0} é \0\n", -n, n, n, n - n, f, pl.make_ptr(x))
    pl.dump_data(x, flag="50%s", loc=True)
    pl.dump_data(pl.make_tensor(pl.make_ptr(x, pl.DT_FP8E5M2), [2, 4]))
    pl.dump_data(pl.make_tensor(pl.make_ptr(x, pl.DT_INT32), [2]))
    pl.pto_assert(n < 3, "n is %d", n)
    for i in pl.range(n):
        pl.printf("%d\n", i)


@pl.vector_function
def show_lanes(count):
    pl.printf("count %d", count)
    pl.dump_data(vf.full(1.5, dtype=pl.DT_FP16), flag="halves")  # noqa: F821
    pl.dump_data(vf.update_mask(count, dtype=I64))  # noqa: F821


@pl.vector_function(mode="simt", max_threads=64)
def show_threads(out):
    i = pl.simt.linear_thread_idx()
    for turn in pl.range(2):
        if i % 20 == turn:
            pl.printf("turn %d", turn)
            pl.dump_data(out, [i // 20], [1])
        pl.pto_assert(i != 33, "i is %d", i)
        pl.simt.syncthreads()


@pl.jit
def chatter(out: Words, count: I64):
    with pl.section_vector():
        show_threads[50](pl.make_tensor(out, [4]))
        show_lanes(count)
        show_threads[1](pl.make_tensor(out, [4]))
