"""Loops, sections and the position of a core."""

from typing import Any

from xdsl.dialects.builtin import i64

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.builder import suggest_name
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import InvalidArgument, InvalidVal
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import Domain, pl_operation
from pypto_mlir.frontend.sizes import checked_nesting
from pypto_mlir.frontend.values import (
    Handle,
    NamedValues,
    Number,
    Range,
    Scalar,
    Section,
    describe,
    is_constant,
)

__all__ = [
    "constexpr",
    "get_block_idx",
    "get_block_num",
    "get_subblock_idx",
    "get_subblock_num",
    "make_tuple",
    "range",
    "section_cube",
    "section_vector",
]


@pl_operation(Domain.ANYWHERE)
def range(*bounds: Number, **keywords: Any) -> Range:
    """`range(stop)` or `range(start, stop, step=1)`, by position only, for a `for` loop.

    The loop variable is a run-time INT64. The step is positive. In a vector function the three
    arguments, and the variable after its last increment, lie in 0..65535.
    """
    if keywords:
        raise InvalidArgument(
            "pl.range does not accept keyword arguments; pass start, stop and step by position"
        )
    if not 1 <= len(bounds) <= 3:
        raise InvalidArgument(f"pl.range takes 1 to 3 arguments, but got {len(bounds)}")
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return Range((start, stop, step))


@pl_operation(Domain.ANYWHERE)
def constexpr(condition: Any, /) -> Any:
    """Gives a condition back unchanged, and requires it to be known at compile time."""
    if not is_constant(condition):
        raise InvalidVal(
            f"pl.constexpr needs a compile-time constant, but got {describe(condition)}"
        )
    return condition


@pl_operation()
def make_tuple(**fields: Any) -> tuple[Any, ...]:
    """An immutable named tuple of any values. Constants stay constant through it."""
    if not fields:
        raise InvalidArgument("pl.make_tuple needs at least one field=value")
    for name, value in fields.items():
        if isinstance(value, Handle):
            suggest_name(value.ssa, name)
    return checked_nesting(NamedValues.of(tuple(fields), fields.values()))


@pl_operation()
def section_vector() -> Section:
    """Opens, in a `with` statement, code that only the vector cores run."""
    return Section(Core.VECTOR)


@pl_operation()
def section_cube() -> Section:
    """Opens, in a `with` statement, code that only the cube cores run."""
    return Section(Core.CUBE)


def _core_index(cls: type[pl.CoreIndexOp]) -> Scalar:
    return Scalar(emitter().value(cls, to=i64), DataType.INT64)


@pl_operation()
def get_block_idx() -> Scalar:
    """This block's number; for vector core `s` of a mixed kernel's block `b`, `2*b + s`."""
    return _core_index(pl.GetBlockIdxOp)


@pl_operation()
def get_block_num() -> Scalar:
    """The number of blocks launched."""
    return _core_index(pl.GetBlockNumOp)


@pl_operation()
def get_subblock_idx() -> Scalar:
    """This core's number in its block: 0 or 1 on the vector cores of a mixed kernel, else 0."""
    return _core_index(pl.GetSubblockIdxOp)


@pl_operation()
def get_subblock_num() -> Scalar:
    """The cores of this kind in a block: 2 on the vector cores of a mixed kernel, else 1."""
    return _core_index(pl.GetSubblockNumOp)
