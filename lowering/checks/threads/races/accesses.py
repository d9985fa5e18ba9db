"""A warp's access, against the stamps of earlier ones.

Lanes on consecutive cells are checked and recorded as one vector, as long as all that they meet
plainly precedes them. A warp may have several such runs. The other lanes go one by one.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import i1, i8, i64

from pypto_mlir.dialects.warps import WARP_SIZE, warp_of
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import THREAD_BITS, Problem
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.checks.findings import note_dependence, report
from pypto_mlir.lowering.checks.intervals import Interval
from pypto_mlir.lowering.checks.races.epochs import core_of
from pypto_mlir.lowering.checks.races.state_table import Kind, entry
from pypto_mlir.lowering.checks.threads.races import ordering, pipes
from pypto_mlir.lowering.checks.threads.races.pages import (
    PAGE_BITS,
    PAGE_BYTES,
    Page,
    Plane,
    add_run,
    kind_of,
    plane_of,
    planes_against,
    split_cells,
)
from pypto_mlir.lowering.checks.threads.races.stamps import READ, WRITE, Stamp
from pypto_mlir.lowering.checks.threads.races.state import CACHED_PAGES, running_block
from pypto_mlir.lowering.emit.builder import Val, pointer_to
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane
from pypto_mlir.lowering.simt.values import (
    ALL_LANES,
    ballot,
    each_lane,
    first_lane,
    in_mask,
    lane_numbers,
    lanes_below,
)

_WORDS = warp_of(i64)
_SHORTEST_RUN = 4
_VERBS = "reads|writes|atomically updates|atomically updates"
_MESSAGE = (
    f"{{0:thread}} {{2:{_VERBS}}} {{span}} of {{here.memory}} memory in {{here.tile}}, and nothing "
    f"makes it wait for {{1:thread}}, which {{3:{_VERBS}}} them"
)
_RACE_IN_BLOCK = Problem(
    "race",
    _MESSAGE,
    "put pl.simt.syncthreads() between the two, even within a warp; or give each thread its own "
    "element, or make both atomic",
)
_RACE_OF_BLOCKS = Problem(
    "core-race",
    _MESSAGE,
    "give each block its own elements, or make both atomic; or, after the first, let one thread "
    "do both pl.simt.threadfence() and then an atomic, and let the second wait for that with an "
    "atomic; or do the second in a later launch of the kernel",
)


class _Access(NamedTuple):
    """What the lanes of an access share. Their elements are in `Block.offsets`."""

    stamp: Val
    """That of lane 0."""
    kind: Val
    shift: Val
    """The logarithm of an element's bytes."""
    origin: Val
    """The address of element 0 in the shadow memory."""
    data: Val
    """Where the host keeps that element."""
    lanes: Val


@support("noinline", shared=True)
def _prepare_page(cx: FunctionContext, number: Val, shift: Val) -> Val:
    block, page = running_block(cx), Page(entry(cx, Kind.THREAD_PAGE, number, Page.SIZE))
    launch, visitor = block.launch.load(), page.visitor.load()

    def prepare() -> None:
        meets_other = visitor.ne(0) & core_of(visitor).ne(core_of(launch))
        page.is_shared.store(page.is_shared.load() | meets_other.resize(64))
        page.assign(prepared=launch, visitor=launch, exposed=pipes.exposed_kinds(cx, page.origin))

    cx.if_(visitor.eq(0), lambda: page.assign(number=number, shift=shift))
    cx.if_(shift < page.shift.load(), lambda: split_cells(cx, page.ptr, shift))
    cx.if_(page.prepared.load().ne(launch), prepare)
    block.detector.pages[_cache_slot(number)].store(page.ptr)
    return page.ptr


def _cache_slot(number: Val) -> Val:
    # Tensors often lie a power of two apart.
    return (number ^ (number >> 7) ^ (number >> 13)) & (CACHED_PAGES - 1)


def _page_at(cx: FunctionContext, address: Val, shift: Val) -> Page:
    """The page of an address, with cells of at most `1 << shift` bytes."""
    block, number = running_block(cx), address >> PAGE_BITS
    cached = Page(block.detector.pages[_cache_slot(number)].load())

    def compare() -> list[Val]:
        is_ready = cached.prepared.load().eq(block.launch.load()) & (cached.shift.load() <= shift)
        return [cached.number.load().eq(number) & is_ready]

    (is_hit,) = cx.if_(exists(cached.ptr), compare, lambda: [cx.constant(0, i1)])
    arms = (lambda: [_prepare_page(cx, number, shift)]), (lambda: [cached.ptr])
    return Page(cx.if_(cx.unlikely(~is_hit), *arms)[0])


def _cell_shift(access: _Access) -> Val:
    """That of the largest cells that the elements are made of."""
    return lowest_lane(access.origin | (access.shift.like(1) << access.shift))


def _is_exposed(page: Page, kind: Val) -> Val:
    return ((page.exposed.load() >> kind) & 1).ne(0)


