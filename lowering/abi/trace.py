"""The log in which a traced kernel writes its events, one chunk at a time.

An event is an `Entry` and a payload: an `Area` for each piece of memory that the op has read or
written, and then the values of its `debug.trace`.
"""

from enum import IntEnum

from pypto_mlir.lowering.abi.monitor import Monitor
from pypto_mlir.lowering.abi.records import Array, Bytes, FlexibleArray, Nested, Record, Word

CHUNK_BYTES, CHUNK_EVENTS = 1 << 21, 1 << 13
"""The kernel stops for the host once its log holds this much payload, or so many events."""
MAX_ELEMENTS = 1 << 20
"""The elements of the largest area whose contents are logged. No on-chip memory holds more."""
_LARGEST_EVENT = 16 * MAX_ELEMENTS * 8
GRID_WORDS = 12
"""Those of a `footprints.Grid` from its `width` on."""
SEE_NEXT = -1
"""The site of an entry that only has a further hull of the next, which writes several memories."""


class Entry(Record):
    """One run of an op."""

    site = Word()
    core = Word()
    """The core's block index."""
    on_cube = Word()
    """Its kind. Code outside sections runs on both, and each kind counts its cores from 0."""
    block = Word()
    end = Word()
    """Where the payload ends, and the next event's starts."""
    low = Word()
    high = Word()
    """The addresses around all that the op may have written in one memory."""
    active = Word()
    """The lanes of the warp that took part, or 1 outside SIMT functions."""
    warp = Word()
    thread_block = Word()


class Form(IntEnum):
    """How an area says which elements it has."""

    RUN = 0
    """`count` bytes from `start`. They follow, unless the op's values tell them or are too many."""
    GRID = 1
    """A `footprints.Grid` from its `width` on, and then `count` elements, each in whole bytes."""
    MAP = 2
    """`count` words, each the number of an element from `start` on, or negative for none.

    For a store or an atomic of threads, what those elements hold follows.
    """


class Area(Record):
    """The memory behind one operand in one event."""

    form = Word()
    operands = Word()
    """A bit for the position of each operand that is this memory."""
    is_written = Word()
    base = Word()
    limit = Word()
    """The address of the buffer or the on-chip memory, and its bytes."""
    start = Word()
    count = Word()
    payload_bytes = Word()
    payload = FlexibleArray(Word())


class Log(Record):
    """The monitor of a traced launch."""

    monitor = Nested(Monitor)
    skips = Word()
    """How many chunks to drop without stopping."""
    wants_elements = Word()
    """Whether to fill in the elements of areas. They take their room either way."""
    count = Word()
    end = Word()
    low = Word()
    high = Word()
    """Those of the `Entry` that comes next. Both are 0 until it writes something."""
    base = Word()
    """The memory that they are in."""
    entries = Array(Nested(Entry), 2 * CHUNK_EVENTS)
    """Only a whole event ends a chunk, so there is room for its further hulls."""
    payload = Bytes(CHUNK_BYTES + _LARGEST_EVENT)
