"""The tables of the timing model. The host fills them in, and `lowering.timing` runs on them.

Times are in cycles. An index of -1 stands for nothing.
"""

from enum import IntEnum, IntFlag
from typing import Any, Generic, NamedTuple

from xdsl.dialects.builtin import f64, i32

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.abi.records import Array, Field, Pointer, Record, RecordT, Word

LINK, SIMULATE, WALK, SCHEDULE = FUNCTIONS = tuple(
    f"pypto.timing.{name}" for name in ("link", "simulate", "walk", "schedule")
)
"""The symbols. The last takes a `VectorUnit`, and the others a `Chip`."""

PIPES = tuple(pipe for pipe in pl.PipeType if pipe is not pl.PipeType.ALL)
SCALAR = PIPES.index(pl.PipeType.S)
LINE_BITS, SCALAR_LINE_BITS = 7, 6
"""The lines of L2 have 128 bytes, and those of the scalar unit's cache 64."""
BUFFERS = 64
"""Tiles that overlap make one buffer. A core's further ones share the bits of these."""
LOCKS = pl.MUTEX_COUNT + len(PIPES) ** 2 * pl.FLAG_COUNT
"""The mutexes of a core, and then its flags."""


class _RealSlot(NamedTuple):
    ptr: Any

    def load(self) -> Any:
        return self.ptr.load(f64)

    def store(self, value: Any) -> None:
        is_number = isinstance(value, int | float)
        self.ptr.store(self.ptr.builder.constant(float(value), f64) if is_number else value)


class _HalfSlot(NamedTuple):
    ptr: Any

    def load(self) -> Any:
        return self.ptr.load(i32).resize(64, signed=True)

    def store(self, value: Any) -> None:
        self.ptr.store(self.ptr.builder.index(value).resize(32))


class Real(Field[Any]):
    """A double."""

    def view(self, pointer: Any) -> Any:
        return _RealSlot(pointer)


class Half(Field[Any]):
    """A 32-bit integer, which is loaded as a word."""

    def __init__(self) -> None:
        super().__init__(4, alignment=4)

    def view(self, pointer: Any) -> Any:
        return _HalfSlot(pointer)


class _Rows(Generic[RecordT]):
    def __init__(self, pointer: Any, cls: type[RecordT]) -> None:
        self._first, self._cls = pointer.to_pointer_slot().load(), cls

    def __getitem__(self, index: Any) -> RecordT:
        return self._cls.item(self._first, index)


class Table(Field[_Rows[RecordT]]):
    """The address of an array of records."""

    def __init__(self, cls: type[RecordT]) -> None:
        super().__init__()
        self._cls = cls

    def view(self, pointer: Any) -> _Rows[RecordT]:
        return _Rows(pointer, self._cls)


# The timeline


class Action(IntEnum):
    """What an op needs besides its pipe. From `LOAD` on, all cores take turns by their times."""

    NONE = 0
    SCALAR_READ = 1
    SCALAR_WRITE = 2
    ARRIVE = 3
    AWAIT = 4
    LOAD = 5
    STORE = 6
    END = 7


class Cause(IntEnum):
    """A kind of edge. An edge is the index of the earlier node, shifted left by `CAUSE_BITS`."""

    PIPE = 0
    ISSUE = 1
    PHASE = 2
    """It waits for the other's start; from here on, for the other to be done."""
    BARRIER = 3
    LOCK = 4
    MEETING = 5


CAUSE_BITS = 3
CAUSE_MASK = (1 << CAUSE_BITS) - 1


class Step(Record):
    """What the events of one form do."""

    action = Word()
    pipe = Word()
    issue = Real()
    """The time that it takes on S."""
    cycles = Real()
    """The time that it takes on its pipe, or for a transfer of global memory the least."""
    latency = Real()
    """From free to done. For a scalar read, what a new line adds."""
    delay = Real()
    """What its locks and its meeting add."""
    first_lock = Word()
    acquires = Word()
    releases = Word()
    """A bit for each of the `LOCKS` from `first_lock` on."""
    drains = Word()
    """A bit for each pipe whose earlier work it waits for."""
    awaits_phase = Word()
    ends_phase = Word()
    """A bit for each buffer, as in the next four."""
    reads = Word()
    writes = Word()
    guards = Word()
    """Those that it locks as if each had a mutex of its own, to see what that would gain."""
    doubles = Word()
    """Those of them that are to have a second slot."""
    fences = Word()
    """The pipes that it also drains, if it has `Mark.CONFLICTS`."""
    first_run = Word()
    end_of_runs = Word()
    """Its `profile.Runs`, as indices of words."""
    ideal_bytes = Word()
    """If not 0, what it is charged for in place of its lines."""
    weight = Real()
    """Of its misses."""
    load_share = Real()
    """For an atomic store, how much of a load it is too."""
    # Results, summed over its events
    busy = Real()
    line_bytes = Word()
    unordered = Word()
    """How often a guard or a fence has given it an edge that no mutex would."""
    critical_pipe = Real()
    critical_memory = Real()
    critical_latency = Real()
    critical_issue = Real()
    critical_wait = Real()


