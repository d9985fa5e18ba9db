"""The log of a block's accesses, which wait until they can be replayed in the serial order."""

from collections.abc import Callable
from enum import IntEnum

from pypto_mlir.dialects import check, pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.schedule import MIXED_BLOCK
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.checks.intervals import IntervalSet
from pypto_mlir.lowering.checks.pages import visit_pages
from pypto_mlir.lowering.checks.pipelines.turns import STEP_BITS
from pypto_mlir.lowering.checks.races.epochs import PLACE_BITS
from pypto_mlir.lowering.checks.races.state_table import Kind, entry
from pypto_mlir.lowering.checks.races.vector_clocks import own_clocks
from pypto_mlir.lowering.emit.builder import Operand, Val, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support

_BLOCK_SHIFT = 47
_DELAY_BITS = pl.MAX_DELAY.bit_length()
COMMUTES = 1 << PLACE_BITS
"""Marks the stamp of an atomic update."""
_DELAY_SHIFT = PLACE_BITS + 1
_POSITION_SHIFT = _DELAY_SHIFT + _DELAY_BITS


class Stamp:
    """Which run of which op made an access, in one word. 0 stands for no write at all."""

    def __init__(self, word: Val) -> None:
        self.word = word

    @staticmethod
    def now(cx: FunctionContext, place: Operand) -> "Stamp":
        state = cx.state.pipeline
        word = (state.position.load() << _POSITION_SHIFT) | (state.delay.load() << _DELAY_SHIFT)
        return Stamp(word | place)

    @property
    def place(self) -> Val:
        return self.word & (COMMUTES - 1)

    @property
    def commutes(self) -> Val:
        return (self.word & COMMUTES).ne(0)

    @property
    def delay(self) -> Val:
        return (self.word >> _DELAY_SHIFT) & pl.MAX_DELAY

    @property
    def position(self) -> Val:
        return self.word.lshr(_POSITION_SHIFT)

    @property
    def task(self) -> Val:
        return self.position >> STEP_BITS

    @property
    def turn(self) -> Val:
        """Its place in the schedule."""
        return self.position + (self.delay << STEP_BITS)


class Action(IntEnum):
    READ = 0
    WRITE = 1
    READ_DESCRIPTOR = 2
    WRITE_DESCRIPTOR = 3
    TAKE_SLOT = 4


class Link(abi.Record):
    """The head of a list, or the start of one of its nodes."""

    next = abi.Pointer()

    def push(self, node: Val) -> None:
        Link(node).next.store(self.next.load())
        self.next.store(node)

    def pop(self) -> Val:
        node = self.next.load()
        self.next.store(Link(node).next.load())
        return node

    def each(self, visit: Callable[[Val], None]) -> None:
        def step(node: Val) -> list[Val]:
            visit(node)
            return [Link(node).next.load()]

        self.ptr.builder.while_(lambda node: (exists(node), [node]), step, [self.next.load()])

    def move_all(self, to: "Link") -> None:
        self.ptr.builder.while_(lambda: (exists(self.next.load()), []), lambda: to.push(self.pop()))


class Piece(abi.Record):
    """Some bytes of an access, counted from its `base`."""

    link = abi.Nested(Link)
    start = abi.Word()
    end = abi.Word()
    seen = abi.Word()
    """For a read, the stamp of the write that it has seen under the schedule."""


class Entry(abi.Record):
    """One operand of one run of an op."""

    link = abi.Nested(Link)
    action = abi.Word()
    stamp = abi.Word()
    core = abi.Word()
    """The address of the core that made it."""
    memory = abi.Word()
    base = abi.Word()
    """Where byte 0 is in the shadow memory, or else the address of a descriptor."""
    pieces = abi.Nested(Link)
    sees_own_write = abi.Word()
    """Whether a read also covers bytes that its own run of the stage has written."""
    values = abi.Array(abi.Word(), 5)
    """What an action on a descriptor or a cursor needs besides."""
    trips = abi.Array(abi.Word(), check.LEVEL_COUNT)


class Page(abi.Record):
    """The stamp of the latest write to each byte, in both orders."""

    link = abi.Nested(Link)
    scheduled = abi.Nested(IntervalSet)
    serial = abi.Nested(IntervalSet)
    offset = abi.Word()
    core = abi.Word()
    """Once it is in `Log.reordered`: where it starts in its tensor, and who has put it there."""


