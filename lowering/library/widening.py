"""Widening the operands of a product to the form that the GEMM micro-kernel reads.

A widened operand is made of strips, and a strip of lines of 16 words. A word is an FP32 value, or
two INT8 values that are 16 steps of K apart, as INT16. The left operand has a line for each row,
and its strips follow each other along K. The right one has a line for each word of K, and a strip
for each 16 columns, the width of a row of Acc.
"""

from xdsl.dialects.builtin import f32, i8, i32

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import FLOATS, DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, concatenate, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.library.nz_blocks import load_rows, transposed
from pypto_mlir.lowering.numerics.casts import convert_lanes
from pypto_mlir.lowering.numerics.float_formats import unpack_nibbles

STRIP = 16
LINE_BYTES = 4 * STRIP
WORDS = shaped(i32, STRIP)
FRACTAL_BYTES = STRIP * pl.BLOCK_BYTES
LINEWISE_DTYPES = (*FLOATS, DataType.INT8)
"""The dtypes that `widened_line` takes."""
_RUN_WORDS = pl.BLOCK_BYTES // 4


def strips_of(extent: Val, width: int = STRIP) -> Val:
    return (extent + (width - 1)) >> (width.bit_length() - 1)


def run_length(dtype: DataType) -> int:
    """The elements in 32 bytes, which lie together along K in both operands."""
    return 8 * pl.BLOCK_BYTES // dtype.width


def steps_per_strip(dtype: DataType) -> int:
    """The steps of K that 16 words hold."""
    return 2 * STRIP if dtype.is_int() else STRIP


def left_pitch(m: Val) -> Val:
    """The bytes between left strips. The spare line keeps them out of each other's cache sets."""
    return (strips_of(m) * STRIP + 1) * LINE_BYTES


