"""Positional population count with AVX-512 and GFNI: how many 64-bit words have each bit set.

Plane `k` of a sum holds bit `k` of eight partial counts for each of the 64 positions.
"""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import i8, i32, i64

from pypto_mlir.lowering.emit.builder import IRBuilder, Val, shaped

CHUNK = 64
"""The bytes of a vector, and the positions in a word."""
BYTES, WORDS = shaped(i8, CHUNK), shaped(i64, 8)
MAX_ADDITIONS = 31
"""The most additions that a sum can take.

Each carries up to 8 out of the last plane, into counters of one byte.
"""

_PARITY, _CARRY_GIVEN_SUM = 0x96, 0xD4


def multiply(rows: Val, columns: Val) -> Val:
    """Multiplies the 8×8 bit matrices in each word, modulo 2.

    Bit `7 - j` of byte `i` is the parity of `rows[i] & columns[j]`.
    """
    cx = rows.builder
    return cx.intrinsic("x86.vgf2p8affineqb.512", [rows, columns, cx.constant(0, i8)], BYTES)


def transpose(matrices: Val) -> Val:
    """Transposes the 8×8 bit matrix in each word.

    Bit `i` of byte `j` becomes bit `7 - j` of byte `i`.
    """
    return multiply(matrices.builder.table([1 << (i % 8) for i in range(CHUNK)], 8), matrices)


def empty_sum(cx: IRBuilder, planes: int) -> list[Val]:
    """A sum of no words: the count of carries out of its last plane, then the planes."""
    return [cx.constant(0, BYTES), *[cx.constant(0, WORDS)] * planes]


def add(total: Sequence[Val], addends: list[Val]) -> list[Val]:
    """Adds `2**planes` vectors of words to a sum."""
    carried, *planes = total
    for level, plane in enumerate(planes):
        planes[level], addends = _add_to_plane(plane, addends)
    (carry,) = addends
    return [carried + _count_positions(carry), *planes]


def counts(total: Sequence[Val]) -> Val:
    """A sum's count for each position, in 16 bits."""
    carried, *planes = total
    highest_first = map(_count_positions, reversed(planes))
    low = reduce(lambda upper, count: upper + upper + count, highest_first)
    return (carried.resize(16) << len(planes)) + low.resize(16)


def _ternary(a: Val, b: Val, c: Val, truth_table: int) -> Val:
    """A bitwise function of three vectors, in one instruction. From `&` and `|`, LLVM makes two."""
    operands = [a, b, c, a.builder.constant(truth_table, i32)]
    return a.builder.intrinsic("x86.avx512.pternlog.q.512", operands, a.type)


def _add_to_plane(plane: Val, addends: list[Val]) -> tuple[Val, list[Val]]:
    """Carry-save addition of vectors to a plane: gives the new plane, and half as many carries.

    The plane goes in last, as it is ready last.
    """
    carries = list[Val]()
    while len(addends) > 1:
        a, b, c, *addends = addends if len(addends) > 2 else [*addends, plane]
        addends.append(_ternary(c, a, b, _PARITY))
        carries.append(_ternary(a, b, addends[-1], _CARRY_GIVEN_SUM))
    return addends[0], carries


def _count_positions(words: Val) -> Val:
    """Counts for each bit position, in a byte, how many of the eight words have that bit."""
    matrices = words.view(i8).shuffle([i % 8 * 8 + i // 8 for i in range(CHUNK)])
    return transpose(matrices).intrinsic("ctpop")
