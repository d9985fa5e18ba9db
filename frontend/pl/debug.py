"""Printing from a kernel, and stopping it."""

from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.conversions import conversions_in
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import current_call, pl_operation
from pypto_mlir.frontend.values import Handle, Number, describe, to_host

__all__ = ["printf", "pto_assert", "trap"]


def _text(value: Any, role: str) -> str:
    if not isinstance(value, str):
        raise InvalidType(f"{role} must be a constant string, but got {describe(value)}")
    return value.encode(errors="backslashreplace").decode()  # IR text has no lone surrogates.


def _located(loc: Any) -> bool:
    if not isinstance(flag := to_host(loc), bool):
        raise InvalidType(f"loc must be a constant bool, but got {describe(loc)}")
    return flag


def _operand(value: Any) -> SSAValue:
    if isinstance(value, Handle):
        return value.ssa
    if not isinstance(value, Number):
        raise InvalidType(f"expected a scalar, but got {describe(value)}")
    return scalars.materialize(value, scalars.dtype_of(value))


def _check_signs(name: str, text: str, arguments: tuple[Any, ...]) -> None:
    """Integers in the IR have no sign, so this is the one rule that the verifier cannot hold."""
    for number, (conversion, value) in enumerate(
        zip(conversions_in(text), arguments, strict=True), 1
    ):
        if conversion.letter not in "diux":
            continue
        dtype = scalars.dtype_of(value)
        if conversion.letter in "di":
            wanted, instead, wrong = "a signed", "%u", dtype.is_unsigned()
        else:  # Literals, extents and loop variables are INT64.
            wanted, instead = "an unsigned", "%d"
            wrong = dtype.is_signed() and dtype is not DataType.INT64
        if wrong:
            raise InvalidType(
                f"{name} needs {wanted} integer for %{conversion.letter}, but argument {number} is "
                f"{dtype!r}; use {instead}, or convert it with pl.astype"
            )


@pl_operation()
def printf(format_str: str, *args: Any, loc: bool = False) -> None:
    """Prints scalars by a constant format with `%d %i %u %x %f %p`, and adds no newline.

    The text appears when the launch ends, grouped by core. `loc` puts `[file:line] ` first.
    """
    text = _text(format_str, "the format of pl.printf")
    emitter().op(pl.PrintfOp, list(map(_operand, args)), format=text, located=_located(loc))
    _check_signs("pl.printf", text, args)


@pl_operation()
def pto_assert(
    condition: Any, format_str: str | None = None, *args: Any, loc: bool = False
) -> None:
    """If `condition` is false, prints its source and a message as `printf` does, and carries on."""
    text = None if format_str is None else _text(format_str, "the format of pl.pto_assert")
    emitter().op(
        pl.PtoAssertOp,
        _operand(condition),
        list(map(_operand, args)),
        source=current_call.get().argument_text(0, "condition"),
        format=text,
        located=_located(loc),
    )
    _check_signs("pl.pto_assert", text or "", args)


@pl_operation()
def trap() -> None:
    """Aborts the kernel. The launch raises a `KernelError`, which is a `RuntimeError`."""
    emitter().op(pl.TrapOp)
