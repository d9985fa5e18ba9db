"""The memory that a kernel which is compiled for stepping shares with the debugger."""

from typing import Any

from pypto_mlir.dialects.simt import MAX_THREADS
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering.abi.monitor import Monitor
from pypto_mlir.lowering.abi.records import (
    WORD_BYTES,
    Array,
    Bytes,
    FlexibleArray,
    Nested,
    Pointer,
    Record,
    Word,
)

MAX_WARPS = MAX_THREADS // WARP_SIZE
ROW_BYTES = WARP_SIZE * WORD_BYTES
"""One word of each thread of a warp."""
EVERYWHERE = -1
"""What arms a statement for all cores. For one, it is armed with that core's address."""


def warp_token(core: Any, warp: Any) -> Any:
    """What arms a statement for one warp of the core at an address."""
    return core + warp + 1


class Stepping(Record):
    """The launch's monitor."""

    monitor = Nested(Monitor)
    heeds_breakpoints = Word()
    stops_at_findings = Word()
    is_detached = Word()
    """Whether the host will not look again, so that the instruments have nothing to do."""
    is_at_statement = Word()
    """Whether the stop is that of a statement. If not, it is that of a finding."""
    hits = Word()
    """The lanes that have come to that statement from a `debug.breakpoint`."""
    latest_core = Pointer()
    """The core that has last begun a statement."""
    cores = Pointer()
    """The `CoreVariables` of the cores, in the order of their memory."""
    core_bytes = Word()
    warps_offset = Word()
    """The distance from a `CoreVariables` to the `WarpVariables` of its warps."""
    warp_bytes = Word()
    armed = FlexibleArray(Word())
    """For each statement, who is to stop there, or 0."""


class CoreVariables(Record):
    """Where a core is, and the variables of its kernel and its vector functions."""

    index = Word()
    """The core's block index, which a report may change in its header."""
    block_num = Word()
    subblock_idx = Word()
    subblock_num = Word()
    statement = Word()
    """The latest one in any kind of function, or 0."""
    kernel_statement = Word()
    function_statement = Word()
    """The latest in a vector function."""
    previous_statement = Word()
    """The one before the latest, in the same kind of function."""
    is_pending = Word()
    """Whether a `debug.breakpoint` has run since the latest statement."""
    block = Word()
    block_dim = Array(Word(), 3)
    grid_dim = Array(Word(), 3)
    thread_count = Word()
    started_warps = Word()
    """A bit for each warp of that block of threads that has begun a statement."""
    warp = Word()
    active = Word()
    """The warp that has last begun one, and its lanes that have."""
    words = FlexibleArray(Word())


class WarpVariables(Record):
    """Where the threads of a warp are, and their variables. A row has a word for each."""

    pending_lanes = Word()
    statements = Array(Word(), WARP_SIZE)
    previous_statements = Array(Word(), WARP_SIZE)
    rows = FlexibleArray(Bytes(ROW_BYTES))
