"""The race detector's shadow memory: who has touched which bytes, and when.

Global and on-chip memory share one range of addresses, which is cut into pages. A page has an
interval set for the latest write to each byte, and one for each other mode and logical thread that
has touched it. As in FastTrack, an interval holds an epoch, not a clock. A write that another has
repeated, with no order between the two, stays on in a layer of its thread.
"""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.intervals import Interval, IntervalSet
from pypto_mlir.lowering.checks.pages import visit_pages
from pypto_mlir.lowering.checks.races import rewrites, twins
from pypto_mlir.lowering.checks.races.conflicts import note_conflict, report_conflicts
from pypto_mlir.lowering.checks.races.epochs import (
    SOLE_VALUE,
    happens_before,
    new_epoch,
    pipe_of,
    representative,
    thread_of,
)
from pypto_mlir.lowering.checks.races.state_table import Kind, entry, state_table
from pypto_mlir.lowering.checks.races.vector_clocks import SCALAR, own_clocks
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

_MODE_BITS = 3
_ON_CHIP, _MEMORY_BITS, _ADDRESS_BITS = 1 << 60, 4, 20


class Layer(abi.Record):
    """One interval set of a page. The page's own entry is its layer of latest writes."""

    next = abi.Pointer()
    owner = abi.Word()
    """A thread and a mode, or 0 for the latest writes."""
    latest = abi.Word()
    """The epoch of the latest access."""
    intervals = abi.Nested(IntervalSet)

    @property
    def mode(self) -> Val:
        owner = self.owner.load()
        return owner.eq(0).select(Mode.WRITE, owner & ((1 << _MODE_BITS) - 1))

    def overlaps(self, low: Val, high: Val, visit: Callable[[Interval], None]) -> None:
        """Visits what the layer holds of some bytes of its page."""

        def clip(old: Interval) -> None:
            visit(Interval(old.start.smax(low), old.end.smin(high), old.time))

        self.intervals.scan(self.intervals.seek(low + 1), high, clip)


def owner_of(epoch: Val, mode: Operand) -> Val:
    return ((thread_of(epoch) + 1) << _MODE_BITS) | mode


def _add_layer(cx: FunctionContext, page: Layer, owner: Val) -> Val:
    layer = Layer(arena.allocate(cx, cx.constant(Layer.SIZE)))
    layer.assign(owner=owner, next=page.next.load())
    page.next.store(layer.ptr)
    return layer.ptr


def each_page(
    cx: FunctionContext, start: Val, end: Val, visit: Callable[[Layer, Val, Val, Val], None]
) -> None:
    def page_at(number: Val) -> Layer:
        return Layer(entry(cx, Kind.PAGE, number, Layer.SIZE))

    visit_pages(cx, start, end, page_at, visit)


def modes_conflict(first: Val, second: Val, are_scalar: Val) -> Val:
    """`Mode.conflicts_with` at run time, from a word with a bit for each pair of modes."""

    def table(are_scalar: bool) -> int:
        pairs = ((a, b) for a in Mode for b in Mode if a.conflicts_with(b, are_scalar=are_scalar))
        return sum(1 << ((a << _MODE_BITS) | b) for a, b in pairs)

    bits = are_scalar.select(table(True), table(False))
    return ((bits >> ((first << _MODE_BITS) | second)) & 1).ne(0)


def chip_address(cx: FunctionContext, memory: Val, distance: Operand = 0) -> Val:
    """The address of byte 0 of one of `MEMORIES`, in this core or one further on in the block."""
    number = own_clocks(cx).number.load() + distance
    return (((number << _MEMORY_BITS) + memory) << _ADDRESS_BITS) + _ON_CHIP


class ShadowAccess(NamedTuple):
    """One operand of one run of an op. `touch` each interval of its bytes, and then `finish`."""

    cx: FunctionContext
    mode: Val
    operand: rewrites.Write

    @staticmethod
    def start(
        cx: FunctionContext,
        place: Val,
        pipe: Val,
        mode: Val,
        memory: Val,
        base: Val,
        data: Operand = 0,
    ) -> "ShadowAccess":
        """`data` is the host's address of the byte at `base`, and asks for values to be compared.

        A write that gives it is recorded before it runs, and followed by `rewrites.settle`.
        """
        epoch = new_epoch(cx, place, pipe, mode)
        return ShadowAccess(cx, mode, rewrites.Write(epoch, memory, base, cx.index(data)))

    def touch(self, start: Val, end: Val) -> None:
        base = self.operand.base
        _touch(self.cx, self.mode, base + start, base + end, *self.operand)

    def finish(self) -> None:
        cx, mode, (epoch, memory, base, _) = self
        has_conflicts = state_table(cx).conflict_count.load() > 0
        cx.if_(has_conflicts, lambda: report_conflicts(cx, epoch, mode, memory, base))


