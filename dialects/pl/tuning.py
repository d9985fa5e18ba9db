"""Tuning and profiling: advice to the device that changes no result, and the core's clock."""

from abc import ABC
from enum import Enum, auto
from itertools import product

from xdsl.dialects.builtin import IntAttr, UnitAttr, i64
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.base import Op, ancestors, constant_int
from pypto_mlir.dialects.effects import MAY_FAULT, SPECIAL_REGISTERS, SYNCHRONIZATION, Effects
from pypto_mlir.dialects.pl.kernel import CoreAttr, KernelOp, SectionOp
from pypto_mlir.dialects.pl.pipes import PipeAttr, PipeType
from pypto_mlir.dialects.pl.sync import SyncOp
from pypto_mlir.dialects.pl.types import MemorySpace
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import OutOfRange

MOST_PREFETCHED = {Core.CUBE: 15, Core.VECTOR: 7}
"""The longest `pl.icache_preload` on each kind of core."""


class MemDsb(Enum):
    """The memory whose scalar accesses `pl.system.dsb` waits for."""

    ALL = auto()
    DDR = auto()
    UB = auto()


class TLoadL2Hint(Enum):
    """How the L2 cache is to keep what a load reads."""

    NormalFirstVictim = auto()
    NormalLastVictim = auto()
    NormalPersistent = auto()
    NotAllocKeep = auto()
    NotAllocClean = auto()
    NotAllocDrop = auto()


class TStoreL2Hint(Enum):
    """How the L2 cache is to keep what a store writes."""

    NormalFirstVictim = auto()
    NormalLastVictim = auto()
    NormalPersistent = auto()
    NotAllocClean = auto()


@irdl_attr_definition
class MemDsbAttr(KeywordAttr[MemDsb]):
    name = "pl.dsb_scope"


@irdl_attr_definition
class L2HintAttr(KeywordAttr[TLoadL2Hint]):
    """The `l2_cache_mode` of a transfer. A store's modes are among those of a load."""

    name = "pl.l2_hint"


def check_l2_hint(op: Op, hint: TLoadL2Hint, space: MemorySpace, *, is_store: bool) -> None:
    allowed = list(TStoreL2Hint.__members__ if is_store else TLoadL2Hint.__members__)
    if space is MemorySpace.Mat:
        allowed = [name for name in allowed if name not in ("NotAllocClean", "NotAllocDrop")]
    if hint.name not in allowed:
        op.reject(
            f"of a {space.name} tile cannot have l2_cache_mode {hint.name}; use one of "
            f"{', '.join(allowed)}"
        )


class AdviceOp(SyncOp, ABC):
    """Affects only the device's speed or its profile. It orders no work, and does nothing here."""

    def check_range(self, role: str, value: int, highest: int, where: str = "") -> None:
        if not 0 <= value <= highest:
            self.reject(f"has {role} {value}, but {where}it must be in [0, {highest}]", OutOfRange)

    def effects(self) -> Effects:
        return SYNCHRONIZATION.update()


@irdl_op_definition
class NopOp(AdviceOp):
    """Idles for some cycles. A loop that does so and reads a tensor is taken to be waiting.

    ```mlir
    pl.nop cycles(50)
    ```
    """

    name = "pl.nop"

    cycles = prop_def(IntAttr)

    def verify_(self) -> None:
        self.check_range("the delay", self.cycles.data, 2**31 - 1)


@irdl_op_definition
class IcachePreloadOp(AdviceOp):
    """Fetches instructions ahead. A length above 15, or on a vector core above 7, faults."""

    name = "pl.icache_preload"

    length = operand_def(i64)

    def verify_in_kernel(self, kernel: KernelOp) -> None:
        sections = [op.properties.get("core") for op in ancestors(self) if type(op) is SectionOp]
        for core, length in product(kernel.cores, map(constant_int, self.operands)):
            if sections in ([], [CoreAttr(core)]):
                where = f"on a {core.name.lower()} core "
                self.check_range("prefetch_len", length or 0, MOST_PREFETCHED[core], where)

    def effects(self) -> Effects:
        return [*super().effects(), MAY_FAULT]


@irdl_op_definition
class DsbOp(AdviceOp):
    """Waits for the scalar unit's own accesses, but for no transfer and no other core.

    ```mlir
    pl.dsb scope(ddr)
    ```
    """

    name = "pl.dsb"

    scope = prop_def(MemDsbAttr, default_value=MemDsbAttr(MemDsb.ALL))


@irdl_op_definition
class WaitPreTaskEndOp(AdviceOp):
    """Waits for the launch before this one, which on a host has always ended."""

    name = "pl.wait_pre_task_end"

    force = opt_prop_def(UnitAttr)


@irdl_op_definition
class SetNextTaskStartOp(AdviceOp):
    """Lets the next launch start early, which on a host it never does."""

    name = "pl.set_next_task_start"

    force = opt_prop_def(UnitAttr)


@irdl_op_definition
class MarkStampOp(AdviceOp):
    """Leaves a numbered mark on a pipe, for the device's profiler.

    ```mlir
    pl.mark_stamp pipe(mte2) id(7)
    ```
    """

    name = "pl.mark_stamp"

    pipe = prop_def(PipeAttr)
    id = prop_def(IntAttr)

    def verify_(self) -> None:
        if self.pipe.data is PipeType.ALL:
            self.reject("needs a single pipe, not ALL")
        self.check_range("id", self.id.data, 4095)


@irdl_op_definition
class GetCycleOp(Op):
    """The host's clock, in nanoseconds. On one core, each result is above the one before.

    ```mlir
    %start = pl.get_cycle : i64
    ```
    """

    name = "pl.get_cycle"

    result = result_def(i64)

    traits = traits_def(InKernel())

    def effects(self) -> Effects:
        return SPECIAL_REGISTERS.update()