class Mark(IntFlag):
    WRITES_BACK = 1
    """L2 is full by then."""
    CONFLICTS = 2
    """It touches a line that an earlier transfer has, and one of the two is a store."""
    CRITICAL = 4


class Node(Record):
    """One event. A core's are consecutive, in program order."""

    subject = Word()
    """An address, or the index of a meeting."""
    issue = Real()
    """The time that S spends between its own latest node and this one."""
    start = Real()
    free = Real()
    done = Real()
    """Each is negative until it is known."""
    step = Half()
    next = Half()
    """The one after it on its pipe."""
    end_of_edges = Half()
    """Its edges follow those of the node before it. The first is that of its pipe."""
    cause = Half()
    """The edge that has decided its start."""
    finisher = Half()
    """The node that has decided when it is done: itself, unless an earlier one is done later."""
    lines = Half()
    misses = Half()
    marks = Half()


class Edge(Record):
    value = Half()


class Meeting(Record):
    """One opening of a barrier or an event between cores. The first ones start the blocks."""

    missing = Half()
    latest = Half()
    first_core = Half()
    end_of_cores = Half()
    """Those that may be waiting."""


class CoreClock(Record):
    """A core during the simulation."""

    first = Word()
    end = Word()
    """Its nodes."""
    heads = Array(Word(), len(PIPES))
    """The first node of each pipe that is not done."""
    busy = Array(Real(), len(PIPES))
    scalar_line = Word()
    ended = Word()
    """In a block's first core, how many of its cores have."""
    pending = Word()
    """Its earliest node that waits for its turn among all cores."""
    pending_start = Real()
    is_awake = Word()


class Chip(Record):
    steps = Table(Step)
    nodes = Table(Node)
    edges = Table(Edge)
    meetings = Table(Meeting)
    cores = Table(CoreClock)
    words = Pointer()
    stamps = Pointer()
    """For each line of L2, 0 or twice one more than `filled` at its last use, and 1 if stored.

    If this is null, the nodes keep the lines, misses and marks of an earlier run.
    """
    line_count = Word()
    core_count = Word()
    cores_per_block = Word()
    l2_bytes = Word()
    is_warm = Word()
    hbm_rate = Real()
    l2_rate = Real()
    pipe_rate = Real()
    write_back_weight = Real()
    # State
    filled = Word()
    memory = Real()
    """When the memory system is free."""
    memory_busy = Real()
    next_block = Word()
    awake_cores = Word()
    last = Word()
    """The latest node of `Action.END`."""
    is_finished = Word()


# Vector functions


class Effect(IntEnum):
    """What a row of microcode does."""

    COMPUTE = 0
    LOAD = 1
    STORE = 2
    COPY = 3
    DELAY = 4
    """Adds `latency` to the front."""
    ALIGN = 5
    """Rounds the front up to a cycle first."""
    FENCE = 6
    """Orders the accesses in the mask `held` by `latency` after those of the effect `brief`."""


SOURCES, RESULTS, SLOT_BITS = 5, 2, 8
NOWHERE, DISCARD = range(2)
"""The register that is always ready, and the one that nothing reads."""


class MicroOp(Record):
    effect = Word()
    sources = Array(Word(), SOURCES)
    results = Array(Word(), RESULTS)
    held = Word()
    """The slots that it takes for `hold` cycles: a count in each `SLOT_BITS` bits."""
    hold = Word()
    brief = Word()
    brief_cycles = Word()
    """Likewise, further ones."""
    latency = Word()
    adds_hold = Word()
    """Whether its latency counts from the end of its hold."""
    is_banked = Word()
    """Whether the path has its conflicts, which may lengthen its hold."""
    ignores_conflicts = Word()


class Stretch(Record):
    """Straight-line code, as rows of microcode."""

    first = Word()
    end = Word()


class Call(Record):
    first = Word()
    end = Word()
    """Its path, as indices of words."""
    cycles = Word()
    """The result: the largest start plus latency."""


class Cycle(Record):
    number = Word()
    taken = Word()


class VectorUnit(Record):
    microcode = Table(MicroOp)
    stretches = Table(Stretch)
    calls = Table(Call)
    cycles = Table(Cycle)
    """A ring, of which `cycle_mask` is the last index, for the slots that are taken."""
    words = Pointer()
    ready = Pointer()
    """For each register, when it is."""
    queue = Pointer()
    next_call = Word()
    call_count = Word()
    cycle_mask = Word()
    queue_size = Word()
    issue_width = Word()
    slots = Word()
    """How many there are of each, as in `MicroOp.held`."""
    origin = Word()
    """The time at which the call starts. It only grows, so nothing needs clearing between calls."""
