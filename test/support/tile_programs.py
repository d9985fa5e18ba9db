"""Running tile ops on raw Vec memory, and NumPy views of the same tiles."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.data import random_lanes
from support.kernels import block, kernel, suite, switch

MEMORY_BYTES = 32768


class PlacedTile(NamedTuple):
    """A Vec tile at a byte address. `options` are further arguments of `pl.TileType`, as text."""

    shape: tuple[int, int]
    dtype: pl.DataType
    address: int = 0
    layout: str | None = None
    options: str = ""

    def source(self):
        layout = f"pl.{self.layout}" if self.layout else None
        type_ = f"pl.TileType({list(self.shape)}, {self.dtype!r}, layout={layout}, {self.options})"
        return f"pl.make_tile({type_}, addr={self.address})"

    def view(self, memory, shape=None):
        """A writable view of a valid shape, or of the whole tile. For FP4 it is of bytes."""
        size, (rows, columns) = self.dtype.size, self.shape
        extents = [max(extent, 0) for extent in shape or self.shape]
        pitch = columns * self.dtype.width // 8
        strides = (size, rows * size) if self.layout == "DN" else (pitch, size)
        return np.ndarray(extents, numpy_dtype(self.dtype), memory, self.address, strides)


def on_raw_memory(size, tiles, *pieces):
    """The body of a kernel that runs `pieces` on a copy in Vec of the byte tensor `memory`."""
    return block(
        f"raw = tile([1, {size}], U8)",
        *(f"{name} = {tile.source()}" for name, tile in tiles.items()),
        "pl.load(raw, memory, [0, 0])",
        *pieces,
        "pl.store(memory, raw, [0, 0])",
    )


class TileProgram:
    """One kernel that runs any one of `statements` on the named tiles.

    The tiles listed in `ranged` take the valid shape `[rows, columns]` that is given at run time.
    """

    def __init__(self, statements, ranged="", **tiles):
        self.statements, self.tiles = list(statements), tiles
        shaping = (f"pl.set_validshape({name}, [rows, columns])" for name in ranged.split())
        body = on_raw_memory(MEMORY_BYTES, tiles, *shaping, switch(self.statements))
        self.kernel = kernel(
            f"memory: T[[1, {MEMORY_BYTES}], U8], case: I64, rows: I64, columns: I64",
            suite("with pl.section_vector()", body),
        )

    def views(self, memory):
        return SimpleNamespace(
            **{name: tile.view(memory) for name, tile in self.tiles.items()}, memory=memory
        )

    def run(self, statement, memory, shape=(0, 0)):
        """The memory afterwards."""
        result = memory.copy()
        self.kernel(result[None], self.statements.index(statement), *shape)
        return result

    def check(self, statement, memory, shape, model, ulps=0):
        """`model(old, new, shape)` updates the tiles in `new`; no other byte may change.

        It may return the regions that hold results of arithmetic, as a shape for each tile's name.
        Only there does any NaN stand for any other, and may a value be off by `ulps`.
        """
        expected = memory.copy()
        computed = model(self.views(memory), self.views(expected), shape) or {}
        actual = self.run(statement, memory, shape)
        for name, extents in computed.items():
            tile = self.tiles[name]
            _accept_close_values(tile.view(actual, extents), tile.view(expected, extents), ulps)
        np.testing.assert_array_equal(actual, expected, f"{statement} on {shape} of {self.tiles}")


def _accept_close_values(actual, expected, ulps):
    with np.errstate(all="ignore"):
        close = (actual != actual) & (expected != expected)
        if ulps:
            close |= np.abs(actual - expected) <= ulps * np.abs(np.spacing(expected))
    expected[close] = actual[close]


def random_memory(rng, dtype, tame=False):
    """Tame values are small and often equal, so that no NaN or infinity hides a wrong result."""
    count = MEMORY_BYTES // dtype.size
    if not tame:
        return random_lanes(rng, dtype, count).view(np.uint8)
    values = rng.integers(-300, 300, count)
    return (values / 7 if dtype.is_float() else values).astype(numpy_dtype(dtype)).view(np.uint8)


def valid_shapes(rows, columns):
    """Full, partial and empty."""
    partial = [(rows - 1, columns - 3), (rows, columns // 2 + 1), (2, 5), (1, 1)]
    return [(rows, columns), *partial, (0, columns), (rows, 0), (-1, -1)]


def region(tile, shape):
    return tile[: max(shape[0], 0), : max(shape[1], 0)]


def compile_only(statement, **tiles):
    TileProgram([statement], **tiles).kernel.definition.translate()


def zeroed_memory():
    return np.zeros(MEMORY_BYTES, np.uint8)
