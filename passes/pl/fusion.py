"""`pl-fuse-tile-ops`: one pass over the data for a run of elementwise ops."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import NoMemoryEffect

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder

_LONGEST_RUN = 8


@dataclass(frozen=True)
class FuseTileOpsPass(ModulePass):
    """Gather neighbouring elementwise ops of a loop into a `pl.fused`.

    Each op must share a tile with an earlier one. Their locks and announced stores move to
    before the first of them, so run it after any pass that checks synchronisation.
    """

    name = "pl-fuse-tile-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in list(op.walk_blocks()):
            owner = block.parent_op()
            if owner and not isinstance(owner, pl.FusedOp) and _is_in_loop(owner):
                _fuse_runs(block)


def _is_in_loop(op: Operation) -> bool:
    return any(isinstance(outer, scf.ForOp | scf.WhileOp) for outer in (op, *ancestors(op)))


def _can_move_up(op: Operation) -> bool:
    is_pure = op.has_trait(NoMemoryEffect) and bool(op.results) and not op.regions
    announces = isinstance(op, pl.ExpectStoreOp | pl.GuardStoreOp | pl.ValidShapeOp)
    return is_pure or announces or isinstance(op, pl.TileMutexOp | pl.BarrierOp)


def _tiles(op: Operation) -> list[SSAValue]:
    return [value for value in op.operands if isinstance(value.type, pl.TileType)]


def _continues(run: list[Operation], op: Operation) -> bool:
    written = {member.operands[0] for member in run}
    shapes = {pl.tile_type_of(member.operands[0]).shape for member in (*run, op)}
    repeated = {member.scalar for member in (*run, op) if isinstance(member, pl.ExpandOp)}
    return (
        len(run) < _LONGEST_RUN
        and len(shapes) == 1
        and not {tile for member in run for tile in _tiles(member)}.isdisjoint(_tiles(op))
        and repeated.isdisjoint({*written, op.operands[0]})
    )


def _fuse_runs(block: Block) -> None:
    runs, is_announced = [list[Operation]()], False
    for op in block.ops:
        if pl.can_fuse(op):
            runs[-1].append(op) if _continues(runs[-1], op) else runs.append([op])
            if is_announced:  # Its result goes to a tensor, which only the last op's may.
                runs.append([])
        elif not _can_move_up(op):
            runs.append([])
        if isinstance(op, pl.PipedOp):
            is_announced = isinstance(op, pl.ExpectStoreOp)
    for run in runs:
        if len(run) > 1:
            fused = Builder.before(run[-1]).insert(pl.FusedOp.create(regions=[Region(Block())]))
            for op in run:
                op.detach()
                fused.body.block.add_op(op)
