"""A warp's access, against the stamps of earlier ones.

Lanes on consecutive cells are checked and recorded as one vector, as long as all that they meet
plainly precedes them. The other lanes go one by one.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import i1, i8, i64

from pypto_mlir.dialects.warps import WARP_SIZE, warp_of
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import THREAD_BITS, Problem
from pypto_mlir.lowering.abi.launch import Repetition
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.checks.findings import note_dependence, report
from pypto_mlir.lowering.checks.races.conflicts import repetition
from pypto_mlir.lowering.checks.races.epochs import core_of
from pypto_mlir.lowering.checks.races.state_table import Kind, entry
from pypto_mlir.lowering.checks.races.twins import are_twins
from pypto_mlir.lowering.checks.races.vector_clocks import clocks_of, own_clocks
from pypto_mlir.lowering.checks.threads.races import ordering, pipes
from pypto_mlir.lowering.checks.threads.races.pages import (
    PAGE_BITS,
    PAGE_BYTES,
    Page,
    Plane,
    kind_of,
    plane_of,
    planes_against,
    split_cells,
)
from pypto_mlir.lowering.checks.threads.races.stamps import WRITE, Stamp
from pypto_mlir.lowering.checks.threads.races.state import CACHED_PAGES, running_block
from pypto_mlir.lowering.emit.builder import Val, pointer_to
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane
from pypto_mlir.lowering.simt.values import (
    ballot,
    each_lane,
    first_lane,
    in_mask,
    lane_numbers,
    lanes_below,
)

_WORDS = warp_of(i64)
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
    "give each block its own elements, or make both atomic; or follow the first with "
    "pl.simt.threadfence() and an atomic, and let the second wait for that with an atomic; or "
    "do the second in a later launch of the kernel",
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


def _check_run(cx: FunctionContext, access: _Access, start: Val) -> Val:
    """Handles lanes whose elements follow each other from `start`, and gives those that are left."""
    barrier, (stamp, kind, shift, origin, _, lanes) = running_block(cx).barrier.load(), access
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

        def record() -> list[Val]:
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

    def between_blocks() -> None:
        cores = own_clocks(cx), clocks_of(cx, detector.core_of(stamps[1]))
        are_copies = repetition(cx).load().eq(Repetition.EXACT) | are_twins(cx, *cores)
        are_copies &= running_block(cx).has_grid.load().eq(0)
        # Blocks that make the same stores in the same order end with the same values.
        is_harmless = are_copies & kind.eq(WRITE) & its_kind.eq(WRITE)
        cx.if_(~is_harmless, lambda: complain(_RACE_OF_BLOCKS))

    cx.if_(stamps[0].is_foreign_to(stamps[1]), between_blocks, lambda: complain(_RACE_IN_BLOCK))


def _check_lane(cx: FunctionContext, access: _Access, lane: Val) -> None:
    block, kind, new = running_block(cx), access.kind, Stamp(access.stamp + lane)
    barrier, offset = block.barrier.load(), block.offsets[lane].load() << access.shift
    size = cx.constant(1) << access.shift

    def check_cell(byte: Val, reported: Val) -> list[Val]:
        address = access.origin + offset + byte
        page = _page_at(cx, address, _cell_shift(access))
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
                is_harmless = kind_of(plane).eq(WRITE) & _is_silent(cx, lane, byte, end, *access)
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
    lanes, offsets = access.lanes, block.offsets.ptr.load(_WORDS)
    lowest = first_lane(lanes)
    first = block.offsets[lowest].load()

    def all_have(vector: Val, value: Val) -> Val:
        return (lanes & ~ballot(vector.eq(value))).eq(0)

    def thin_out() -> list[Val]:
        """Of lanes that do the same and know the same, two stand for all."""
        has_one_value = all_have(block.values.ptr.load(_WORDS), block.values[lowest].load())
        are_alike = all_have(offsets, first) & (access.kind.ne(WRITE) | has_one_value)
        are_alike &= (block.live[warp].load().resize(32) & lanes).eq(0)
        others = lanes & (lanes - 1)
        return [are_alike.select(lanes ^ (others & (others - 1)), lanes)]

    is_run = all_have(offsets - lane_numbers(cx, 64), first - lowest)
    is_run &= _cell_shift(access).eq(access.shift)
    (left,) = cx.if_(is_run, lambda: [_check_run(cx, access, first - lowest)], thin_out)
    cx.if_(left.ne(0), lambda: _check_lanes(cx, left, *access))


@support("noinline", shared=True)
def _check_lanes(cx: FunctionContext, lanes: Val, *access: Val) -> None:
    each_lane(cx, lanes, lambda lane: _check_lane(cx, _Access(*access), lane))
