"""The GEMM micro-kernel: a register-blocked matmul in FP32.

Both operands are first widened to FP32. The left one keeps its layout, since its elements are only
broadcast. The right one is transposed into strips of 16 columns, so that each step of K is one
vector, the width of a row of Acc.
"""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64, i1, i8, i32

from pypto_mlir.dialects import pl, upstream
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.nans import with_canonical_nan
from pypto_mlir.lowering.library.nz_blocks import transposed
from pypto_mlir.lowering.numerics.casts import convert_lanes
from pypto_mlir.lowering.numerics.float_formats import unpack_nibbles

STRIP = 16
ROW_BYTES = 4 * STRIP
_FLOATS, _WORDS = shaped(f32, STRIP), shaped(i32, STRIP)
FRACTAL_BYTES = STRIP * pl.BLOCK_BYTES
_EXACT_STEPS = 1024
"""The most products of INT8 values that still add up exactly in FP32."""


def strips_of(extent: Val, width: int = STRIP) -> Val:
    return (extent + (width - 1)) >> (width.bit_length() - 1)


def run_length(dtype: DataType) -> int:
    """The elements in 32 bytes, which lie together along K in both operands."""
    return 8 * pl.BLOCK_BYTES // dtype.width


def _column_mask(cx: FunctionContext, strip: Val, n: Val) -> Val:
    return cx.table(range(STRIP), 32) < (n - strip * STRIP).resize(32)


def _result_row(dst: Val, m: Val, strip: Val, row: Val) -> Val:
    return dst.at((strip * strips_of(m) * STRIP + row) * ROW_BYTES)


@support("noinline")
def fill(
    cx: FunctionContext, dst: Val, source: Val, m: Val, n: Val, row_step: Val, strip_step: Val
) -> None:
    def fill_strip(strip: Val) -> None:
        inside = _column_mask(cx, strip, n)

        def fill_row(row: Val) -> None:
            pointer = _result_row(dst, m, strip, row)
            values = source.at(strip * strip_step + row * row_step).load(_WORDS)
            pointer.store(inside.select(values, pointer.load(_WORDS)))

        cx.for_(0, m, 1, fill_row)

    cx.for_(0, strips_of(n), 1, fill_strip)


def copy_result(cx: FunctionContext, dst: Val, acc: Val, m: Val, n: Val) -> None:
    """Copies an Acc tile through the space for the widened operands, as the tiles may overlap."""
    spare, strip_bytes = cx.core.at(abi.WIDENED_OFFSET), strips_of(m) * (STRIP * ROW_BYTES)
    cx.copy(spare, acc, strip_bytes * strips_of(n))
    fill(cx, dst, spare, m, n, ROW_BYTES, strip_bytes)


def _codes(data: Val, dtype: DataType) -> Val:
    """The bits of each element at their own width, or in a byte if that is less."""
    return unpack_nibbles(data) if dtype.width < 8 else data.view(int_type(dtype.width))


def _as_floats(cx: FunctionContext, codes: Val, dtype: DataType) -> Val:
    if dtype is DataType.FP32:
        return codes.view(f32)
    if dtype is DataType.INT8:
        return codes.cast(upstream.SIToFPOp, f32)
    return convert_lanes(cx, codes, dtype, DataType.FP32)


