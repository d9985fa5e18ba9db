"""Debugging ops, which record values for the host to print; see `lowering.native.print_buffer`."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.conversions import conversions_in
from pypto_mlir.lowering.abi.printing import Table, Template, Values, dump_heading
from pypto_mlir.lowering.emit.builder import Val, address_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Memory, Tensor, Tile
from pypto_mlir.lowering.library.layouts import FAR, MAX_EXTENT, Axis, Matrix, flat_index
from pypto_mlir.lowering.native import print_buffer
from pypto_mlir.lowering.native.print_buffer import Thread
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.lowering.pl.memory import nz_matrix
from pypto_mlir.lowering.pl.tiles import tile_matrix


def _word(letter: str, value: Any) -> Val:
    """A value as the word that is recorded for the conversion with this letter."""
    if isinstance(value, Memory):
        return address_of(value.base) + value.origin
    return value.bits().resize(64, signed=letter in "di" and value.width > 1)


def print_values(
    cx: FunctionContext, template: Template, arguments: list[Any], thread: Thread | None = None
) -> None:
    def fill(payload: Val) -> None:
        conversions, words = conversions_in(template.format), Values(payload).words
        for index, (conversion, value) in enumerate(zip(conversions, arguments, strict=True)):
            words[index].store(_word(conversion.letter, value))

    print_buffer.append(cx, template, Values.words.end(len(arguments)), fill, thread)


def printf_template(op: pl.PrintfOp | simt.PrintfOp) -> Template:
    return Template(bool(op.located), format=op.format.data)


def assertion_template(op: pl.PtoAssertOp | simt.PtoAssertOp) -> Template:
    message = op.format.data if op.format else ""
    if message and not message.endswith("\n"):
        message += "\n"
    return Template(bool(op.located), f"Assertion failed: {op.source.data}\n", message)


@rules.on(pl.PrintfOp)
def _printf(cx: FunctionContext, op: pl.PrintfOp, arguments: list[Any]) -> None:
    print_values(cx, printf_template(op), arguments)


@rules.on(pl.PtoAssertOp)
def _assert(cx: FunctionContext, op: pl.PtoAssertOp, condition: Val, arguments: list[Any]) -> None:
    cx.if_(~condition, lambda: print_values(cx, assertion_template(op), arguments))


@rules.on(pl.TrapOp)
def _trap(cx: FunctionContext, op: pl.TrapOp) -> None:
    cx.require(cx.constant(0, i1), "the kernel was aborted by pl.trap()")


@rules.on(pl.CheckStatusOp)
def _check_status(cx: FunctionContext, op: pl.CheckStatusOp, status: Val) -> None:
    cx.require(status.eq(0), "the AI-CPU kernel failed with status {0}", status)


Reader = Callable[[Sequence[Val]], Val]
"""A function that gives the bits of the element that has these indices, in at least a byte."""


_BY_COLUMNS = (pl.TensorLayout.DN, pl.TensorLayout.NZ, pl.TensorLayout.NN)
"""The layouts in which a column, or a strip of them, is stored whole before the next."""


def _band(axis: Axis, index: Val, extent: Val) -> tuple[Val, Val]:
    """The first index in the block of `index`, and how many of the block are below `extent`."""
    start = ((index + axis.first) & -axis.block) - axis.first
    return start.smax(0), (start + axis.block).smin(extent) - start.smax(0)


def _stored_indices(
    matrix: Matrix, layout: pl.TensorLayout, number: Val, shape: Sequence[Val]
) -> list[Val]:
    """The row and column of the element of a window that has this place in the order of addresses.

    Every layout is a series of bands across one axis, each of them a series of small blocks.
    """
    turn = -1 if layout in _BY_COLUMNS else 1
    (major, minor), (height, width) = (matrix.rows, matrix.columns)[::turn], shape[::turn]
    top, lines = _band(major, number.apply(arith.DivUIOp, width), height)
    number -= top * width
    left, length = _band(minor, number.apply(arith.DivUIOp, lines), width)
    number -= left * lines
    line = number.apply(arith.DivUIOp, length)
    return [top + line, left + number - line * length][::turn]


def _element(
    op: pl.DumpingOp,
    matrix: Matrix,
    layout: pl.TensorLayout,
    cell: Sequence[Val],
    shape: Sequence[Val],
) -> Val:
    """The element, counted from its memory's origin, that goes in a cell of the printed table."""
    if layout is not pl.TensorLayout.ND and isinstance(op, pl.DumpDataOp) and op.as_stored:
        cell = _stored_indices(matrix, layout, cell[0] * shape[1] + cell[1], shape)
    return matrix.start + matrix.rows.position(cell[0]) + matrix.columns.position(cell[1])


