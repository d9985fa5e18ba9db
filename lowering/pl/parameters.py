"""A kernel's parameters, read from the launch as `lowering.abi.arguments` lays it out."""

from collections.abc import Iterator

from xdsl.dialects.builtin import i1, i8
from xdsl.ir import Block, BlockArgument

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.abi import arguments
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.types import Lowered, Memory, part_types
from pypto_mlir.lowering.pl import structs, views


def _memory(cx: FunctionContext, buffer: arguments.BufferArgument) -> Memory:
    return Memory(buffer.address.load(), buffer.size.load(), cx.constant(0))


def _unpack(cx: FunctionContext, parameter: BlockArgument, argument: arguments.Argument) -> Lowered:
    type_ = parameter.type
    match argument:
        case arguments.ScalarArgument():
            (part,) = part_types(type_)
            return argument.bits.load(i8).ne(0) if part == i1 else argument.bits.load(part)
        case arguments.BufferArgument():
            return _memory(cx, argument)
        case arguments.TensorArgument():
            assert isinstance(type_, pl.TensorType)
            memory, count = _memory(cx, argument.buffer), len(arguments.dynamic_axes(type_))
            extents = [extent.load() for extent in argument.extents.first(count)]
            return views.new_tensor(cx, parameter, memory, extents)
        case arguments.StructArgument():
            assert isinstance(type_, pl.StructType)
            copy = structs.cleared(cx, type_)
            cx.copy(copy, argument.data.ptr, type_.data.size)
            return copy


def unpack_arguments(cx: FunctionContext, launch: Val, body: Block) -> Iterator[Lowered]:
    """The lowered value of each parameter of a kernel's body."""
    for parameter, slot in zip(body.args, arguments.layout_of(body.arg_types).slots, strict=True):
        yield _unpack(cx, parameter, slot.argument_in(launch))
