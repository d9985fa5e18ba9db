"""Which ops may stand where: in which kind of function, and on which kind of core."""

from enum import Enum, auto

from xdsl.ir import Operation
from xdsl.traits import OpTrait

from pypto_mlir.dialects.base import Op, Violation, ancestors
from pypto_mlir.errors import InvalidOperation, NotSupported


class Core(Enum):
    VECTOR = auto()
    CUBE = auto()


class FunctionKind(Enum):
    """The kinds of function, each with the words for the inside of one."""

    KERNEL = "a kernel"
    VECTOR = "@pl.vector_function"
    SIMT = "a SIMT function"


def _inside(op: Operation, name: str) -> Operation | None:
    return next((parent for parent in ancestors(op) if parent.name == name), None)


def function_kind(op: Operation) -> FunctionKind | None:
    """The `KIND` of the function around `op`."""
    kinds = (getattr(parent, "KIND", None) for parent in ancestors(op))
    return next((kind for kind in kinds if isinstance(kind, FunctionKind)), None)


def in_vector_function(op: Operation) -> bool:
    return function_kind(op) is FunctionKind.VECTOR


def in_simt_function(op: Operation) -> bool:
    return function_kind(op) is FunctionKind.SIMT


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


class InSimtFunction(OpTrait):
    """The op belongs to a thread."""

    def verify(self, op: Operation) -> None:
        if not in_simt_function(op):
            raise Violation(
                f"'{op.name}' can only be used inside a SIMT function", InvalidOperation
            )


class OnItsCore(OpTrait):
    """The op belongs in no section for which it has a `misplacement`."""

    def verify(self, op: Operation) -> None:
        core = core_of(op)
        if core and isinstance(op, Op) and (complaint := op.misplacement(core)):
            raise Violation(complaint, InvalidOperation)


class InKernel(OnItsCore):
    """The op belongs in a kernel's body, and in no section for which it has a `misplacement`."""

    def verify(self, op: Operation) -> None:
        if (kind := function_kind(op)) in (FunctionKind.VECTOR, FunctionKind.SIMT):
            raise Violation(
                f"'{op.name}' is not supported inside {kind.value}; move it to the kernel",
                NotSupported,
            )
        super().verify(op)
