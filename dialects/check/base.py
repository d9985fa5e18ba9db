"""The base of all `check` ops, and the names under which the checks observe other ops."""

from abc import ABC
from enum import StrEnum

from xdsl.ir import Operation

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.effects import INSTRUMENTATION, Effects
from pypto_mlir.dialects.walking import ops_of_type


class ClientName(StrEnum):
    """The checker's clients of the instrumentation layer, as `pypto.clients` names them."""

    EXTENTS = "check.extents"
    PITCHES = "check.pitches"
    RACES = "check.races"
    PHASES = "check.phases"
    ATOMICS = "check.atomics"
    TWINS = "check.twins"
    SET_FLAGS = "check.set_flags"
    HELD_MUTEXES = "check.held_mutexes"
    SERIAL_ORDER = "check.serial_order"
    UNDEFINED = "check.undefined"
    QUIRKS = "check.quirks"
    THREAD_RACES = "check.thread_races"
    THREAD_FLAGS = "check.thread_flags"
    THREAD_ORDER = "check.thread_order"
    THREAD_INDICES = "check.thread_indices"
    THREAD_BARRIERS = "check.thread_barriers"
    THREAD_TRAPS = "check.thread_traps"


class CheckOp(Op, ABC):
    """An op of the checker. It changes the state of instrumentation, and none of the kernel's."""

    def effects(self) -> Effects:
        return INSTRUMENTATION.update()


def holds(root: Operation, family: type[CheckOp]) -> bool:
    """Whether a pass has put ops of this family under `root` already."""
    return bool(ops_of_type(root, family))
