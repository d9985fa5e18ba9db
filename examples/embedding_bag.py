"""The mean of each bag of embeddings, and its gradient, in whole-kernel SIMT, against NumPy.

Bags have different lengths, and name rows of the table in any order, which is what threads are for.
It needs release 2026.12, which added kernels that are all threads.
"""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import simt

WARP, BAGS_PER_BLOCK = 32, 4


@pl.vector_function(mode="simt")
def own_bag():
    """A block has a row of threads, which is one warp, for each of its bags."""
    return simt.block_idx().x * BAGS_PER_BLOCK + simt.thread_idx().y


@pl.jit(mode="simt", max_threads=WARP * BAGS_PER_BLOCK)
def embedding_bag(
    table: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP16],
    ids: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    offsets: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    means: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    bag = own_bag()
    if bag >= means.shape[0]:
        return
    start, stop = offsets[bag], offsets[bag + 1]
    for column in pl.range(simt.thread_idx().x, table.shape[1], WARP):
        total = 0.0
        for k in pl.range(start, stop):
            total += simt.cast(table[ids[k], column], pl.DT_FP32)
        means[bag, column] = total / max(stop - start, 1)


@pl.jit(mode="simt", max_threads=WARP * BAGS_PER_BLOCK)
def embedding_bag_backward(
    mean_grads: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    ids: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    offsets: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    table_grads: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    bag = own_bag()
    if bag >= mean_grads.shape[0]:
        return
    start, stop = offsets[bag], offsets[bag + 1]
    for k in pl.range(start, stop):
        for column in pl.range(simt.thread_idx().x, table_grads.shape[1], WARP):
            # Other bags may name the same row, so `+=` would be a race.
            simt.atomic_add(table_grads, [ids[k], column], mean_grads[bag, column] / (stop - start))


def main():
    rng, bags, rows, width = np.random.default_rng(0), 301, 500, 80
    lengths = rng.integers(0, 9, bags)
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    ids = rng.integers(0, rows, offsets[-1], dtype=np.int32)
    weights = np.zeros((bags, rows))
    np.add.at(weights, (np.arange(bags).repeat(lengths), ids), 1 / lengths.repeat(lengths))
    grid, block = -(-bags // BAGS_PER_BLOCK), (WARP, BAGS_PER_BLOCK)

    table = rng.normal(size=(rows, width)).astype(np.float16)
    means = np.empty((bags, width), np.float32)
    embedding_bag[grid, block](table, ids, offsets, means)
    np.testing.assert_allclose(means, weights @ table, atol=1e-5)

    table_grads = np.zeros((rows, width), np.float32)
    embedding_bag_backward[grid, block](means, ids, offsets, table_grads)
    np.testing.assert_allclose(table_grads, weights.T @ means, atol=1e-5)
    print("PASSED")


if __name__ == "__main__":
    main()