def _check_run(cx: FunctionContext, access: _Access, lanes: Val, start: Val) -> Val:
    """Handles lanes whose elements follow each other from `start`. Gives those that are left."""
    barrier, (stamp, kind, shift, origin, *_) = running_block(cx).barrier.load(), access
    address, new = origin + (start << shift), Stamp(lane_numbers(cx, 64) + stamp)

    def in_page(rest: Val, left: Val) -> list[Val]:
        page = _page_at(cx, address + (first_lane(rest) << shift), _cell_shift(access))
        index = (address - page.origin) >> shift
        here = rest & lanes_below((cx.constant(PAGE_BYTES) >> shift) - index)

        def sift(plane: Val, clear: Val) -> list[Val]:
            old = Stamp(page.cell(plane, index).load(_WORDS))
            return [clear & ballot(old.plainly_precedes(new, barrier))]

        def blend(plane: Plane, chosen: Val, stamps: Val) -> None:
            cell = page.open_cell(plane_of(kind, plane), index)
            cell.store(in_mask(chosen).select(stamps, cell.load(_WORDS)))

        def as_vector() -> list[Val]:
            page.expand()
            (clear,) = page.each_plane(planes_against(kind), sift, [here])
            old = Stamp(page.open_cell(plane_of(kind, Plane.LATEST), index).load(_WORDS))
            displaced = clear & ~ballot(old.plainly_precedes(new, barrier))

            def keep() -> None:
                foreign = displaced & ballot(old.is_foreign_to(new))
                for plane, chosen in ((Plane.FOREIGN, foreign), (Plane.RIVAL, displaced ^ foreign)):
                    cx.if_(chosen.ne(0), lambda p=plane, c=chosen: blend(p, c, old.word))

            cx.if_(displaced.ne(0), keep)
            blend(Plane.LATEST, clear, new.word)
            return [here ^ clear]

        def as_run() -> list[Val]:
            low, count = first_lane(here), here.intrinsic("ctpop").resize(64)
            run = Interval(index + low, index + low + count, stamp - index)
            has_no_gap = here.lshr(low.resize(32)).eq(lanes_below(count))
            return [
                *cx.if_(
                    has_no_gap, lambda: [add_run(page, kind, run, barrier)], lambda: [has_no_gap]
                )
            ]

        def record() -> list[Val]:
            has_runs = page.is_expanded.load().eq(0)
            (is_done,) = cx.if_(has_runs, as_run, lambda: [has_runs])
            return [*cx.if_(is_done, lambda: [here.like(0)], as_vector)]

        fits = page.shift.load().eq(shift) & ~_is_exposed(page, kind)
        return [rest ^ here, left | cx.if_(fits, record, lambda: [here])[0]]

    return cx.while_(lambda *state: (state[0].ne(0), state), in_page, [lanes, lanes.like(0)])[1]


@support("noinline", shared=True)
def _is_silent(cx: FunctionContext, lane: Val, start: Val, end: Val, *shared: Val) -> Val:
    """Whether a lane stores into some bytes of its element what they hold by its turn."""
    block, access = running_block(cx), _Access(*shared)
    offset, value = block.offsets[lane].load(), block.values[lane]
    before = ballot(block.offsets.ptr.load(_WORDS).eq(offset)) & access.lanes & lanes_below(lane)
    last = 63 - cx.intrinsic("ctlz", [before.resize(64) | 1, cx.constant(1, i1)], i64)
    in_memory = pointer_to(access.data + (offset << access.shift))
    old = before.ne(0).select(block.values[last], in_memory)

    def compare(byte: Val, is_same: Val) -> list[Val]:
        return [is_same & old.at(byte).load(i8).eq(value.at(byte).load(i8))]

    is_store = access.kind.eq(WRITE)
    return cx.for_(start, is_store.select(end, start), 1, compare, [is_store], plain=True)[0]


@support(*COLD)
def _report(cx: FunctionContext, new: Val, old: Val, kind: Val, its_kind: Val, *span: Val) -> None:
    detector, stamps = running_block(cx).detector, (Stamp(new), Stamp(old))
    here, other = (detector.places[stamp.site].load() for stamp in stamps)
    values = [*map(detector.thread_id_of, stamps), kind, its_kind]

    def complain(problem: Problem) -> None:
        report(cx, problem, here=here, other=other, span=(span[0], span[1]), values=values)

    is_foreign = stamps[0].is_foreign_to(stamps[1])
    cx.if_(is_foreign, lambda: complain(_RACE_OF_BLOCKS), lambda: complain(_RACE_IN_BLOCK))


@support("noinline", shared=True)
def _is_harmless(
    cx: FunctionContext, page: Val, index: Val, old: Val, kind: Val, its_kind: Val, is_silent: Val
) -> Val:
    """Whether an unordered access to a cell cannot change what any thread sees.

    Besides equal stores, that goes for cores that do just the same: their stores end with the same
    value, and one that has stored may read, as long as the other changes nothing.
    """
    block, writes = running_block(cx), plane_of(cx.constant(WRITE), Plane.LATEST)
    is_copy = ordering.are_copies(cx, block.detector.core_of(Stamp(old)))

    def against_write() -> list[Val]:
        has_stored = ~Stamp(Page(page).cell(writes, index).load()).is_foreign_to(block.now)
        return [is_silent | (is_copy & (kind.eq(WRITE) | (kind.eq(READ) & has_stored)))]

    return cx.if_(
        its_kind.eq(WRITE), against_write, lambda: [is_silent & is_copy & its_kind.eq(READ)]
    )[0]