@support("noinline", shared=True)
def _touch(cx: FunctionContext, mode: Val, start: Val, end: Val, *operand: Val) -> None:
    (epoch, memory, *_), own, writes = operand, own_clocks(cx), mode.eq(Mode.WRITE)
    owner, stores = writes.select(0, owner_of(epoch, mode)), writes & memory.eq(0)
    other_bytes = cx.stack(abi.WORD_BYTES)  # Of a store: those that keep it from `SOLE_VALUE`.

    def touch_page(page: Layer, origin: Val, low: Val, high: Val) -> None:
        def visit(pointer: Val, mine: Val, sought: Val, is_touched: Val) -> list[Val]:
            layer = Layer(pointer)
            its_owner, its_mode, latest = layer.owner.load(), layer.mode, layer.latest.load()
            is_page, is_mine = its_owner.eq(0), its_owner.eq(owner)
            is_ordered = happens_before(own, latest, epoch)
            are_scalar = pipe_of(epoch).eq(SCALAR) & pipe_of(latest).eq(SCALAR)
            may_race = is_page | (modes_conflict(mode, its_mode, are_scalar) & ~is_ordered)

            def compare(old: Interval) -> None:
                first, last = old.start.smax(low), old.end.smin(high)

                def conflict() -> None:
                    facts = page.ptr, pointer, origin, first, last, old.time, mode
                    repeated = _on_conflict(cx, *facts, *operand)
                    other_bytes.store(other_bytes.load() - repeated)

                cx.if_((first < last) & ~happens_before(own, old.time, epoch), conflict)

            def search() -> list[Val]:
                intervals = layer.intervals
                index = intervals.seek(low)
                intervals.scan(index, may_race.select(high, 0), compare)
                overlaps = cx.if_(
                    stores & ~is_touched,
                    lambda: [intervals.has_any(index, low, high)],
                    lambda: [is_touched],
                )
                return [is_mine.select(index, sought), *overlaps]

            is_needed = may_race | is_mine | (stores & ~is_touched)
            found = cx.if_(is_needed, search, lambda: [sought, is_touched])
            return [layer.next.load(), is_mine.select(pointer, mine), *found]

        other_bytes.store(high - low)
        initial = [page.ptr, page.ptr, cx.constant(0), cx.constant(0, i1)]
        _, mine, sought, is_touched = cx.while_(
            lambda *state: (arena.exists(state[0]), state), visit, initial
        )
        has_layer = Layer(mine).owner.load().eq(owner)
        (mine,) = cx.if_(has_layer, lambda: [mine], lambda: [_add_layer(cx, page, owner)])
        is_sole = stores & (~is_touched | other_bytes.load().eq(0))
        Layer(mine).latest.store(epoch)
        new = Interval(low, high, epoch | is_sole.select(SOLE_VALUE, 0))
        Layer(mine).intervals.insert(new, sought)

    each_page(cx, start, end, touch_page)
    check = state_table(cx).check_against_threads.load()
    cx.if_(arena.exists(check), lambda: cx.call_pointer(check, cx.core, mode, start, end, *operand))


