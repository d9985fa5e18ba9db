"""Stamps: the block, the time, the op and the thread of an access, packed into one word.

Time is that of pipe V of the thread's core. It passes at each start of a block, barrier and fence.
"""

from collections.abc import Callable
from typing import NamedTuple

from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering.abi.findings import THREAD_BITS
from pypto_mlir.lowering.emit.builder import Val

SITE_BITS, _TIME_BITS, ACTOR_BITS = 11, 25, 17
_TIME_SHIFT = THREAD_BITS + SITE_BITS
_ACTOR_SHIFT = _TIME_SHIFT + _TIME_BITS
_ACTOR_MASK, _THREAD_MASK = -1 << _ACTOR_SHIFT, (1 << THREAD_BITS) - 1
END_OF_TIME = 1 << _TIME_BITS
"""No stamp is this late. Those that would be count as earlier, which can only hide a race."""

KINDS = (Mode.READ, Mode.WRITE, Mode.ATOMIC_WRITE, Mode.COMPARE_AND_SWAP)
"""The modes in which a thread accesses memory. A kind is an index here."""
READ, WRITE = KINDS.index(Mode.READ), KINDS.index(Mode.WRITE)


def by_kind(kind: Val, value_of: Callable[[Mode], int]) -> Val:
    """Looks up a value of up to 16 bits."""
    table = sum(value_of(mode) << 16 * index for index, mode in enumerate(KINDS))
    return kind.like(table).lshr(kind * 16) & 0xFFFF


def mode_of(kind: Val) -> Val:
    return by_kind(kind, int)


class Stamp(NamedTuple):
    """One stamp, or a vector of them. 0 stands for no access."""

    word: Val

    @staticmethod
    def of(actor: Val, time: Val) -> "Stamp":
        """That of site 0 and thread 0."""
        return Stamp((actor << _ACTOR_SHIFT) | (time.smin(END_OF_TIME - 1) << _TIME_SHIFT))

    @property
    def actor(self) -> Val:
        """The number of a block of a grid, or of a core for all its launches without one."""
        return self.word.lshr(_ACTOR_SHIFT)

    @property
    def time(self) -> Val:
        return self.word.lshr(_TIME_SHIFT) & (END_OF_TIME - 1)

    @property
    def site(self) -> Val:
        return self.word.lshr(THREAD_BITS) & ((1 << SITE_BITS) - 1)

    @property
    def thread(self) -> Val:
        return self.word & _THREAD_MASK

    def is_foreign_to(self, other: "Stamp") -> Val:
        return ((self.word ^ other.word) & _ACTOR_MASK).ne(0)

    def plainly_precedes(self, later: "Stamp", barrier: Val) -> Val:
        """Whether it is none, or of the same thread, or of the same block before `barrier`."""
        is_own = ((self.word ^ later.word) & (_ACTOR_MASK | _THREAD_MASK)).eq(0)
        age = self.word ^ (later.word & _ACTOR_MASK)
        return self.word.eq(0) | is_own | age.compare("ult", barrier << _TIME_SHIFT)
