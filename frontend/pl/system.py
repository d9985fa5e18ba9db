"""`pl.system`: synchronisation between the pipes of a core."""

from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import PipeType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import OPERATIONS, missing_name, pl_operation
from pypto_mlir.frontend.values import Number, to_host

_system_operation = pl_operation(prefix="pl.system")

_NEWER_EVENT_COUNT = 8
_UNSUPPORTED = "dcci set_cross_core set_mm_layout_transform sync_all wait_cross_core"


def __getattr__(name: str) -> Any:
    known = {
        function.__name__: function for function in OPERATIONS if function.__module__ == __name__
    }
    raise missing_name("pl.system", name, known, _UNSUPPORTED)


def _flag(cls: type[pl.FlagOp], set_pipe: PipeType, wait_pipe: PipeType, event_id: Number) -> None:
    emitter().op(cls, scalars.index(event_id, "event_id"), set_pipe=set_pipe, wait_pipe=wait_pipe)
    if isinstance(event := to_host(event_id), int) and event >= _NEWER_EVENT_COUNT:
        emitter().warn(f"event_id {event} works only in older releases; newer ones have 0 to 7")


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