class Log(abi.Record):
    pending = abi.Nested(Link)
    """The entries, sorted by position."""
    latest = abi.Pointer()
    """The entry that was added last, unless it may have been replayed."""
    horizons = abi.Array(abi.Word(), len(MIXED_BLOCK))
    """For each core, a position before which it has nothing left to do."""
    slots_taken = abi.Nested(Link)
    """The entries of that action from the position that is being replayed, the latest first."""
    reordered = abi.Nested(Link)
    """The pages of global memory in which a write has replaced one of a later position."""
    free_entries = abi.Nested(Link)
    free_pieces = abi.Nested(Link)


def block_entry(cx: FunctionContext, kind: Kind, name: Operand, size: int) -> Val:
    """The running block's entry in the state table."""
    return entry(cx, kind, (own_clocks(cx).block.load() << _BLOCK_SHIFT) | name, size)


def own_log(cx: FunctionContext) -> Log:
    return Log(block_entry(cx, Kind.ORDER_LOG, 0, Log.SIZE))


def each_page(
    cx: FunctionContext, start: Val, end: Val, visit: Callable[[Page, Val, Val, Val], None]
) -> None:
    def page_at(number: Val) -> Page:
        return Page(block_entry(cx, Kind.ORDER_PAGE, number, Page.SIZE))

    visit_pages(cx, start, end, page_at, visit)


def each_run(
    writes: IntervalSet, low: Val, high: Val, visit: Callable[[Val, Val, Stamp], None]
) -> None:
    """Visits the runs of bytes that one write, or none, has been the last to reach."""
    cx = writes.cx

    def step(start: Val, index: Val) -> list[Val]:
        beyond = [high, high, cx.constant(0)]
        first, end, word = cx.if_(
            index < writes.length.load(), lambda: list(writes.get(index)), lambda: beyond
        )
        is_gap = start < first
        stop = is_gap.select(first, end).smin(high)
        visit(start, stop, Stamp(is_gap.select(0, word)))
        return [stop, index + (~is_gap).resize(64)]

    cx.while_(lambda *state: (state[0] < high, state), step, [low, writes.seek(low + 1)])


def _new_node(cx: FunctionContext, free: Link, size: int) -> Val:
    arms = (lambda: [free.pop()]), (lambda: [arena.allocate(cx, size)])
    return cx.if_(exists(free.next.load()), *arms)[0]


@support("noinline", shared=True)
def add_entry(
    cx: FunctionContext, log: Val, action: Val, place: Val, memory: Val, base: Val
) -> Val:
    """A new `Entry` of the running code, after all others of its position."""
    own, stamp = Log(log), Stamp.now(cx, place)
    new = Entry(_new_node(cx, own.free_entries, Entry.SIZE))
    new.assign(action=action, stamp=stamp.word, memory=memory, base=base, sees_own_write=0)
    new.core.store(cx.core)
    new.pieces.next.store(pointer_to(cx.constant(0)))
    cx.copy(new.trips.ptr, cx.state.checks.trips.ptr, Entry.trips.size)

    def precedes(node: Val) -> Val:
        def compare() -> list[Val]:
            return [Stamp(Entry(node).stamp.load()).position <= stamp.position]

        return cx.if_(exists(node), compare, lambda: [exists(node)])[0]

    latest = own.latest.load()
    (before,) = cx.while_(
        lambda link: (precedes(Link(link).next.load()), [link]),
        lambda link: [Link(link).next.load()],
        [precedes(latest).select(latest, own.pending.ptr)],
    )
    Link(before).push(new.ptr)
    own.latest.store(new.ptr)
    return new.ptr


def add_piece(log: Log, to: Entry, start: Val, end: Val, seen: Operand = 0) -> None:
    cx, last = log.ptr.builder, Piece(to.pieces.next.load())

    def add() -> None:
        piece = Piece(_new_node(cx, log.free_pieces, Piece.SIZE))
        piece.assign(start=start, end=end, seen=seen)
        to.pieces.push(piece.ptr)

    (continues,) = cx.if_(
        exists(last.ptr),
        lambda: [last.end.load().eq(start) & last.seen.load().eq(seen)],
        lambda: [exists(last.ptr)],
    )
    cx.if_(continues, lambda: last.end.store(end), add)
