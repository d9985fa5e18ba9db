"""`pl-borrow-tiles`: copy elision, so that ops work on tensors and not on copies of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints, pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.effects import GLOBAL_MEMORY, ON_CHIP_MEMORY, touched_state
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.accesses import accessed_tiles
from pypto_mlir.passes.analysis.block_order import can_run_ahead
from pypto_mlir.passes.analysis.flow import written_list_entries, written_parameters
from pypto_mlir.passes.pl.polls import waits_for_other_blocks

_SMALLEST_BYTES = 1024
"""The smallest tile that borrows. A smaller one is copied faster than its copy is deferred."""
_FOLLOW_CUBE_WORK = (pl.TransferOp, pl.TileCopyOp, pl.ExpandsMatOp, pl.MatmulOp, pl.MatmulAccOp)


@dataclass(frozen=True)
class BorrowTilesPass(ModulePass):
    """Copy elision: mark transfers and calls `borrows`, which defers the copies of their tiles.

    The tile becomes a copy-on-write alias: ops read the tensor, and the copy is made only when
    something is about to change the tensor or part of the tile, which is tested at run time. An op
    that may touch any byte gets a `pl.recall_tiles` before it.

    It leaves alone tiles under 1 KiB, kernels with a cube section or with blocks that may spin on
    memory, and one block's worth of straight-line code, where compiling costs more than copying.

    A kernel that multiplies many times gets `hint.defers_cube_work`, with the parameters that it
    may write. Its tiles in Mat, Left and Right then become aliases of the tensors that share no
    byte with those, and each product is computed while the next one's operands are read. Kernels
    with MX products or convolutions, or that print a tile of the cube core, are left alone. If
    only transfers of a lone cube core touch tensors, `hint.defers_atomic_adds` lets an atomic store
    of FP32 be spread over later products.
    """

    name = "pl-borrow-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = [k for k in op.ops if isinstance(k, pl.KernelOp) and _is_profitable(k)]
        functions = pl.vector_functions(op) if kernels else {}
        inspectable = {name for name, f in functions.items() if accessed_tiles(f) is not None}
        for kernel in kernels:
            for inner in ops_in(kernel):
                _mark(inner, inspectable)
        for kernel in op.ops:
            if isinstance(kernel, pl.KernelOp) and _can_defer_cube_work(kernel):
                hints.DEFERS_CUBE_WORK.set(kernel, *sorted(written_parameters(kernel)))
                if _can_defer_atomic_adds(kernel):
                    hints.DEFERS_ATOMIC_ADDS.set(kernel)


def _can_borrow(op: Operation) -> bool:
    if not isinstance(op, pl.TransferOp) or not op.copies_rows:
        return False
    tile = pl.tile_type_of(op.tile)
    return math.prod(tile.shape) * tile.dtype.size >= _SMALLEST_BYTES


def _is_profitable(kernel: pl.KernelOp) -> bool:
    """Whether the kernel may defer copies, and has one that can run many times."""
    ops = ops_in(kernel)
    waits = any(map(waits_for_other_blocks, ops)) and not can_run_ahead(kernel)
    if kernel.cores != [Core.VECTOR] or waits:
        return False
    return _may_repeat(ops, _can_borrow)


def _may_repeat(ops: list[Operation], is_wanted: Callable[[Operation], bool]) -> bool:
    """Whether a kernel's ops include a wanted one that can run many times in a launch."""
    has_blocks = any(isinstance(op, pl.GetBlockIdxOp) for op in ops)
    return any(
        has_blocks or any(isinstance(outer, scf.ForOp | scf.WhileOp) for outer in ancestors(op))
        for op in filter(is_wanted, ops)
    )


def _can_defer_cube_work(kernel: pl.KernelOp) -> bool:
    if Core.CUBE not in kernel.cores:
        return False
    ops = ops_in(kernel)
    multiplies = _may_repeat(ops, lambda op: isinstance(op, pl.ProductOp))
    return multiplies and not any(map(_needs_cube_bytes, ops)) and not written_list_entries(kernel)


def _can_defer_atomic_adds(kernel: pl.KernelOp) -> bool:
    ops = [op for op in ops_in(kernel) if not op.regions]
    if kernel.cores != [Core.CUBE] or any(map(waits_for_other_blocks, ops)):
        return False
    accesses = [op for op in ops if GLOBAL_MEMORY in touched_state(op)]
    transfers = [op for op in accesses if isinstance(op, pl.TransferOp)]
    adds_floats = any(op.atomic and op.tensor_type.dtype is DataType.FP32 for op in transfers)
    return adds_floats and len(transfers) == len(accesses)


def _needs_cube_bytes(op: Operation) -> bool:
    """Whether an op accesses a memory of the cube core with no regard to deferred work."""
    if isinstance(op, _FOLLOW_CUBE_WORK):
        return False
    tiles = (value.type for value in op.operands if isinstance(value.type, pl.TileType))
    on_cube = any(tile.space is not pl.MemorySpace.Vec for tile in tiles)
    return on_cube and not op.regions and ON_CHIP_MEMORY in touched_state(op)


def _mark(op: Operation, inspectable: set[str]) -> None:
    if _can_borrow(op) or (isinstance(op, pl.CallOp) and op.callee.string_value() in inspectable):
        op.properties["borrows"] = UnitAttr()
    elif _needs_all_copies(op) and not isinstance(op.prev_op, pl.RecallTilesOp):
        Builder.before(op).op(pl.RecallTilesOp)


def _needs_all_copies(op: Operation) -> bool:
    return isinstance(op, pl.PipedOp) and not op.FOLLOWS_DEFERRED_COPIES
