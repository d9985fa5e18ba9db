"""The contract between compiled kernels and the host that launches them.

A kernel's entry point is `i64 (Core *, Launch *, Share *)`. Every host thread of a launch calls it
with the same launch and memory of its own, and it runs blocks until the share has none left. That
memory holds the cores that the thread keeps alive at once, then their stacks, then the stack that
the entry point switches to. The result is `PAUSED` if the thread must call again to go on, and is
otherwise not 0 if the `Worker` holds a fault, a warning, a finding or output. A launch, a share and
the header of a core are arrays of 64-bit words.
"""

from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

from pypto_mlir.dialects import check, pl
from pypto_mlir.errors import Position

WORD_BYTES = 8
PAUSED = -1
SCHEDULES_ATTRIBUTE = "pypto.schedules"
"""The module attribute that gives the `Schedule` of each entry point."""
SITES_ATTRIBUTE = "pypto.sites"
"""The module attribute that lists a `Site` for each number that a record can hold."""


class Share(IntEnum):
    """Blocks that threads claim one by one. A launch starts with the share of all its blocks."""

    NEXT = 0
    END = 1


class Launch(IntEnum):
    """After these come the arguments: a scalar's bits; a struct's bytes; or a tensor's address,
    its size in bytes and its run-time extents."""

    NEXT_BLOCK = 0
    BLOCK_COUNT = 1
    CANCELLED = 2
    """How many blocks, counted from the last, are to end at a `pl.poll`."""
    ARGUMENTS = 3


RECORD_WORDS = 4
"""A record is a site's number, counted from 1, the block index, and two values for the message."""
MAX_WARNINGS = 32
MAX_LOANS, LOAN_WORDS = 16, 9
MAX_MERGED_TILES, MERGED_TABLE_BYTES = 6, 512


_JUMP_BUFFER_WORDS = 64


class Exit(IntEnum):
    """Why the entry point has returned."""

    STOPPED = 0
    """By a fault, or because the block was cancelled."""
    FINISHED = 1
    PAUSED = 2


class Worker(IntEnum):
    """What the cores of one host thread share. It lies in the header of the first of them."""

    FAULT = 0
    WARNING_COUNT = FAULT + RECORD_WORDS
    OUTPUT = WARNING_COUNT + 1
    """Three words: the address of what the cores have printed, its size and its capacity."""
    OUTPUT_CUT = OUTPUT + 3
    ACTIVITY = OUTPUT_CUT + 1
    CORE_COUNT = ACTIVITY + 1
    CURRENT_BLOCK = CORE_COUNT + 1
    EXIT = CURRENT_BLOCK + 1
    HOST_FLOAT_CONTROL = EXIT + 1
    WORK = HOST_FLOAT_CONTROL + 1
    DEADLINE = WORK + 1
    """When to pause next, or 0 for never; see `lowering.native.interrupts`."""
    SURVEYED = DEADLINE + 1
    """A bit per cached footprint; see `lowering.elision.executor`."""
    BARRIERS = SURVEYED + 1
    """For each `SyncCoreType`, the arrivals so far and how often the barrier has opened."""
    FINDING_COUNT = BARRIERS + 2 * len(pl.SyncCoreType)
    CHECK_STATE = FINDING_COUNT + 1
    """From here to `CHECK_STATE_END`, what the checker keeps. A checked launch starts it at 0."""
    HEAP = CHECK_STATE
    HEAP_ROOM = HEAP + 1
    HEAP_BYTES = HEAP_ROOM + 1
    """See `lowering.checks.arena`."""
    RACES = HEAP_BYTES + 1
    UNDEFINED = RACES + 1
    """Counts tags; see `lowering.checks.undefined.origins`."""
    HAZARDS = UNDEFINED + 1
    """This and `RACES` each point at the shadow state of one topic, once that is allocated."""
    CHECK_STATE_END = HAZARDS + 1
    WARNINGS = CHECK_STATE_END
    EXIT_JUMP = WARNINGS + MAX_WARNINGS * RECORD_WORDS
    SCHEDULER_JUMP = EXIT_JUMP + _JUMP_BUFFER_WORDS
    PAUSE_JUMP = SCHEDULER_JUMP + _JUMP_BUFFER_WORDS
    END = PAUSE_JUMP + _JUMP_BUFFER_WORDS


class Status(IntEnum):
    NEW = 0
    SUSPENDED = 1
    FINISHED = 2


