"""The memory through which a launching thread and its helpers share a launch.

A team is an array of members, and the launching thread is the first.
`lowering.native.thread_pool` has the code.
"""

from enum import IntEnum

from pypto_mlir.lowering import abi

_LINE = 16
"""Words that different threads write lie this far apart, so that they share no cache line."""
_PTHREAD_WORDS = 8


class Event(IntEnum):
    """A counter that one thread waits on."""

    COUNT = 0
    HAS_SLEEPER = 1
    MUTEX = _LINE
    CONDITION = MUTEX + _PTHREAD_WORDS
    END = CONDITION + _PTHREAD_WORDS


class Member(IntEnum):
    ENTRY_CALL = 0
    """The ExecutionEngine's wrappers take pointers to the arguments and the result: here, to
    `CORE`, `LAUNCH`, `SHARE` and `REPORTS`."""
    CORE = ENTRY_CALL + 4
    LAUNCH = CORE + 1
    SHARE = LAUNCH + 1
    POOL_CALL = SHARE + 1
    """Likewise for the functions of the pool: a pointer to `SELF`."""
    SELF = POOL_CALL + 1
    INDEX = SELF + 1
    SHARES_VISITED = INDEX + 1
    OWN_SHARE = _LINE
    """The `abi.Share` that this member starts with."""
    STARTED = 2 * _LINE
    """An `Event` that counts the launches offered to this member."""
    IS_OFFERED = STARTED + Event.HAS_SLEEPER + 1
    """Whoever clears this, the helper or the launching thread, must advance `FINISHED`."""
    FINISHED = STARTED + Event.END
    REPORTS = FINISHED + Event.HAS_SLEEPER + 1
    """What the entry point returned. The first member's stands for the whole team."""
    JOB = FINISHED + Event.END
    END = JOB + _LINE


class Job(IntEnum):
    """Words of the first member that describe the launch."""

    ENTRY = Member.JOB
    THREADS = ENTRY + 1
    PATIENCE = THREADS + 1
    """For how many nanoseconds a waiting thread keeps its CPU to itself."""
    IS_RUNNING = PATIENCE + _LINE // 2


MEMBER_BYTES = Member.END * abi.WORD_BYTES

SERVE, LAUNCH, RESUME, CANCEL = FUNCTIONS = tuple(
    f"pypto.pool.{name}" for name in ("serve", "launch", "resume", "cancel")
)
