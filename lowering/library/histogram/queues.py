"""Counting bytes at a pace that does not depend on their values, with AVX-512.

They are sorted into four queues by their top two bits. Each queued byte then becomes one bit of a
64-bit word, and the words are added up.
"""

import operator
from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import i64

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.library.histogram import positional_popcount
from pypto_mlir.lowering.library.histogram.positional_popcount import BYTES, CHUNK, WORDS

_QUEUES = 4
_PLANES = 4
_BATCH = 8 << _PLANES
"""The queued bytes that one addition takes."""
_LIMIT = 16 * _BATCH
"""The length at which the queues are drained, a power of two.

With one more register, a queue is still within `MAX_ADDITIONS`.
"""

# The 256 counters, then the queues' lengths, then the queues.
_LENGTHS = 2 * 256
HEADER_BYTES = _LENGTHS + CHUNK
"""The size of the counters and the lengths, which must be zero at first."""
_QUEUE_BYTES = _LIMIT + vf.REGISTER_BYTES + _BATCH + CHUNK
SIZE = HEADER_BYTES + _QUEUES * _QUEUE_BYTES


def append(queue: Val, length: Val, chunk: Val, chosen: Val) -> Val:
    """Appends the chosen bytes of a chunk to a queue, and gives its new length.

    Whatever fills the rest of the vector lies past the queue's end.
    """
    packed = queue.builder.intrinsic("experimental.vector.compress", [chunk, chosen, chunk], BYTES)
    queue.at(length).store(packed)
    return length + chosen.bitcast(i64).intrinsic("ctpop")


def enqueue(
    cx: FunctionContext, state: Val, chunks: Sequence[Val], active: Val | None = None
) -> None:
    lengths = [_length(state, number).load() for number in range(_QUEUES)]
    for chunk in chunks:
        top_bits = chunk & 0xC0
        for number, length in enumerate(lengths):
            chosen = top_bits.eq(number * CHUNK)
            chosen = chosen if active is None else chosen & active
            lengths[number] = append(_queue(state, number), length, chunk, chosen)
    for number, length in enumerate(lengths):
        _length(state, number).store(length)
    cx.if_(reduce(operator.or_, lengths) >= _LIMIT, lambda: drain(cx, state, _BATCH))


def _length(state: Val, number: Val | int) -> Val:
    return state.at(number * 8 + _LENGTHS)


def _queue(state: Val, number: Val | int) -> Val:
    return state.at(number * _QUEUE_BYTES + HEADER_BYTES)


@support("noinline", shared=True)
def drain(cx: FunctionContext, state: Val, unit: Val) -> None:
    """Moves a multiple of `unit` bytes, 1 or a batch, from each queue's end to the counters."""
    one = cx.constant(1, WORDS)

    def add_batch(batch: Val, *total: Val) -> list[Val]:
        # A rotation reads only the low six bits of each word, so eight loads that each start one
        # byte later cover 64 bytes with no unpacking.
        offsets = (start + byte for start in range(0, _BATCH, CHUNK) for byte in range(8))
        bits = [one.intrinsic("fshl", one, batch.at(offset).load(WORDS)) for offset in offsets]
        return positional_popcount.add(total, bits)

    def drain_queue(number: Val) -> None:
        queue, length = _queue(state, number), _length(state, number).load()
        kept = length & (unit - 1)

        def add_batches() -> None:
            # Zeros fill up the last batch, and are taken off again.
            cx.clear(queue.at(length), _BATCH)
            first_counter = cx.table([1] + [0] * (CHUNK - 1), 16)
            padding = first_counter * ((kept - length) & (_BATCH - 1)).resize(16)
            total = cx.for_(
                kept,
                length,
                _BATCH,
                lambda start, *total: add_batch(queue.at(start), *total),
                positional_popcount.empty_sum(cx, _PLANES),
            )
            counters = state.at(number * 2 * CHUNK)
            counters.store(
                counters.load(padding.type) + positional_popcount.counts(total) - padding
            )
            _length(state, number).store(kept)

        cx.if_(length > kept, add_batches)

    cx.for_(0, _QUEUES, 1, drain_queue)