class Core(IntEnum):
    WORKER = Worker.END
    LAUNCH = WORKER + 1
    BLOCK = LAUNCH + 1
    """Points at the block's first core. A mixed block is a cube core, then its vector cores."""
    BLOCK_IDX = BLOCK + 1
    BLOCK_NUM = BLOCK_IDX + 1
    SUBBLOCK_IDX = BLOCK_NUM + 1
    SUBBLOCK_NUM = SUBBLOCK_IDX + 1
    SHADOW = SUBBLOCK_NUM + 1
    """In checked mode, points at the core's `SHADOW_BYTES`. These follow the stacks."""
    RESUME_JUMP = Worker.END + 8
    STATE = RESUME_JUMP + _JUMP_BUFFER_WORDS
    """From here to `STATE_END`, what a core remembers between ops. Each block starts it at zero."""
    STATUS = STATE
    WAIT = STATUS + 1
    """A record of what the core is waiting for."""
    POLLS = WAIT + RECORD_WORDS
    TRANSFERS = POLLS + 1
    PAUSE = TRANSFERS + 1
    """Why the core lets others run although it waits for nothing."""
    PRINTED_BYTES = PAUSE + 1
    BLOCK_BARRIER = PRINTED_BYTES + 1
    """Two words, as in `Worker.BARRIERS`, in the block's first core."""
    EVENTS = BLOCK_BARRIER + 2
    """Six tables of 16 counters; see `lowering.pl.cores`."""
    PIPE_FLAGS = EVENTS + 6 * pl.EVENT_COUNT
    CTRL_CHANGES = PIPE_FLAGS + 16
    """CTRL, exclusive-or its value at launch."""
    VEC_MASK_CLEARED = CTRL_CHANGES + 1
    """Two words, low then high: the complement of the mask that `pl.set_vec_mask` sets."""
    SQUEEZED_BYTES = VEC_MASK_CLEARED + 2
    """The AR register."""
    PENDING_SQUEEZE = SQUEEZED_BYTES + 1
    """One more than the bytes that the next squeeze store writes; 0 if none is pending."""
    LOAN_COUNT = PENDING_SQUEEZE + 1
    MERGED_SWEEP = LOAN_COUNT + 1
    """A deferred loop, or 0; see `lowering.library.coalescing`."""
    TRIPS = MERGED_SWEEP + 1
    """See `lowering.checks.loops`."""
    TIMELINE = TRIPS + check.LEVEL_COUNT
    """See `lowering.checks.races.vector_clocks`."""
    STATE_END = TIMELINE + 1
    LOANS = STATE_END + 1
    """See `lowering.elision.deferred_copies`."""
    MERGED_AREAS = LOANS + MAX_LOANS * LOAN_WORDS
    """Their count, then the four words of each; the first is the destination."""
    MERGED_TABLE = MERGED_AREAS + 1 + 4 * MAX_MERGED_TILES
    END = MERGED_TABLE + MERGED_TABLE_BYTES // WORD_BYTES


VEC_BYTES = pl.SPACES[pl.MemorySpace.Vec].capacity
PADDING_BYTES = 4096
"""Around each memory, so that a partial store may read and write back a whole vector."""
VEC_OFFSET = 3 * PADDING_BYTES
SCRATCH_AREAS = 3
"""Stand-ins for Vec memory, which hold the sources of an op while it overwrites them."""
AREA_BYTES = VEC_BYTES + PADDING_BYTES

_CUBE_SPACES = [space for space in pl.SPACES if space is not pl.MemorySpace.Vec]
*_cube_offsets, WIDENED_OFFSET = accumulate(
    (pl.SPACES[space].capacity + PADDING_BYTES for space in _CUBE_SPACES), initial=VEC_OFFSET
)
CUBE_OFFSETS = dict(zip(_CUBE_SPACES, _cube_offsets, strict=True))
"""A cube core has these spaces where a vector core has Vec and its scratch areas."""
WIDENED_BYTES = 8 * pl.SPACES[pl.MemorySpace.Left].capacity
"""An operand of a product as FP32, which for 4-bit elements is eight times its size."""
SSBUF_OFFSET = WIDENED_OFFSET + 2 * WIDENED_BYTES
"""In the block's first core."""
SURVEYS_OFFSET = SSBUF_OFFSET + pl.SSBUF_BYTES + PADDING_BYTES
MAX_SURVEYS, SURVEY_BYTES = 62, 1024
"""Each call keeps its last two surveys. Calls beyond the limit share two more places."""
FINDINGS_OFFSET = SURVEYS_OFFSET + (MAX_SURVEYS + 2) * SURVEY_BYTES
"""In a thread's first core; see `lowering.abi.findings`."""
MAX_FINDINGS, FINDING_BYTES = 511, 256
CORE_BYTES = FINDINGS_OFFSET + (MAX_FINDINGS + 1) * FINDING_BYTES

ON_CHIP_BYTES = WIDENED_OFFSET
SHADOW_DETAILS = 16 * PADDING_BYTES
SHADOW_TAGS = SHADOW_DETAILS + ON_CHIP_BYTES
SHADOW_PLANE = SHADOW_TAGS + 8 * PADDING_BYTES
SHADOW_BYTES = SHADOW_PLANE + 4 * AREA_BYTES
"""A summary, then parts that only undefined data touches; see `lowering.checks.undefined`."""


class Schedule(NamedTuple):
    """How a kernel's cores share a host thread."""

    cores_per_block: int
    together: bool
    """Blocks wait for each other, so one thread keeps all of them alive."""
    stack_bytes: int
    """Of each core. With 0, cores never wait, and run on the entry point's stack."""
    entry_stack_bytes: int = 0
    checked: bool = False
    """One thread runs all blocks, in order."""

    def core_count(self, blocks: int) -> int:
        return self.cores_per_block * (blocks if self.together else 1)

    @property
    def bytes_per_core(self) -> int:
        return CORE_BYTES + self.stack_bytes + self.checked * SHADOW_BYTES

    def memory_bytes(self, blocks: int) -> int:
        return self.core_count(blocks) * self.bytes_per_core + self.entry_stack_bytes


DEADLOCK = "deadlock: every core that has not finished is waiting"
"""The message of the fault after which each such core's `WAIT` record says for what."""


class Site(NamedTuple):
    """A place that can fault or warn. The message is a format with fields `{0}` and `{1}`.

    For a place that prints, it is an encoded `output.Template` instead.
    """

    message: str
    position: Position | None


def entry_symbol(kernel_name: str) -> str:
    """The prefix keeps a kernel called `memcpy` apart from libc's, and hex keeps symbols ASCII."""
    plain = kernel_name.isascii() and kernel_name.isidentifier()
    return f"pypto.kernel.{kernel_name if plain else '.' + kernel_name.encode().hex()}"
