import numpy as np
import pytest

import pypto_mlir.language as pl
from reference.pl.histogram import histogram
from support.kernels import load
from support.tile_programs import (
    PlacedTile,
    TileProgram,
    random_memory,
    region,
    valid_shapes,
    zeroed_memory,
)

U16, U32 = pl.DT_UINT16, pl.DT_UINT32
TOP, LOW = (f"pl.histogram(dst, src, idx, is_msb={is_msb})" for is_msb in (True, False))


def counter(dtype, dst=16384):
    idx = PlacedTile((32, 1) if dtype is U16 else (3, 32), pl.DT_UINT8, 2048)
    return TileProgram(
        [TOP, LOW],
        "src",
        dst=PlacedTile((4, 264), U32, dst),
        src=PlacedTile((4, 112), dtype),
        idx=idx,
    )


@pytest.mark.parametrize("dst", [16384, 32])
@pytest.mark.parametrize("dtype", [U16, U32], ids=str)
def test_histogram(dtype, dst):
    rng, program = np.random.default_rng(8), counter(dtype, dst)
    for statement in (TOP, LOW):

        def model(old, new, shape, statement=statement):
            for i, row in enumerate(region(old.src, shape) if shape[1] > 0 else ()):
                upper = (old.idx[i] if dtype is U16 else old.idx[:, 0]).tolist()
                new.dst[i, :256] = histogram(row, None if statement == TOP else upper)

        for shape in valid_shapes(4, 112):
            memory = random_memory(rng, dtype)
            if statement == LOW:
                # Few different upper bytes, so that many elements match.
                tiles = program.views(memory)
                tiles.src &= tiles.src.dtype.type(0x010101FF if dtype is U32 else 0x01FF)
                tiles.idx[:] = tiles.idx[:, :1] & 1
            program.check(statement, memory, shape, model)


def test_a_bin_counts_past_65535():
    kernel = load("""
        @pl.jit
        def kernel(x: pl.Tensor[[1, 70000], pl.DT_UINT16], out: pl.Tensor[[1, 256], pl.DT_UINT32]):
            dst = pl.make_tile(pl.TileType([1, 256], pl.DT_UINT32), addr=0)
            idx = pl.make_tile(pl.TileType([32, 1], pl.DT_UINT8, layout=pl.DN), addr=1024)
            src = pl.make_tile(pl.TileType([1, 70000], pl.DT_UINT16), addr=2048)
            pl.load(src, x, [0, 0])
            pl.histogram(dst, src, idx, is_msb=True)
            pl.store(out, dst, [0, 0])
    """).kernel
    x, out = np.full((1, 70000), 0x0100, np.uint16), np.zeros((1, 256), np.uint32)
    x[0, ::1000] = 0x0200
    kernel(x, out)
    assert out[0].tolist() == [0, 69930] + [70000] * 254


def test_the_histogram_is_cumulative():
    program, memory = counter(U16), zeroed_memory()
    program.views(memory).src[0, :3] = [0x0000, 0x0200, 0x0211]
    assert program.views(program.run(TOP, memory, (1, 3))).dst[0, :4].tolist() == [1, 1, 3, 3]
