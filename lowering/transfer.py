"""Transfers and single elements. Nothing outside an argument's buffer is ever touched."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi, tiles
from pypto_mlir.lowering.context import FunctionContext, rules, support
from pypto_mlir.lowering.emitter import Val, shaped
from pypto_mlir.lowering.scheduler import keep_in_step
from pypto_mlir.lowering.values import Tensor, Tile, lane_type

_CHUNK_BYTES = 128
_FAR = 1 << 56
"""An element number beyond every buffer, small enough that adding a tile's span cannot wrap."""


def _flat_index(cx: FunctionContext, indices: Sequence[Val], strides: Sequence[Val]) -> Val:
    """The sum of index times stride, clamped to `_FAR`. In 64 bits it could wrap into range."""
    total = cx.constant(0).resize(128)
    for index, stride in zip(indices, strides, strict=True):
        total += index.resize(128, signed=True) * stride.resize(128, signed=True)
    return total.clamp(-_FAR, _FAR).resize(64)


@rules.on(pl.TransferOp)
def _transfer(
    cx: FunctionContext, op: pl.TransferOp, tile: Tile, tensor: Tensor, offsets: list[Val]
) -> None:
    rows, columns = tiles.valid_shape(cx, op.tile)
    strides = tensor.strides()
    steps = [strides[axis] if axis >= 0 else cx.constant(0) for axis in op.axes]
    if op.COUNTS_TILES:
        for axis, extent in zip(op.axes, pl.tile_type_of(op.tile).shape, strict=True):
            if axis >= 0:
                strides[axis] *= extent
    effect = "are not written" if op.WRITES_TENSOR else "read as zero"

    def run() -> None:
        keep_in_step(cx, is_store=op.WRITES_TENSOR)
        window = tiles.checked_window(cx, op.tile, rows, columns)
        line_step, step = reversed(steps) if tiles.is_column_major(op.tile) else steps
        site = cx.site(
            f"{op.name} from element {{0}} reaches outside a tensor of {{1}} elements; those "
            f"beyond it {effect}. Use pl.set_validshape for a tail"
        )
        _copy_window(
            cx,
            *(site, cx.vec(window.address), window.pitch, window.lines, window.length),
            *(tensor.base, tensor.size, _flat_index(cx, offsets, strides), line_step, step),
            size=window.element_size,
            direction="store" if op.WRITES_TENSOR else "load",
        )

    cx.branch((rows > 0) & (columns > 0), run)


def _copy(
    cx: FunctionContext, on_chip: Val, in_tensor: Val, size: Val | int, direction: str
) -> None:
    cx.copy(*((on_chip, in_tensor) if direction == "load" else (in_tensor, on_chip)), size)


@support("noinline", "no-builtins", "optsize")
def _copy_lines(
    cx: FunctionContext, to: Val, to_step: Val, source: Val, source_step: Val, lines: Val, size: Val
) -> None:
    """For lines of a tile's size, plain vector moves are faster than libc's `rep movsb`."""

    def move(line: Val, start: Val) -> None:
        data = source.at(line * source_step + start).load(shaped(i8, _CHUNK_BYTES))
        to.at(line * to_step + start).store(data)

    def long_line(line: Val) -> None:
        cx.loop(0, size - _CHUNK_BYTES, _CHUNK_BYTES, lambda start: move(line, start))
        move(line, size - _CHUNK_BYTES)  # The last chunk may overlap the one before it.

    def short_line(line: Val) -> None:
        cx.copy(to.at(line * to_step), source.at(line * source_step), size)

    cx.branch(
        size >= _CHUNK_BYTES,
        lambda: cx.loop(0, lines, 1, long_line),
        lambda: cx.loop(0, lines, 1, short_line),
    )


