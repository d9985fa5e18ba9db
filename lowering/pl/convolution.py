"""The loads of a convolution's tiles, and img2col.

A tile of a convolution is never a view, and its valid extents are checked as they are set, so all
that it holds lies inside Mat.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i16
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Memory, Tensor
from pypto_mlir.lowering.library.layouts import FAR, MAX_EXTENT, flat_index
from pypto_mlir.lowering.native.lockstep import keep_in_step
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.lowering.pl.memory import overrun_site

_STRIP = 16
"""C0 for the dtypes of img2col."""
_CHANNELS = 1
"""The axis of a tensor's channels."""


def _divide(value: Val, divisor: Operand) -> tuple[Val, Val]:
    """The quotient and remainder of a non-negative number by a positive one."""
    quotient = value.apply(arith.DivUIOp, divisor)
    return quotient, value - quotient * divisor


def _first_byte(cx: FunctionContext, tile: SSAValue) -> Val:
    memory = tiles.tile_matrix(cx, tile).memory
    return memory.base.at(memory.origin)


# Loads


class Box(NamedTuple):
    """The elements of a tensor that a load reads: a count and a step for each of its axes."""

    start: Val
    counts: list[Val]
    steps: Sequence[Val]


def _filter_size(tensor: Tensor) -> list[Val]:
    """Kh and Kw. A view's extents may be anything."""
    return [extent.clamp(1, MAX_EXTENT) for extent in tensor.extents[-2:]]


def source_box(cx: FunctionContext, op: pl.LoadConvOp) -> Box:
    spec, tensor = pl.tile_type_of(op.tile).data, cx.lowered[op.tensor]
    *outer, last_run = tiles.valid_extents(cx, op.tile)
    offsets = [cx.lowered[offset] for offset in op.offsets]

    def clipped(count: Val, axis: int) -> Val:
        extent, first = (v.clamp(-FAR, FAR) for v in (tensor.extents[axis], offsets[axis]))
        return count.smin(extent - first).smax(0)

    if spec.layout in pl.FILTER_LAYOUTS:
        if len(outer) == 3:
            runs, count = outer[0], (outer[1] - 1) * pl.FRACTAL_ROWS + outer[2]
        else:
            runs, count = outer[0] * outer[1] * outer[2], outer[3]
        height, width = _filter_size(tensor)
        rows = _divide(runs + width - 1, width)[0]
        count, blocks = clipped(count, 0), _divide(rows + height - 1, height)[0]
        pixels = [*[cx.constant(1)] * (len(offsets) - 4), height.smin(rows), width.smin(runs)]
    else:
        count, *depth, blocks, height, width = outer
        pixels = [*depth, height, width]
    channels = clipped((blocks - 1) * spec.strip + last_run, _CHANNELS)
    start = flat_index(offsets, tensor.strides, cx.constant(0))
    return Box(start, [count, channels, *pixels], tensor.strides)


def _stored_axes(cx: FunctionContext, op: pl.LoadConvOp) -> dict[int, Val]:
    """The tensor's axes in the order in which the tile has them, and its extent on each.

    On the axis of channels that counts runs. For filters it is only an upper bound.
    """
    spec = pl.tile_type_of(op.tile).data
    if spec.layout in pl.FILTER_LAYOUTS:
        rows, columns = tiles.valid_shape(cx, op.tile)
        height, width = _filter_size(cx.lowered[op.tensor])
        return {_CHANNELS: rows, -2: height, -1: width, 0: columns}
    depth = [2] if spec.layout is pl.TensorLayout.NDC1HWC0 else []
    return dict(zip([0, *depth, _CHANNELS, -2, -1], tiles.valid_extents(cx, op.tile), strict=False))