@support(*COLD)
def _on_conflict(cx: FunctionContext, first_layer: Val, layer: Val, *rest: Val) -> Val:
    """Notes, defers or excuses a conflict. Gives the bytes whose `SOLE_VALUE` a write inherits."""
    origin, low, high, earlier, mode, *operand = rest
    page, its_mode, write = Layer(first_layer), Layer(layer).mode, rewrites.Write(*operand)
    is_rewrite = mode.eq(Mode.WRITE) & its_mode.eq(Mode.WRITE)
    is_rewrite &= rewrites.may_be_harmless(write, earlier)
    # A read sees the same value before and after a rewrite, if some write of it came first.
    follows_read = mode.eq(Mode.WRITE) & its_mode.eq(Mode.READ) & write.data.ne(0)
    is_read = mode.eq(Mode.READ) & its_mode.eq(Mode.WRITE)
    is_sole = _covered(cx, page.ptr, low, high, 0) & state_table(cx).twins_differed.load().eq(0)

    def defer() -> None:
        rewrites.defer(cx, write, earlier, its_mode, origin + low, origin + high)

    def complain() -> None:
        def is_unordered(pointer: Val) -> tuple[Val, list[Val]]:
            def inspect() -> list[Val]:
                is_ordered = _covered(cx, pointer, low, high, write.epoch)
                return [~(Layer(pointer).mode.eq(Mode.WRITE) & is_ordered)]

            is_left = arena.exists(pointer)
            return cx.if_(is_left, inspect, lambda: [is_left])[0], [pointer]

        def find_writer() -> list[Val]:
            (found,) = cx.while_(is_unordered, lambda at: [Layer(at).next.load()], [page.ptr])
            return [arena.exists(found)]

        (is_excused,) = cx.if_(is_read & is_sole, find_writer, lambda: [is_read & is_sole])
        cx.if_(
            is_excused,
            lambda: twins.note_excused_read(cx),
            lambda: note_conflict(cx, earlier, its_mode, origin + low, origin + high),
        )

    cx.if_(is_rewrite | (follows_read & is_sole), defer, complain)
    replaces = is_rewrite & Layer(layer).owner.load().eq(0)
    cx.if_(replaces, lambda: _keep_write(cx, page, Interval(low, high, earlier)))
    return (replaces & is_sole).select(high - low, 0)


@support(*COLD)
def _covered(cx: FunctionContext, layer: Val, low: Val, high: Val, epoch: Val) -> Val:
    """Whether a layer holds all these bytes with `SOLE_VALUE`, and from before any `epoch`."""
    left = cx.stack(abi.WORD_BYTES)
    left.store(high - low)

    def count(old: Interval) -> None:
        is_before = epoch.eq(0) | happens_before(own_clocks(cx), old.time, epoch)
        counts = is_before & (old.time & SOLE_VALUE).ne(0)
        left.store(left.load() - counts.select(old.end - old.start, 0))

    Layer(layer).overlaps(low, high, count)
    return left.load().eq(0)


def _keep_write(cx: FunctionContext, page: Layer, write: Interval) -> None:
    """Puts one of the latest writes, which is about to be replaced, in the layer of its thread."""
    layer = layer_of(cx, page, owner_of(representative(own_clocks(cx), write.time), Mode.WRITE))
    layer.latest.store(layer.latest.load().intrinsic("umax", write.time))
    layer.intervals.insert(write)


def layer_of(cx: FunctionContext, page: Layer, owner: Val) -> Layer:
    """An owner's layer of a page, which is added if it is not there."""

    def is_other(pointer: Val) -> tuple[Val, list[Val]]:
        is_left = arena.exists(pointer)
        arms = (lambda: [Layer(pointer).owner.load().ne(owner)]), (lambda: [is_left])
        return cx.if_(is_left, *arms)[0], [pointer]

    (found,) = cx.while_(is_other, lambda at: [Layer(at).next.load()], [page.ptr])
    (found,) = cx.if_(arena.exists(found), lambda: [found], lambda: [_add_layer(cx, page, owner)])
    return Layer(found)


def each_access(
    cx: FunctionContext,
    start: Val,
    end: Val,
    is_wanted: Callable[[Val], Val],
    visit: Callable[[Interval], None],
) -> None:
    """Visits what is recorded of some bytes, ordered or not, in the modes that are wanted."""
    each_access_with_mode(cx, start, end, is_wanted, lambda interval, _: visit(interval))


def each_access_with_mode(
    cx: FunctionContext,
    start: Val,
    end: Val,
    is_wanted: Callable[[Val], Val],
    visit: Callable[[Interval, Val], None],
) -> None:
    def search_page(page: Layer, origin: Val, low: Val, high: Val) -> None:
        def search(pointer: Val) -> list[Val]:
            layer = Layer(pointer)

            def shifted(old: Interval) -> None:
                visit(Interval(origin + old.start, origin + old.end, old.time), layer.mode)

            cx.if_(is_wanted(layer.mode), lambda: layer.overlaps(low, high, shifted))
            return [layer.next.load()]

        cx.while_(lambda layer: (arena.exists(layer), [layer]), search, [page.ptr])

    each_page(cx, start, end, search_page)
