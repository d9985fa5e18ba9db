"""The frame of a kernel that works on whole rows."""

import pypto_mlir.language as pl

from .common import ring

F32 = pl.DT_FP32
SCRATCH, COLUMN, FREE = 0x20000, 0x28000, 0x29000


def scratch_tiles(height, width):
    """A tile like the input, and a value per row seen both as a column and as a row."""
    padded = max(height, 8)
    return (
        ring([height, width], F32, SCRATCH, [4]).current(),
        ring([padded, 1], F32, COLUMN, [5]).current(),
        ring([1, padded], F32, COLUMN, [5]).current(),
    )


def map_rows(x, y, height, width, body, extra):
    """Shares the rows among the blocks, in double-buffered tiles of at most 32 KiB."""
    inputs = ring([height, width], F32, 0x00000, [0, 1])
    outputs = ring([height, width], F32, 0x10000, [2, 3])
    for start in pl.range(pl.get_block_idx() * height, x.shape[0], pl.get_block_num() * height):
        rows = pl.min(height, x.shape[0] - start)
        src, dst = inputs.next(), outputs.next()
        pl.set_validshape(src, [rows, x.shape[1]])
        pl.set_validshape(dst, [rows, x.shape[1]])
        pl.load(src, x, [start, 0])
        body(src, dst, rows, x.shape[1], extra)
        pl.store(y, dst, [start, 0])
