"""Running one vector function on raw Vec memory."""

from functools import cache
from types import SimpleNamespace

import numpy as np

from reference.formats import numpy_dtype
from support.kernels import load, suite

MASK = "mask = vf.ne(vf.load_align(m), 0, everything)\n"
"""Starts a body: makes the UINT8 tile `m`, one byte per bit, into `mask`."""


def show_mask(mask, tile, offset=0):
    """A line of a body that writes a mask's 256 bits to a UINT8 tile, one byte each."""
    raw = f"vf.or_({mask}, vf.create_mask(pl.MaskPattern.ALLF, pl.DT_UINT8), everything)"
    return f"vf.store_align({tile}, vf.full(1, {raw}, dtype=pl.DT_UINT8), everything, {offset})\n"


def vector_function(signature, *pieces):
    """The text of a vector function in which `everything` is an all-true b8 mask.

    Such a mask also suits data of any other width.
    """
    everything = "everything = vf.create_mask(dtype=pl.DT_UINT8)"
    return suite(f"@pl.vector_function\ndef {signature}", everything, *pieces)


class VectorProgram:
    """A `vector_function` with the given body, and a kernel that calls it.

    Its parameters are one tile of `tile_bytes` for each entry of `tiles`, side by side from
    address 0, then the run-time scalars `n` (INT64) and `f` (FP32).
    """

    def __init__(self, body, tiles, tile_bytes=256, **names):
        self.tiles, self.tile_bytes = tiles, tile_bytes
        size = len(tiles) * tile_bytes
        makers = ", ".join(
            f"pl.make_tile(pl.TileType(shape=[1, {tile_bytes // dtype.size}], dtype={dtype!r}), "
            f"addr={slot * tile_bytes})"
            for slot, dtype in enumerate(tiles.values())
        )
        self.source = vector_function(f"body({', '.join(tiles)}, n, f)", body) + (
            "@pl.jit\n"
            f"def kernel(memory: pl.Tensor[[1, {size}], pl.DT_UINT8], n: pl.DT_INT64, "
            "f: pl.DT_FP32):\n"
            f"    raw = pl.make_tile(pl.TileType(shape=[1, {size}], dtype=pl.DT_UINT8), addr=0)\n"
            "    pl.load(raw, memory, [0, 0])\n"
            f"    body({makers}, n, f)\n"
            "    pl.store(memory, raw, [0, 0])\n"
        )
        self.kernel = load(self.source, **names).kernel

    def __call__(self, n=0, f=0.0, launch=None, **contents):
        """Gives every tile after the run. Those not in `contents` start as zeros.

        `launch` replaces the ordinary launch; see `compiled_with`.
        """
        memory = np.zeros((len(self.tiles), self.tile_bytes), np.uint8)
        for row, name in zip(memory, self.tiles, strict=True):
            data = np.ascontiguousarray(contents.pop(name, row)).view(np.uint8).ravel()
            row[: data.size] = data
        assert not contents, f"no such tiles: {list(contents)}"
        (launch or self.kernel)(memory.reshape(1, -1), n, f)
        rows = zip(self.tiles.items(), memory, strict=True)
        return SimpleNamespace(
            **{name: row.view(numpy_dtype(dtype)) for (name, dtype), row in rows}
        )


@cache
def program(body, tile_bytes=256, **tiles):
    """A `VectorProgram` that is compiled once for all of a property test's examples."""
    return VectorProgram(body, tiles, tile_bytes)
