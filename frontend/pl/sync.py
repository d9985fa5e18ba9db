"""Synchronisation between the pipes of one core."""

from enum import Enum, auto
from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import PipeType
from pypto_mlir.errors import OutOfRange
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Number, Tensor, Tile, to_host

__all__ = [
    "CacheLine",
    "DcciDst",
    "PipeType",
    "bar_all",
    "bar_fix",
    "bar_m",
    "bar_mte1",
    "bar_mte2",
    "bar_mte3",
    "dcci",
    "mutex_lock",
    "mutex_unlock",
    "sync_dst",
    "sync_src",
]

_system_operation = pl_operation(prefix="pl.system")


class CacheLine(Enum):
    SINGLE_CACHE_LINE = auto()
    ENTIRE_DATA_CACHE = auto()


class DcciDst(Enum):
    AUTO = auto()
    CACHELINE_OUT = auto()
    CACHELINE_UB = auto()
    CACHELINE_ALL = auto()
    CACHELINE_ATOMIC = auto()


def _flag(cls: type[pl.FlagOp], set_pipe: PipeType, wait_pipe: PipeType, event_id: Number) -> None:
    if isinstance(event := to_host(event_id), int) and not 0 <= event < pl.FLAG_COUNT:
        raise OutOfRange(
            f"event_id {event} must be in [0, {pl.FLAG_COUNT - 1}]: each pair of pipes has "
            f"{pl.FLAG_COUNT} flags of its own"
        )
    emitter().op(cls, scalars.index(event_id, "event_id"), set_pipe=set_pipe, wait_pipe=wait_pipe)


@_system_operation
def sync_src(*, set_pipe: PipeType, wait_pipe: PipeType, event_id: Number) -> None:
    """Sets a flag once the earlier work on `set_pipe` is done."""
    _flag(pl.SyncSrcOp, set_pipe, wait_pipe, event_id)


@_system_operation
def sync_dst(*, set_pipe: PipeType, wait_pipe: PipeType, event_id: Number) -> None:
    """Holds back later work on `wait_pipe` until the flag is set, and clears it."""
    _flag(pl.SyncDstOp, set_pipe, wait_pipe, event_id)


@_system_operation
def mutex_lock(
    *, pipe: PipeType, mutex_id: Number, mode: Any = 0, max_mutex_id: Any = 2, mutex_ids: Any = None
) -> None:
    """Takes a mutex for `pipe`. The last three keywords are hints for the device's compiler."""
    emitter().op(pl.MutexLockOp, scalars.index(mutex_id, "mutex_id"), pipe=pipe)


@_system_operation
def mutex_unlock(
    *, pipe: PipeType, mutex_id: Number, mode: Any = 0, max_mutex_id: Any = 2, mutex_ids: Any = None
) -> None:
    """Releases a mutex once the earlier work on `pipe` is done."""
    emitter().op(pl.MutexUnlockOp, scalars.index(mutex_id, "mutex_id"), pipe=pipe)


def _barrier(pipe: PipeType) -> Any:
    def barrier() -> None:
        emitter().op(pl.BarrierOp, pipe=pipe)

    barrier.__name__ = barrier.__qualname__ = f"bar_{pipe.name.lower()}"
    barrier.__doc__ = f"Makes later work on pipe {pipe.name} wait for its earlier work."
    return _system_operation(barrier)


bar_all = _barrier(PipeType.ALL)
bar_fix = _barrier(PipeType.FIX)
bar_m = _barrier(PipeType.M)
bar_mte1 = _barrier(PipeType.MTE1)
bar_mte2 = _barrier(PipeType.MTE2)
bar_mte3 = _barrier(PipeType.MTE3)


@_system_operation
def dcci(
    target: Tensor | Tile,
    offset: Number | tuple[Any, ...] = 0,
    *,
    cache_line: CacheLine = CacheLine.ENTIRE_DATA_CACHE,
    dst: DcciDst = DcciDst.AUTO,
) -> None:
    """Writes back and invalidates the scalar unit's data cache, which a host does not need."""
    offsets = scalars.indices(offset if isinstance(offset, tuple) else (offset,), "the offsets")
    emitter().op(
        pl.DcciOp, target.ssa, offsets, single_line=cache_line is CacheLine.SINGLE_CACHE_LINE
    )