@support("noinline")
def _copy_window(cx: FunctionContext, *arguments: Val, size: int, direction: str) -> None:
    """Copies whole lines when they are contiguous and inside the buffer."""
    _, tile, pitch, lines, length, base, buffer_size, start, line_step, step = arguments
    end = _flat_index(cx, [start + length, lines - 1], [cx.constant(1), line_step])
    simple = step.eq(1) & (line_step >= 0) & (start >= 0) & (end * size <= buffer_size)

    def copy_lines() -> None:
        gapless = length.eq(pitch) & length.eq(line_step)
        sides = [(tile, pitch * size), (base.at(start * size), line_step * size)]
        destination, source = sides if direction == "load" else reversed(sides)
        line_bytes = gapless.select(lines * length, length) * size
        _copy_lines(cx, *destination, *source, gapless.select(1, lines), line_bytes)

    cx.branch(
        simple, copy_lines, lambda: _copy_elements(cx, *arguments, size=size, direction=direction)
    )


@support("noinline", "minsize", "optsize")
def _copy_elements(cx: FunctionContext, *arguments: Val, size: int, direction: str) -> None:
    site, tile, pitch, lines, length, base, buffer_size, start, line_step, step = arguments
    count = buffer_size >> size.bit_length() - 1

    def copy_element(line: Val, position: Val, all_inside: Val) -> list[Val]:
        index = _flat_index(cx, [start, line, position], [cx.constant(1), line_step, step])
        on_chip = tile.at((line * pitch + position) * size)
        inside = index.compare("ult", count)
        cx.branch(
            inside,
            lambda: _copy(cx, on_chip, base.at(index * size), size, direction),
            (lambda: cx.clear(on_chip, size)) if direction == "load" else None,
        )
        return [all_inside & inside]

    def copy_line(line: Val, all_inside: Val) -> Sequence[Val]:
        return cx.loop(0, length, 1, lambda *state: copy_element(line, *state), [all_inside])

    (all_inside,) = cx.loop(0, lines, 1, copy_line, [lines.eq(lines)])
    cx.branch(~all_inside, lambda: cx.warn(site, start, count))


def _access_element(
    cx: FunctionContext,
    op: pl.ElementOp,
    container: Tensor | Tile,
    indices: list[Val],
    value: Val | None,
) -> Any:
    """Reads or, given a value, writes one element."""
    type_ = op.container_type
    size, element = type_.dtype.size, lane_type(type_.dtype)

    def access(pointer: Val) -> list[Val]:
        return [pointer.load(element)] if value is None else pointer.store(value) or []

    if len(indices) == 1:
        index = indices[0]
    elif isinstance(container, Tensor):
        index = _flat_index(cx, indices, container.strides())
    else:
        assert isinstance(type_, pl.TileType)
        index = _flat_index(cx, indices, [cx.constant(stride) for stride in type_.data.strides])

    if isinstance(container, Tile):
        address = tiles.displace(container.address, index, size)
        cx.require(
            address.compare("ule", abi.VEC_BYTES - size),
            f"{op.name} of element {{0}} of a tile is outside on-chip memory",
            index,
        )
        return access(cx.vec(address))

    count = container.size >> size.bit_length() - 1

    def outside() -> list[Val]:
        effect = "it reads as zero" if value is None else "nothing is written"
        message = f"{op.name} of element {{0}} is outside a tensor of {{1}} elements; {effect}"
        cx.warn(cx.site(message), index, count)
        return [cx.constant(0, element)] if value is None else []

    return cx.branch(
        index.compare("ult", count), lambda: access(container.base.at(index * size)), outside
    )


@rules.on(pl.GetValOp)
def _getval(
    cx: FunctionContext, op: pl.GetValOp, container: Tensor | Tile, indices: list[Val]
) -> Val:
    (value,) = _access_element(cx, op, container, indices, None)
    return value.ne(0) if op.container_type.dtype is DataType.BOOL else value


@rules.on(pl.SetValOp)
def _setval(
    cx: FunctionContext, op: pl.SetValOp, container: Tensor | Tile, indices: list[Val], value: Val
) -> None:
    _access_element(cx, op, container, indices, value.resize(8) if value.width == 1 else value)
