"""The memory through which a launching thread and its helpers share a launch.

A team is an array of members, and the launching thread is the first.
`lowering.native.thread_pool` has the code.
"""

from typing import Any

from pypto_mlir.lowering.abi.launch import Share
from pypto_mlir.lowering.abi.records import Bytes, Nested, Pointer, Record, Word

CACHE_LINE_BYTES = 128
"""Fields that different threads write lie this far apart, which avoids false sharing."""
_PTHREAD_OBJECT_BYTES = 64

SERVE, LAUNCH, RESUME, CANCEL, FORK = FUNCTIONS = tuple(
    f"pypto.pool.{name}" for name in ("serve", "launch", "resume", "cancel", "fork")
)
"""The symbols of the pool's functions, each of which takes a `Member`."""


class EventCount(Record):
    """A counter that one thread waits on, and others advance."""

    count = Word(alignment=CACHE_LINE_BYTES)
    has_sleeper = Word()
    payload = Word()
    """A word for the waiting thread, which gets it with the cache line of `count`."""
    mutex = Bytes(_PTHREAD_OBJECT_BYTES, alignment=CACHE_LINE_BYTES)
    condition = Bytes(_PTHREAD_OBJECT_BYTES)


class PackedCall(Record):
    """What MLIR's wrapper of an entry point takes: the addresses of its arguments and result."""

    core = Pointer()
    launch = Pointer()
    share = Pointer()
    result = Pointer()


class Job(Record):
    """What a team knows of its launch."""

    entry = Pointer()
    """The wrapper of the kernel's entry point."""
    threads = Word()
    spin_time = Word()
    """For how many nanoseconds a waiting thread spins before it starts to yield its CPU."""
    task = Pointer()
    """During a `FORK`, a function to call for each block, in place of `entry`. Otherwise null."""
    task_argument = Pointer()
    """What `task` takes before the block's number."""
    is_running = Word(alignment=CACHE_LINE_BYTES // 2)
    """Whether the launch has yet to end. Helpers read no field from here on."""
    fork = Pointer()
    """The wrapper of `FORK`, for the kernel to call."""
    fork_cost = Word()
    """The nanoseconds that it takes to share a task, for each block."""
    credit = Word()
    """The nanoseconds that sharing recent tasks has saved; see `lowering.native.forks`."""


class Member(Record):
    """One thread of a team."""

    entry_call = Nested(PackedCall)
    """The addresses of `core`, `launch`, `share` and `reports`."""
    core = Pointer()
    launch = Pointer()
    share = Pointer()
    """The share that the member is running."""
    pool_call = Pointer()
    """What MLIR's wrappers of the pool's functions take: the address of `own_address`."""
    own_address = Pointer()
    index = Word()
    shares_visited = Word()
    own_share = Nested(Share, alignment=CACHE_LINE_BYTES)
    """The share that the member starts with."""
    started = Nested(EventCount)
    """Counts the launches that have been offered to the member."""
    finished = Nested(EventCount)
    """Counts the offers that have been served or withdrawn."""
    job = Nested(Job, alignment=CACHE_LINE_BYTES)
    """The launch that the team runs. Only the first member holds one."""

    @property
    def is_offered(self) -> Any:
        """A flag of a new launch. Whichever thread clears it must advance `finished`."""
        return self.started.payload

    @property
    def reports(self) -> Any:
        """The result of the entry point. The first member's stands for the whole team."""
        return self.finished.payload
