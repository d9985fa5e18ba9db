"""Which ops may stand where: in a kernel or a vector function, and on which kind of core."""

from enum import Enum, auto

from xdsl.ir import Operation
from xdsl.traits import OpTrait

from pypto_mlir.dialects.base import Op, Violation, ancestors
from pypto_mlir.errors import InvalidOperation, NotSupported


class Core(Enum):
    VECTOR = auto()
    CUBE = auto()


def _inside(op: Operation, name: str) -> Operation | None:
    return next((parent for parent in ancestors(op) if parent.name == name), None)


def in_vector_function(op: Operation) -> bool:
    return _inside(op, "pl.vector_function") is not None


def core_of(op: Operation) -> Core | None:
    """The core of the section around `op`; outside sections, code runs on every core."""
    section = _inside(op, "pl.section")
    return getattr(section, "core").data if section else None  # noqa: B009


class InVectorFunction(OpTrait):
    """The op works on registers, which exist only while a vector function runs."""

    def verify(self, op: Operation) -> None:
        # A plain `func.func` may hold any op, so that a fragment can be tested on its own.
        if not (in_vector_function(op) or _inside(op, "func.func")):
            raise Violation(
                f"'{op.name}' can only be used inside @pl.vector_function", InvalidOperation
            )


class InKernel(OpTrait):
    """The op belongs in a kernel's body, and in no section for which it has a `misplacement`."""

    def verify(self, op: Operation) -> None:
        if in_vector_function(op):
            raise Violation(
                f"'{op.name}' is not supported inside @pl.vector_function; move it to the kernel",
                NotSupported,
            )
        core = core_of(op)
        if core and isinstance(op, Op) and (complaint := op.misplacement(core)):
            raise Violation(complaint, InvalidOperation)
