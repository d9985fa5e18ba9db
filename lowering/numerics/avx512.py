"""Instructions of AVX-512 on FP32 lanes that LLVM does not choose by itself."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import i1, i16, i32

from pypto_mlir.lowering.emit.builder import Val, concatenate, shaped
from pypto_mlir.lowering.emit.context import FunctionContext

LANES = 16
_CURRENT_ROUNDING = 4
_RANGE_MODES = {"min": 0b0100, "max": 0b0101, "least magnitude": 0b1010}


def takes(cx: FunctionContext, value: Val) -> bool:
    """Whether the target has AVX-512, and `value` fills a power of two of its registers."""
    lanes = value.lanes or 1
    return cx.target.has_wide_vectors and lanes >= LANES and lanes.bit_count() == 1


def _by_register(function: Callable[..., Val], *operands: Val) -> Val:
    starts = range(0, operands[0].lanes or 0, LANES)
    pieces = ([value.shuffle(range(at, at + LANES)) for value in operands] for at in starts)
    return concatenate([function(*piece) for piece in pieces])


def _masked(name: str, *operands: Val, active: Val, otherwise: Val) -> Val:
    cx = otherwise.builder
    masking = [otherwise, active.bitcast(i16), cx.constant(_CURRENT_ROUNDING, i32)]
    return cx.intrinsic(f"x86.avx512.mask.{name}.ps.512", [*operands, *masking], otherwise.type)


def scale(value: Val, exponent: Val, tested: Val, least: float) -> Val:
    """`value * 2**exponent`, or 0 where `tested` is below `least`.

    A lane that the instruction itself masks does not take the slow path of an underflow.
    """

    def piece(value: Val, exponent: Val, tested: Val) -> Val:
        active = tested.compare("uge", least)
        return _masked("scalef", value, exponent, active=active, otherwise=value.like(0))

    return _by_register(piece, value, exponent, tested)


def extreme(kind: str, lhs: Val, rhs: Val) -> Val:
    """The lane-wise `max` or `min`. The instruction orders the zeros, but would skip a NaN."""

    def piece(lhs: Val, rhs: Val) -> Val:
        mode = lhs.builder.constant(_RANGE_MODES[kind], i32)
        best = _masked("range", lhs, rhs, mode, active=rhs.compare("ord", rhs), otherwise=rhs)
        return lhs.compare("uno", lhs).select(lhs, best)

    return _by_register(piece, lhs, rhs)


def clamp_magnitude(value: Val, limit: Val) -> Val:
    """The lesser of `|value|` and `limit`. The result for a NaN is unspecified."""
    cx = value.builder
    mode = cx.constant(_RANGE_MODES["least magnitude"], i32)
    every = cx.constant(1, shaped(i1, LANES))
    return _by_register(
        lambda a, b: _masked("range", a, b, mode, active=every, otherwise=a), value, limit
    )


def look_up(table: Sequence[int], index: Val) -> Val:
    """The entry of a table of `LANES` words at each index, taken modulo that."""
    entries = index.builder.table(table, 32)
    return _by_register(lambda piece: entries.intrinsic("x86.avx512.permvar.si.512", piece), index)
