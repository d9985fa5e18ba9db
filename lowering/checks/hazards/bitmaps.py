"""Bitmaps of the bytes of a tile, for accesses that have gaps. Each 32-byte block has a word.

Scattered bytes are much quicker to set than to sort into intervals, so that waits for the end.
"""

import operator
from collections.abc import Callable
from functools import reduce

from xdsl.dialects.builtin import i1, i32

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane

BLOCK_SHIFT = 5
BLOCK_BITS = (1 << 32) - 1
_WORD_BYTES = 4
_LAYERS = 4
"""One for the present, and three for the stretches that two kinds of barrier cut the past into."""
_EXACT_RANGES, _EXACT_BYTES = 16, 512
"""A bitmap with more ranges, over more bytes, is summarised; see `Bitmap.each_range`."""


def bit_length(word: Val) -> Val:
    return 64 - word.builder.intrinsic("ctlz", [word, word.builder.constant(0, i1)], word.type)


def each_run_of_bits(word: Val, visit: Callable[[Val, Val], None]) -> None:
    """Visits the position and the length of each run of set bits."""

    def visit_lowest(bits: Val) -> list[Val]:
        later = bits & (bits + (bits & -bits))
        visit(lowest_lane(bits), (bits ^ later).intrinsic("ctpop"))
        return [later]

    word.builder.while_(lambda bits: (bits.ne(0), [bits]), visit_lowest, [word])


class Bitmap(abi.Record):
    """Bytes that have one time. Those that are set lie from `low` up to `high`."""

    low = abi.Word()
    high = abi.Word()
    time = abi.Word()
    """0 while it is empty."""
    words = abi.Pointer()
    """Where the word for address 0 would be."""
    storage = abi.Pointer()
    capacity = abi.Word()

    def word(self, block: Val) -> Val:
        return self.words.load().at(block * _WORD_BYTES)

    def bits(self, block: Val) -> Val:
        return self.word(block).load(i32).resize(64)

    def each_range(
        self, low: Val, high: Val, visit: Callable[[Val, Val], None], *, summarises: bool = False
    ) -> None:
        """Visits the start and the end of each range of set bytes from `low` up to `high`.

        A summary of many ranges leaves out the gaps that hold no whole block.
        """
        cx, low, high = self.ptr.builder, low.smax(self.low.load()), high.smin(self.high.load())
        is_wide = high - low > _EXACT_BYTES if summarises else cx.constant(0, i1)

        def has_next(searched: Val, count: Val) -> tuple[Val, list[Val]]:
            start = _find(cx, self.ptr, searched, high, 0)
            return start < high, [start, count]

        def visit_next(start: Val, count: Val) -> list[Val]:
            def exact() -> list[Val]:
                return [_find(cx, self.ptr, start, high, BLOCK_BITS)]

            is_rough = is_wide & (count >= _EXACT_RANGES) if summarises else is_wide
            (end,) = cx.if_(is_rough, lambda: [self._end_of_blocks(start, high)], exact)
            visit(start, end)
            return [end, count + 1]

        cx.while_(has_next, visit_next, [low, cx.constant(0)])

    def _end_of_blocks(self, start: Val, high: Val) -> Val:
        """The end of the last set byte before the next empty block."""
        last = (high - 1) >> BLOCK_SHIFT

        def goes_on(block: Val) -> tuple[Val, list[Val]]:
            return (block < last) & self.bits((block + 1).smin(last)).ne(0), [block]

        (block,) = self.ptr.builder.while_(goes_on, lambda at: [at + 1], [start >> BLOCK_SHIFT])
        return (block << BLOCK_SHIFT) + bit_length(self.bits(block))


@support("noinline", shared=True)
def _find(cx: FunctionContext, pointer: Val, start: Val, high: Val, flip: Val) -> Val:
    """The first set byte from `start` on, or with `flip` the first clear one, or else `high`."""

    def step(at: Val, _: Val) -> list[Val]:
        bits = (Bitmap(pointer).bits(at >> BLOCK_SHIFT) ^ flip) >> (at & 31)
        (found,) = cx.if_(bits.ne(0), lambda: [at + lowest_lane(bits)], lambda: [high])
        return [(at | 31) + 1, found]

    def goes_on(at: Val, found: Val) -> tuple[Val, list[Val]]:
        return (at < high) & found.eq(high), [at, found]

    return cx.while_(goes_on, step, [start, high])[1].smin(high)