def right_pitch(k: Val, dtype: DataType) -> Val:
    """The bytes between right strips, which hold whole runs."""
    steps = steps_per_strip(dtype)
    unit = max(steps, run_length(dtype))
    return strips_of(k, unit) * (unit // steps * STRIP * LINE_BYTES)


def size_of(side: int, extent: Val, k: Val, dtype: DataType) -> Val:
    """The bytes of the left (0) or right (1) operand, whose `extent` is `m` or `n`."""
    if side == 0:
        return (right_pitch(k, dtype) >> 10) * left_pitch(extent)
    return strips_of(extent) * right_pitch(k, dtype)


def buffer(cx: FunctionContext, side: int, way: Val | int = 0) -> Val:
    """A place for a widened operand. One of 4-bit elements takes both of its side's ways."""
    way_bytes = abi.WIDENED_BYTES // abi.cube.WAYS
    return cx.core.at(cx.index(way) * way_bytes + (abi.WIDENED_OFFSET + side * abi.WIDENED_BYTES))


def _codes(data: Val, dtype: DataType) -> Val:
    """The bits of each element at their own width, or in a byte if that is less."""
    return unpack_nibbles(data) if dtype.width < 8 else data.view(int_type(dtype.width))


def _as_floats(cx: FunctionContext, codes: Val, dtype: DataType) -> Val:
    if dtype is DataType.FP32:
        return codes.view(f32)
    return convert_lanes(cx, codes, dtype, DataType.FP32)


def _paired(first: Val, second: Val) -> Val:
    """The words for two vectors of INT8."""
    zipped = [lane + half for lane in range(STRIP) for half in (0, STRIP)]
    return first.shuffle(zipped, second).resize(16, signed=True).view(i32)


def widened_line(cx: FunctionContext, source: Val, second: Val, dtype: DataType) -> Val:
    """Loads the elements of 16 words. Unless they are 16 bits wide, half lie `second` bytes on."""
    if dtype.width == 16:
        return _as_floats(cx, source.load(shaped(int_type(16), STRIP)), dtype)
    half = shaped(i8, STRIP) if dtype.is_int() else shaped(f32, STRIP // 2)
    halves = [source.load(half), source.at(second).load(half)]
    return _paired(*halves) if dtype.is_int() else concatenate(halves)


@support("noinline", shared=True)
def widen_left(cx: FunctionContext, to: Val, lhs: Val, m: Val, k: Val, *, dtype: DataType) -> None:
    """Widens a packed NZ tile. INT8 elements beyond `k` become zero, as they may share a word."""
    run, rows, pitch = run_length(dtype), strips_of(m) * STRIP, left_pitch(m)

    def widen(position: Val, row: Val) -> None:
        data = lhs.at((position * rows + row) * pl.BLOCK_BYTES).load(shaped(i8, pl.BLOCK_BYTES))
        line = to.at(row * LINE_BYTES)
        if dtype.is_int():
            data = (cx.table(range(run), 16) < (k - position * run).resize(16)).select(data, 0)
            halves = data.shuffle(range(STRIP)), data.shuffle(range(STRIP, run))
            return line.at(position * pitch).store(_paired(*halves))
        values, count = _as_floats(cx, _codes(data, dtype), dtype), min(run, STRIP)
        for first in range(0, run, count):
            step = position * run + first
            pointer = line.at((step >> 4) * pitch + (step & (STRIP - 1)) * 4)
            pointer.store(values.shuffle(range(first, first + count)))

    def widen_strip(position: Val) -> None:
        cx.for_(0, m, 1, lambda row: widen(position, row), plain=True)

    cx.for_(0, strips_of(k, run), 1, widen_strip, plain=True)


@support("noinline", shared=True)
def widen_right(
    cx: FunctionContext,
    to: Val,
    rhs: Val,
    line_step: Val,
    run_step: Val,
    k: Val,
    n: Val,
    *,
    dtype: DataType,
) -> None:
    """Widens a matrix whose columns are lines of runs, as those of a ZN tile are."""
    per_word, run, pitch = 32 // dtype.width, run_length(dtype), right_pitch(k, dtype)
    words = cx.stack(FRACTAL_BYTES)

    def widen(strip: Val, position: Val) -> None:
        fractal = rhs.at(strip * STRIP * line_step + position * run_step)
        run_bytes = run * STRIP // steps_per_strip(dtype) * LINE_BYTES
        target = to.at(strip * pitch + position * run_bytes)
        loaded = [v.view(i32) for v in load_rows(fractal, line_step, STRIP, pl.BLOCK_BYTES)]
        for index, vector in enumerate(transposed(cx.target, loaded, _RUN_WORDS)):
            words.at(index * LINE_BYTES).store(vector)

        def pair_words(index: Val) -> None:
            low, high = (words.at((index + i) * LINE_BYTES).load(WORDS) for i in (0, 4))
            for t in range(per_word):
                first, second = ((word << (24 - 8 * t)) >> 24 for word in (low, high))
                target.at((index * 4 + t) * LINE_BYTES).store((first & 0xFFFF) | (second << 16))

        def widen_word(index: Val) -> None:
            codes = _codes(words.at(index * LINE_BYTES).load(shaped(i8, LINE_BYTES)), dtype)
            by_step = [lane * per_word + t for t in range(per_word) for lane in range(STRIP)]
            pointer = target.at(index * (per_word * LINE_BYTES))
            pointer.store(_as_floats(cx, codes.shuffle(by_step), dtype))

        if dtype.is_int():
            cx.for_(0, _RUN_WORDS // 2, 1, pair_words)
        else:
            cx.for_(0, _RUN_WORDS, 1, widen_word)

    def widen_strip(strip: Val) -> None:
        cx.for_(0, strips_of(k, run), 1, lambda position: widen(strip, position), plain=True)

    cx.for_(0, strips_of(n), 1, widen_strip, plain=True)


def widen_tile(
    cx: FunctionContext, side: int, to: Val, tile: Val, lines: Val, k: Val, dtype: DataType
) -> None:
    """Widens a tile in Left or Right, which has `m` or `n` lines."""
    if side == 0:
        return widen_left(cx, to, tile, lines, k, dtype=dtype)
    steps = pl.BLOCK_BYTES, strips_of(lines) * FRACTAL_BYTES
    widen_right(cx, to, tile, *steps, k, lines, dtype=dtype)
