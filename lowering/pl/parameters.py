"""A kernel's parameters, read from the launch."""

from collections.abc import Iterator

from xdsl.dialects.builtin import i1
from xdsl.ir import Block

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import POINTER, Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.types import Lowered, Memory, part_types
from pypto_mlir.lowering.pl import views


def unpack_arguments(cx: FunctionContext, launch: Val, body: Block) -> Iterator[Lowered]:
    word: int = abi.Launch.SIZE // abi.WORD_BYTES

    def take(words: int = 1) -> Val:
        nonlocal word
        word += words
        return launch.at((word - words) * abi.WORD_BYTES)

    for parameter in body.args:
        type_ = parameter.type
        if isinstance(type_, pl.StructType):
            copy = cx.stack(type_.data.size)
            cx.copy(copy, take(-(-type_.data.size // abi.WORD_BYTES)), type_.data.size)
            yield copy
        elif isinstance(type_, pl.TensorType | pl.PtrType):
            memory = Memory(take().load(POINTER), take().load(), cx.constant(0))
            if isinstance(type_, pl.PtrType):
                yield memory
            else:
                extents = [take().load() for extent in type_.shape if extent is None]
                yield views.new_tensor(cx, parameter, memory, extents)
        else:
            (part,) = part_types(type_)
            yield take().load(int_type(8)).ne(0) if part == i1 else take().load(part)