@support("noinline")
def widen_left(cx: FunctionContext, lhs: Val, size: Val, *, dtype: DataType) -> None:
    def widen(start: Val) -> None:
        codes = _codes(lhs.at(start).load(shaped(i8, 2 * pl.BLOCK_BYTES)), dtype)
        cx.core.at(start * (32 // dtype.width) + abi.WIDENED_OFFSET).store(
            _as_floats(cx, codes, dtype)
        )

    cx.for_(0, size, 2 * pl.BLOCK_BYTES, widen)


@support("noinline")
def widen_right(cx: FunctionContext, rhs: Val, strips: Val, runs: Val, *, dtype: DataType) -> None:
    per_word, run = 32 // dtype.width, run_length(dtype)
    words = cx.stack(FRACTAL_BYTES)

    def widen(strip: Val, position: Val) -> None:
        fractal = rhs.at((position * strips + strip) * FRACTAL_BYTES)
        target = cx.core.at(
            (strip * runs + position) * (run * ROW_BYTES) + (abi.WIDENED_OFFSET + abi.WIDENED_BYTES)
        )
        loaded = [fractal.at(start).load(_WORDS) for start in range(0, FRACTAL_BYTES, ROW_BYTES)]
        for index, vector in enumerate(transposed(cx.target, loaded, pl.BLOCK_BYTES // 4)):
            words.at(index * ROW_BYTES).store(vector)

        def widen_word(index: Val) -> None:
            codes = _codes(words.at(index * ROW_BYTES).load(shaped(i8, ROW_BYTES)), dtype)
            by_step = [lane * per_word + t for t in range(per_word) for lane in range(STRIP)]
            pointer = target.at(index * (per_word * ROW_BYTES))
            pointer.store(_as_floats(cx, codes.shuffle(by_step), dtype))

        cx.for_(0, pl.BLOCK_BYTES // 4, 1, widen_word)

    cx.for_(
        0, strips, 1, lambda strip: cx.for_(0, runs, 1, lambda position: widen(strip, position))
    )


def _scaled(cx: FunctionContext, sums: Val, lhs_code: Val, rhs_codes: Val) -> Val:
    """Applies the MX scales to partial sums. In FP64, the scales of the two sides can cancel."""
    exponents = rhs_codes.resize(64) + lhs_code.resize(64) + (1023 - 2 * 127)
    is_nan = rhs_codes.eq(255) | lhs_code.eq(255)
    factors = is_nan.select(-1, exponents << 52).view(f64)
    return (sums.cast(arith.ExtFOp, f64) * factors).cast(arith.TruncFOp, f32)


def _block_shape(cx: FunctionContext) -> tuple[int, int]:
    """The rows and strips whose sums stay in registers, with room left for the factors."""
    if cx.target.has_wide_vectors:
        return 8, 2
    # The CPUs that convert FP16 have 512 bytes of registers, and older ones half of that.
    return (6, 1) if cx.target.converts_half else (2, 1)


@support("noinline")
def accumulate(
    cx: FunctionContext,
    dst: Val,
    m: Val,
    k: Val,
    n: Val,
    adds: Val,
    *scales: Val,
    run: int,
    is_integer: bool,
    is_scaled: bool,
) -> None:
    """Adds the product of the widened operands to `dst` if `adds`, and otherwise to zero."""
    height, width = _block_shape(cx)
    lhs, rhs = (cx.core.at(abi.WIDENED_OFFSET + side * abi.WIDENED_BYTES) for side in (0, 1))
    strips, pitch, depth = strips_of(n), strips_of(m) * STRIP, strips_of(k, run) * run
    chunk = pl.MX_GROUP if is_scaled else _EXACT_STEPS
    sum_type = _WORDS if is_integer else _FLOATS
    positions = [(i, j) for j in range(width) for i in range(height)]
    spilled = cx.stack(len(positions) * ROW_BYTES)

    def multiply(row: Val, strip: Val, start: Val) -> Sequence[Val]:
        # A block may be wider than what is left; it then repeats the last strip.
        columns = [rhs.at((strip + j).smin(strips - 1) * depth * ROW_BYTES) for j in range(width)]

        def multiply_run(first: Val, *totals: Val) -> Sequence[Val]:
            lefts = lhs.at(((first & -run) * pitch + row * run + (first & (run - 1))) * 4)
            rights = [column.at(first * ROW_BYTES) for column in columns]

            def step(t: Val, *totals: Val) -> list[Val]:
                b = [right.at(t * ROW_BYTES).load(_FLOATS, ROW_BYTES) for right in rights]
                a = [lefts.at((t + i * run) * 4).load(f32, 4).splat(STRIP) for i in range(height)]
                pairs = zip(positions, totals, strict=True)
                return [a[i].intrinsic("fmuladd", b[j], total) for (i, j), total in pairs]

            return cx.for_(0, (k - first).smin(min(run, chunk)), 1, step, totals)

        zeros = [cx.constant(0, _FLOATS)] * len(positions)
        return cx.for_(start, (start + chunk).smin(k), min(run, chunk), multiply_run, zeros)

    def scale_codes(side: int, strip: Val, start: Val) -> Val:
        """Points at the code of the strip's first row or column; the rest are 2 bytes apart."""
        pair = strip * strips_of(k, 2 * pl.MX_GROUP) + (start >> 6)
        return scales[side].at(pair * pl.BLOCK_BYTES + ((start >> 5) & 1))

    def added(old: Val, total: Val, start: Val) -> Val:
        total = total.cast(upstream.FPToSIOp, i32) if is_integer else total
        total = (adds | (start > 0)).select(old, 0) + total
        return total if is_integer else with_canonical_nan(total, DataType.FP32)

    def add_whole_block(totals: Sequence[Val], row: Val, strip: Val, start: Val) -> None:
        corners = [_result_row(dst, m, strip + j, row) for j in range(width)]
        for (i, j), total in zip(positions, totals, strict=True):
            pointer = corners[j].at(i * ROW_BYTES)
            pointer.store(added(pointer.load(sum_type), total, start))

    def add_spilled_strip(row: Val, strip: Val, j: Val, start: Val) -> None:
        inside = _column_mask(cx, strip, n)

        def add_row(i: Val) -> None:
            total = spilled.at((j * height + i) * ROW_BYTES).load(_FLOATS)
            if is_scaled:
                lhs_code = scale_codes(0, (row + i) >> 4, start).at(((row + i) & 15) * 2).load(i8)
                rhs_codes = (
                    scale_codes(1, strip, start).load(shaped(i8, 32)).shuffle(range(0, 32, 2))
                )
                total = _scaled(cx, total, lhs_code, rhs_codes)
            pointer = _result_row(dst, m, strip, row + i)
            old = pointer.load(sum_type)
            pointer.store(inside.select(added(old, total, start), old))

        cx.for_(0, (m - row).smin(height), 1, add_row)

    def add_any_block(totals: Sequence[Val], row: Val, strip: Val, start: Val) -> None:
        for index, total in enumerate(totals):
            spilled.at(index * ROW_BYTES).store(total)
        count = (strips - strip).smin(width)
        cx.for_(0, count, 1, lambda j: add_spilled_strip(row, strip + j, j, start))

    def compute_block(row: Val, strip: Val, start: Val) -> None:
        block = (multiply(row, strip, start), row, strip, start)
        is_whole = (row + height <= m) & ((strip + width) * STRIP <= n)
        cx.if_(
            cx.constant(0, i1) if is_scaled else is_whole,
            lambda: add_whole_block(*block),
            lambda: add_any_block(*block),
        )

    def compute_strips(strip: Val) -> None:
        cx.for_(
            0,
            m,
            height,
            lambda row: cx.for_(0, k, chunk, lambda start: compute_block(row, strip, start)),
        )

    cx.for_(0, strips, width, compute_strips)
