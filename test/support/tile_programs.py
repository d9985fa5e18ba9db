"""Running tile ops on raw Vec memory, and NumPy views of the same tiles."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.data import assert_same_values, random_lanes
from support.kernels import load

MEMORY_BYTES = 32768


class At(NamedTuple):
    """A tile at a byte address. `options` are further arguments of `pl.TileType`, as text."""

    address: int
    shape: tuple[int, int]
    dtype: pl.DataType
    options: str = ""

    def flat(self, memory):
        return memory[self.address :].view(numpy_dtype(self.dtype))

    def view(self, memory):
        return self.flat(memory)[: self.shape[0] * self.shape[1]].reshape(self.shape)

    def __str__(self):
        type_ = f"pl.TileType({list(self.shape)}, {self.dtype!r}, {self.options})"
        return f"pl.make_tile({type_}, addr={self.address})"


class TileProgram:
    """One kernel that runs any one of `statements` on the named tiles.

    The tiles listed in `ranged` take the valid shape that is given at run time.
    """

    def __init__(self, statements, ranged="", **tiles):
        self.statements, self.tiles = list(statements), tiles
        lines = [
            f"whole = {At(0, (1, MEMORY_BYTES), pl.DT_UINT8)}",
            *(f"{name} = {tile}" for name, tile in tiles.items()),
            "pl.load(whole, memory, [0, 0])",
            *(f"pl.set_validshape({name}, [rows, columns])" for name in ranged.split()),
            *(f"if case == {case}: {text}" for case, text in enumerate(self.statements)),
            "pl.store(memory, whole, [0, 0])",
        ]
        self.kernel = load(
            f"@pl.jit\ndef kernel(memory: pl.Tensor[[1, {MEMORY_BYTES}], pl.DT_UINT8], "
            "case: pl.DT_INT64, rows: pl.DT_INT64, columns: pl.DT_INT64):\n"
            "    with pl.section_vector():\n" + "".join(f"        {line}\n" for line in lines)
        ).kernel

    def views(self, memory):
        return SimpleNamespace(
            **{name: tile.view(memory) for name, tile in self.tiles.items()}, memory=memory
        )

    def run(self, statement, memory, shape=(0, 0)):
        """The memory afterwards."""
        result = memory.copy()
        self.kernel(result[None], self.statements.index(statement), *shape)
        return result

    def check(self, statement, memory, shape, model, nan_of=None):
        """`model(old, new, shape)` updates the tiles in `new`; no other byte may change.

        NaNs of the dtype `nan_of` stand for each other.
        """
        expected = memory.copy()
        model(self.views(memory), self.views(expected), shape)
        seen_as = numpy_dtype(nan_of or pl.DT_UINT8)
        actual = self.run(statement, memory, shape)
        try:
            assert_same_values(actual.view(seen_as), expected.view(seen_as))
        except AssertionError as error:
            raise AssertionError(f"{statement} on {shape} of {self.tiles}") from error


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
