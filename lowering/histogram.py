"""Tallies of byte values.

The general way counts byte by byte into several tables, so that equal neighbours do not wait for
each other's stores. That is bound by one store per byte. A CPU that can compress bytes does
better: it sorts them into four queues by their top two bits, turns each queued byte into one bit
of a 64-bit word, and adds those words bit position by bit position with carry-save adders.
"""

import operator
from functools import reduce

from xdsl.dialects.builtin import i1, i8, i16, i64

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.context import FunctionContext, rules, support
from pypto_mlir.lowering.emitter import Val, shaped
from pypto_mlir.lowering.mask import respace

_VALUES = 256
_TABLE_BYTES = 2 * _VALUES
_TABLES = 8
_UNROLL = 16

_QUEUES = 4
_CHUNK = 64
"""The bytes sorted at once, and the values that one queue covers."""
_WORDS = shaped(i64, 8)
_LEVELS = 5
_BATCH = 8 << _LEVELS
"""The queued bytes that one pass through the adder tree takes."""
_QUEUE_LIMIT = 8 * _BATCH
_QUEUE_BYTES = _QUEUE_LIMIT + 2 * vf.REGISTER_BYTES + _CHUNK
_LENGTHS = _TABLE_BYTES
_FIRST_QUEUE = _LENGTHS + _CHUNK
"""A sorting tally is one table, the length of each queue, and the queues."""


@rules.on(vf.TallyOp)
def _tally(cx: FunctionContext, op: vf.TallyOp) -> Val:
    if cx.target.compresses_bytes:
        tally = cx.stack(_FIRST_QUEUE + _QUEUES * _QUEUE_BYTES)
        cx.clear(tally, _FIRST_QUEUE)
    else:
        tally = cx.stack(_TABLES * _TABLE_BYTES)
        cx.clear(tally, _TABLES * _TABLE_BYTES)
    return tally


@rules.on(vf.TallyCountOp)
def _count(
    cx: FunctionContext, op: vf.TallyCountOp, tally: Val, src: Val, mask: Val | None
) -> None:
    active = None if mask is None else respace(mask, 1)
    if cx.target.compresses_bytes:
        _enqueue(cx, tally, src, active)
        return
    data = cx.stack(2 * vf.REGISTER_BYTES)
    data.store(src)
    if active is None:
        _count_bytes(cx, tally, data, weighted=False)
        return

    def count_active() -> None:
        data.at(vf.REGISTER_BYTES).store(active.resize(8))
        _count_bytes(cx, tally, data, weighted=True)

    all_active = cx.intrinsic("vector.reduce.and", [active], i1)
    cx.branch(all_active, lambda: _count_bytes(cx, tally, data, weighted=False), count_active)


def _increment(table: Val, value: Val, amount: Val | int) -> None:
    counter = table.at(value.resize(64) * 2)
    counter.store(counter.load(i16, 2) + amount, 2)


@support("noinline")
def _count_bytes(cx: FunctionContext, tally: Val, data: Val, *, weighted: bool) -> None:
    """Counts 256 bytes. If `weighted`, the 256 after them say whether each is active."""

    def count_some(start: Val) -> None:
        for lane in range(_UNROLL):
            byte = data.at(start + lane)
            amount = byte.at(vf.REGISTER_BYTES).load(i8).resize(16) if weighted else 1
            _increment(tally.at(lane % _TABLES * _TABLE_BYTES), byte.load(i8), amount)

    cx.loop(0, vf.REGISTER_BYTES, _UNROLL, count_some)


def _queue(tally: Val, number: Val | int) -> tuple[Val, Val]:
    """Pointers to a queue's length and to its bytes."""
    return tally.at(number * 8 + _LENGTHS), tally.at(number * _QUEUE_BYTES + _FIRST_QUEUE)


