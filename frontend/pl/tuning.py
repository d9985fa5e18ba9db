"""Tuning and profiling: advice to the device that changes no result, and the core's clock."""

from xdsl.dialects.builtin import i64

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import MemDsb, PipeType
from pypto_mlir.errors import InvalidArgument, Position
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Number, Scalar

__all__ = ["MemDsb", "dsb", "icache_preload", "nop", "set_next_task_start", "wait_pre_task_end"]
"""The names in `pl.system`."""

_system_operation = pl_operation(prefix="pl.system")


@_system_operation
def nop(n: int) -> None:
    """Idles for `n` cycles on the device, as between two tries of a poll."""
    emitter().op(pl.NopOp, cycles=n)


@_system_operation
def icache_preload(prefetch_len: Number) -> None:
    """Fetches instructions ahead: a length of up to 15 on a cube core, and 7 on a vector core."""
    emitter().op(pl.IcachePreloadOp, scalars.index(prefetch_len, "prefetch_len"))


@_system_operation
def dsb(*, scope: MemDsb = MemDsb.ALL) -> None:
    """Waits for the scalar unit's own accesses. It orders no transfer and no other core."""
    emitter().op(pl.DsbOp, scope=scope)


@_system_operation
def wait_pre_task_end(*, force: bool = True) -> None:
    """Waits for the launch before this one, which on a host has always ended."""
    emitter().op(pl.WaitPreTaskEndOp, force=force)


@_system_operation
def set_next_task_start(*, force: bool = True) -> None:
    """Lets the next launch start early, which on a host it never does."""
    emitter().op(pl.SetNextTaskStartOp, force=force)


class _Stamps(dict[int, Position]):
    """The call that has each id on one kind of core. The IR has a helper's call many times."""


@pl_operation()
def mark_stamp(pipe: PipeType, id: int) -> None:
    """Leaves a mark on a pipe for the device's profiler. Each call needs an `id` of its own."""
    builder = emitter()
    if builder.op(pl.MarkStampOp, pipe=pipe, id=id).parent is None:
        return  # This is common code, and the pipe is the other core's.
    here = builder.position._replace(caller=None)
    if (first := builder.local(_Stamps).setdefault(id, here)) != here:
        raise InvalidArgument(
            f"pl.mark_stamp has id {id}, which is already used at {first.file}:{first.line}; each "
            f"mark on a {builder.core.name.lower()} core needs a unique id"
        )


@pl_operation()
def get_cycle() -> Scalar:
    """The core's clock, which ticks once a nanosecond. Here it times the host, not the device."""
    return Scalar(emitter().value(pl.GetCycleOp, to=i64), DataType.INT64)
