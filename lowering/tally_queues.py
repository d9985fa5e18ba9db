"""Tallies for CPUs with AVX-512 VBMI2 and GFNI, which need no store per byte.

Bytes are sorted into four queues by their top two bits. Each queued byte then becomes one bit of a
64-bit word, and the words are added bit position by bit position with carry-save adders. The
active bytes of a partly masked register first gather in an inbox, so that few of them cost little.
"""

import operator
from functools import reduce

from xdsl.dialects.builtin import i8, i16, i32, i64

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.context import FunctionContext, support
from pypto_mlir.lowering.emitter import Val, shaped
from pypto_mlir.lowering.mask_words import MaskWords

_QUEUES = 4
_INBOX = _QUEUES
"""The inbox is laid out as a fifth queue."""
_CHUNK = 64
"""The bytes sorted at once, and the values that one queue covers."""
_BYTES, _WORDS = shaped(i8, _CHUNK), shaped(i64, 8)
_PLANES = 4
"""Plane `k` holds bit `k` of eight partial counts for each value of a queue."""
_BATCH = 8 << _PLANES
"""The queued bytes that one pass through the adders takes."""
_LIMIT = 16 * _BATCH
"""A batch carries up to 8 into counters of one byte, so a queue must stay under 32 batches."""

# A tally is a table of 256 counters, the queues' lengths, and the queues. A batch of zeros lies
# before each queue, to fill up its last batch.
_LENGTHS = 2 * 256
_FIRST_QUEUE = _LENGTHS + _CHUNK + _BATCH
_QUEUE_BYTES = _LIMIT + vf.REGISTER_BYTES + _CHUNK + _BATCH

_PARITY, _CARRY_GIVEN_SUM = 0x96, 0xD4


def new(cx: FunctionContext) -> Val:
    tally = cx.stack(_FIRST_QUEUE + (_QUEUES + 1) * _QUEUE_BYTES)
    cx.clear(tally, _LENGTHS + _CHUNK)
    for number in range(_QUEUES):
        cx.clear(_queue(tally, number).at(-_BATCH), _BATCH)
    return tally


