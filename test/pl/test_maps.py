"""A vector function that runs as an elementwise loop gives the bits of the function itself."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import Pipeline
from support.data import random_lanes
from support.kernels import load

F32, F16, U16, U32, U8 = pl.DT_FP32, pl.DT_FP16, pl.DT_UINT16, pl.DT_UINT32, pl.DT_UINT8
SOURCE = """
@pl.vector_function
def work(a, b, c, rows, columns, factor, flag):
    every = vf.create_mask(dtype=LANE)
    for row in pl.range(rows):
        for column in pl.range(0, columns, 256 // LANE.size):
            at, m = row * 384 + column, vf.update_mask(columns - column, dtype=LANE)
            {}

@pl.jit
def kernel(x: Matrix, y: Matrix, z: Result, factor: pl.DT_FP32, flag: pl.DT_BOOL):
    aa, bb, cc = [
        pl.make_tile_group(type=pl.TileType([4, 384], dtype), addrs=address, depth=2)
        for dtype, address in [(DTYPE, 0), (DTYPE, 0x4000), (RESULT, 0x8000)]
    ]
    across = (x.shape[1] + 383) // 384
    for i in pl.range(pl.get_block_idx(), x.shape[0] // 4 * across, pl.get_block_num()):
        corner = [i // across * 4, i % across * 384]
        columns = pl.min(384, x.shape[1] - corner[1])
        a, b, c = aa.next(), bb.next(), cc.next()
        pl.set_validshape(a, [4, columns])
        pl.set_validshape(b, [4, columns])
        pl.set_validshape(c, [4, columns])
        pl.load(a, x, corner)
        pl.load(b, y, corner)
        work(a, b, c, 4, columns, factor, flag)
        pl.store(z, c, corner)
"""
BOTH = "x, y = vf.load_align(a, at), vf.load_align(b, at); "
STORE = "; vf.store_align(c, z, m, at)"
UNPACKED = "x = vf.load_align(a, at, dist=pl.LoadDist.UNPK_B16); "
MAPS = {
    "a scalar": (F32, F32, F32, f"{BOTH}z = vf.add(vf.muls(x, factor, m), y, every){STORE}"),
    "a select": (F16, F16, F16, f"{BOTH}z = vf.select(x, vf.sub(x, y, m), vf.gt(x, y, m)){STORE}"),
    "a mask of data": (F32, F32, F32, f"{BOTH}z = vf.exp_sub(x, y, vf.lt(x, y, m)){STORE}"),
    "the bits of a sum": (
        F16,
        U16,
        F16,
        f"{BOTH}z = vf.bit_cast(vf.add(x, y, m), dtype=U16){STORE}",
    ),
    "a high product": (U32, U32, U32, f"{BOTH}low, z = vf.mull(x, y, m){STORE}"),
    "bytes": (U8, U8, U8, f"{BOTH}z = vf.max(x, y, m){STORE}"),
    "a flag": (U32, U32, U32, f"{BOTH}z = vf.adds(x, 3 * flag, m){STORE}"),
    "no source": (F32, F32, F32, f"z = vf.full(factor){STORE}"),
    "widening": (F16, F32, F32, f"{UNPACKED}z = vf.astype(x, m, dtype=F32){STORE}"),
    "narrowing": (
        F32,
        F16,
        F32,
        f"{BOTH}z = vf.bit_cast(vf.astype(vf.div(x, y, m), m, dtype=F16), dtype=U32); "
        "vf.store_align(c, z, m, at, dist=pl.StoreDist.PACK)",
    ),
}
"""The dtypes of the sources, of the result and of the widest lanes, and a trip."""
OUT_OF_STEP = (U32, U32, U32, f"z = vf.load_align(a, row * 384){STORE}")


@pytest.mark.parametrize("case", [*MAPS.values(), OUT_OF_STEP], ids=[*MAPS, "out of step"])
def test_a_map_gives_the_bits_of_its_function(case):
    dtype, result, lane, trip = case
    Matrix, Result = (pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], kind] for kind in (dtype, result))
    names = {"DTYPE": dtype, "RESULT": result, "LANE": lane, "Matrix": Matrix, "Result": Result}
    module = pypto_mlir.translate(
        load(SOURCE.format(trip), **names, F16=F16, F32=F32, U16=U16, U32=U32).kernel
    )
    assert "pypto.loop.map" in pypto_mlir.to_text(pypto_mlir.transform(module, Pipeline.host()))
    fast, plain = (
        pypto_mlir.compile(module, pipeline=Pipeline.host(optimize=optimize))
        for optimize in (True, False)
    )
    rng = np.random.default_rng(0)
    for columns in (7, 384, 1001):
        x, y = random_lanes(rng, dtype, 2 * 12 * columns).reshape(2, 12, columns)
        got, wanted = np.stack([random_lanes(rng, result, x.size).reshape(x.shape)] * 2)
        fast[3](x, y, got, 1.5, True)
        plain[3](x, y, wanted, 1.5, True)
        assert_array_equal(got.view(np.uint8), wanted.view(np.uint8))
