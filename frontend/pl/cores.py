"""Synchronisation between cores."""

from enum import Enum, auto
from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import CrossCoreSyncMode, PipeType, SyncCoreType
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import InvalidArgument, InvalidOperation
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Number, Tensor, Tile, describe

__all__ = [
    "CrossCoreSyncMode",
    "SyncAllMode",
    "SyncCoreType",
    "set_cross_core",
    "sync_all",
    "wait_cross_core",
]

_system_operation = pl_operation(prefix="pl.system")


class SyncAllMode(Enum):
    HARD = auto()
    SOFT = auto()


def _event(
    cls: type[pl.CrossCoreOp], pipe: PipeType, event_id: Number, mode: CrossCoreSyncMode
) -> None:
    # No verifier can have this rule, since stored IR may break it.
    if pipe is PipeType.V and emitter().core is Core.CUBE:
        raise InvalidOperation(
            "this event names pipe V, which a cube core lacks; name the cube core's own pipe that "
            "makes or uses the data, such as FIX, MTE1 or MTE2"
        )
    emitter().op(cls, scalars.index(event_id, "event_id"), pipe=pipe, sync_mode=mode)


@_system_operation
def set_cross_core(
    *,
    pipe: PipeType,
    event_id: Number,
    sync_mode: CrossCoreSyncMode = CrossCoreSyncMode.INTRA_BLOCK,
) -> None:
    """Signals an event to the cores that `sync_mode` names. It never blocks."""
    _event(pl.SetCrossCoreOp, pipe, event_id, sync_mode)


@_system_operation
def wait_cross_core(
    *,
    pipe: PipeType,
    event_id: Number,
    sync_mode: CrossCoreSyncMode = CrossCoreSyncMode.INTRA_BLOCK,
) -> None:
    """Waits until the cores that `sync_mode` names have signalled an event, and consumes that."""
    _event(pl.WaitCrossCoreOp, pipe, event_id, sync_mode)


def _workspace_role(entry: Any) -> str:
    if isinstance(entry, Tile):
        return f"a {entry.spec.target_memory.name} tile"
    if isinstance(entry, Tensor):
        return f"an {entry.dtype.name} tensor"
    return "a count" if isinstance(entry, Number) else describe(entry)


@_system_operation
def sync_all(
    workspaces: tuple[Any, ...] = (),
    *,
    core_type: SyncCoreType = SyncCoreType.MIX,
    mode: SyncAllMode = SyncAllMode.HARD,
) -> None:
    """A barrier for the cores of `core_type` in all blocks.

    In SOFT mode `workspaces` lists an INT32 tensor, a Vec tile (unless AIC_ONLY), a Mat tile
    (unless AIV_ONLY) and optionally how many cores take part. Their contents are left alone.
    """
    needed: list[str] = []
    if mode is SyncAllMode.SOFT:
        needed.append("an INT32 tensor")
        if core_type is not SyncCoreType.AIC_ONLY:
            needed.append("a Vec tile")
        if core_type is not SyncCoreType.AIV_ONLY:
            needed.append("a Mat tile")
    given = sorted(map(_workspace_role, workspaces))
    if given != sorted(needed) and (not needed or given != sorted([*needed, "a count"])):
        wanted = f"{', '.join(needed)} and optionally a count" if needed else "none"
        raise InvalidArgument(
            f"as workspaces, pl.system.sync_all in {mode.name} mode takes {wanted}, but got "
            f"{', '.join(given) or 'none'}"
        )
    counts = (
        scalars.index(entry, "the count") for entry in workspaces if isinstance(entry, Number)
    )
    emitter().op(pl.SyncAllOp, next(counts, None), core_type=core_type)
