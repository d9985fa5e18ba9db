"""`pl-fuse-tile-ops`: one pass over the data for a run of elementwise ops."""

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.effects import TILE_DESCRIPTORS, values_written
from pypto_mlir.passes.analysis.faults import only_changes_core_state

_LONGEST_RUN = 8
"""The most ops in one `pl.fused`."""
_NARROWEST_REDUCED_BYTES = 512
"""A reduction has its loop take whole registers of each row, which narrow rows would not fill."""


@dataclass(frozen=True)
class FuseTileOpsPass(ModulePass):
    """Loop fusion: gather neighbouring elementwise ops of a loop into a `pl.fused`.

    Each op must share a tile with an earlier one. The locks and barriers between them go along. A
    sum, maximum or minimum of a result's rows joins and ends the run, if they are long enough.
    """

    name = "pl-fuse-tile-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in list(op.walk_blocks()):
            owner = block.parent_op()
            if (
                owner
                and not isinstance(owner, pl.FusedOp | pl.ComputeIntoOp)
                and _is_in_loop(owner)
            ):
                _fuse_runs(block)


def _is_in_loop(op: Operation) -> bool:
    return any(isinstance(outer, scf.ForOp | scf.WhileOp) for outer in (op, *ancestors(op)))


def _can_move_up(op: Operation) -> bool:
    """Whether `op` may run before the elementwise ops that precede it."""
    return only_changes_core_state(op) and not values_written(op, TILE_DESCRIPTORS)


def _tiles(op: Operation) -> list[SSAValue]:
    return [value for value in op.operands if isinstance(value.type, pl.TileType)]


def _continues(run: list[pl.ElementwiseOp], op: pl.ElementwiseOp) -> bool:
    """Whether `op` can join a run. No op may write a tile that one of them broadcasts."""
    written = {member.target for member in (*run, op)}
    broadcast = {member.scalar for member in (*run, op) if isinstance(member, pl.ExpandOp)}
    return (
        len(run) < _LONGEST_RUN
        and len({pl.tile_type_of(tile).shape for tile in written}) == 1
        and not {tile for member in run for tile in _tiles(member)}.isdisjoint(_tiles(op))
        and broadcast.isdisjoint(written)
    )


def _reduces(run: list[pl.ElementwiseOp], op: Operation) -> bool:
    """Whether `op` is a reduction that should join a run."""
    if not (pl.can_end_fusion(op) and any(member.target is op.src for member in run)):
        return False
    source = pl.tile_type_of(op.src)
    size = source.shape[1] * source.dtype.size
    if isinstance(op, pl.ReduceSumOp) and source.dtype is DataType.FP16:
        return False  # Its long tree is quicker on several rows at once.
    return size >= _NARROWEST_REDUCED_BYTES * (4 if size % vf.REGISTER_BYTES else 1)


def _fuse_runs(block: Block) -> None:
    runs = [list[Any]()]
    for op in block.ops:
        inner = op.producer if isinstance(op, pl.ComputeIntoOp) else op
        if pl.can_fuse(inner):
            if not _continues(runs[-1], inner):
                runs.append([])
            runs[-1].append(inner)
        elif _reduces(runs[-1], op):
            runs[-1].append(op)
        # Only the last op of a run may have a destination.
        if inner is not op or not (pl.can_fuse(op) or _can_move_up(op)):
            runs.append([])
    for run in runs:
        if len(run) > 1:
            _fuse(run)


def _fuse(run: list[Operation]) -> None:
    *earlier, last = run
    moved, op = list[Operation](), earlier[0]
    while op is not None and not op.is_ancestor(last):
        if op in earlier or pl.is_passive_sync(op):
            moved.append(op)
        op = op.next_op
    fused = Builder.before(last).insert(pl.FusedOp.create(regions=[Region(Block())]))
    for op in (*moved, last):
        op.detach()
        fused.body.block.add_op(op)
