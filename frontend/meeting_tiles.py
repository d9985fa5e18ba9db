"""Finds tiles with different numbers of mutex ids that meet in a name. No release builds that."""

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.frontend import origins, portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.variables import LoopHead, Reads
from pypto_mlir.passes.analysis.flow import reachable
from pypto_mlir.releases import forms


def _sources(tile: SSAValue) -> set[SSAValue]:
    """The tiles and groups whose ids a tile may have taken over."""
    if isinstance(op := tile.owner, pl.GroupAccessOp | pl.SlotOp | pl.TileViewOp):
        return {op.operands[0]}
    return origins.definitions(tile)


def _id_counts(tile: SSAValue) -> frozenset[tuple[Operation, int]]:
    makers = (source.owner for source in reachable([tile], _sources))
    groups = (op for op in makers if isinstance(op, pl.MakeTileGroupOp))
    return frozenset((op, len(op.mutex_ids.data[0])) for op in groups if op.mutex_ids)


def check_id_counts() -> None:
    """Checks each choice between tiles in the function just walked, where it is first read."""
    seen = set[object]()
    for value, (reaching, part) in emitter().local(Reads).items():
        is_choice = isinstance(value.type, pl.TileType) and not isinstance(reaching, LoopHead)
        if not is_choice or (reaching, part) in seen:
            continue
        seen.add((reaching, part))
        counts = _id_counts(value)
        if len({count for _, count in counts}) > 1 and counts not in seen:
            seen.add(counts)
            assert isinstance(value.owner, Operation)
            portability.check(forms.UNEQUAL_MUTEX_IDS, position=position_of(value.owner))
