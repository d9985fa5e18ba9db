"""The values that calls such as `pl.get_block_idx()` have at the prompt."""

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering.abi.records import Items
from pypto_mlir.lowering.abi.stepping import CoreVariables
from pypto_mlir.runtime.debug.stepping.objects import Unavailable


class Dim3(NamedTuple):
    x: int
    y: int
    z: int


def _sizes(cells: Items[Any]) -> Dim3:
    return Dim3._make(cell.load() for cell in cells)


def _coordinates(index: int, sizes: Dim3) -> Dim3:
    return Dim3(index % sizes.x, index // sizes.x % sizes.y, index // (sizes.x * sizes.y))


_OF_A_CORE: dict[str, Callable[[CoreVariables], int]] = {
    "get_block_idx()": lambda core: core.index.load(),
    "get_block_num()": lambda core: core.block_num.load(),
    "get_subblock_idx()": lambda core: core.subblock_idx.load(),
    "get_subblock_num()": lambda core: core.subblock_num.load(),
}
_OF_A_THREAD: dict[str, Callable[[CoreVariables, int], int | Dim3]] = {
    "linear_thread_idx()": lambda _, thread: thread,
    "lane_id()": lambda _, thread: thread % WARP_SIZE,
    "thread_idx()": lambda core, thread: _coordinates(thread, _sizes(core.block_dim)),
    "block_idx()": lambda core, _: _coordinates(core.block.load(), _sizes(core.grid_dim)),
    "block_dim()": lambda core, _: _sizes(core.block_dim),
    "grid_dim()": lambda core, _: _sizes(core.grid_dim),
}
NAMES = frozenset((*_OF_A_CORE, *_OF_A_THREAD))
"""They are no identifiers, so no variable can have one."""


class CallsToNames(ast.NodeTransformer):
    """Turns each such call, in whatever namespace, into one of the `NAMES`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node).rpartition(".")[2]
        if name in NAMES:
            return ast.copy_location(ast.Name(name, ast.Load()), node)
        return self.generic_visit(node)


class Place(NamedTuple):
    """A core, or one of its threads."""

    core: CoreVariables
    thread: int | None

    def value(self, name: str) -> int | Dim3:
        if name in _OF_A_CORE:
            return _OF_A_CORE[name](self.core)
        if self.thread is None:
            raise Unavailable(f"{name} has a value only in a SIMT function")
        return _OF_A_THREAD[name](self.core, self.thread)
