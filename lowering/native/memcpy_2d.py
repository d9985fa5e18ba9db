"""A two-dimensional `memcpy`."""

from xdsl.dialects.builtin import i8

from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support

_CHUNK_BYTES = 128


@support("noinline", "no-builtins", "optsize", shared=True)
def copy_lines(
    cx: FunctionContext, to: Val, to_step: Val, source: Val, source_step: Val, lines: Val, size: Val
) -> None:
    """Copies lines of bytes. At a tile's size, plain vector moves beat libc's `rep movsb`."""
    gapless = size.eq(to_step) & size.eq(source_step)
    lines, size = gapless.select(1, lines), gapless.select(lines * size, size)

    def move(line: Val, start: Val) -> None:
        data = source.at(line * source_step + start).load(shaped(i8, _CHUNK_BYTES))
        to.at(line * to_step + start).store(data)

    def long_line(line: Val) -> None:
        cx.for_(0, size - _CHUNK_BYTES, _CHUNK_BYTES, lambda start: move(line, start))
        move(line, size - _CHUNK_BYTES)  # The last chunk may overlap the one before it.

    def short_line(line: Val) -> None:
        cx.copy(to.at(line * to_step), source.at(line * source_step), size)

    cx.if_(
        size >= _CHUNK_BYTES,
        lambda: cx.for_(0, lines, 1, long_line),
        lambda: cx.for_(0, lines, 1, short_line),
    )
