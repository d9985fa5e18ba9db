"""Histogram accumulators for any CPU: a counter per byte value, incremented in memory.

That is bound by one store per byte, so inactive lanes are skipped, and a register of equal bytes
is counted at once.
"""

import operator
from functools import reduce

from xdsl.dialects.builtin import i8, i16, i32, i64

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, MaskWords, each_set_bit, lowest_lane

_COUNTER_BYTES = 4
"""The size of a counter, twice what is read: some CPUs take twice as long on a narrower one."""
_TABLE_BYTES = _COUNTER_BYTES * 256
_TABLES = 4
"""The number of sub-histograms, among which neighbouring lanes are spread.

Equal neighbours then do not wait for each other's stores. More tables help skewed data, but each
must be cleared and summed, which a short loop feels.
"""
_UNROLL = 32


def new(cx: FunctionContext) -> Val:
    accumulator = cx.stack(_TABLES * _TABLE_BYTES)
    cx.clear(accumulator, _TABLES * _TABLE_BYTES)
    return accumulator


def count(cx: FunctionContext, accumulator: Val, src: Val, active: Val | None) -> None:
    data = cx.stack(vf.REGISTER_BYTES)
    if active is None:
        data.store(src)
        _count_all(cx, accumulator, data)
        return
    mask = MaskWords.of(active)

    def count_some() -> None:
        data.store(src)
        cx.if_(
            mask.all(),
            lambda: _count_all(cx, accumulator, data),
            lambda: _count_active(cx, accumulator, data, *mask.words),
        )

    cx.if_(mask.any(), count_some)


def read(cx: FunctionContext, accumulator: Val, values: range) -> Val:
    first, type_ = accumulator.at(values.start * _COUNTER_BYTES), shaped(i32, len(values))
    tables = (first.at(table * _TABLE_BYTES).load(type_) for table in range(_TABLES))
    return reduce(operator.add, tables).resize(16)


def _increment(accumulator: Val, table: Val | int, value: Val, amount: Val | int) -> None:
    counter = accumulator.at(table * _TABLE_BYTES).at(value.resize(64) * _COUNTER_BYTES)
    counter.store(counter.load(i32, _COUNTER_BYTES) + amount, _COUNTER_BYTES)


@support("noinline")
def _count_all(cx: FunctionContext, accumulator: Val, data: Val) -> None:
    def count_some(start: Val) -> None:
        for lane in range(0, _UNROLL, 2):
            pair = data.at(start + lane).load(i16)
            _increment(accumulator, lane % _TABLES, pair & 0xFF, 1)
            _increment(accumulator, lane % _TABLES + 1, pair.lshr(8), 1)

    first = data.load(i8)
    differences = data.load(shaped(i8, vf.REGISTER_BYTES)) ^ first
    cx.if_(
        cx.intrinsic("vector.reduce.or", [differences.view(i64)], i64).eq(0),
        lambda: _increment(accumulator, 0, first, vf.REGISTER_BYTES),
        lambda: cx.for_(0, vf.REGISTER_BYTES, _UNROLL, count_some, plain=True),
    )


@support("noinline")
def _count_active(cx: FunctionContext, accumulator: Val, data: Val, *words: Val) -> None:
    def count_word(number: int, word: Val) -> None:
        def count_lane(lane: Val, amount: Val | int = 1) -> None:
            value = data.at(lane + number * WORD_LANES).load(i8)
            _increment(accumulator, lane & (_TABLES - 1), value, amount)

        # Whether a sparse word has a lane at all cannot be predicted, so the first takes no branch.
        count_lane(lowest_lane(word | (1 << (WORD_LANES - 1))), word.ne(0).resize(32))
        each_set_bit(cx, word & (word - 1), count_lane)

    for number, word in enumerate(words):
        count_word(number, word)
