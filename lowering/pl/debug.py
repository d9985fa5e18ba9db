"""Debugging ops, which record values for the host to print; see `lowering.native.print_buffer`."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.conversions import conversions_in
from pypto_mlir.lowering.abi.printing import Table, Template, Values
from pypto_mlir.lowering.emit.builder import Val, address_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Memory, Tensor, Tile
from pypto_mlir.lowering.library.layouts import MAX_EXTENT, flat_index
from pypto_mlir.lowering.native import print_buffer
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.lowering.pl.tiles import tile_matrix


def _word(letter: str, value: Any) -> Val:
    """A value as the word that is recorded for the conversion with this letter."""
    if isinstance(value, Memory):
        return address_of(value.base) + value.origin
    return value.bits().resize(64, signed=letter in "di" and value.width > 1)


def _print(cx: FunctionContext, template: Template, arguments: list[Any]) -> None:
    def fill(payload: Val) -> None:
        conversions, words = conversions_in(template.format), Values(payload).words
        for index, (conversion, value) in enumerate(zip(conversions, arguments, strict=True)):
            words[index].store(_word(conversion.letter, value))

    print_buffer.append(cx, template, Values.words.end(len(arguments)), fill)


@rules.on(pl.PrintfOp)
def _printf(cx: FunctionContext, op: pl.PrintfOp, arguments: list[Any]) -> None:
    _print(cx, Template(bool(op.located), format=op.format.data), arguments)


@rules.on(pl.PtoAssertOp)
def _assert(cx: FunctionContext, op: pl.PtoAssertOp, condition: Val, arguments: list[Any]) -> None:
    message = op.format.data if op.format else ""
    if message and not message.endswith("\n"):
        message += "\n"
    template = Template(bool(op.located), f"Assertion failed: {op.source.data}\n", message)
    cx.if_(~condition, lambda: _print(cx, template, arguments))


@rules.on(pl.TrapOp)
def _trap(cx: FunctionContext, op: pl.TrapOp) -> None:
    cx.require(cx.constant(0, i1), "the kernel was aborted by pl.trap()")


@rules.on(pl.CheckStatusOp)
def _check_status(cx: FunctionContext, op: pl.CheckStatusOp, status: Val) -> None:
    cx.require(status.eq(0), "the AI-CPU kernel failed with status {0}", status)


Reader = Callable[[Sequence[Val]], Val]
"""A function that gives the bits of the element that has these indices, in at least a byte."""


def _tensor_reader(cx: FunctionContext, op: pl.DumpDataOp, tensor: Tensor, at: list[Val]) -> Reader:
    dtype = op.data_type.dtype
    base, count, origin = tensor.memory.elements(dtype.width)
    start = flat_index(at, tensor.strides, origin) if at else origin
    bits = int_type(dtype.width)

    def outside() -> list[Val]:
        message = (
            f"{op.name} from element {{0}} reaches outside a tensor of {{1}} elements; those "
            "beyond it read as zero"
        )
        cx.warn(cx.site(message), start, count)
        return [cx.constant(0, bits)]

    def read(indices: Sequence[Val]) -> Val:
        index = flat_index(indices, tensor.strides, start)
        inside = index.compare("ult", count)
        return cx.if_(inside, lambda: [base.at(index * dtype.size).load(bits)], outside)[0]

    return read


def _tile_reader(cx: FunctionContext, op: pl.DumpDataOp, at: list[Val]) -> Reader:
    dtype, matrix = op.data_type.dtype, tile_matrix(cx, op.data)
    matrix = matrix.shifted(*at) if at else matrix
    base, count, origin = matrix.memory.elements(dtype.width)

    def read(indices: Sequence[Val]) -> Val:
        row, column = indices
        index = origin + matrix.start + matrix.rows.position(row) + matrix.columns.position(column)
        message = f"{op.name} runs outside on-chip memory at its row {{0}}, column {{1}}"
        cx.require(index.compare("ult", count), message, row, column)
        if dtype.width < 8:
            return base.at(index >> 1).load(int_type(8)).lshr((index.resize(8) & 1) * 4) & 15
        return base.at(index * dtype.size).load(int_type(dtype.width))

    return read


def _dump_template(op: pl.DumpDataOp) -> Template:
    data = op.data_type
    if isinstance(data, pl.TileType):
        kind, place = "Tile", f"Layout: {data.data.effective_layout.name}, TileType: Vec"
    elif op.accumulator:
        kind, place = "Acc Tile Window", "Layout: NZ, TileType: Acc"
    else:
        kind, place = "GlobalTensor", f"Layout: {data.data.layout.name}"
    label = f"{op.flag.data}\n" if op.flag else ""
    heading = f"{label}=== [TPRINT {kind}] Data Type: {data.dtype}, {place} ===\n"
    return Template(bool(op.located), heading, dtype=data.dtype.name, rank=len(data.shape))


@rules.on(pl.DumpDataOp)
def _dump(
    cx: FunctionContext, op: pl.DumpDataOp, data: Tensor | Tile, at: list[Val], shapes: list[Val]
) -> None:
    if isinstance(data, Tensor):
        read, shape = _tensor_reader(cx, op, data, at), shapes or list(data.extents)
    else:
        read, shape = _tile_reader(cx, op, at), shapes or tiles.valid_shape(cx, op.data)
    # No entry holds `MAX_EXTENT` elements, so larger sizes are all alike, and nothing can wrap.
    sizes, total = [size.clamp(0, MAX_EXTENT) for size in shape], cx.constant(1)
    for size in sizes:
        total = (total * size).smin(MAX_EXTENT)
    element_bytes, shape_bytes = op.data_type.dtype.size, Table.extents.end(len(shape))
    room = (print_buffer.room(cx) - shape_bytes).smax(0)
    count = total.smin(room.apply(arith.DivUIOp, element_bytes))

    def fill(payload: Val) -> None:
        table = Table(payload)
        table.count.store(0)
        for axis, extent in enumerate(shape):
            table.extents[axis].store(extent)

        def copy(number: Val) -> None:
            indices, rest = list[Val](), number
            for size in reversed(sizes):
                quotient = rest.apply(arith.DivUIOp, size.smax(1))
                indices.insert(0, rest - quotient * size)
                rest = quotient
            table.elements(len(shape)).at(number * element_bytes).store(read(indices))
            table.count.store(number + 1)  # The next read may fault.

        cx.for_(0, count, 1, copy)

    print_buffer.append(cx, _dump_template(op), shape_bytes + count * element_bytes, fill)
    cx.if_(count < total, lambda: print_buffer.cut(cx))
