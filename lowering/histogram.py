"""Tallies of byte values.

The general way counts byte by byte into several tables, so that equal neighbours do not wait for
each other's stores. That is bound by one store per byte. A CPU with AVX-512 VBMI2 does
better: it sorts them into four queues by their top two bits, turns each queued byte into one bit
of a 64-bit word, and adds those words bit position by bit position with carry-save adders.
"""

import operator
from functools import reduce

from xdsl.dialects.builtin import i1, i8, i16, i32, i64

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
_PLANES = 16
"""Plane `k` of a queue holds bit `k` of eight partial counts for each of its values."""
_LEVELS = 5
_BATCH = 8 << _LEVELS
"""The queued bytes that one pass through the adder tree takes."""
_QUEUE_LIMIT = 8 * _BATCH
_QUEUE_BYTES = _QUEUE_LIMIT + 2 * vf.REGISTER_BYTES + _CHUNK
_LENGTHS = _TABLE_BYTES
_HAS_PLANES = _LENGTHS + 8 * _QUEUES
_FIRST_PLANE = _LENGTHS + _CHUNK
_FIRST_QUEUE = _FIRST_PLANE + _QUEUES * _PLANES * _CHUNK
"""A sorting tally is one table, the queues' lengths, a flag, the planes and the queues."""

_MAJORITY, _PARITY = 0xE8, 0x96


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
    cx.branch(reduce(operator.or_, lengths) >= _QUEUE_LIMIT, lambda: _drain(cx, tally))


def _ternary(a: Val, b: Val, c: Val, truth_table: int) -> Val:
    """One instruction; from the same function written with `&` and `|`, LLVM makes two."""
    operands = [a, b, c, a.emitter.constant(truth_table, i32)]
    return a.emitter.intrinsic("x86.avx512.pternlog.q.512", operands, a.type)


def _plane(tally: Val, number: Val, level: Val | int) -> Val:
    return tally.at((number * _PLANES + level) * _CHUNK + _FIRST_PLANE)


@support("noinline")
def _drain(cx: FunctionContext, tally: Val) -> None:
    """Moves all whole batches from the ends of the queues to the planes."""

    def add_batch(batch: Val, planes: list[Val]) -> list[Val]:
        def carry_out(level: int, first: int) -> Val:
            if level < 0:
                # A rotation reads only the low six bits of each word, so eight loads that each
                # start one byte later cover 64 bytes with no unpacking.
                values = batch.at(first // 8 * _CHUNK + first % 8).load(_WORDS)
                one = values.like(1)
                return one.intrinsic("fshl", one, values)
            a, b = carry_out(level - 1, first), carry_out(level - 1, first + (1 << level))
            carry = _ternary(planes[level], a, b, _MAJORITY)
            planes[level] = _ternary(planes[level], a, b, _PARITY)
            return carry

        carry = carry_out(_LEVELS - 1, 0)
        for level in range(_LEVELS, _PLANES):
            planes[level], carry = planes[level] ^ carry, planes[level] & carry
        return planes

    def drain_queue(number: Val) -> None:
        length_pointer, queue = _queue(tally, number)
        length = length_pointer.load()
        rest = length & _BATCH - 1

        def add_batches() -> None:
            pointers = [_plane(tally, number, level) for level in range(_PLANES)]
            planes = cx.loop(
                rest,
                length,
                _BATCH,
                lambda start, *planes: add_batch(queue.at(start), list(planes)),
                [pointer.load(_WORDS) for pointer in pointers],
            )
            for pointer, plane in zip(pointers, planes, strict=True):
                pointer.store(plane)
            length_pointer.store(rest)
            tally.at(_HAS_PLANES).store(1)

        cx.branch(length >= _BATCH, add_batches)

    cx.loop(0, _QUEUES, 1, drain_queue)


@support("noinline", "optsize")
def _settle(cx: FunctionContext, tally: Val) -> None:
    """Moves everything in the queues and the planes to the table."""

    def settle_plane(number: Val, level: Val) -> None:
        plane, table = _plane(tally, number, level), tally.at(number * 2 * _CHUNK)
        weight = (cx.constant(1) << level).resize(16)

        def add_words() -> None:
            counts = table.load(shaped(i16, _CHUNK))
            for word in range(0, _CHUNK, 8):
                counts = plane.at(word).load(shaped(i1, _CHUNK)).select(counts + weight, counts)
            table.store(counts)
            cx.clear(plane, _CHUNK)

        cx.branch(cx.intrinsic("vector.reduce.or", [plane.load(_WORDS)], i64).ne(0), add_words)

    def settle_queue(number: Val) -> None:
        length, queue = _queue(tally, number)
        cx.loop(0, length.load(), 1, lambda index: _increment(tally, queue.at(index).load(i8), 1))
        length.store(0)
        cx.loop(0, planes, 1, lambda level: settle_plane(number, level))

    _drain(cx, tally)
    planes = tally.at(_HAS_PLANES).load() * _PLANES
    cx.loop(0, _QUEUES, 1, settle_queue)
    tally.at(_HAS_PLANES).store(0)


@rules.on(vf.TallyReadOp)
def _read(cx: FunctionContext, op: vf.TallyReadOp, tally: Val, acc: Val) -> Val:
    half, upper = _VALUES // 2, op.bin_type.data is vf.BinType.BIN1
    if cx.target.compresses_bytes:
        _settle(cx, tally)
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