class SiteBitmap(abi.Record):
    """The scattered bytes of one load or store, in the first tile that it touches in a call.

    They lie in layers, the latest first. Times that no barrier tells apart share a layer.
    """

    count = abi.Word()
    """The number of blocks, or 0 if no tile has been chosen."""
    first = abi.Word()
    layers = abi.Array(abi.Nested(Bitmap), _LAYERS)

    @property
    def latest(self) -> Bitmap:
        return self.layers[0]

    def each_layer(self, horizon: Operand, visit: Callable[[Bitmap], None]) -> None:
        """Visits the layers whose time is `horizon` or later."""
        cx = self.ptr.builder

        def visit_layer(number: Val) -> None:
            layer = self.layers[number]
            cx.if_(layer.time.load() >= horizon, lambda: visit(layer))

        cx.for_(0, self.count.load().eq(0).select(0, _LAYERS), 1, visit_layer, plain=True)

    def each_interval(self, visit: Callable[[Val, Val], None]) -> None:
        """Visits a summary of the bytes, as `Bitmap.each_range` does."""

        def summarise(layer: Bitmap) -> None:
            layer.each_range(layer.low.load(), layer.high.load(), visit, summarises=True)

        self.each_layer(1, summarise)

    def prepare(self, tile: tuple[Val, Val], low: Val, high: Val, now: Val, *barriers: Val) -> Val:
        """Readies `latest` for some bytes of `tile`. It fails if the bitmap is another tile's.

        `barriers` are the times of the latest two that may order later accesses after this site's.
        """
        cx, latest = self.ptr.builder, self.latest
        is_stale = self.count.load().eq(0) | latest.time.load().ne(now)
        cx.if_(cx.unlikely(is_stale), lambda: _start_layer(cx, self.ptr, *tile, now, *barriers))
        first = self.first.load()
        end = first + self.count.load()
        is_covered = (low >= first << BLOCK_SHIFT) & (high <= end << BLOCK_SHIFT)

        def widen() -> None:
            latest.assign(low=latest.low.load().smin(low), high=latest.high.load().smax(high))

        cx.if_(is_covered, widen)
        return is_covered


@support("noinline", shared=True)
def _start_layer(
    cx: FunctionContext, pointer: Val, start: Val, end: Val, now: Val, *barriers: Val
) -> None:
    bitmap = SiteBitmap(pointer)

    def choose_tile() -> None:
        first = start >> BLOCK_SHIFT
        bitmap.assign(first=first, count=((end - 1) >> BLOCK_SHIFT) - first + 1)
        for layer in bitmap.layers:
            layer.time.store(0)
        _empty(cx, pointer, bitmap.latest.ptr, now)

    def is_told_apart(number: Val) -> tuple[Val, list[Val]]:
        later, earlier = (bitmap.layers[number + k].time.load() for k in (0, 1))
        is_cut = reduce(operator.or_, ((earlier < time) & (time <= later) for time in barriers))
        return (number < _LAYERS - 2) & earlier.ne(0) & is_cut, [number]

    def sink(number: Val) -> list[Val]:
        """Moves the bytes of a layer to the next."""

        def move(block: Val) -> None:
            source, target = (words.at(block * _WORD_BYTES) for words in both)
            target.store(target.load(i32) | source.load(i32))
            source.store(cx.constant(0, i32))

        later, earlier = bitmap.layers[number], bitmap.layers[number + 1]
        low, high = later.low.load(), later.high.load()
        cx.if_(earlier.time.load().eq(0), lambda: _empty(cx, pointer, earlier.ptr, now))
        both = later.words.load(), earlier.words.load()
        cx.for_(low >> BLOCK_SHIFT, (high + 31) >> BLOCK_SHIFT, 1, move)
        earlier.assign(low=earlier.low.load().smin(low), high=earlier.high.load().smax(high))
        earlier.time.store(earlier.time.load().smin(later.time.load()))
        later.assign(low=abi.VEC_BYTES, high=0, time=now)
        return [number - 1]

    def age() -> None:
        deepest = cx.while_(is_told_apart, lambda number: [number + 1], [cx.constant(0)])
        cx.while_(lambda number: (number >= 0, [number]), sink, deepest)

    cx.if_(bitmap.count.load().eq(0), choose_tile, age)


@support("noinline", "optsize", shared=True)
def _empty(cx: FunctionContext, pointer: Val, of_layer: Val, time: Val) -> None:
    bitmap, layer = SiteBitmap(pointer), Bitmap(of_layer)
    size = bitmap.count.load() * _WORD_BYTES

    def grow() -> None:
        capacity = size.smax(2 * layer.capacity.load())
        layer.assign(capacity=capacity, storage=arena.allocate(cx, capacity))

    cx.if_(size > layer.capacity.load(), grow, lambda: cx.clear(layer.storage.load(), size))
    words = layer.storage.load().at(bitmap.first.load() * -_WORD_BYTES)
    layer.assign(low=abi.VEC_BYTES, high=0, time=time, words=words)
