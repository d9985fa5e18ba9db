"""Synchronisation between the pipes of one core.

The host runs each core's ops in program order, which satisfies every one of these. They stay
in the IR because they say what the device would wait for.
"""

from abc import ABC
from typing import cast

from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
)

from pypto_mlir.dialects.base import Op, constant_int
from pypto_mlir.dialects.effects import MAY_FAULT, SYNCHRONIZATION, Effects
from pypto_mlir.dialects.pl.pipes import PipeAttr, PipeType
from pypto_mlir.dialects.pl.tiles import MUTEX_COUNT
from pypto_mlir.dialects.pl.types import MemorySpace, TensorType, TileType
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import OutOfRange

FLAG_COUNT = 8
"""The flags that each pair of pipes has."""
EVENT_COUNT = 16
"""The events between cores."""


def _pipes(names: str) -> tuple[PipeType, ...]:
    return tuple(PipeType[name] for name in names.split())


_VECTOR_PIPES = _pipes("S V MTE2 MTE3")
_WAITERS = {
    Core.VECTOR: dict.fromkeys(_VECTOR_PIPES, _VECTOR_PIPES),
    Core.CUBE: {
        PipeType.MTE1: _pipes("MTE2 MTE3 M FIX"),
        PipeType.MTE2: _pipes("MTE1 MTE3 M FIX S"),
        PipeType.MTE3: _pipes("MTE1 MTE2 S"),
        PipeType.M: _pipes("MTE1 MTE2 FIX S"),
        PipeType.FIX: _pipes("MTE1 MTE2 MTE3 M S"),
        PipeType.S: _pipes("MTE2 MTE3"),
    },
}
"""For each kind of core, the pipes that can wait for a flag that a given pipe sets."""


class SyncOp(Op, ABC):
    """Orders work between pipes."""

    traits = traits_def(InKernel())

    @property
    def pipes(self) -> list[PipeType]:
        """The pipes that the op names."""
        return [value.data for value in self.properties.values() if isinstance(value, PipeAttr)]

    def misplacement(self, core: Core) -> str | None:
        for pipe in self.pipes:
            if pipe is not PipeType.ALL and pipe not in _WAITERS[core]:
                return (
                    f"'{self.name}' names pipe {pipe.name}, which a {core.name.lower()} core "
                    f"lacks; it has {', '.join(known.name for known in _WAITERS[core])}"
                )
        return None

    def check_id(self, role: str, count: int) -> None:
        if PipeType.ALL in self.pipes:
            self.reject("needs a single pipe, not ALL")
        if (value := constant_int(self.operands[0])) is not None and not 0 <= value < count:
            self.reject(f"has {role} {value}, but it must be in [0, {count - 1}]", OutOfRange)

    def effects(self) -> Effects:
        """A sync may hang, or have an id that is out of range."""
        return [*SYNCHRONIZATION.update(), MAY_FAULT]


class FlagOp(SyncOp, ABC):
    """Sets or waits for the one-bit flag named by two pipes and an event id from 0 to 7.

    Another id faults. Constants up to 15 verify, since stored IR may hold them.
    """

    event_id = operand_def(i64)
    set_pipe = prop_def(PipeAttr)
    wait_pipe = prop_def(PipeAttr)

    @property
    def pipes(self) -> list[PipeType]:
        return [self.set_pipe.data, self.wait_pipe.data]

    def misplacement(self, core: Core) -> str | None:
        setter, waiter = self.pipes
        if setter is waiter or PipeType.ALL in (setter, waiter):
            return None
        if waiter in _WAITERS[core].get(setter, ()):
            return None
        return super().misplacement(core) or (
            f"'{self.name}' has no flag from {setter.name} to {waiter.name} on a "
            f"{core.name.lower()} core"
        )

    def verify_(self) -> None:
        setter, waiter = self.pipes
        self.check_id("event_id", EVENT_COUNT)
        if setter is waiter:
            self.reject(f"has {setter.name} on both sides; set_pipe and wait_pipe must differ")


@irdl_op_definition
class SyncSrcOp(FlagOp):
    """Sets a flag once the earlier work on `set_pipe` is done.

    ```mlir
    pl.sync_src %event set_pipe(mte2) wait_pipe(v)
    ```
    """

    name = "pl.sync_src"


@irdl_op_definition
class SyncDstOp(FlagOp):
    """Holds back later work on `wait_pipe` until the flag is set, and clears it.

    With no set pending the device would hang, so that faults.
    """

    name = "pl.sync_dst"


@irdl_op_definition
class BarrierOp(SyncOp):
    """Makes later work on a pipe, or on `all`, wait for its earlier work.

    ```mlir
    pl.barrier pipe(mte3)
    ```
    """

    name = "pl.barrier"

    pipe = prop_def(PipeAttr)

    def effects(self) -> Effects:
        return SYNCHRONIZATION.update()


class MutexOp(SyncOp, ABC):
    """Locks or unlocks one of a core's 32 mutexes, which are granted in program order."""

    mutex_id = operand_def(i64)
    pipe = prop_def(PipeAttr)

    def verify_(self) -> None:
        self.check_id("mutex_id", MUTEX_COUNT)


@irdl_op_definition
class MutexLockOp(MutexOp):
    """Holds back later work on the pipe until earlier holders have released the mutex.

    ```mlir
    pl.mutex_lock %id pipe(v)
    ```
    """

    name = "pl.mutex_lock"


@irdl_op_definition
class MutexUnlockOp(MutexOp):
    """Releases the mutex once the pipe's earlier work is done."""

    name = "pl.mutex_unlock"


@irdl_op_definition
class DcciOp(SyncOp):
    """Flushes the scalar unit's data cache, or with `single_line` the line that holds an element.

    It orders nothing, and the element need not exist.

    ```mlir
    pl.dcci %x[%offset] single_line
    ```
    """

    name = "pl.dcci"

    target = operand_def(TensorType | TileType)
    offsets = var_operand_def(i64)
    single_line = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        target = cast(TensorType | TileType, self.target.type)
        if isinstance(target, TileType) and target.space is not MemorySpace.Vec:
            self.reject(f"takes a tensor or a Vec tile, not a {target.space.name} tile")
        if len(self.offsets) not in (1, len(target.shape)):
            self.reject(f"has {len(self.offsets)} offsets; give one per axis, or one flat offset")

    def effects(self) -> Effects:
        return SYNCHRONIZATION.update()
