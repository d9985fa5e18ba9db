"""Masks as integers, a bit per lane, for code that branches on them or skips inactive lanes.

LLVM scalarises a vector of booleans that lives across a branch, but keeps these in registers.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import f32, i1, i64

from pypto_mlir.lowering.emit.builder import Val, int_type, shaped, size_of
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.nans import fenced

WORD_LANES = 64


def lowest_lane(word: Val) -> Val:
    """The index of the lowest set bit of a word, which must not be 0."""
    return word.builder.intrinsic("cttz", [word, word.builder.constant(1, i1)], i64)


def halves(values: Val) -> tuple[Val, Val]:
    middle = (values.lanes or 0) // 2
    return values.shuffle(range(middle)), values.shuffle(range(middle, 2 * middle))


def folded(values: Val, combine: Callable[[Val, Val], Val]) -> Val:
    """Combines the halves of a vector until it fits one of the target's registers."""
    cx: Any = values.builder
    widest = 64 if cx.target.has_wide_vectors else 32
    while size_of(values.type) > widest and (values.lanes or 1) % 2 == 0:
        values = combine(*halves(values))
    return values


def any_lane(truths: Val) -> Val:
    return truths.builder.intrinsic("vector.reduce.or", [truths], i1) if truths.lanes else truths


def any_word(truths: Val) -> Val:
    """`any_lane` of a test of 32-bit lanes. Before AVX-512, LLVM would pack them into bytes."""
    cx: Any = truths.builder
    if cx.target.has_wide_vectors or not truths.lanes:
        return any_lane(truths)
    signs = folded(truths.resize(32, signed=True), Val.__or__)
    return any_lane(fenced(signs.view(f32)).bits() < 0)


class MaskWords(NamedTuple):
    """A mask as 64-bit words, with a bit per lane."""

    words: Sequence[Val]
    lanes: int

    @classmethod
    def of(cls, active: Val) -> "MaskWords":
        assert active.lanes
        step = min(active.lanes, WORD_LANES)
        runs = (active.shuffle(range(i, i + step)) for i in range(0, active.lanes, step))
        return cls([run.bitcast(int_type(step)).resize(64) for run in runs], active.lanes)

    def any(self) -> Val:
        return reduce(operator.or_, self.words).ne(0)

    def all(self) -> Val:
        return reduce(operator.and_, self.words).eq((1 << min(self.lanes, WORD_LANES)) - 1)

    def active_count(self) -> Val:
        return reduce(operator.add, (word.intrinsic("ctpop") for word in self.words))

    def booleans(self, start: int, lanes: int) -> Val:
        """A run of lanes that lies within one word, as a vector of booleans."""
        word = self.words[start // WORD_LANES].lshr(start % WORD_LANES)
        return word.resize(lanes).bitcast(shaped(i1, lanes))


def each_set_bit(
    cx: FunctionContext,
    word: Val,
    body: Callable[..., Sequence[Val] | None],
    initial: Sequence[Val] = (),
) -> Sequence[Val]:
    """Emits a loop, as `cx.for_` does, over the indices of a word's set bits, lowest first."""
    _, *results = cx.while_(
        lambda rest, *carried: (rest.ne(0), [rest, *carried]),
        lambda rest, *carried: [rest & (rest - 1), *(body(lowest_lane(rest), *carried) or ())],
        [word, *initial],
    )
    return results


def first_lanes(count: Val, lanes: int, width: int) -> Val:
    """Booleans that hold below a signed count, made for selecting lanes of `width` bits."""
    numbers = count.builder.table(range(lanes), width)
    if lanes < (1 << width):
        return numbers.compare("ult", count.clamp(0, lanes).resize(width))
    # A count of 256 does not fit a byte lane, but the number of the last lane does.
    below = numbers.compare("ule", (count.clamp(1, lanes) - 1).resize(width))
    return (count > 0).select(below, 0)


def active_bytes(active: Val, unit: int) -> Val:
    """The bytes of a mask's active lanes, if each takes `unit`."""
    return active.bitcast(int_type(active.lanes or 0)).intrinsic("ctpop").resize(64) * unit
