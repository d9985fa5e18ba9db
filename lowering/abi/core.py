"""The header of a simulated core: all that it remembers besides the contents of its memories.

A feature that needs room here describes it by a record of its own, in a file of its own.
"""

from enum import IntEnum

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.abi import checks, elision
from pypto_mlir.lowering.abi.printing import PrintBuffer
from pypto_mlir.lowering.abi.records import WORD_BYTES, Array, Bytes, Nested, Pointer, Record, Word
from pypto_mlir.lowering.abi.sites import Report

MAX_WARNINGS = 32
GRID_BARRIER = len(pl.SyncCoreType)
"""The index of a SIMT grid's barrier, after those of `pl.sync_all`."""
_JUMP_BUFFER_BYTES = 64 * WORD_BYTES


class Exit(IntEnum):
    """Why the entry point has returned."""

    STOPPED = 0
    """A core has faulted, or its block was cancelled."""
    FINISHED = 1
    PAUSED = 2


class Status(IntEnum):
    """How far the coroutine of a core has got."""

    NEW = 0
    SUSPENDED = 1
    FINISHED = 2


class Hold(IntEnum):
    """What a whole block is stopped for; see `lowering.native.run_ahead`."""

    NONE = 0
    UNTIL_VISIT = 1
    UNTIL_BURST = 2


class Barrier(Record):
    """A barrier between cores."""

    arrivals = Word()
    openings = Word()
    last_progress = Word()
    """For a SIMT grid's, the `openings` when a block that polls has last done something new."""


class Watch(Record):
    """A range of addresses that polling SIMT threads have read. All zeros is the empty one."""

    not_start = Word()
    """The complement of the first address."""
    end = Word()


class Worker(Record):
    """What the cores of one host thread share."""

    fault = Nested(Report)
    warning_count = Word()
    output = Nested(PrintBuffer)
    activity = Word()
    """What the cores have done in this round of the scheduler."""
    core_count = Word()
    current_block = Word()
    exit = Word()
    host_float_control = Word()
    work = Word()
    """The work that polls have counted since the thread last read the clock."""
    deadline = Word()
    """When to pause next, or 0 for never; see `lowering.native.interrupts`."""
    is_stand_in = Word()
    """Whether it serves one block that runs ahead, and no thread."""
    end_of_burst = Word()
    team = Pointer()
    """The first `Member` of the threads that share bursts, or null."""
    barriers = Array(Nested(Barrier), GRID_BARRIER + 1)
    watches = Array(Nested(Watch), 8)
    elision = Nested(elision.WorkerState)
    checks = Nested(checks.WorkerState)
    warnings = Array(Nested(Report), MAX_WARNINGS)
    exit_jump = Bytes(_JUMP_BUFFER_BYTES)
    scheduler_jump = Bytes(_JUMP_BUFFER_BYTES)
    pause_jump = Bytes(_JUMP_BUFFER_BYTES)


class EventCounters(Record):
    """How often one cross-core event has been set and awaited, in each mode."""

    from_cube = Word()
    to_cube = Word()
    subblock_sets = Word()
    subblock_waits = Word()
    block_sets = Word()
    block_waits = Word()


class PipelineState(Record):
    """Where a core is in the schedule of a pipelined loop; see `lowering.checks.pipelines`."""

    beat = Word()
    """The beats of all loops so far. Tasks are numbered likewise."""
    progress = Word()
    """The first turn of the schedule that the core has not ended."""
    position = Word()
    """The place of the running code in the serial order."""
    delay = Word()


class CoreState(Record):
    """What a core remembers from one op to the next. Each block starts it at zero."""

    status = Word()
    wait = Nested(Report)
    """What the core is waiting for."""
    polls = Word()
    transfers = Word()
    pause = Word()
    """Why the core lets others run although it waits for nothing."""
    printed_bytes = Word()
    cycle = Word()
    """What `pl.get_cycle` gave last."""
    block_barrier = Nested(Barrier)
    """The barrier of `pl.sync_block`. Only that of the block's first core is used."""
    hold = Word()
    current_member = Word()
    """The core at which the block's turn goes on. Both words are used likewise."""
    pipeline = Nested(PipelineState)
    pipe_flags = Bytes(len(pl.PipeType) ** 2)
    """The flags of `pl.sync_src`: a byte for each pair of pipes, with a bit per event."""
    ctrl_changes = Word()
    """The bits of CTRL that differ from its value at launch."""
    vec_mask_cleared = Array(Word(), 2)
    """The complement of the mask that `pl.set_vec_mask` sets, low word first."""
    hf32_enabled = Word()
    hf32_ties_away = Word()
    squeezed_bytes = Word()
    """The AR register."""
    pending_squeeze = Word()
    """One more than the bytes that the next squeeze store writes; 0 if none is pending."""
    elision = Nested(elision.CoreState)
    checks = Nested(checks.CoreState)
    events = Array(Nested(EventCounters), pl.EVENT_COUNT)
    """The largest field comes last, since only cores that can wait need it cleared."""


class Core(Record):
    """The start of a core's memory."""

    own_worker = Nested(Worker)
    """The thread's `Worker`, if this is its first core. Otherwise it may be a stand-in."""
    worker = Pointer()
    """The thread's first core, and so its `Worker`."""
    launch = Pointer()
    block = Pointer()
    """The block's first core; see `MIXED_BLOCK`."""
    block_idx = Word()
    block_num = Word()
    subblock_idx = Word()
    subblock_num = Word()
    resume_jump = Bytes(_JUMP_BUFFER_BYTES)
    state = Nested(CoreState)
    elision = Nested(elision.Tables)
