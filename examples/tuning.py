"""SiLU, tuned in three steps by the profiler's advice; see docs/profiling.md."""

import numpy as np

import pypto_mlir
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

TILE_ELEMENTS, LANES = 2048, 64


@pl.vector_function
def silu_tile(src, dst):
    every_lane = vf.create_mask(dtype=pl.DT_FP32)
    for offset in pl.range(0, TILE_ELEMENTS, LANES):
        x = vf.load_align(src, offset)
        negated = vf.muls(x, -1.0, every_lane)
        power = vf.exp(negated, every_lane)
        divisor = vf.adds(power, 1.0, every_lane)
        y = vf.div(x, divisor, every_lane)
        vf.store_align(dst + offset, y, every_lane)


def make_silu(slots, columns):
    """The kernel, for tensors that are whole tiles high and wide."""
    rows = TILE_ELEMENTS // columns
    input_ids, output_ids = list(range(slots)), list(range(slots, 2 * slots))

    @pl.jit
    def silu(
        x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
        y: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
    ):
        tile = pl.TileType(shape=[rows, columns], dtype=pl.DT_FP32)
        inputs = pl.make_tile_group(type=tile, addrs=0x00000, mutex_ids=input_ids)
        outputs = pl.make_tile_group(type=tile, addrs=0x10000, mutex_ids=output_ids)
        across = x.shape[1] // columns
        count = x.shape[0] // rows * across
        with pl.section_vector():
            for index in pl.range(pl.get_block_idx(), count, pl.get_block_num()):
                row, column = index // across * rows, index % across * columns
                src, dst = inputs.next(), outputs.next()
                pl.load(src, x, [row, column])
                silu_tile(src, dst)
                pl.store(y, dst, [row, column])

    return silu


STEPS = [(8, 1, 16), (64, 1, 16), (64, 1, 256), (64, 2, 256)]
"""The blocks, the slots and the columns of a tile: at first, and after each step."""


def main():
    x = np.random.default_rng(0).normal(size=(2048, 2048)).astype(np.float32)
    earlier = None
    for blocks, slots, columns in STEPS:
        y = np.empty_like(x)
        with pypto_mlir.profile() as profile:
            make_silu(slots, columns)[blocks](x, y)
        np.testing.assert_allclose(y, x / (1 + np.exp(-x.astype(np.float64))), rtol=1e-5)
        print(earlier.compare(profile) if earlier else "", profile, sep="\n\n", end="\n\n")
        earlier = profile
    print("PASSED")


if __name__ == "__main__":
    main()
