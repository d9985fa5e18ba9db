"""Logging an access that has gaps, as pieces: some bytes of one block each.

The pieces are tested against bitmaps and set in one. Only if they meet anything, or leave their
tile, are they taken apart into runs.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i8, i32

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.hazards import runs
from pypto_mlir.lowering.checks.hazards.bitmaps import (
    BLOCK_BITS,
    BLOCK_SHIFT,
    Bitmap,
    bit_length,
    each_run_of_bits,
)
from pypto_mlir.lowering.checks.hazards.records import Log, SiteState
from pypto_mlir.lowering.checks.hazards.runs import Steps
from pypto_mlir.lowering.emit.builder import Val, concatenate, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, MaskWords, each_set_bit, lowest_lane

_MAX_INDEX = 1 << 40
"""The bound on a gather's index. It is far outside Vec memory, and does not wrap when scaled."""


class _Piece(NamedTuple):
    block: Val
    bits: Val
    lane: Val
    """The number of the lane that holds the first byte."""

    def packed(self) -> Val:
        return self.bits | ((self.block & 0xFFFF) << 32) | (self.lane << 48)

    @staticmethod
    def unpacked(word: Val) -> "_Piece":
        return _Piece((word >> 32) & 0xFFFF, word & BLOCK_BITS, word >> 48)


def _each_piece(
    log: Log, count: Val, visit: Callable[..., Sequence[Val] | None], initial: Sequence[Val] = ()
) -> Sequence[Val]:
    def visit_piece(index: Val, *carried: Val) -> Sequence[Val] | None:
        return visit(_Piece.unpacked(log.pieces[index].load()), *carried)

    return log.ptr.builder.for_(0, count, 1, visit_piece, initial, plain=True)


def _no_pieces(cx: FunctionContext) -> list[Val]:
    """Their count, and the start and the end of their bytes."""
    return [cx.constant(0), cx.constant(abi.VEC_BYTES), cx.constant(0)]


@support("noinline", shared=True)
def log_masked_run(
    cx: FunctionContext, log: Val, site: Val, address: Val, *words: Val, lanes: int, unit: int
) -> None:
    """Logs a store of the active ones of consecutive lanes."""
    first, stop = _active_range(cx, words)

    def log_gaps() -> None:
        log_blocks(cx, log, site, address, pl.BLOCK_BYTES, *words, lanes=lanes, unit=unit)

    cx.if_(
        MaskWords(words, lanes).active_count() >= stop - first,
        lambda: runs.log_run(cx, log, site, address + first * unit, address + stop * unit, first),
        log_gaps,
    )


@support("noinline", shared=True)
def log_used_lanes(cx: FunctionContext, log: Val, site: Val, address: Val, *words: Val) -> None:
    """Logs a load of consecutive lanes, from the first active one to the last."""
    (first, stop), unit = _active_range(cx, words), SiteState(site).facts.unit.load()
    runs.log_run(cx, log, site, address + first * unit, address + stop * unit, first)


def _active_range(cx: FunctionContext, words: Sequence[Val]) -> tuple[Val, Val]:
    """The first active lane and the one after the last, or 0 and 0."""
    first = stop = cx.constant(0)
    for number, word in reversed(list(enumerate(words))):
        first = word.ne(0).select(lowest_lane(word) + number * WORD_LANES, first)
    for number, word in enumerate(words):
        stop = word.ne(0).select(bit_length(word) + number * WORD_LANES, stop)
    return first, stop


@support("noinline", shared=True)
def log_blocks(
    cx: FunctionContext,
    of_log: Val,
    site: Val,
    address: Val,
    step: Val,
    *words: Val,
    lanes: int,
    unit: int,
) -> None:
    """Logs the active lanes of blocks that are `step` bytes apart. A load reads whole blocks."""
    mask, blocks, width = MaskWords(words, lanes), lanes * unit >> 5, min(lanes, WORD_LANES)
    active = concatenate([mask.booleans(first, width) for first in range(0, lanes, width)])
    masks, writes = cx.stack(4 * blocks), SiteState(site).writes
    of_bytes = active.resize(8 * unit, signed=True).view(i8) < 0
    masks.store(of_bytes.bitcast(shaped(i32, blocks)))

    def add(number: Val, count: Val, low: Val, high: Val) -> Sequence[Val]:
        def keep() -> list[Val]:
            start, kept = address + number * step, writes.select(bits, BLOCK_BITS)
            skipped = lowest_lane(kept)
            lane = (number * pl.BLOCK_BYTES + skipped) >> (unit.bit_length() - 1)
            Log(of_log).pieces[count].store(_Piece(start >> BLOCK_SHIFT, kept, lane).packed())
            return [count + 1, low.smin(start + skipped), high.smax(start + bit_length(kept))]

        bits = masks.at(4 * number).load(i32).resize(64)
        return cx.if_(bits.ne(0), keep, lambda: [count, low, high])

    aligned_blocks = (address & (pl.BLOCK_BYTES - 1)).eq(0).select(blocks, 0)  # Or it faults.
    found = cx.for_(0, aligned_blocks, 1, add, _no_pieces(cx), plain=True)
    _log_pieces(cx, of_log, site, address, *found)


