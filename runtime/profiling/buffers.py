"""The on-chip memory that a kernel declares, as buffers: unions of overlapping tiles."""

from collections import defaultdict
from typing import Any

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering.abi.timing import BUFFERS
from pypto_mlir.runtime.profiling.results import Usage
from pypto_mlir.runtime.profiling.tables import Array

Declaration = pl.MakeTileOp | pl.MakeTileGroupOp


def spec_of(declaration: Declaration) -> pl.TileSpec:
    return pl.tile_type_of(declaration.result).data


class Buffers:
    def __init__(self, kernel: pl.KernelOp) -> None:
        made = (op for op in ops_in(kernel) if isinstance(op, Declaration))
        self.declarations = [op for op in made if op.result.first_use]
        tiles = defaultdict[pl.MemorySpace, list[tuple[int, int]]](list)
        for op in self.declarations:
            spec = spec_of(op)
            tiles[spec.target_memory] += [(start, start + spec.footprint) for start in op.addresses]
        self._starts, self._firsts = dict[pl.MemorySpace, Array](), dict[pl.MemorySpace, int]()
        self.usage, count = dict[str, Usage](), 0
        for space in filter(tiles.__contains__, pl.MemorySpace):
            joined = list[list[int]]()
            for start, end in sorted(tiles[space]):
                if joined and start < joined[-1][1]:
                    joined[-1][1] = max(joined[-1][1], end)
                else:
                    joined.append([start, end])
            self._starts[space], self._firsts[space] = np.array(joined)[:, 0], count
            used, count = sum(end - start for start, end in joined), count + len(joined)
            self.usage[space.name] = Usage(used, pl.SPACES[space].capacity)

    def bits(self, space: pl.MemorySpace, addresses: Any) -> Array:
        """The bit of the buffer at each address. It is never the sign bit."""
        starts = self._starts.get(space, np.zeros(1))
        index = np.maximum(starts.searchsorted(addresses, "right") - 1, 0)
        return 1 << (self._firsts.get(space, 0) + index) % (BUFFERS - 1)

    def slots(self, declaration: Declaration) -> list[int]:
        """The bit of each slot."""
        return self.bits(spec_of(declaration).target_memory, declaration.addresses).tolist()
