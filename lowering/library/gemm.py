"""The GEMM micro-kernel: a register-blocked matmul of operands that `widening` has prepared.

Each sum starts at zero, takes the steps of K in order, and is then added to its element of Acc.
So the bits of a result do not depend on the shape of a block.
"""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64, i1, i8, i16

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.nans import with_canonical_nan
from pypto_mlir.lowering.emit.types import lane_type
from pypto_mlir.lowering.library import side_jobs, spool
from pypto_mlir.lowering.library.widening import (
    LINE_BYTES,
    STRIP,
    WORDS,
    left_pitch,
    right_pitch,
    steps_per_strip,
    strips_of,
)
from pypto_mlir.lowering.numerics.bitmasks import halves

_LONGEST_SUM = 1024
"""The most words of K that are summed before the sum is added to Acc."""
_UNROLLED_STEPS = 2


class Product(NamedTuple):
    """`dst = lhs @ rhs`, or with `adds`, `dst += lhs @ rhs`."""

    dst: Val
    lhs: Val
    rhs: Val
    m: Val
    k: Val
    n: Val
    adds: Val


def _column_mask(cx: FunctionContext, strip: Val, n: Val) -> Val:
    return cx.table(range(STRIP), 32) < (n - strip * STRIP).resize(32)


def _result_row(dst: Val, m: Val, strip: Val, row: Val) -> Val:
    return dst.at((strip * strips_of(m) * STRIP + row) * LINE_BYTES)


@support("noinline", shared=True)
def fill(
    cx: FunctionContext, dst: Val, source: Val, m: Val, n: Val, row_step: Val, strip_step: Val
) -> None:
    def fill_strip(strip: Val) -> None:
        inside = _column_mask(cx, strip, n)

        def fill_row(row: Val) -> None:
            pointer = _result_row(dst, m, strip, row)
            values = source.at(strip * strip_step + row * row_step).load(WORDS)
            pointer.store(inside.select(values, pointer.load(WORDS)))

        cx.for_(0, m, 1, fill_row, plain=True)

    cx.for_(0, strips_of(n), 1, fill_strip, plain=True)


def copy_result(cx: FunctionContext, dst: Val, acc: Val, m: Val, n: Val) -> None:
    """Copies an Acc tile through the staging area, as the tiles may overlap."""
    spare, strip_bytes = cx.core.at(abi.STAGING_OFFSET), strips_of(m) * (STRIP * LINE_BYTES)
    cx.copy(spare, acc, strip_bytes * strips_of(n))
    fill(cx, dst, spare, m, n, LINE_BYTES, strip_bytes)


def _scaled(sums: Val, lhs_code: Val, rhs_codes: Val) -> Val:
    """Applies the MX scales to partial sums. In FP64, the scales of the two sides can cancel."""
    exponents = rhs_codes.resize(64) + lhs_code.resize(64) + (1023 - 2 * 127)
    is_nan = rhs_codes.eq(255) | lhs_code.eq(255)
    factors = is_nan.select(-1, exponents << 52).view(f64)
    return (sums.cast(arith.ExtFOp, f64) * factors).cast(arith.TruncFOp, f32)


def _multiply_add(a: Val, b: Val, total: Val) -> Val:
    if total.is_float:
        return a.intrinsic("fmuladd", b, total)
    # LLVM knows this as a dot product of pairs, such as x86's `pmaddwd` and `vpdpwssd`.
    terms = a.view(i16).resize(32, signed=True) * b.view(i16).resize(32, signed=True)
    even, odd = (terms.shuffle(range(parity, 2 * STRIP, 2)) for parity in (0, 1))
    return total + (even + odd)


def _has_nan(cx: FunctionContext, lines: Sequence[Val]) -> Val:
    """One compare tests two registers, where replacing NaNs would take four instructions."""
    if not cx.target.has_wide_vectors:
        lines = [half for line in lines for half in halves(line)]
    pairs = zip(lines[::2], lines[1::2], strict=True)
    lanes = reduce(operator.or_, (first.compare("uno", second) for first, second in pairs))
    return lanes.bitcast(int_type(lanes.lanes)).ne(0)


def _fix_nans(cx: FunctionContext, first: Val, count: int) -> None:
    def fix(offset: Val) -> None:
        line = first.at(offset)
        line.store(with_canonical_nan(line.load(shaped(f32, STRIP)), DataType.FP32))

    cx.for_(0, count * LINE_BYTES, LINE_BYTES, fix, plain=True)


class _Shape(NamedTuple):
    height: int
    width: int
    """In strips."""


class _Block(NamedTuple):
    """A part of the result whose sums stay in registers."""

    shape: _Shape
    strip: Val
    row: Val


def _largest_shape(cx: FunctionContext) -> _Shape:
    """The sums that fill the registers, with room left for the factors."""
    if cx.target.has_wide_vectors:
        return _Shape(8, 2)
    # The CPUs that convert FP16 have 512 bytes of registers, and older ones half of that.
    return _Shape(6 if cx.target.converts_half else 2, 1)