def _enqueue(cx: FunctionContext, tally: Val, src: Val, active: Val | None) -> None:
    queues = [_queue(tally, number) for number in range(_QUEUES)]
    lengths = [length.load() for length, _ in queues]
    for start in range(0, vf.REGISTER_BYTES, _CHUNK):
        lanes = range(start, start + _CHUNK)
        chunk = src.shuffle(lanes)
        top_bits, counted = chunk & 0xC0, None if active is None else active.shuffle(lanes)
        for number, (_, queue) in enumerate(queues):
            chosen = top_bits.eq(number * _CHUNK)
            chosen = chosen if counted is None else chosen & counted
            # Whatever fills the rest of the vector lies past the queue's end.
            packed = cx.intrinsic(
                "experimental.vector.compress", [chunk, chosen, chunk], chunk.type
            )
            queue.at(lengths[number]).store(packed)
            lengths[number] += chosen.bitcast(i64).intrinsic("ctpop")
    for (pointer, _), length in zip(queues, lengths, strict=True):
        pointer.store(length)
    cx.branch(reduce(operator.or_, lengths) >= _QUEUE_LIMIT, lambda: _drain(cx, tally, _BATCH))


def _add_bits(cx: FunctionContext, words: Val, weight: int, counts: Val) -> Val:
    """Adds `weight` to counter `k` for each word whose bit `k` is set."""
    for lane in range(8):
        counts = words.lane(lane).bitcast(shaped(i1, _CHUNK)).select(counts + weight, counts)
    return counts


@support("noinline")
def _drain(cx: FunctionContext, tally: Val, keep_below: Val) -> None:
    """Moves bytes from the queues to the table, until each holds fewer than `keep_below`."""

    def drain_queue(number: Val) -> None:
        length_pointer, queue = _queue(tally, number)
        length, table = length_pointer.load(), tally.at(number * 2 * _CHUNK)
        rest = length & _BATCH - 1

        def add_batch(start: Val, counts: Val, *sums: Val) -> list[Val]:
            """`sums[k]` holds, for every bit position, bit `k` of a running count."""
            batch, sums_out = queue.at(start), list(sums)

            def carry_out(level: int, offset: int) -> Val:
                if level < 0:
                    values = batch.at(offset).load(shaped(i8, 8)).resize(64)
                    one = values.like(1)
                    return one.intrinsic("fshl", one, values)
                a, b = carry_out(level - 1, offset), carry_out(level - 1, offset + (8 << level))
                total = sums_out[level]
                sums_out[level] = total ^ a ^ b
                return total & a | (total | a) & b

            counts = _add_bits(cx, carry_out(_LEVELS - 1, 0), 1 << _LEVELS, counts)
            return [counts, *sums_out]

        def add_batches() -> None:
            initial = [table.load(shaped(i16, _CHUNK)), *[cx.constant(0, _WORDS)] * _LEVELS]
            counts, *sums = cx.loop(rest, length, _BATCH, add_batch, initial)
            for level, words in enumerate(sums):
                counts = _add_bits(cx, words, 1 << level, counts)
            table.store(counts)

        cx.branch(length >= _BATCH, add_batches)
        kept = (rest < keep_below).select(rest, 0)
        cx.loop(kept, rest, 1, lambda index: _increment(tally, queue.at(index).load(i8), 1))
        length_pointer.store(kept)

    cx.loop(0, _QUEUES, 1, drain_queue)


@rules.on(vf.TallyReadOp)
def _read(cx: FunctionContext, op: vf.TallyReadOp, tally: Val, acc: Val) -> Val:
    half, upper = _VALUES // 2, op.bin_type.data is vf.BinType.BIN1
    if cx.target.compresses_bytes:
        _drain(cx, tally, 0)
    tables = range(1 if cx.target.compresses_bytes else _TABLES)

    def counts(first_value: int) -> Val:
        pointers = (tally.at(table * _TABLE_BYTES + 2 * first_value) for table in tables)
        return reduce(operator.add, (pointer.load(acc.type) for pointer in pointers))

    bins = counts(half * upper)
    if op.hist_type.data is vf.HistType.ACCUMULATE:
        for distance in (1 << step for step in range(half.bit_length() - 1)):
            bins += bins.shuffle(
                [lane - distance if lane >= distance else half for lane in range(half)], 0
            )
        if upper:
            bins += cx.intrinsic("vector.reduce.add", [counts(0)], i16)
    return acc + bins
