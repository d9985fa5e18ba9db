"""The checker's fields in the header of a core."""

from enum import IntFlag

from pypto_mlir.dialects import check
from pypto_mlir.lowering.abi.records import Array, Nested, Pointer, Record, Word


class Dependence(IntFlag):
    """Ways in which a launch's verdict has depended on data, that only running it can show."""

    GARBAGE = 1
    """It has read undefined bytes. Where those go may be up to data."""
    VALUES = 2
    """It is clean only because some values were equal, or as they should be."""
    STRAYS = 4
    """It has loaded bytes beyond their tile, which may come from any input."""


class Arena(Record):
    """A host thread's bump allocator, and the roots of the structures that live in it."""

    chunk = Pointer()
    """The newest chunk, or null."""
    free_bytes = Word()
    """The bytes that are left in the newest chunk."""
    total_bytes = Word()
    state_table = Pointer()
    """The race detector's state, or null; see `lowering.checks.races.state_table`."""
    access_log = Pointer()
    """The hazard check's state, or null; see `lowering.checks.hazards.records`."""


class WorkerState(Record):
    """The checker's fields of `Worker`."""

    finding_count = Word()
    """The records in the table of findings. The host clears it when it takes them."""
    finding_sequence = Word()
    """The `sequence` of the next record that is written."""
    dependence = Word()
    """A `Dependence`. The host clears it when it takes it."""
    stops_at_findings = Word()
    """Whether each new record is followed by a stop for the debugger."""
    arena = Nested(Arena)
    origin_counts = Word()
    pending_origins = Word()
    """See `lowering.checks.undefined.origins`."""


class CoreState(Record):
    """The checker's fields of `CoreState`."""

    trips = Array(Word(), check.LEVEL_COUNT)
    """For each level of nesting, the trips that its loop has started, or 0 outside the loop."""
    clocks = Pointer()
    """The core's vector clocks, or null; see `lowering.checks.races.vector_clocks`."""
    shadow = Pointer()
    """The shadow of the core's memories; see `lowering.checks.undefined.shadow_memory`."""
    threads = Pointer()
    """The block of SIMT threads, or null; see `lowering.checks.threads.races.state`."""
    has_cleared_spr = Word()
    last_squeeze = Word()
    """The place of the last `vf.squeeze` that has left a count pending."""
