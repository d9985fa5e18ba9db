"""The positions of the k largest 16-bit keys per row by radix selection, checked against NumPy.

A cumulative histogram of the high bytes finds the high byte of the k-th largest key. One of the
low bytes, among the keys that have that high byte, completes it. The positions of the keys above
that threshold are then squeezed together, followed by those of the keys equal to it.

It needs release 2026.12, for the names of the squeeze stores.
"""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

MAX_KEYS = 8192
U8, U16 = pl.DT_UINT8, pl.DT_UINT16


@pl.vector_function
def find_byte(lower, upper, rank, byte, below):
    """Where `rank` keys lie under the wanted one: its byte, and how many have a smaller byte."""
    bins = vf.create_mask(dtype=U16)
    under_lower, under_upper = vf.le(lower, rank, bins), vf.le(upper, rank, bins)
    in_lower, in_upper = vf.full(1, under_lower, dtype=U16), vf.full(1, under_upper, dtype=U16)
    ones = vf.add(in_lower, in_upper, bins)
    total = vf.reduce_sum(ones, bins)
    byte = vf.full(vf.bit_cast(total, dtype=U16), bins)
    most_lower, most_upper = vf.reduce_max(lower, under_lower), vf.reduce_max(upper, under_upper)
    below = vf.max(most_lower, most_upper, bins)
    below = vf.full(below, bins)


@pl.vector_function
def append_positions(keys, count, threshold, ties, positions):
    stream = vf.unalign_reg_for_store()
    for start in pl.range(0, count, 128):
        tail = vf.update_mask(count - start, dtype=U16)
        key = vf.load_align(keys, start)
        if ties:
            chosen = vf.eq(key, threshold, tail)
        else:
            chosen = vf.gt(key, threshold, tail)
        numbers = vf.arange(start, dtype=U16)
        packed = vf.squeeze(numbers, chosen)
        vf.squeeze_store_unalign(positions, packed, stream)
    vf.squeeze_store_unalign_post(positions, stream)


@pl.vector_function
def select_top(keys, positions, count, k):
    bins = vf.create_mask(dtype=U16)
    rank = vf.full(count - k, dtype=U16)
    high, low, below = vf.full(0, dtype=U16), vf.full(0, dtype=U16), vf.full(0, dtype=U16)

    lower, upper = vf.full(0, dtype=U16), vf.full(0, dtype=U16)
    for start in pl.range(0, count, 256):
        tail = vf.update_mask(count - start, dtype=U8)
        low_bytes, high_bytes = vf.load_align(keys, start, dist=pl.LoadDist.DINTLV_B8, dtype=U8)
        lower = vf.histograms(high_bytes, tail, bin_type=pl.BinType.BIN0)
        upper = vf.histograms(high_bytes, tail, bin_type=pl.BinType.BIN1)
    find_byte(lower, upper, rank, high, below)

    wanted = vf.full(vf.bit_cast(high, dtype=U8), vf.create_mask(dtype=U8))
    lower, upper = vf.full(0, dtype=U16), vf.full(0, dtype=U16)
    for start in pl.range(0, count, 256):
        tail = vf.update_mask(count - start, dtype=U8)
        low_bytes, high_bytes = vf.load_align(keys, start, dist=pl.LoadDist.DINTLV_B8, dtype=U8)
        candidates = vf.eq(high_bytes, wanted, tail)
        lower = vf.histograms(low_bytes, candidates, bin_type=pl.BinType.BIN0)
        upper = vf.histograms(low_bytes, candidates, bin_type=pl.BinType.BIN1)
    rank = vf.sub(rank, below, bins)
    find_byte(lower, upper, rank, low, below)

    high = vf.shift_left(high, 8, bins)
    threshold = vf.or_(high, low, bins)
    vf.clear_spr()
    append_positions(keys, count, threshold, False, positions)
    append_positions(keys, count, threshold, True, positions)


@pl.jit
def top_k(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], U16], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], U16]
):
    row_type = pl.TileType(shape=[1, MAX_KEYS], dtype=U16)
    inputs = pl.make_tile_group(type=row_type, addrs=0x0000, mutex_ids=[0, 1])
    outputs = pl.make_tile_group(type=row_type, addrs=0x8000, mutex_ids=[2, 3])
    count, k = x.shape[1], out.shape[1]
    with pl.section_vector():
        pl.set_validshape(inputs, [1, count])
        pl.set_validshape(outputs, [1, k])
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            keys, positions = inputs.next(), outputs.next()
            pl.load(keys, x, [row, 0])
            select_top(keys, positions, count, k)
            pl.store(out, positions, [row, 0])


def main():
    rng = np.random.default_rng(0)
    x = rng.integers(0, [[65536], [65536], [300], [2]] * 4, (16, 5000)).astype(np.uint16)
    out = np.empty((16, 100), np.uint16)
    top_k[4](x, out)
    expected = np.argsort(~x, axis=1, kind="stable")[:, :100]
    np.testing.assert_array_equal(np.sort(out), np.sort(expected))
    print("PASSED")


if __name__ == "__main__":
    main()