@support("noinline", shared=True)
def log_indices(
    cx: FunctionContext,
    of_log: Val,
    site: Val,
    address: Val,
    indices: Val,
    scale: Val,
    *words: Val,
    width: int,
) -> None:
    """Logs the active lanes of a gather or a scatter, each `scale` times its index further on."""
    unit = SiteState(site).facts.unit.load().smin(pl.BLOCK_BYTES)
    unit_bits, found = (cx.constant(1) << unit) - 1, _no_pieces(cx)
    for number, word in enumerate(words):

        def add(bit: Val, count: Val, low: Val, high: Val, number: int = number) -> list[Val]:
            lane = bit + number * WORD_LANES
            index = indices.at(lane * (width // 8)).load(int_type(width)).resize(64)
            start = address + index.intrinsic("umin", _MAX_INDEX) * scale
            bits = (unit_bits << (start & 31)) & BLOCK_BITS
            Log(of_log).pieces[count].store(_Piece(start >> BLOCK_SHIFT, bits, lane).packed())
            return [count + 1, low.smin(start), high.smax(start + unit)]

        found = each_set_bit(cx, word, add, found)
    _log_pieces(cx, of_log, site, address, *found)


@support("noinline", shared=True)
def _log_pieces(
    cx: FunctionContext, of_log: Val, of_site: Val, address: Val, count: Val, low: Val, high: Val
) -> None:
    log, site = Log(of_log), SiteState(of_site)

    def meet(other: SiteState, clashes: Val) -> Sequence[Val]:
        first, last = other.hull
        other.limit.store(0)
        is_near = (other.last_time.load() >= log.horizon_for(other)) & (first < high) & (low < last)
        arguments = of_log, of_site, other.ptr, count, low, high
        return cx.if_(is_near, lambda: [clashes | _may_clash(cx, *arguments)], lambda: [clashes])

    def set_bits() -> None:
        def set_piece(piece: _Piece) -> None:
            word = words.at(piece.block * 4)
            word.store(word.load(i32) | piece.bits.resize(32))

        words = site.bitmap.latest.words.load()
        _each_piece(log, count, set_piece)
        site.widen(low, high, log.now.load())

    def log_all() -> None:
        start, end = log.tile_start.load().smax(0), log.tile_end.load().smin(abi.VEC_BYTES)
        is_inside = (low >= start) & (high <= end)
        (clashes,) = log.each_neighbour(site, meet, [~is_inside])
        cx.if_(clashes, lambda: _touch_runs(cx, of_log, of_site, count, Steps.COMPARE))
        times = log.now, site.writes.select(log.vst_vld, log.vld_vst), log.vst_vst
        (is_ready,) = cx.if_(
            is_inside,
            lambda: [
                site.bitmap.prepare((start, end), low, high, *(time.load() for time in times))
            ],
            lambda: [is_inside],
        )
        cx.if_(is_ready, set_bits, lambda: _touch_runs(cx, of_log, of_site, count, Steps.RECORD))
        site.limit.store(0)

    runs.begin_access(cx, of_log, of_site, address)
    cx.if_((count > 0) & (low >= 0) & (high <= abi.VEC_BYTES), log_all)  # Or else the op faults.


@support("noinline", shared=True)
def _may_clash(
    cx: FunctionContext, of_log: Val, site: Val, of_other: Val, count: Val, low: Val, high: Val
) -> Val:
    """Whether the pieces, from `low` to `high`, may meet the unfinished bytes of another site."""
    log, other, found = Log(of_log), SiteState(of_other), cx.stack(abi.WORD_BYTES)

    def test_intervals() -> None:
        other.catch_up()
        index = other.intervals.seek(low + 1)
        found.store(other.intervals.scan(index, high) - index)

    def test_layer(layer: Bitmap) -> None:
        def test(piece: _Piece, shared: Val) -> list[Val]:
            is_covered = (piece.block - first).compare("ult", blocks)
            bits = words.at(is_covered.select(piece.block, first) * 4).load(i32).resize(64)
            return [shared | is_covered.select(bits & piece.bits, 0)]

        first, blocks = other.bitmap.first.load(), other.bitmap.count.load()
        words = layer.words.load()
        found.store(_each_piece(log, count, test, [found.load()])[0])

    def search() -> list[Val]:
        found.store(0)
        cx.if_(other.intervals.length.load().ne(0), test_intervals)
        other.bitmap.each_layer(log.horizon_for(other), test_layer)
        return [found.load().ne(0)]

    return cx.if_(SiteState(site).follows(other), lambda: [cx.constant(0, i1)], search)[0]


@support("noinline", "optsize", shared=True)
def _touch_runs(cx: FunctionContext, log: Val, site: Val, count: Val, steps: Val) -> None:
    unit_shift = lowest_lane(SiteState(site).facts.unit.load())

    def touch_piece(piece: _Piece) -> None:
        def touch_run(first: Val, size: Val) -> None:
            start = (piece.block << BLOCK_SHIFT) + first
            lane = piece.lane + ((first - lowest_lane(piece.bits)) >> unit_shift)
            runs.touch(cx, log, site, start, start + size, lane, steps)

        each_run_of_bits(piece.bits, touch_run)

    _each_piece(Log(log), count, touch_piece)
