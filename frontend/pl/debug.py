"""Printing from a kernel, a vector function or a thread, and stopping a kernel."""

import math
from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.conversions import BadFormat, conversions_in
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.errors import InvalidArgument, InvalidShape, InvalidType
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.emission import emitter, in_simt_code
from pypto_mlir.frontend.operation import Domain, current_call, pl_operation
from pypto_mlir.frontend.pl.memory import store
from pypto_mlir.frontend.pl.views import make_tensor
from pypto_mlir.frontend.values import (
    Constant,
    ConvTile,
    Handle,
    Mask,
    Number,
    Register,
    RegisterValue,
    Scalar,
    Tensor,
    Tile,
    describe,
    get_attribute,
    to_host,
)
from pypto_mlir.releases import forms

__all__ = ["dump_data", "printf", "pto_assert", "trap"]

_HOST_ONLY = {FunctionKind.VECTOR: "a vector function", FunctionKind.SIMT: "SIMT code"}


def _warn_if_host_only(name: str) -> None:
    if where := _HOST_ONLY.get(emitter().kind):
        portability.warn_host_only(f"`{name}` in {where}")


def _text(value: Any, role: str) -> str:
    if not isinstance(value, str):
        raise InvalidType(f"{role} must be a constant string, but got {describe(value)}")
    return value.encode(errors="backslashreplace").decode()  # IR text has no lone surrogates.


def _located(loc: Any) -> bool:
    if not isinstance(flag := to_host(loc), bool):
        raise InvalidType(f"loc must be a constant bool, but got {describe(loc)}")
    return flag


def _operand(value: Any) -> SSAValue:
    if isinstance(value, RegisterValue):
        raise InvalidType(
            f"expected a scalar, but got {describe(value)}; print its lanes with pl.dump_data"
        )
    if isinstance(value, Handle):
        return value.ssa
    if not isinstance(value, Number):
        raise InvalidType(f"expected a scalar, but got {describe(value)}")
    return scalars.materialize(value, scalars.dtype_of(value))


def _widened(text: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Lets a thread's `%d` take the unsigned integers that INT64 holds, such as its positions."""
    try:
        letters = [conversion.letter for conversion in conversions_in(text)]
    except BadFormat:  # The verifier reports it.
        return arguments
    if not in_simt_code() or len(letters) != len(arguments):
        return arguments

    def widen(letter: str, value: Any) -> Any:
        dtype = value.dtype if isinstance(value, Scalar | Constant) else DataType.INT64
        if letter in "di" and dtype.is_unsigned() and dtype.width < 64:
            return Scalar(scalars.materialize(value, DataType.INT64), DataType.INT64)
        return value

    return tuple(map(widen, letters, arguments))


def _check_signs(name: str, text: str, arguments: tuple[Any, ...]) -> None:
    """Checks each integer's signedness against its conversion, as the verifier cannot.

    Integers in the IR have no sign.
    """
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
            cast = "pl.simt.cast" if in_simt_code() else "pl.astype"
            raise InvalidType(
                f"{name} needs {wanted} integer for %{conversion.letter}, but argument {number} is "
                f"{dtype!r}; use {instead}, or convert it with {cast}"
            )


@pl_operation(Domain.ANYWHERE)
def printf(format_str: str, *args: Any, loc: bool = False) -> None:
    """Prints scalars by a constant format with `%d %i %u %x %f %p`, and adds no newline.

    The text appears when the launch ends, grouped by core. `loc` puts `[file:line] ` first.
    Only the host can print, assert and dump in a vector function, or for each thread in SIMT code.
    """
    _warn_if_host_only("pl.printf")
    text = _text(format_str, "the format of pl.printf")
    args, cls = _widened(text, args), simt.PrintfOp if in_simt_code() else pl.PrintfOp
    emitter().op(cls, list(map(_operand, args)), format=text, located=_located(loc))
    _check_signs("pl.printf", text, args)


@pl_operation(Domain.ANYWHERE)
def pto_assert(
    condition: Any, format_str: str | None = None, *args: Any, loc: bool = False
) -> None:
    """If `condition` is false, prints its source and a message as `printf` does, and carries on."""
    _warn_if_host_only("pl.pto_assert")
    if isinstance(condition, RegisterValue):
        raise InvalidType(
            f"pl.pto_assert needs a scalar condition, but got {describe(condition)}; print its "
            "lanes with pl.dump_data, or store them and assert on the tile's elements in the kernel"
        )
    text = None if format_str is None else _text(format_str, "the format of pl.pto_assert")
    args = _widened(text or "", args)
    emitter().op(
        simt.PtoAssertOp if in_simt_code() else pl.PtoAssertOp,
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


def _spill(tile: Tile, workspace: Tensor) -> Tensor:
    """Stores an Acc tile, dense and row-major, at the start of the workspace."""
    if workspace.dtype is not tile.dtype:
        raise InvalidType(
            f"the workspace of pl.dump_data needs the tile's dtype, {tile.dtype!r}, not "
            f"{workspace.dtype!r}"
        )
    extents, needed = workspace.type.shape, math.prod(tile.spec.shape)
    if None not in extents and (room := math.prod(filter(None, extents))) < needed:
        raise InvalidShape(
            f"the workspace of pl.dump_data has {room} elements, but the tile needs {needed}"
        )
    view = make_tensor(workspace, tile.spec.shape)
    store(view, tile, (0, 0))
    return view


@pl_operation(Domain.ANYWHERE)
def dump_data(
    data: Tensor | Tile | ConvTile | Register | Mask,
    offsets: tuple[Any, ...] | None = None,
    shapes: tuple[Any, ...] | None = None,
    *,
    workspace: Tensor | None = None,
    loc: bool = False,
    flag: str | None = None,
    logical_order: bool = False,
) -> None:
    """Prints a tensor, a tile's valid region, or the window of `shapes` elements at `offsets`.

    Values come in the order in which they are stored, or row by row with `logical_order`. Given a
    `workspace`, an Acc tile is written there row by row, and that copy is printed. `flag` is a
    label for a line of its own. A register shows all its lanes, and a mask 0 or 1 for each.
    """
    _warn_if_host_only("pl.dump_data")
    is_accumulator = isinstance(data, Tile) and data.spec.target_memory is pl.MemorySpace.Acc
    if is_accumulator and workspace is None:
        portability.check(forms.DUMP_WITHOUT_WORKSPACE)
    elif isinstance(data, Tile) and is_accumulator and workspace is not None:
        if offsets is None and shapes is None:
            offsets, shapes = (0, 0), get_attribute(data, "valid_shape")
        data = _spill(data, workspace)
    elif workspace is not None:
        raise InvalidArgument(
            f"workspace= belongs to pl.dump_data of an Acc tile, not of {describe(data)}"
        )
    label = _text(flag, "flag") if flag else None
    if isinstance(data, RegisterValue):
        if offsets is not None or shapes is not None:
            raise InvalidArgument(
                f"pl.dump_data prints all lanes of {describe(data)}; leave out offsets and shapes"
            )
        emitter().op(vf.DumpOp, data.ssa, flag=label, located=loc)
        return
    at = scalars.indices(offsets or (), "the offsets")
    sizes = scalars.indices(shapes or (), "the shapes")
    if in_simt_code():  # Its tiles and tensors are stored row by row.
        emitter().op(simt.DumpDataOp, data.ssa, at, sizes, flag=label, located=loc)
        return
    emitter().op(
        pl.DumpDataOp,
        data.ssa,
        at,
        sizes,
        flag=label,
        accumulator=workspace is not None,
        as_stored=not logical_order,
        located=loc,
    )
