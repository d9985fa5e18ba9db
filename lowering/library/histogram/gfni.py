"""Tallies for CPUs with AVX-512 VBMI2 and GFNI, which need no store per byte.

Bytes gather in an inbox. The histogram of eight of them is a matrix product: which of them have
each high nibble, times which have each low nibble. GFNI multiplies such matrices modulo 2, which
is exact if the eight differ. So repeats are left out, and go to the queues of `tally_queues.py`.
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
"""So that one addition takes the products of one register."""
_LIMIT = 16 * REGISTER_BYTES
"""With one more register, the inbox is still within `MAX_ADDITIONS`."""
_FEW = 96
"""Up to so many bytes, counting one by one is quicker than emptying the queues."""

# The inbox's length, whether the queues are in use, the counters with their queues, the inbox.
_HAS_QUEUED, _COUNTERS = 8, CHUNK
_INBOX = _COUNTERS + queues.SIZE


def new(cx: FunctionContext) -> Val:
    tally = cx.stack(_INBOX + _LIMIT + 3 * REGISTER_BYTES)
    cx.clear(tally, _COUNTERS + queues.HEADER_BYTES)
    return tally


def count(cx: FunctionContext, tally: Val, src: Val, active: Val | None) -> None:
    inbox, length = tally.at(_INBOX), tally.load()

    def take_all() -> list[Val]:
        inbox.at(length).store(src)
        return [length + REGISTER_BYTES]

    def take_active(mask: MaskWords) -> list[Val]:
        end = length
        for number, chunk in enumerate(_chunks(src)):
            end = queues.append(inbox, end, chunk, mask.booleans(number * CHUNK, CHUNK))
        return [end]

    if active is None:
        (end,) = take_all()
    else:
        mask = MaskWords.of(active)
        (end,) = cx.if_(mask.all(), take_all, lambda: take_active(mask))
    tally.store(end)
    cx.if_(end > _LIMIT, lambda: _empty_inbox(cx, tally, 0))


def read(cx: FunctionContext, tally: Val, values: range) -> Val:
    cx.if_((tally.load() | tally.at(_HAS_QUEUED).load()).ne(0), lambda: _settle(cx, tally))
    return tally.at(_COUNTERS + 2 * values.start).load(shaped(i16, len(values)))


def _chunks(src: Val) -> list[Val]:
    return [src.shuffle(range(i, i + CHUNK)) for i in range(0, REGISTER_BYTES, CHUNK)]


def _increment(tally: Val, value: Val, amount: int) -> None:
    counter = tally.at(value.resize(64) * 2 + _COUNTERS)
    counter.store(counter.load(i16, 2) + amount, 2)


def _repeats(chunk: Val) -> Val:
    """Marks bytes so that the others of a word differ: any two are at most four places apart."""
    words = chunk.view(i64)
    rotations = (words.intrinsic("fshl", words, 8 * places).view(i8) for places in range(1, 5))
    a, b, c, d = (chunk ^ rotation for rotation in rotations)
    # Minima are cheaper than a comparison each.
    return a.intrinsic("umin", b).intrinsic("umin", c.intrinsic("umin", d)).eq(0)


def _products(chunk: Val, repeats: Val) -> list[Val]:
    """For each combination of a byte's bits 7 and 3, words with a bit per value of the others."""
    cx = chunk.builder

    def holders(nibbles: Val, wanted: Sequence[int], skipped: Val | None = None) -> Val:
        """A row for each of eight values, with a bit for each byte that has it."""
        bits = [1 << wanted.index(i % 16) if i % 16 in wanted else 0 for i in range(CHUNK)]
        found = cx.intrinsic("x86.avx512.permvar.qi.512", [cx.table(bits, 8), nibbles], BYTES)
        return positional_popcount.transpose(found if skipped is None else skipped.select(0, found))

    high_nibbles, halves = chunk.view(i16).lshr(4).view(i8), (range(8), range(8, 16))
    highs = [holders(high_nibbles, half, repeats) for half in halves]
    lows = [holders(chunk, half[::-1]) for half in halves]
    return [positional_popcount.multiply(high, low).view(i64) for high in highs for low in lows]


def _count_distinct(cx: FunctionContext, tally: Val, length: Val) -> list[Val]:
    """Leaves in the inbox only repeats and what fills no register, and gives their number."""
    inbox, whole = tally.at(_INBOX), length & -REGISTER_BYTES

    def sums_in(parts: Sequence[Val]) -> list[Sequence[Val]]:
        return [parts[i : i + _PLANES + 1] for i in range(0, len(parts), _PLANES + 1)]

    def add_register(start: Val, left: Val, *parts: Val) -> list[Val]:
        products = list[list[Val]]()
        for chunk in _chunks(inbox.at(start).load(_REGISTER)):
            repeats = _repeats(chunk)
            products.append(_products(chunk, repeats))
            left = queues.append(inbox, left, chunk, repeats)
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
        counters = tally.at(_COUNTERS + half * 2 * len(by_value))
        counters.store(counters.load(added.type) + added)
    inbox.at(left).store(inbox.at(whole).load(_REGISTER))
    return [left + length - whole]


def _enqueue(cx: FunctionContext, tally: Val, length: Val) -> None:
    inbox, counters, whole = tally.at(_INBOX), tally.at(_COUNTERS), length & -REGISTER_BYTES

    def enqueue_register(start: Val) -> None:
        chunks, first = _chunks(inbox.at(start).load(_REGISTER)), inbox.at(start).load(i8)
        differences = reduce(operator.or_, (chunk ^ first for chunk in chunks))
        cx.if_(
            differences.view(i64).ne(0).bitcast(i8).eq(0),
            lambda: _increment(tally, first, REGISTER_BYTES),
            lambda: queues.enqueue(cx, counters, chunks),
        )

    def enqueue_chunk(start: Val) -> None:
        active = cx.table(range(CHUNK), 8) < (length - start).smin(CHUNK).resize(8)
        queues.enqueue(cx, counters, [inbox.at(start).load(BYTES)], active)

    cx.for_(0, whole, REGISTER_BYTES, enqueue_register)
    cx.for_(whole, length, CHUNK, enqueue_chunk)
    tally.at(_HAS_QUEUED).store(1)


@support("noinline")
def _empty_inbox(cx: FunctionContext, tally: Val, few: Val) -> None:
    inbox, length = tally.at(_INBOX), tally.load()

    def is_varied() -> list[Val]:
        return [_repeats(inbox.load(BYTES)).bitcast(i64).intrinsic("ctpop") < CHUNK // 3]

    (varied,) = cx.if_(length >= REGISTER_BYTES, is_varied, lambda: [cx.constant(0, i1)])
    (left,) = cx.if_(varied, lambda: _count_distinct(cx, tally, length), lambda: [length])
    cx.if_(
        left > few,
        lambda: _enqueue(cx, tally, left),
        lambda: cx.for_(0, left, 1, lambda i: _increment(tally, inbox.at(i).load(i8), 1)),
    )
    tally.store(0)


@support("noinline")
def _settle(cx: FunctionContext, tally: Val) -> None:
    _empty_inbox(cx, tally, _FEW)
    has_queued = tally.at(_HAS_QUEUED)
    cx.if_(has_queued.load().ne(0), lambda: queues.drain(cx, tally.at(_COUNTERS), 1))
    has_queued.store(0)
