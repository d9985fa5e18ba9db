"""Running one of several tile statements on raw Vec memory, and finding its tiles in a copy."""

from typing import NamedTuple

import numpy as np

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.data import assert_same_values, random_lanes
from support.kernels import load

SIZE = 32768
SHAPES = [(4, 96), (3, 33), (1, 5), (0, 96), (4, 0), (-1, 7)]
"""Full, partial and empty valid shapes of a tile declared `[4, 96]`."""


class Placed(NamedTuple):
    dtype: pl.DataType
    address: int
    shape: tuple = (4, 96)
    layout: str = "ND"

    def source(self):
        type_ = f"pl.TileType({list(self.shape)}, {self.dtype!r}, layout=pl.{self.layout})"
        return f"pl.make_tile({type_}, addr={self.address})"

    def within(self, memory, shape):
        """A writable view. For FP4 its elements are bytes."""
        size, (rows, columns) = self.dtype.size, self.shape
        extents = [max(extent, 0) for extent in shape]
        pitch = columns * self.dtype.width // 8
        strides = (size, rows * size) if self.layout == "DN" else (pitch, size)
        return np.ndarray(extents, numpy_dtype(self.dtype), memory, self.address, strides)


class Bench:
    """One kernel for all `statements`. The tiles in `shaped` get the valid shape of the run."""

    def __init__(self, statements, shaped=("out",), **tiles):
        self.statements, self.tiles = list(statements), tiles
        lines = [
            f"raw = pl.make_tile(pl.TileType([1, {SIZE}], pl.DT_UINT8), addr=0)",
            *(f"{name} = {tile.source()}" for name, tile in tiles.items()),
            "pl.load(raw, memory, [0, 0])",
            *(f"pl.set_validshape({name}, [rows, columns])" for name in shaped),
            *(f"if which == {k}: {text}" for k, text in enumerate(self.statements)),
            "pl.store(memory, raw, [0, 0])",
        ]
        scalars = ", ".join(f"{name}: pl.DT_INT64" for name in ("which", "rows", "columns"))
        head = f"@pl.jit\ndef kernel(memory: pl.Tensor[[1, {SIZE}], pl.DT_UINT8], {scalars}):"
        self.kernel = load("\n    ".join([head, *lines])).kernel

    def run(self, statement, memory, shape):
        self.kernel(memory[None], self.statements.index(statement), *shape)

    def check(self, statement, model, shapes=SHAPES, ulps=0):
        """`model` takes every tile's elements, and gives those that change, in writing order."""
        rng = np.random.default_rng(self.statements.index(statement))
        for shape in shapes:
            memory = rng.integers(0, 256, SIZE, np.uint8)
            for tile in self.tiles.values():
                whole = tile.within(memory, tile.shape)
                whole[:] = random_lanes(rng, tile.dtype, whole.size).reshape(tile.shape)
            before, expected = memory.copy(), memory.copy()
            self.run(statement, memory, shape)
            with np.errstate(all="ignore"):
                views = {name: tile.within(before, shape) for name, tile in self.tiles.items()}
                changes = model(**views) if min(shape) > 0 else {}
            for name, values in changes.items():
                self.tiles[name].within(expected, shape)[:] = values
            for name in changes:
                actual, wanted = (self.tiles[name].within(m, shape) for m in (memory, expected))
                _forgive(actual, wanted, ulps)
            for name in changes:
                actual, wanted = (self.tiles[name].within(m, shape) for m in (memory, expected))
                assert_same_values(actual.copy(), wanted.copy())
            np.testing.assert_array_equal(memory, expected, f"{statement} on {shape}")


def _forgive(actual, wanted, ulps):
    """Accepts any NaN for any other, and values within `ulps`."""
    with np.errstate(all="ignore"):
        close = (actual != actual) & (wanted != wanted)
        if ulps:
            close |= np.abs(actual - wanted) <= ulps * np.abs(np.spacing(wanted))
    wanted[close] = actual[close]


def check_all(cases, shapes=SHAPES, shaped=("out",), **tiles):
    """Checks each statement of `cases` against its model."""
    bench = Bench(cases, shaped, **tiles)
    for statement, model in cases.items():
        is_inexact = statement.startswith(("pl.exp(", "pl.log("))
        bench.check(statement, model, shapes, 2 * is_inexact)
