"""Pre-order walks that return a list, so that the caller may rewrite the ops as it goes.

xDSL's `walk` passes each op up through three generators for each region around it. That is several
times slower, and the pipeline walks a kernel some thirty times.
"""

from collections.abc import Iterable
from typing import TypeVar

from xdsl.ir import Block, Operation, Region

OpT = TypeVar("OpT", bound=Operation)


def ops_in(root: Operation | Region | Block) -> list[Operation]:
    """Every op under `root`, at any depth, after `root` itself if it is an op."""
    ops = list[Operation]()
    if isinstance(root, Operation):
        _collect_op(root, ops)
    else:
        _collect_blocks([root] if isinstance(root, Block) else root.blocks, ops)
    return ops


def ops_of_type(root: Operation | Region | Block, cls: type[OpT]) -> list[OpT]:
    return [op for op in ops_in(root) if isinstance(op, cls)]


def _collect_op(op: Operation, ops: list[Operation]) -> None:
    ops.append(op)
    for region in op.regions:
        _collect_blocks(region.blocks, ops)


def _collect_blocks(blocks: Iterable[Block], ops: list[Operation]) -> None:
    for block in blocks:
        op = block.first_op
        while op is not None:
            _collect_op(op, ops)
            op = op.next_op
