"""Histogram accumulators for CPUs with AVX-512 VBMI2 and GFNI, which need no store per byte.

Bytes gather in a buffer. The histogram of eight of them is a matrix product: which of them have
each high nibble, times which have each low nibble. GFNI multiplies such matrices modulo 2, which
is exact if the eight differ. So repeats are left out, and go to the queues of `queues.py`.
Where most bytes are repeats, all go there.
"""

import operator
from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import i1, i8, i16, i64

from pypto_mlir.dialects.vf import REGISTER_BYTES
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.library.histogram import positional_popcount, queues
from pypto_mlir.lowering.library.histogram.positional_popcount import BYTES, CHUNK
from pypto_mlir.lowering.numerics.bitmasks import MaskWords

_REGISTER = shaped(i8, REGISTER_BYTES)
_PLANES = 2
"""The bit planes of a sum, so many that one addition takes the products of one register."""
_LIMIT = 16 * REGISTER_BYTES
"""The length past which the buffer is drained. One more register is within `MAX_ADDITIONS`."""
_FEW = 96
"""The most bytes for which counting one by one is quicker than draining the queues."""

# The buffer's length, whether the queues are in use, the counters with their queues, the buffer.
_HAS_QUEUED, _COUNTERS = 8, CHUNK
_BUFFER = _COUNTERS + queues.SIZE


def new(cx: FunctionContext) -> Val:
    accumulator = cx.stack(_BUFFER + _LIMIT + 3 * REGISTER_BYTES)
    cx.clear(accumulator, _COUNTERS + queues.HEADER_BYTES)
    return accumulator


def count(cx: FunctionContext, accumulator: Val, src: Val, active: Val | None) -> None:
    buffer, length = accumulator.at(_BUFFER), accumulator.load()

    def take_all() -> list[Val]:
        buffer.at(length).store(src)
        return [length + REGISTER_BYTES]

    def take_active(mask: MaskWords) -> list[Val]:
        end = length
        for number, chunk in enumerate(_chunks(src)):
            end = queues.append(buffer, end, chunk, mask.booleans(number * CHUNK, CHUNK))
        return [end]

    if active is None:
        (end,) = take_all()
    else:
        mask = MaskWords.of(active)
        (end,) = cx.if_(mask.all(), take_all, lambda: take_active(mask))
    accumulator.store(end)
    cx.if_(end > _LIMIT, lambda: _drain_buffer(cx, accumulator, 0))


def read(cx: FunctionContext, accumulator: Val, values: range) -> Val:
    pending = accumulator.load() | accumulator.at(_HAS_QUEUED).load()
    cx.if_(pending.ne(0), lambda: _flush(cx, accumulator))
    return accumulator.at(_COUNTERS + 2 * values.start).load(shaped(i16, len(values)))


def _chunks(src: Val) -> list[Val]:
    return [src.shuffle(range(i, i + CHUNK)) for i in range(0, REGISTER_BYTES, CHUNK)]


def _increment(accumulator: Val, value: Val, amount: int) -> None:
    counter = accumulator.at(value.resize(64) * 2 + _COUNTERS)
    counter.store(counter.load(i16, 2) + amount, 2)


def _repeats(chunk: Val) -> Val:
    """Marks repeated bytes, so that the unmarked ones of each word all differ.

    Four rotations are enough, as any two bytes of a word are at most four places apart.
    """
    words = chunk.view(i64)
    rotations = (words.intrinsic("fshl", words, 8 * places).view(i8) for places in range(1, 5))
    a, b, c, d = (chunk ^ rotation for rotation in rotations)
    # Minima are cheaper than a comparison each.
    return a.intrinsic("umin", b).intrinsic("umin", c.intrinsic("umin", d)).eq(0)


def _products(chunk: Val, repeats: Val) -> list[Val]:
    """The histograms of a chunk's words, as bit matrices.

    There is a vector for each combination of a byte's bits 7 and 3, whose words have a bit per
    value of the other six.
    """
    cx = chunk.builder

    def holders(nibbles: Val, wanted: Sequence[int], skipped: Val | None = None) -> Val:
        """A bit matrix with a row for each of eight values, and a bit for each byte that has it."""
        bits = [1 << wanted.index(i % 16) if i % 16 in wanted else 0 for i in range(CHUNK)]
        found = cx.intrinsic("x86.avx512.permvar.qi.512", [cx.table(bits, 8), nibbles], BYTES)
        return positional_popcount.transpose(found if skipped is None else skipped.select(0, found))

    high_nibbles, halves = chunk.view(i16).lshr(4).view(i8), (range(8), range(8, 16))
    highs = [holders(high_nibbles, half, repeats) for half in halves]
    lows = [holders(chunk, half[::-1]) for half in halves]
    return [positional_popcount.multiply(high, low).view(i64) for high in highs for low in lows]


