"""Histogram accumulators for any CPU: a counter per byte value, incremented in memory.

That is bound by one store per byte, so inactive lanes are skipped, and a register of equal bytes
is counted at once.
"""

import operator
from functools import reduce

from xdsl.dialects.builtin import i8, i32, i64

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
must be cleared and summed, which a short loop feels. Varied bytes are counted faster in one.
"""
_FEW_REPEATS = 2
"""Of 64 random bytes, more equal their neighbours in one register of 500."""
_UNROLL = 64


def new(cx: FunctionContext) -> Val:
    accumulator = cx.stack(_TABLES * _TABLE_BYTES)
    cx.clear(accumulator, _TABLES * _TABLE_BYTES)
    return accumulator


def count(cx: FunctionContext, accumulator: Val, src: Val, active: Val | None) -> None:
    if active is None:
        _count_all(cx, accumulator, src)
        return
    mask = MaskWords.of(active)

    def count_some() -> None:
        (data := cx.stack(vf.REGISTER_BYTES)).store(src)
        _count_active(cx, accumulator, data, *mask.words)

    cx.if_(
        mask.any(), lambda: cx.if_(mask.all(), lambda: _count_all(cx, accumulator, src), count_some)
    )


def read(cx: FunctionContext, accumulator: Val, values: range) -> Val:
    first, type_ = accumulator.at(values.start * _COUNTER_BYTES), shaped(i32, len(values))
    tables = (first.at(table * _TABLE_BYTES).load(type_) for table in range(_TABLES))
    return reduce(operator.add, tables).resize(16)


def _increment(accumulator: Val, table: Val | int, value: Val, amount: Val | int) -> None:
    counter = accumulator.at(table * _TABLE_BYTES).at(value.resize(64) * _COUNTER_BYTES)
    counter.store(counter.load(i32, _COUNTER_BYTES) + amount, _COUNTER_BYTES)


def _is_varied(src: Val) -> Val:
    """Whether few of the first bytes equal their neighbours, so that one table is enough."""
    following = [lane & -16 | (lane + 1) & 15 for lane in range(WORD_LANES)]
    repeats = src.shuffle(range(WORD_LANES)).eq(src.shuffle(following))
    return repeats.bitcast(i64).intrinsic("ctpop") <= _FEW_REPEATS


@support("noinline")
def _count_all(cx: FunctionContext, accumulator: Val, src: Val) -> None:
    data = cx.stack(vf.REGISTER_BYTES)

    def count_each(tables: int) -> None:
        data.store(src)
        _count_bytes(cx, accumulator, data, tables=tables)

    def count_repetitive() -> None:
        first = src.lane(0)
        cx.if_(
            cx.intrinsic("vector.reduce.or", [(src ^ first).view(i64)], i64).eq(0),
            lambda: _increment(accumulator, 0, first, vf.REGISTER_BYTES),
            lambda: count_each(_TABLES),
        )

    cx.if_(_is_varied(src), lambda: count_each(1), count_repetitive)


@support("noinline", shared=True)
def _count_bytes(cx: FunctionContext, accumulator: Val, data: Val, *, tables: int) -> None:
    def count_some(start: Val) -> None:
        for lane in range(_UNROLL):
            _increment(accumulator, lane % tables, data.at(start).at(lane).load(i8), 1)

    cx.for_(0, vf.REGISTER_BYTES, _UNROLL, count_some, plain=True)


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