def count(cx: FunctionContext, tally: Val, src: Val, active: Val | None, wanted: range) -> None:
    """Values outside `wanted` may go uncounted."""

    def sort() -> None:
        _sort(cx, tally, src, first=wanted.start // _CHUNK, end=wanted.stop // _CHUNK)

    if active is None:
        sort()
    else:
        mask = MaskWords.of(active)
        cx.branch(mask.all(), sort, lambda: _post(cx, tally, src, *mask.words))


def read(cx: FunctionContext, tally: Val, values: range) -> Val:
    lengths = (_length(tally, number).load() for number in range(_QUEUES + 1))
    cx.branch(reduce(operator.or_, lengths).ne(0), lambda: _settle(cx, tally))
    return tally.at(2 * values.start).load(shaped(i16, len(values)))


def _length(tally: Val, number: Val | int) -> Val:
    return tally.at(number * 8 + _LENGTHS)


def _queue(tally: Val, number: Val | int) -> Val:
    return tally.at(number * _QUEUE_BYTES + _FIRST_QUEUE)


def _append(queue: Val, length: Val, chunk: Val, chosen: Val) -> Val:
    """Gives the new length. Whatever fills the rest of the vector lies past the queue's end."""
    operands = [chunk, chosen, chunk]
    queue.at(length).store(
        queue.emitter.intrinsic("experimental.vector.compress", operands, _BYTES)
    )
    return length + chosen.bitcast(i64).intrinsic("ctpop")


def _chunks(src: Val) -> list[Val]:
    return [src.shuffle(range(i, i + _CHUNK)) for i in range(0, vf.REGISTER_BYTES, _CHUNK)]


def _enqueue(
    cx: FunctionContext, tally: Val, chunks: list[Val], numbers: range, active: Val | None = None
) -> None:
    lengths = {number: _length(tally, number).load() for number in numbers}
    for chunk in chunks:
        top_bits = chunk & 0xC0
        for number in numbers:
            chosen = top_bits.eq(number * _CHUNK)
            chosen = chosen if active is None else chosen & active
            lengths[number] = _append(_queue(tally, number), lengths[number], chunk, chosen)
    for number, length in lengths.items():
        _length(tally, number).store(length)
    is_full = reduce(operator.or_, lengths.values()) >= _LIMIT
    cx.branch(is_full, lambda: _drain(cx, tally, _BATCH))


@support("alwaysinline")
def _sort(cx: FunctionContext, tally: Val, src: Val, *, first: int, end: int) -> None:
    _enqueue(cx, tally, _chunks(src), range(first, end))


@support("alwaysinline")
def _post(cx: FunctionContext, tally: Val, src: Val, *words: Val) -> None:
    mask, length = MaskWords(words, vf.REGISTER_BYTES), _length(tally, _INBOX).load()
    for number, chunk in enumerate(_chunks(src)):
        chosen = mask.booleans(number * _CHUNK, _CHUNK)
        length = _append(_queue(tally, _INBOX), length, chunk, chosen)
    _length(tally, _INBOX).store(length)
    cx.branch(length >= _LIMIT, lambda: _sort_inbox(cx, tally))


@support("noinline")
def _sort_inbox(cx: FunctionContext, tally: Val) -> None:
    length = _length(tally, _INBOX).load()

    def sort_chunk(start: Val) -> None:
        active = cx.table(range(_CHUNK), 8) < (length - start).smin(_CHUNK).resize(8)
        _enqueue(cx, tally, [_queue(tally, _INBOX).at(start).load(_BYTES)], range(_QUEUES), active)

    cx.loop(0, length, _CHUNK, sort_chunk)
    _length(tally, _INBOX).store(0)


@support("noinline")
def _settle(cx: FunctionContext, tally: Val) -> None:
    cx.branch(_length(tally, _INBOX).load().ne(0), lambda: _sort_inbox(cx, tally))
    _drain(cx, tally, 1)


def _ternary(a: Val, b: Val, c: Val, truth_table: int) -> Val:
    """One instruction; from the same function written with `&` and `|`, LLVM makes two."""
    operands = [a, b, c, a.emitter.constant(truth_table, i32)]
    return a.emitter.intrinsic("x86.avx512.pternlog.q.512", operands, a.type)


def _add_to_plane(plane: Val, addends: list[Val]) -> tuple[Val, list[Val]]:
    """The new plane, and half as many carries. The plane goes in last: the next batch needs it."""
    carries = list[Val]()
    while len(addends) > 1:
        a, b, c, *addends = addends if len(addends) > 2 else [*addends, plane]
        addends.append(_ternary(c, a, b, _PARITY))
        carries.append(_ternary(a, b, addends[-1], _CARRY_GIVEN_SUM))
    return addends[0], carries


def _count_positions(cx: FunctionContext, words: Val) -> Val:
    """For each of the 64 bit positions, a byte that says how many of the eight words have it."""
    matrices = words.view(i8).shuffle([lane % 8 * 8 + lane // 8 for lane in range(_CHUNK)])
    operands = [
        cx.table([1 << lane % 8 for lane in range(_CHUNK)], 8),
        matrices,
        cx.constant(0, i8),
    ]
    return cx.intrinsic("x86.vgf2p8affineqb.512", operands, _BYTES).intrinsic("ctpop")


@support("noinline")
def _drain(cx: FunctionContext, tally: Val, unit: Val) -> None:
    """Moves a multiple of `unit` bytes, 1 or a batch, from the end of each queue to the table."""
    one = cx.constant(1, _WORDS)

    def add_batch(batch: Val, carried: Val, *planes: Val) -> list[Val]:
        # A rotation reads only the low six bits of each word, so eight loads that each start one
        # byte later cover 64 bytes with no unpacking.
        offsets = (start + byte for start in range(0, _BATCH, _CHUNK) for byte in range(8))
        addends = [one.intrinsic("fshl", one, batch.at(offset).load(_WORDS)) for offset in offsets]
        sums = list[Val]()
        for plane in planes:
            plane, addends = _add_to_plane(plane, addends)
            sums.append(plane)
        return [carried + _count_positions(cx, addends[0]), *sums]

    def drain_queue(number: Val) -> None:
        length = _length(tally, number).load()
        kept = length & unit - 1
        padding = kept - length & _BATCH - 1

        def add_batches() -> None:
            carried, *planes = cx.loop(
                kept - padding,
                length,
                _BATCH,
                lambda start, *sums: add_batch(_queue(tally, number).at(start), *sums),
                [cx.constant(0, _BYTES), *[cx.constant(0, _WORDS)] * _PLANES],
            )
            counts = (_count_positions(cx, plane) for plane in reversed(planes))
            low = reduce(lambda total, count: total + total + count, counts)
            zeros = cx.table([1] + [0] * (_CHUNK - 1), 16) * padding.resize(16)
            table = tally.at(number * 2 * _CHUNK)
            added = (carried.resize(16) << _PLANES) + low.resize(16) - zeros
            table.store(table.load(added.type) + added)
            _length(tally, number).store(kept)

        cx.branch(length > kept, add_batches)

    cx.loop(0, _QUEUES, 1, drain_queue)