class _MicroKernel:
    """Writes the loops of a product. Each of them carries the next line of the side jobs.

    Only if it `is_hot` does it run those, and have smaller blocks for the edges.
    """

    def __init__(
        self,
        cx: FunctionContext,
        product: Product,
        scales: Sequence[Val],
        dtype: DataType,
        chunk: Val,
        *,
        is_hot: bool,
        drains: bool = False,
    ) -> None:
        self.cx, self.product, self.scales, self.dtype = cx, product, scales, dtype
        self.is_hot, self.drains = is_hot, drains
        height, width = self.shape = _largest_shape(cx)
        self.sum_dtype = DataType.INT32 if dtype.is_int() else DataType.FP32
        self.word = lane_type(self.sum_dtype)
        self.line = shaped(self.word, STRIP)
        self.strips, self.depth = strips_of(product.n), product.k
        if dtype.is_int():
            self.depth = strips_of(product.k, steps_per_strip(dtype)) * STRIP
        self.chunk = self.depth if dtype.is_int() else chunk
        self.spilled = cx.stack(height * width * LINE_BYTES)
        turns = strips_of(self.strips, width) * (self.depth >> 4)
        turns *= (product.m + (height - 1)).apply(arith.DivUIOp, height)
        self.pace = side_jobs.Pace.over(cx, turns) if is_hot else None
        if drains:
            spool.offer_turns(cx, turns)

    def emit(self) -> Val:
        """Gives the lines of side jobs that it had time for."""
        cx, width, zero = self.cx, self.shape.width, self.cx.constant(0)
        has_narrow_blocks = self.is_hot and width > 1
        split = self.strips & -width if has_narrow_blocks else self.strips
        (job,) = cx.for_(0, split, width, partial(self._strips, width), [zero], plain=True)
        if has_narrow_blocks:
            (job,) = cx.for_(split, self.strips, 1, partial(self._strips, 1), [job], plain=True)
        return job

    def _strips(self, width: int, strip: Val, job: Val) -> Sequence[Val]:
        cx, m, height = self.cx, self.product.m, self.shape.height

        def blocks(height: int, first: Val, stop: Val, job: Val) -> Sequence[Val]:
            def block(row: Val, job: Val) -> Sequence[Val]:
                add_chunk = partial(self._add_chunk, _Block(_Shape(height, width), strip, row))
                return cx.for_(0, self.depth, self.chunk, add_chunk, [job], plain=True)

            return cx.for_(first, stop, height, block, [job], plain=True)

        if not self.is_hot or STRIP % height == 0:
            return blocks(height, cx.constant(0), m, job)
        # Each block that is a row shorter saves one of the rows that would be computed in vain.
        spare = (height - 1) - (m + (height - 1)).apply(arith.RemUIOp, height)
        split = (m - spare * (height - 1)).smax(0)
        return blocks(height - 1, split, m, *blocks(height, cx.constant(0), split, job))

    def _add_chunk(self, block: _Block, start: Val, job: Val) -> list[Val]:
        cx, m, n, ((height, width), strip, row) = self.cx, self.product.m, self.product.n, block
        job, *totals = self._multiply(block, start, job)
        is_whole = (row + height <= m) & ((strip + width) * STRIP <= n)
        cx.if_(
            cx.constant(0, i1) if self.scales else is_whole,
            lambda: self._add_whole_block(block, start, totals),
            lambda: self._add_any_block(block, start, totals),
        )
        return [job]

    def _multiply(self, block: _Block, start: Val, job: Val) -> Sequence[Val]:
        """The next job, and the sums of one chunk, strip by strip."""
        cx, (_, lhs, rhs, m, k, *_), ((height, width), strip, row) = self.cx, self.product, block
        # A block may be wider than what is left; it then repeats the last strip.
        columns = [
            rhs.at((strip + j).smin(self.strips - 1) * right_pitch(k, self.dtype))
            for j in range(width)
        ]

        def steps(first: Val, count: Val, unrolled: int, totals: Sequence[Val]) -> Sequence[Val]:
            lefts = lhs.at((first >> 4) * left_pitch(m) + row * LINE_BYTES)
            rights = [column.at(first * LINE_BYTES) for column in columns]

            def step(t: Val, *totals: Val) -> Sequence[Val]:
                for u in range(unrolled):
                    b = [r.at((t + u) * LINE_BYTES).load(self.line, LINE_BYTES) for r in rights]
                    sums = list(totals)
                    for i in range(height):
                        a = lefts.at((t + (u + i * STRIP)) * 4).load(self.word, 4).splat(STRIP)
                        for j, line in enumerate(b):
                            sums[j * height + i] = _multiply_add(a, line, sums[j * height + i])
                    totals = tuple(sums)
                return totals

            return cx.for_(0, count, unrolled, step, totals, plain=True)

        def whole_strip(first: Val, job: Val, *totals: Val) -> list[Val]:
            assert self.pace
            if self.drains:
                spool.take_turn(cx)
            job = self.pace.take_turn(cx, job, self.dtype)
            return [job, *steps(first, cx.constant(STRIP), _UNROLLED_STEPS, totals)]

        def any_strip(first: Val, *totals: Val) -> Sequence[Val]:
            return steps(first, (stop - first).smin(STRIP), 1, totals)

        stop = (start + self.chunk).smin(self.depth)
        totals = [cx.constant(0, self.line)] * (height * width)
        if not self.is_hot:
            return [job, *cx.for_(start, stop, STRIP, any_strip, totals, plain=True)]
        job, *totals = cx.for_(start, stop & -STRIP, STRIP, whole_strip, [job, *totals], plain=True)
        return [job, *steps(stop & -STRIP, stop & (STRIP - 1), 1, totals)]

    def _added(self, old: Val, total: Val, start: Val) -> Val:
        kept = (self.product.adds | (start > 0)).resize(32, signed=True)
        return (old.bits() & kept).bitcast(old.type) + total

    def _add_whole_block(self, block: _Block, start: Val, totals: Sequence[Val]) -> None:
        cx, (dst, _, _, m, *_), ((height, width), strip, row) = self.cx, self.product, block
        corners = [_result_row(dst, m, strip + j, row) for j in range(width)]
        sums: list[Val] = []
        for index, total in enumerate(totals):
            pointer = corners[index // height].at(index % height * LINE_BYTES)
            sums.append(self._added(pointer.load(self.line), total, start))
            pointer.store(sums[-1])

        def fix_nans() -> None:
            for corner in corners:
                _fix_nans(cx, corner, height)

        if self.word == f32:
            cx.if_(cx.unlikely(_has_nan(cx, sums)), fix_nans)

    def _add_any_block(self, block: _Block, start: Val, totals: Sequence[Val]) -> None:
        cx, (dst, _, _, m, _, n, _), ((height, width), strip, row) = self.cx, self.product, block
        for index, total in enumerate(totals):
            self.spilled.at(index * LINE_BYTES).store(total)

        def add_strip(j: Val) -> None:
            inside = _column_mask(cx, strip + j, n)

            def add_row(i: Val) -> None:
                total = self.spilled.at((j * height + i) * LINE_BYTES).load(self.line)
                if self.scales:
                    total = _scaled(total, *self._scale_codes(start, strip + j, row + i))
                pointer = _result_row(dst, m, strip + j, row + i)
                old = pointer.load(self.line)
                total = with_canonical_nan(self._added(old, total, start), self.sum_dtype)
                pointer.store(inside.select(total, old))

            cx.for_(0, (m - row).smin(height), 1, add_row, plain=True)

        cx.for_(0, (self.strips - strip).smin(width), 1, add_strip, plain=True)

    def _scale_codes(self, start: Val, strip: Val, row: Val) -> tuple[Val, Val]:
        """The codes of a row and of a strip's columns. Those of 16 lines lie 2 bytes apart."""
        pairs = strips_of(self.product.k, 2 * pl.MX_GROUP)
        left, right = (
            scales.at((index * pairs + (start >> 6)) * pl.BLOCK_BYTES + ((start >> 5) & 1))
            for scales, index in zip(self.scales, (row >> 4, strip), strict=True)
        )
        return left.at((row & 15) * 2).load(i8), right.load(shaped(i8, 32)).shuffle(range(0, 32, 2))


@support("noinline", shared=True)
def _accumulate(cx: FunctionContext, *arguments: Val, dtype: DataType) -> None:
    count = len(Product._fields)
    product, scales = Product(*arguments[:count]), arguments[count:]
    chunk = cx.constant(pl.MX_GROUP if scales else _LONGEST_SUM)
    _MicroKernel(cx, product, scales, dtype, chunk, is_hot=False).emit()


def accumulate(cx: FunctionContext, product: Product, scales: list[Val], dtype: DataType) -> None:
    """Computes a product, with code that is quick to compile. `scales` are those of MX, if any."""
    _accumulate(cx, *product, *scales, dtype=dtype)


@support("noinline", shared=True)
def accumulate_pending(cx: FunctionContext, *, dtype: DataType, drains: bool) -> None:
    """Computes the core's pending product. Meanwhile it runs side jobs, and `drains` the spool."""
    state = side_jobs.cube_state(cx.core)
    pending, (lhs, rhs) = state.pending, (operand.buffer.load() for operand in state.operands)
    m, k, n = (field.load() for field in (pending.m, pending.k, pending.n))
    product = Product(pending.dst.load(), lhs, rhs, m, k, n, pending.adds.load().ne(0))
    chunk = pending.chunk.load().smin(_LONGEST_SUM)
    kernel = _MicroKernel(cx, product, (), dtype, chunk, is_hot=True, drains=drains)
    state.next_job.store(kernel.emit() >> 4)
    pending.kind.store(0)
