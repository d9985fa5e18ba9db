"""Pointers, post-update cursors and address registers, all reduced to a base and an offset."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.base import ancestors, constant_int
from pypto_mlir.dialects.dtypes import NUMBERS, DataType
from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.errors import InvalidArgument, InvalidOperation, InvalidType
from pypto_mlir.frontend import origins, scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Handle, Number, Pointer, Scalar, Tile, add_offset, describe

__all__ = ["create_addr_reg"]

_FAR = 1 << 40
"""The bound on counts: far outside memory, yet scaling it cannot wrap back inside."""
_MAX_AXES = 4


class AddressRegister(Handle):
    """An address register, which holds an offset in bytes."""

    NOUN = "an address register"


Address = Tile | Pointer
Elements = Number | tuple[Any, ...]
Offset = Elements | AddressRegister


class BaseAndOffset(NamedTuple):
    """The first two operands of a `vf.AccessOp`."""

    base: SSAValue
    offset: SSAValue


@add_offset.register
def _offset(base: Tile | Pointer, offset: Any) -> Pointer:
    if emitter().kind is FunctionKind.SIMT:
        raise InvalidOperation("a SIMT function has no pointers; add the offset to the indices")
    if emitter().kind is not FunctionKind.VECTOR:
        raise InvalidOperation("`tile + offset` can only be used inside @pl.vector_function")
    count = scalars.index(offset, "a pointer's offset")
    result = emitter().value(vf.OffsetOp, base.ssa, count, to=vf.PtrType(base.dtype))
    return Pointer(result, base.columns)


def _number(value: SSAValue) -> Number:
    constant = constant_int(value)
    return Scalar(value, DataType.INT64) if constant is None else constant


def scaled(count: Any, factor: Number, role: str) -> Number:
    """`count * factor` as an INT64 that stays far outside memory if the exact product is."""
    bounded = scalars.binary("min", _number(scalars.index(count, role)), _FAR)
    return scalars.binary("*", scalars.binary("max", bounded, -_FAR), factor)


def _elements(tile: Address, offset: Elements) -> Number:
    if not isinstance(offset, tuple):
        return offset
    if len(offset) != 2:
        raise InvalidArgument(f"an offset is a number or [row, column], not {len(offset)} values")
    row, column = offset
    return scalars.binary(
        "+", scaled(row, tile.columns, "the row"), scaled(column, 1, "the column")
    )


def _displaced(tile: Address, size: SSAValue) -> BaseAndOffset:
    pointer = emitter().value(vf.OffsetOp, tile.ssa, size, bytes=True, to=vf.PtrType(tile.dtype))
    return BaseAndOffset(pointer, emitter().constant(0))


class _Cursors:
    """The post-update cursors of a vector function: a cell per pointer, counting bytes."""

    def __init__(self) -> None:
        self._cells: dict[Hashable, SSAValue] = {}
        self._origins: dict[origins.Origin, None] = {}
        emitter().deferred.append(self._restart)

    def cell(self, tile: Address) -> SSAValue:
        builder, origin = emitter(), origins.origin_of(tile.ssa)
        self._origins[origin] = None
        if origin.key not in self._cells:
            with builder.at(InsertPoint.before(builder.prologue)):
                self._cells[origin.key] = builder.cell(i64)
            self._cells[origin.key].name_hint = "cursor"
        return self._cells[origin.key]

    def _restart(self) -> None:
        builder = emitter()
        for cell, point in dict.fromkeys(
            (self._cells[origin.key], point)
            for origin in self._origins
            for point in origins.redefinition_points(origin)
        ):
            with builder.at(InsertPoint.after(point)):
                builder.op(pl.SetOp, cell, builder.constant(0))


def advance(tile: Address, step: Number, unit: int) -> BaseAndOffset:
    """Gives the address at the pointer's cursor, and moves that on by `step` times `unit` bytes."""
    builder = emitter()
    cell = builder.local(_Cursors).cell(tile)
    before = builder.get(cell)
    after = scalars.binary("+", _number(before), scaled(step, unit, "the step"))
    builder.op(pl.SetOp, cell, scalars.materialize(after, DataType.INT64))
    return _displaced(tile, before)


def locate(tile: Address, offset: Offset = 0, post_update: bool = False) -> BaseAndOffset:
    """The address of an access. With `post_update` that is the cursor, and `offset` is its step."""
    if isinstance(offset, AddressRegister):
        return _displaced(tile, offset.ssa)
    if post_update:
        return advance(tile, _elements(tile, offset), tile.dtype.size)
    return BaseAndOffset(tile.ssa, scalars.index(_elements(tile, offset), "the offset"))


def _enclosing_loops() -> list[pl.ForOp]:
    """The `pl.range` loops around the insertion point, outermost first."""
    inner = emitter().point.block.parent_op()
    assert inner is not None
    return [op for op in reversed([inner, *ancestors(inner)]) if isinstance(op, pl.ForOp)]


def _trip(loop: pl.ForOp) -> Number:
    start, _, step = map(_number, loop.operands)
    trip = _number(loop.body.block.args[0])
    trip = trip if start == 0 else scalars.binary("-", trip, start)
    return trip if step == 1 else scalars.binary("//", trip, step)


@vf_operation()
def create_addr_reg(
    stride0: Number,
    stride1: Number | None = None,
    stride2: Number | None = None,
    stride3: Number | None = None,
    *older: Number,
    dtype: DataType | None = None,
) -> AddressRegister:
    """An offset of `sum(trip * stride)` elements of `dtype`, which is FP32 by default.

    Each stride goes with the zero-based trip count of an enclosing `pl.range` loop, the outermost
    first. Fewer strides than loops take the innermost loops, and surplus ones add nothing.

    The older form `(index0, stride0, index1, stride1, ...)` names the loop variables, and uses
    their values.
    """
    given: list[Any] = [stride0, stride1, stride2, stride3, *older]
    while given and given[-1] is None:
        given.pop()
    if dtype is None:
        dtype = given.pop() if given and isinstance(given[-1], DataType) else DataType.FP32
    if dtype not in NUMBERS:
        raise InvalidType(
            "vf.create_addr_reg needs an integer dtype of 8 to 64 bits, FP16, BF16 or FP32, "
            f"but got {describe(dtype)}"
        )
    if not (loops := _enclosing_loops()):
        raise InvalidOperation(
            "vf.create_addr_reg must stand inside a pl.range loop of the vector function"
        )
    counters = [loop.body.block.args[0] for loop in loops]
    is_older = len(given) % 2 == 0 and all(
        isinstance(index, Scalar) and index.ssa in counters for index in given[::2]
    )
    strides = given[1::2] if is_older else given
    if not 1 <= len(strides) <= _MAX_AXES:
        raise InvalidArgument(
            f"vf.create_addr_reg takes 1 to {_MAX_AXES} axes, but got {len(strides)}"
        )
    indices = given[::2] if is_older else map(_trip, loops[-len(strides) :])
    sizes = [scaled(stride, dtype.size, "each stride") for stride in strides]
    first, *others = (scalars.binary("*", *pair) for pair in zip(indices, sizes, strict=False))
    for term in others:
        first = scalars.binary("+", first, term)
    return AddressRegister(scalars.materialize(first, DataType.INT64))