def _count_distinct(cx: FunctionContext, accumulator: Val, length: Val) -> list[Val]:
    """Counts the buffer's distinct bytes, and gives the number of bytes that it leaves there.

    Those are the repeats, and the tail that fills no register.
    """
    buffer, whole = accumulator.at(_BUFFER), length & -REGISTER_BYTES

    def sums_in(parts: Sequence[Val]) -> list[Sequence[Val]]:
        return [parts[i : i + _PLANES + 1] for i in range(0, len(parts), _PLANES + 1)]

    def add_register(start: Val, left: Val, *parts: Val) -> list[Val]:
        products = list[list[Val]]()
        for chunk in _chunks(buffer.at(start).load(_REGISTER)):
            repeats = _repeats(chunk)
            products.append(_products(chunk, repeats))
            left = queues.append(buffer, left, chunk, repeats)
        pairs = zip(sums_in(parts), zip(*products, strict=True), strict=True)
        return [
            left,
            *(part for total, new in pairs for part in positional_popcount.add(total, list(new))),
        ]

    initial = [cx.constant(0), *positional_popcount.empty_sum(cx, _PLANES) * 4]
    left, *parts = cx.for_(0, whole, REGISTER_BYTES, add_register, initial)
    counts = [positional_popcount.counts(total) for total in sums_in(parts)]
    by_value = [(value & 8) * 8 + value // 16 * 8 + value % 8 for value in range(2 * CHUNK)]
    for half in range(2):
        added = counts[2 * half].shuffle(by_value, counts[2 * half + 1])
        counters = accumulator.at(_COUNTERS + half * 2 * len(by_value))
        counters.store(counters.load(added.type) + added)
    buffer.at(left).store(buffer.at(whole).load(_REGISTER))
    return [left + length - whole]


def _enqueue(cx: FunctionContext, accumulator: Val, length: Val) -> None:
    buffer, counters = accumulator.at(_BUFFER), accumulator.at(_COUNTERS)
    whole = length & -REGISTER_BYTES

    def enqueue_register(start: Val) -> None:
        chunks, first = _chunks(buffer.at(start).load(_REGISTER)), buffer.at(start).load(i8)
        differences = reduce(operator.or_, (chunk ^ first for chunk in chunks))
        cx.if_(
            differences.view(i64).ne(0).bitcast(i8).eq(0),
            lambda: _increment(accumulator, first, REGISTER_BYTES),
            lambda: queues.enqueue(cx, counters, chunks),
        )

    def enqueue_chunk(start: Val) -> None:
        active = cx.table(range(CHUNK), 8) < (length - start).smin(CHUNK).resize(8)
        queues.enqueue(cx, counters, [buffer.at(start).load(BYTES)], active)

    cx.for_(0, whole, REGISTER_BYTES, enqueue_register)
    cx.for_(whole, length, CHUNK, enqueue_chunk)
    accumulator.at(_HAS_QUEUED).store(1)


@support("noinline", shared=True)
def _drain_buffer(cx: FunctionContext, accumulator: Val, few: Val) -> None:
    buffer, length = accumulator.at(_BUFFER), accumulator.load()

    def is_varied() -> list[Val]:
        return [_repeats(buffer.load(BYTES)).bitcast(i64).intrinsic("ctpop") < CHUNK // 3]

    (varied,) = cx.if_(length >= REGISTER_BYTES, is_varied, lambda: [cx.constant(0, i1)])
    (left,) = cx.if_(varied, lambda: _count_distinct(cx, accumulator, length), lambda: [length])
    cx.if_(
        left > few,
        lambda: _enqueue(cx, accumulator, left),
        lambda: cx.for_(0, left, 1, lambda i: _increment(accumulator, buffer.at(i).load(i8), 1)),
    )
    accumulator.store(0)


@support("noinline", shared=True)
def _flush(cx: FunctionContext, accumulator: Val) -> None:
    _drain_buffer(cx, accumulator, _FEW)
    has_queued = accumulator.at(_HAS_QUEUED)
    cx.if_(has_queued.load().ne(0), lambda: queues.drain(cx, accumulator.at(_COUNTERS), 1))
    has_queued.store(0)
