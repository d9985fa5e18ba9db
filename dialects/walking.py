"""Pre-order walks that return a list, so that the caller may rewrite the ops as it goes.

xDSL's `walk` passes each op up through three generators for each region around it. That is several
times slower, and the pipeline walks a kernel some thirty times.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

from xdsl.ir import Block, Operation, Region

OpT = TypeVar("OpT", bound=Operation)


def ops_in(root: Operation | Region | Block) -> list[Operation]:
    """Every op under `root`, at any depth, after `root` itself if it is an op."""
    if type(root) is Block:
        _collect(root, ops := list[Operation]())
        return ops
    node: Any = root
    ops, regions = ([], [node]) if type(node) is Region else ([node], node.regions)
    _collect_regions(regions, ops)
    return ops


def ops_of_type(root: Operation | Region | Block, cls: type[OpT]) -> list[OpT]:
    ops: list[Any] = ops_in(root)
    wanted = {found for found in set(map(type, ops)) if issubclass(found, cls)}
    return [op for op in ops if type(op) in wanted] if wanted else []


def _collect_regions(regions: Iterable[Any], ops: list[Operation]) -> None:
    for region in regions:
        block = region._first_block
        while block is not None:
            _collect(block, ops)
            block = block._next_block


def _collect(block: Any, ops: list[Operation]) -> None:
    op = block._first_op
    while op is not None:
        ops.append(op)
        if op.regions:
            _collect_regions(op.regions, ops)
        op = op._next_op
