"""The layout of a kernel's arguments in a launch: a record for each kind of parameter.

Python's launch and the C launcher pack arguments by it, and the kernel unpacks them by it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from xdsl.ir import Attribute

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.abi.launch import Launch
from pypto_mlir.lowering.abi.records import (
    WORD_BYTES,
    Bytes,
    FlexibleArray,
    Nested,
    Pointer,
    Record,
    Word,
    round_up,
)


class ScalarArgument(Record):
    """A number or a bool."""

    bits = Word()
    """The bits of the parameter's dtype, at the low end. The others may be anything."""


class BufferArgument(Record):
    """The memory behind a `!pl.ptr`. An absent argument is all zeros."""

    address = Pointer()
    size = Word()
    """In bytes."""


class TensorArgument(Record):
    """A tensor. An absent argument is all zeros."""

    buffer = Nested(BufferArgument)
    extents = FlexibleArray(Word())
    """One for each of the type's `dynamic_axes`."""


class StructArgument(Record):
    """Tiling data."""

    data = FlexibleArray(Bytes())
    """The fields, at the `offsets` of their `pl.StructSpec`."""


Argument = ScalarArgument | BufferArgument | TensorArgument | StructArgument


class Slot(NamedTuple):
    """The place of one argument in a launch. Its offset and size are whole words, in bytes."""

    record: type[Argument]
    offset: int
    size: int

    def argument_in(self, launch: Any) -> Argument:
        """The argument's record, in the launch that starts at the pointer `launch`."""
        return self.record(launch.at(self.offset))


class Layout(NamedTuple):
    """The slots of a kernel's parameters, and the bytes of the whole launch with its header."""

    slots: list[Slot]
    size: int


def dynamic_axes(type_: pl.TensorType) -> list[int]:
    """The axes whose extents only a launch knows."""
    return [axis for axis, extent in enumerate(type_.shape) if extent is None]


def _record_and_size(type_: Attribute) -> tuple[type[Argument], int]:
    match type_:
        case pl.TensorType():
            return TensorArgument, TensorArgument.extents.end(len(dynamic_axes(type_)))
        case pl.PtrType():
            return BufferArgument, BufferArgument.SIZE
        case pl.StructType():
            return StructArgument, StructArgument.SIZE + round_up(type_.data.size, WORD_BYTES)
    return ScalarArgument, ScalarArgument.SIZE


def layout_of(parameter_types: Iterable[Attribute]) -> Layout:
    """Lays out a kernel's arguments in order, after the `Launch`."""
    slots, end = list[Slot](), Launch.SIZE
    for record, size in map(_record_and_size, parameter_types):
        slots.append(Slot(record, end, size))
        end += size
    return Layout(slots, end)
