"""The log in which a profiled kernel writes its events, one chunk at a time.

Kernels repeat themselves, so all that an event says but its place is kept once, as a *form*: a
`Header`, the address of each tile operand, and a tail. For a transfer of global memory the tail is
`Runs`. For a call it is the path: the site of each stretch of the vector function, and for each
access that may have bank conflicts, minus the most pieces that it has in one bank.
"""

from pypto_mlir.chip import VECTOR_CORES
from pypto_mlir.lowering.abi.monitor import Monitor
from pypto_mlir.lowering.abi.records import Array, FlexibleArray, Nested, Record, Word

CHUNK_EVENTS, CHUNK_WORDS = 1 << 16, 1 << 18
"""The kernel stops for the host once its log holds so many events, or words of forms."""
KNOWN_FORMS = 1 << 18
"""The size of the hash table of forms, which is emptied when it is half full."""
BEGINS, ENDS = range(2)
"""The parts of a core's run, or of a barrier between cores. An op with one event only begins."""
STAGES = 1
"""The part of `pl.init_output` that fills its staging area."""


class Header(Record):
    """The start of a form."""

    site = Word()
    part = Word()
    """Which of its events this is, for an op that has several."""
    mutexes = Word()
    """A bit for each id that the op's tiles carry."""
    bytes = Word()
    """What a copy moves."""
    rows = Word()
    columns = Word()
    """The extent of an op on tiles, or of a product's result."""
    detail = Word()
    """For a product its depth, for a sync its id, and otherwise whether all rows adjoin."""


class Runs(Record):
    """Evenly spaced runs of consecutive bytes, from `offset` bytes after the event's address."""

    offset = Word()
    length = Word()
    pitch = Word()
    count = Word()


class Event(Record):
    """One run of an op."""

    form = Word()
    core = Word()
    """Its place among the launch's cores, which go block by block."""
    subject = Word()
    """An address in global memory; the openings of a barrier so far; or a pipeline's task."""


class KnownForm(Record):
    digest = Word()
    number = Word()


class Log(Record):
    """The monitor of a profiled launch."""

    monitor = Nested(Monitor)
    event_count = Word()
    word_count = Word()
    end_count = Word()
    form_count = Word()
    """The forms of all chunks so far."""
    form_start = Word()
    """The first word of the form being written, or -1 if the host has taken that."""
    digest = Word()
    site_count = Word()
    least_indexed_degree = Word()
    """Fewer conflicts than these cost a gather nothing, and need not tell two paths apart."""
    events = Array(Nested(Event), CHUNK_EVENTS)
    words = Array(Word(), CHUNK_WORDS)
    ends = Array(Word(), CHUNK_EVENTS)
    """Where each new form ends in `words`."""
    known = Array(Nested(KnownForm), KNOWN_FORMS)
    tallies = FlexibleArray(Array(Word(), VECTOR_CORES))
    """What the `debug.count` of each site has counted on each vector core."""
