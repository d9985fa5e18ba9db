"""The grid and the block that the host asks of a SIMT kernel."""

import math
import operator
from contextlib import suppress
from typing import Any, NamedTuple

from pypto_mlir.dialects.simt import MAX_GRID_BLOCKS, RESIDENT_BLOCKS
from pypto_mlir.errors import OutOfRange, Position
from pypto_mlir.runtime.launch.configuration import InvalidBlockCount


class Grid(NamedTuple):
    cores: int
    """The most vector cores that can share out the blocks."""
    sizes: tuple[int, ...]
    """The kernel's last arguments: the grid's three sizes, and then the block's."""


def _sizes(role: str, given: Any, position: Position) -> tuple[int, ...]:
    items = given if isinstance(given, tuple | list) else [given]
    with suppress(TypeError):
        sizes = [operator.index(item) for item in items if not isinstance(item, bool)]
        if 1 <= len(sizes) == len(items) <= 3 and min(sizes) > 0:
            return (*sizes, 1, 1)[:3]
    raise InvalidBlockCount(
        f"the {role} must be a positive int, or a tuple or list of one to three, not {given!r}",
        position,
    )


def checked_grid(grid: Any, block: Any, max_threads: int, position: Position) -> Grid:
    grid, block = _sizes("grid", grid, position), _sizes("block", block, position)
    if (blocks := math.prod(grid)) > MAX_GRID_BLOCKS:
        raise OutOfRange(
            f"the grid has {blocks} blocks, which exceeds {MAX_GRID_BLOCKS}; let each thread loop",
            position,
        )
    if (threads := math.prod(block)) > max_threads:
        raise OutOfRange(
            f"the block has {threads} threads, which exceeds max_threads, {max_threads}", position
        )
    return Grid(min(blocks, RESIDENT_BLOCKS), (*grid, *block))