@rules.on(pl.LoadConvOp)
def _load(cx: FunctionContext, op: pl.LoadConvOp, _: Any, tensor: Tensor, _at: Any) -> None:
    """Clears the tile, and then fills each line of runs along its innermost axis."""
    keep_in_step(cx, is_store=False)
    spec, box, to = pl.tile_type_of(op.tile).data, source_box(cx, op), _first_byte(cx, op.tile)
    *outer, (inner, length) = _stored_axes(cx, op).items()
    rows, columns = tiles.valid_shape(cx, op.tile)
    size, line_size = rows * columns * spec.dtype.size, length * pl.BLOCK_BYTES
    overrun = overrun_site(
        cx,
        op,
        f"{op.name} from element {{0}} reaches outside a tensor of {{1}} elements; those beyond it "
        "read as zero. Use pl.set_validshape for a tail",
    )

    def fill(line: Val, all_inside: Val) -> list[Val]:
        indices, rest = dict[int, Val](), line
        for axis, extent in reversed(outer):
            rest, indices[axis] = _divide(rest, extent)
        indices[_CHANNELS] *= spec.strip
        start = flat_index([*indices.values()], [box.steps[axis] for axis in indices], box.start)
        channels = (box.counts[_CHANNELS] - indices[_CHANNELS]).smin(spec.strip)
        runs = (start, box.counts[inner], box.steps[inner], channels, box.steps[_CHANNELS])
        place = to.at(line * line_size)
        return [all_inside & _fill_runs(cx, place, *tensor.memory, *runs, width=spec.dtype.width)]

    cx.clear(to, size)
    lines = _divide(size, line_size)[0]
    (all_inside,) = cx.for_(0, lines, 1, fill, [cx.constant(1, i1)], plain=True)
    _, count, origin = tensor.memory.elements(spec.dtype.width)
    cx.if_(~all_inside, lambda: cx.warn(overrun, origin + box.start, count))


@support("noinline")
def _fill_runs(cx: FunctionContext, to: Val, *arguments: Val, width: int) -> Val:
    """Copies the first channels of consecutive runs. Gives whether all were in the buffer."""
    (base, count, origin), size = Memory(*arguments[:3]).elements(width), width // 8
    start, runs, run_step, channels, channel_step = arguments[3:]

    def copy_channel(channel: Val, all_inside: Val) -> Sequence[Val]:
        first, place = origin + start + channel * channel_step, to.at(channel * size)

        def copy(run: Val, all_inside: Val) -> list[Val]:
            element = first + run * run_step
            inside, target = element.compare("ult", count), place.at(run * pl.BLOCK_BYTES)
            cx.if_(inside, lambda: target.store(base.at(element * size).load(int_type(width))))
            return [all_inside & inside]

        return cx.for_(0, runs, 1, copy, [all_inside], plain=True)

    return cx.for_(0, channels, 1, copy_channel, [cx.constant(1, i1)], plain=True)[0]


# Img2col


class _Slide(NamedTuple):
    """How the window moves along one axis of the image."""

    extent: Val
    before: Val
    after: Val
    kernel: Val
    stride: Val
    dilation: Val

    @property
    def slack(self) -> Val:
        """The elements of the padded axis that one window leaves. It fits unless negative."""
        return self.extent + self.before + self.after - (self.kernel - 1) * self.dilation - 1

    def source(self, position: Val, tap: Val) -> Val:
        return position * self.stride + tap * self.dilation - self.before


class Unfolding(NamedTuple):
    """The map from the elements of an img2col's result to those of its image."""

    pos_m: Val
    pos_k: Val
    blocks: Val
    """C1."""
    down: _Slide
    across: _Slide

    @staticmethod
    def of(cx: FunctionContext, op: pl.Img2ColOp) -> "Unfolding":
        """It is safe to evaluate whatever the operands are, since checks come before the op."""
        *_, blocks, height, width, _ = tiles.valid_extents(cx, op.src)
        padding = [cx.lowered[side].clamp(0, pl.MAX_PADDING) for side in op.padding]
        windows = zip(*(map(cx.constant, pair) for pair in op.window.values()), strict=True)
        down, across = (
            _Slide(extent, *padding[2 * axis : 2 * axis + 2], *window)
            for axis, (extent, window) in enumerate(zip((height, width), windows, strict=True))
        )
        pos_m, pos_k = (cx.lowered[value].clamp(0, FAR) for value in (op.pos_m, op.pos_k))
        return Unfolding(pos_m, pos_k, blocks, down, across)

    def source(self, row: Val, column: Val) -> tuple[Val, Val]:
        """Whether an element of the result comes from the image, and if so its number there."""
        down, across, k = self.down, self.across, self.pos_k + column
        ho, wo = _divide(self.pos_m + row, _divide(across.slack.smax(0), across.stride)[0] + 1)
        rest, kw = _divide(k >> 4, across.kernel)
        c1, kh = _divide(rest, down.kernel)
        h, w = down.source(ho, kh), across.source(wo, kw)
        inside = h.compare("ult", down.extent) & w.compare("ult", across.extent)
        run = (c1 * down.extent + h) * across.extent + w
        return inside & (c1 < self.blocks), run * _STRIP + (k & (_STRIP - 1))