def _tensor_reader(
    cx: FunctionContext, op: pl.DumpingOp, tensor: Tensor, at: list[Val], sizes: list[Val]
) -> Reader:
    spec: Any = op.data_type.data
    dtype = spec.dtype
    base, count, origin = tensor.memory.elements(dtype.width)
    start = flat_index(at, tensor.strides, origin) if at else origin
    bits = int_type(dtype.width)

    def outside() -> list[Val]:
        message = (
            f"{op.source_name} from element {{0}} reaches outside a tensor of {{1}} elements; "
            "those beyond it read as zero"
        )
        cx.warn(cx.site(message), start, count)
        return [cx.constant(0, bits)]

    def locate(indices: Sequence[Val]) -> Val:
        if spec.layout is not pl.TensorLayout.NZ or len(indices) < 2:
            return flat_index(indices, tensor.strides, start)
        first = [value.clamp(-FAR, FAR) for value in at] or [cx.constant(0)] * len(indices)
        batches = [index + offset for index, offset in zip(indices[:-2], first, strict=False)]
        matrix = nz_matrix(spec, tensor, batches).shifted(*first[-2:])
        return origin + _element(op, matrix, spec.layout, indices[-2:], sizes[-2:])

    def read(indices: Sequence[Val]) -> Val:
        index = locate(indices)
        inside = index.compare("ult", count)
        return cx.if_(inside, lambda: [base.at(index * dtype.size).load(bits)], outside)[0]

    return read


def _tile_reader(cx: FunctionContext, op: pl.DumpingOp, at: list[Val], sizes: list[Val]) -> Reader:
    dtype, matrix = op.data_type.dtype, tile_matrix(cx, op.data)
    matrix = matrix.shifted(*at) if at else matrix
    layout = pl.tile_type_of(op.data).data.matrix.effective_layout
    base, count, origin = matrix.memory.elements(dtype.width)

    def read(indices: Sequence[Val]) -> Val:
        row, column = indices
        index = origin + _element(op, matrix, layout, indices, sizes)
        message = f"{op.source_name} runs outside on-chip memory at its row {{0}}, column {{1}}"
        cx.require(index.compare("ult", count), message, row, column)
        if dtype.width < 8:
            return base.at(index >> 1).load(int_type(8)).lshr((index.resize(8) & 1) * 4) & 15
        return base.at(index * dtype.size).load(int_type(dtype.width))

    return read


def _dump_template(op: pl.DumpingOp) -> Template:
    data = op.data_type
    if isinstance(data, pl.TileType):
        kind = "Acc Tile Window" if data.space is pl.MemorySpace.Acc else "Tile"
        place = f"Layout: {data.data.effective_layout.name}, TileType: {data.space.name}"
    elif isinstance(op, pl.DumpDataOp) and op.accumulator:
        kind, place = "Acc Tile Window", "Layout: NZ, TileType: Acc"
    else:
        kind, place = "GlobalTensor", f"Layout: {data.data.layout.name}"
    flag = op.flag.data if op.flag else ""
    heading = dump_heading(flag, kind, f"Data Type: {data.dtype}, {place}")
    return Template(bool(op.located), heading, dtype=data.dtype.name, rank=op.rank)


@rules.on(pl.DumpDataOp)
def dump(
    cx: FunctionContext,
    op: pl.DumpingOp,
    data: Tensor | Tile,
    at: list[Val],
    shapes: list[Val],
    thread: Thread | None = None,
) -> None:
    is_tensor = isinstance(data, Tensor)
    shape = shapes or (data.extents if is_tensor else tiles.valid_shape(cx, op.data))
    # No entry holds `MAX_EXTENT` elements, so larger sizes are all alike, and nothing can wrap.
    sizes, total = [size.clamp(0, MAX_EXTENT) for size in shape], cx.constant(1)
    for size in sizes:
        total = (total * size).smin(MAX_EXTENT)
    read = _tensor_reader(cx, op, data, at, sizes) if is_tensor else _tile_reader(cx, op, at, sizes)
    element_bytes, shape_bytes = op.data_type.dtype.size, Table.extents.end(len(shape))
    room = (print_buffer.room(cx, thread) - shape_bytes).smax(0)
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

    print_buffer.append(cx, _dump_template(op), shape_bytes + count * element_bytes, fill, thread)
    cx.if_(count < total, lambda: print_buffer.cut(cx))
