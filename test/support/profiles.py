"""Kernels for the profiler's tests, whose faults can be switched on and off."""

import numpy as np

import pypto_mlir
from support.kernels import block, kernel, suite

MATRICES = "x: T[[N, N], F32], y: T[[N, N], F32]"


def profiled(function, blocks, *arguments, **options):
    """The profile of one launch."""
    with pypto_mlir.profile(**options) as profile:
        function[blocks](*arguments)
    (launch,) = profile.launches
    return launch


def matrices(rows, columns):
    return np.zeros((rows, columns), np.float32), np.zeros((rows, columns), np.float32)


def streaming(
    work="pl.exp(dst, src)", *, shape=(8, 512), ids=((0, 1), (2, 3)), start="block", prelude=""
):
    """A kernel that deals whole tiles of `x` to its blocks, and does `work` on each."""
    rows, columns = shape
    body = f"""
        kind = pl.TileType(shape=[{rows}, {columns}], dtype=F32)
        inputs = pl.make_tile_group(type=kind, addrs=0, mutex_ids={list(ids[0])})
        outputs = pl.make_tile_group(type=kind, addrs=0x18000, mutex_ids={list(ids[1])})
        across = x.shape[1] // {columns}
        count, block, blocks = x.shape[0] // {rows} * across, pl.get_block_idx(), pl.get_block_num()
    """
    trip = block(
        f"row, column = k // across * {rows}, k % across * {columns}",
        "src, dst = inputs.next(), outputs.next()",
        "pl.load(src, x, [row, column])",
        work,
        "pl.store(y, dst, [row, column])",
    )
    loop = suite(f"for k in pl.range({start}, count, blocks)", trip)
    return kernel(MATRICES, block(body, suite("with pl.section_vector()", loop)), prelude)


def mapping(trip, *, before="", step=64, **options):
    """Such a kernel, whose work is a vector function with `trip` for each `at` of a tile."""
    loop = suite(f"for at in pl.range(0, 4096, {step})", trip)
    head = "@pl.vector_function\ndef work(src, dst)"
    function = suite(head, "every = vf.create_mask(dtype=F32)", before, loop)
    return streaming("work(src, dst)", prelude=function, **options)