def source_map(
    cx: FunctionContext, op: pl.LoadConvOp | pl.Img2ColOp, target: Any
) -> Callable[[Val, Val], tuple[Val, Val]]:
    """Whether a row and column of the op's result is a copy, and of which element of its source.

    `target` has the layouts of the result's `rows` and `columns`.
    """
    if isinstance(op, pl.Img2ColOp):
        return Unfolding.of(cx, op).source
    box, axes = source_box(cx, op), _stored_axes(cx, op)
    strip = pl.tile_type_of(op.tile).data.strip

    def source(row: Val, column: Val) -> tuple[Val, Val]:
        rest, channel = _divide(target.rows.position(row) + target.columns.position(column), strip)
        indices, exists = dict[int, Val](), cx.constant(1, i1)
        for axis, extent in reversed(axes.items()):
            rest, indices[axis] = _divide(rest, extent.smax(1))
        indices[_CHANNELS] = indices[_CHANNELS] * strip + channel
        for axis, index in indices.items():
            exists &= index < box.counts[axis]
        steps = [box.steps[axis] for axis in indices]
        return exists, flat_index([*indices.values()], steps, box.start)

    return source


def _require_operands(cx: FunctionContext, op: pl.Img2ColOp, unfolding: Unfolding) -> None:
    pos_m, pos_k = cx.lowered[op.pos_m], cx.lowered[op.pos_k]
    message = f"{op.name} has pos_m {{0}} and pos_k {{1}}, but both must be non-negative"
    cx.require((pos_m | pos_k) >= 0, message, pos_m, pos_k)
    message = f"{op.name} has {{0}} in its padding, which is out of range [0, {pl.MAX_PADDING}]"
    for side in op.padding:
        cx.require(cx.lowered[side].compare("ule", pl.MAX_PADDING), message, cx.lowered[side])
    images = math.prod(tiles.valid_extents(cx, op.src)[:-4], start=cx.constant(1))
    message = f"{op.name} takes one image at one depth, not {{0}}; make the valid N and D 1"
    cx.require(images.eq(1), message, images)
    for axis, slide in (("rows", unfolding.down), ("columns", unfolding.across)):
        padded = slide.extent + slide.before + slide.after
        message = f"{op.name} has a window of {{0}} {axis}, but the padded image has only {{1}}"
        cx.require(slide.slack >= 0, message, padded - slide.slack, padded)


@rules.on(pl.Img2ColOp)
def _img2col(cx: FunctionContext, op: pl.Img2ColOp, *_: Any) -> None:
    unfolding, (rows, columns) = Unfolding.of(cx, op), tiles.valid_shape(cx, op.dst)
    _require_operands(cx, op, unfolding)

    def run() -> None:
        dst, last = tiles.tile_matrix(cx, op.dst), [e.smin(MAX_EXTENT) - 1 for e in (rows, columns)]
        _, count, origin = dst.memory.elements(dst.width)
        end = origin + dst.rows.position(last[0]) + dst.columns.position(last[1])
        message = f"{op.name} on valid shape [{{0}}, {{1}}] runs outside on-chip memory"
        cx.require((origin >= 0) & (end < count), message, rows, columns)
        to = (dst.memory.base.at(dst.memory.origin), dst.columns.step, rows, columns)
        *numbers, down, across = unfolding
        _unfold(
            cx, *to, _first_byte(cx, op.src), cx.lowered[op.pad_value], *numbers, *down, *across
        )

    cx.if_((rows > 0) & (columns > 0), run)


@support("noinline")
def _unfold(
    cx: FunctionContext, to: Val, strip_step: Val, rows: Val, columns: Val, *arguments: Val
) -> None:
    """Copies whole runs as far as the strips of the tile are runs of the image, then elements."""
    image, pad_value, pos_m, pos_k, blocks, *slides = arguments
    fields = len(_Slide._fields)
    unfolding = Unfolding(pos_m, pos_k, blocks, _Slide(*slides[:fields]), _Slide(*slides[fields:]))

    def copy(first: Operand, stop: Val, lanes: int) -> None:
        def copy_row(row: Val, column: Val) -> None:
            inside, element = unfolding.source(row, column)
            data = image.at(inside.select(element, 0) * 2).load(shaped(i16, lanes))
            place = (column >> 4) * strip_step + row * _STRIP + (column & (_STRIP - 1))
            to.at(place * 2).store(inside.select(data, pad_value))

        def copy_column(column: Val) -> None:
            cx.for_(0, rows, 1, lambda row: copy_row(row, column), plain=True)

        cx.for_(first, stop, lanes, copy_column, plain=True)

    whole = (pos_k & (_STRIP - 1)).eq(0).select(columns & -_STRIP, 0)
    copy(0, whole, _STRIP)
    copy(whole, columns, 1)