def _check_lane(cx: FunctionContext, access: _Access, lane: Val) -> None:
    block, kind, new = running_block(cx), access.kind, Stamp(access.stamp + lane)
    barrier, offset = block.barrier.load(), block.offsets[lane].load() << access.shift
    size = cx.constant(1) << access.shift

    def check_cell(byte: Val, reported: Val) -> list[Val]:
        address = access.origin + offset + byte
        page = _page_at(cx, address, _cell_shift(access))
        page.expand()
        index = (address & (PAGE_BYTES - 1)) >> page.shift.load()
        end = byte + (cx.constant(1) << page.shift.load())

        def compare(plane: Val, reported: Val) -> list[Val]:
            old = Stamp(page.cell(plane, index).load())

            def complain() -> list[Val]:
                span = offset + byte, offset + end
                _report(cx, new.word, old.word, kind, kind_of(plane), *span)
                return [old.word]

            def excuse() -> list[Val]:
                note_dependence(cx, Dependence.VALUES)
                return [reported]

            def judge() -> list[Val]:
                facts = old.word, kind, kind_of(plane), _is_silent(cx, lane, byte, end, *access)
                is_harmless = _is_harmless(cx, page.ptr, index, *facts)
                return [*cx.if_(is_harmless, excuse, complain)]

            def inspect() -> list[Val]:
                is_ordered = ordering.precedes(cx, old.word, new.thread)
                return [*cx.if_(is_ordered, lambda: [reported], judge)]

            is_settled = old.plainly_precedes(new, barrier) | old.word.eq(reported)
            return [*cx.if_(cx.unlikely(~is_settled), inspect, lambda: [reported])]

        def against_ops() -> None:
            is_silent = _is_silent(cx, lane, byte, end, *access)
            ends = address, address - byte + end
            pipes.check_thread(cx, new.word, kind, access.origin, *ends, is_silent)

        def keep() -> None:
            foreign, rival = plane_of(kind, Plane.FOREIGN), plane_of(kind, Plane.RIVAL)
            page.open_cell(old.is_foreign_to(new).select(foreign, rival), index).store(old.word)

        cx.if_(cx.unlikely(_is_exposed(page, kind)), against_ops)
        (reported,) = page.each_plane(planes_against(kind), compare, [reported])
        latest = page.open_cell(plane_of(kind, Plane.LATEST), index)
        old = Stamp(latest.load())
        cx.if_(~old.plainly_precedes(new, barrier), keep)
        latest.store(new.word)
        return [end, reported]

    zero = cx.constant(0)
    cx.while_(lambda *state: (state[0] < size, state), check_cell, [zero, zero])


@support("noinline", shared=True)
def check_warp(cx: FunctionContext, place: Val, site: Val, warp: Val, *rest: Val) -> None:
    """Checks and records an access. `rest` is an `_Access` but for its stamp."""
    block = running_block(cx)
    access = _Access(block.now.word + (site << THREAD_BITS) + warp * WARP_SIZE, *rest)
    block.detector.places[site].store(site.ne(0).select(place, 0))

    def check_piece(lanes: Val) -> list[Val]:
        offsets, lowest = block.offsets.ptr.load(_WORDS), first_lane(lanes)
        first = block.offsets[lowest].load()

        def thin_out() -> list[Val]:
            """Of lanes that do the same and know the same, two stand for all."""
            equal = ballot(block.values.ptr.load(_WORDS).eq(block.values[lowest].load()))
            alike = ballot(offsets.eq(first)) & access.kind.eq(WRITE).select(equal, ALL_LANES)
            piece = _leading(lanes, alike & ~block.live[warp].load().resize(32))
            others = piece & (piece - 1)
            spared = others & (others - 1)
            return [spared.ne(0).select(piece, lanes), spared.ne(0).select(piece ^ spared, lanes)]

        run = _leading(lanes, ballot((offsets - lane_numbers(cx, 64)).eq(first - lowest)))
        is_run = run.eq(lanes) | (run.intrinsic("ctpop") >= _SHORTEST_RUN)
        piece, left = cx.if_(
            is_run & _cell_shift(access).eq(access.shift),
            lambda: [run, _check_run(cx, access, run, first - lowest)],
            thin_out,
        )
        cx.if_(left.ne(0), lambda: _check_lanes(cx, left, *access))
        return [lanes ^ piece]

    cx.while_(lambda lanes: (lanes.ne(0), [lanes]), check_piece, [access.lanes])


def _leading(lanes: Val, chosen: Val) -> Val:
    """The lanes below the first that is not chosen."""
    others = lanes & ~chosen
    return lanes & ((others & -others) - 1)


@support("noinline", shared=True)
def _check_lanes(cx: FunctionContext, lanes: Val, *access: Val) -> None:
    each_lane(cx, lanes, lambda lane: _check_lane(cx, _Access(*access), lane))
