"""Logging each form of load and store. Most only lengthen a run, which takes no call."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1, i32

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.findings import place
from pypto_mlir.lowering.checks.hazards import access_log, gather_bitmap
from pypto_mlir.lowering.checks.hazards.access_log import Access, Header, Site, Steps, Words
from pypto_mlir.lowering.checks.races.rules import vector_access
from pypto_mlir.lowering.emit.builder import Val, address_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Tile, displace
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, MaskWords, each_set_bit
from pypto_mlir.lowering.pl.tiles import valid_shape
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.memory import start_of

_BLOCKS = vf.REGISTER_BYTES // pl.BLOCK_BYTES
_FAR_INDEX = 1 << 40

_ORDERS: dict[vf.MemBarMode, tuple[Header, ...]] = {
    vf.MemBarMode.VST_VLD: (Header.VST_VLD,),
    vf.MemBarMode.VLD_VST: (Header.VLD_VST,),
    vf.MemBarMode.VST_VST: (Header.VST_VST,),
    vf.MemBarMode.VV_ALL: (Header.VST_VLD, Header.VLD_VST, Header.VST_VST),
}
"""The other modes concern scalar accesses, which a vector function cannot make."""


class _Bounds(NamedTuple):
    start: Val
    end: Val
    own_end: Val


class _OpenLog(NamedTuple):
    words: Words
    tiles: list[_Bounds]
    has_rivals: dict[check.LoggedAccessOp, Val]


@rules.on(check.TileBoundsOp)
def _tile_bounds(cx: FunctionContext, op: check.TileBoundsOp, tile: Tile, whole: Tile) -> list[Val]:
    end = whole.address + pl.tile_type_of(op.whole).data.footprint
    if op.tile is op.whole:
        return [whole.address, end, end]
    spec = pl.tile_type_of(op.tile).data
    rows, columns = (extent.clamp(0, abi.VEC_BYTES) for extent in valid_shape(cx, op.tile))
    elements = (rows - 1) * spec.strides[0] + (columns - 1) * spec.strides[1] + 1
    return [whole.address, end, (tile.address + ((elements * spec.dtype.width + 7) >> 3)).smin(end)]


def _site_set(accesses: Iterable[check.LoggedAccessOp]) -> int:
    return sum({1 << access.site.data for access in accesses})


@rules.on(check.OpenLogOp)
def _open_log(cx: FunctionContext, op: check.OpenLogOp, _: Any, bounds: list[Val]) -> _OpenLog:
    accesses, words = op.accesses, access_log.log_for(cx, op.sites.data)
    tiles = [_Bounds(*bounds[first : first + 3]) for first in range(0, len(bounds), 3)]
    opened = _OpenLog(words, tiles, {})
    access_log.clear(cx, words, op.sites.data)
    stores = _site_set(access for access in accesses if access.writes)
    users = [
        _site_set(access for access in accesses if number in (k.data for k in access.tiles))
        for number in range(len(tiles))
    ]
    overlaps: dict[tuple[int, int], Val] = {}

    def overlap(one: int, other: int) -> Val:
        if (one, other) not in overlaps:
            a, b = tiles[one], tiles[other]
            both = cx.constant(1, i1) if one == other else (a.start < b.end) & (b.start < a.end)
            overlaps[one, other] = overlaps[other, one] = both
        return overlaps[one, other]

    for access in accesses:
        site, exempt = words.site(access.site.data), sum({1 << s for s in access.followed})
        candidates = (-1 if access.writes else stores) & ~exempt & ~_site_set([access])
        parts: list[Val] = []
        for first in range(0, op.sites.data, WORD_LANES):
            choices = (
                overlap(own.data, other).select(bits, 0)
                for own in access.tiles
                for other, sites in enumerate(users)
                if (bits := ((sites & candidates) >> first) & ((1 << WORD_LANES) - 1))
            )
            parts.append(reduce(operator.or_, choices, cx.constant(0)))
        has_rivals = opened.has_rivals[access] = reduce(operator.or_, parts).ne(0)
        if has_rivals.known != 0:
            rivals = Words(cx.stack(len(parts) * abi.WORD_BYTES))
            for index, part in enumerate(parts):
                rivals.set(index, part)
            site.set(Site.RIVALS, has_rivals.select(address_of(rivals.pointer), 0))
        site.set(Site.WRITES, int(access.writes is not None))
        tile, label = op.tiles[access.tiles.data[0].data], access.label.data
        note = f"the earlier {'store' if access.writes else 'load'}"
        site.set(Site.PLACE, place(cx, tile, op=access, name=label, note=note))
    return opened


@rules.on(check.CloseLogOp)
def _close_log(cx: FunctionContext, op: check.CloseLogOp, opened: _OpenLog) -> None:
    if "check.access" in cx.module.op_names:
        _hand_over(cx, opened.words.pointer, op.opener.sites.data)


@support("noinline")
def _hand_over(cx: FunctionContext, pointer: Val, sites: Val) -> None:
    def hand_over_site(number: Val) -> None:
        site = Words(pointer).site(number)
        saved, marked = access_log.runs_of(cx, site), access_log.marks_of(cx, site)

        def touch_runs() -> None:
            access_log.save_latest(cx, site)
            mode = access_log.writes(site).select(Mode.WRITE, Mode.READ)
            access = vector_access(cx, site.get(Site.PLACE), mode)
            cx.for_(0, saved.length, 1, lambda run: access.touch(*saved.get(run)[:2]), plain=True)
            marked.each_run(access.touch)
            access.finish()

        cx.if_((saved.length | marked.field(gather_bitmap.Header.COUNT).load()).ne(0), touch_runs)

    cx.for_(0, sites, 1, hand_over_site, plain=True)


@rules.on(check.MemBarOp)
def _barrier(cx: FunctionContext, op: check.MemBarOp, opened: _OpenLog) -> None:
    now = opened.words.get(Header.NOW) + 1
    for word in (Header.NOW, *_ORDERS.get(op.mode.data, ())):
        opened.words.set(word, now)


@rules.on(check.SqueezedBytesOp)
def _squeezed_bytes(cx: FunctionContext, op: check.SqueezedBytesOp) -> Val:
    return cx.state.squeezed_bytes.load()


class _Execution:
    """A load or store that starts at `address`."""

    def __init__(
        self, cx: FunctionContext, op: check.LoggedAccessOp, opened: _OpenLog, address: Val
    ) -> None:
        self.cx, self.op, self.opened = cx, op, opened
        self.site = opened.words.site(op.site.data)
        self.is_bounded = op.ALWAYS_BOUNDED or op.writes is not None
        bounds, *others = (opened.tiles[number.data] for number in op.tiles)
        for other in others:  # Of the tiles that the pointer may come from, the one that it is in.
            is_inside = (other.start <= address) & (address < other.end)
            bounds = _Bounds(*map(is_inside.select, other, bounds))
        self.start, self.end = bounds.start, bounds.end
        if not self.is_bounded and bounds.own_end.ssa is not bounds.end.ssa:
            self.end = (address < bounds.own_end).select(bounds.own_end, bounds.end)

    def access(self, steps: Steps = Steps.BOTH) -> Access:
        words, op = self.opened.words, self.op
        horizon = words.get(Header.VST_VST if op.writes else Header.VST_VLD)
        for load in map(words.site, op.followed):
            horizon, fed = horizon.smax(load.get(Site.SEEN)), load.get(Site.FED)
            load.set(Site.FED, fed.eq(0).select(words.get(Header.NOW), fed))
        tile = (self.start, self.end, self.cx.constant(self.is_bounded, i1))
        return Access(words.pointer, self.site.pointer, *tile, horizon, self.cx.constant(steps))

    def only_extends(self, start: Val, end: Val) -> Val:
        """Whether there is no more to do for these bytes than to add them to the latest run."""
        words, site = self.opened.words, self.site
        is_simple = (
            access_log.appends(words, site, start, end)
            if self.op.writes
            else access_log.continues(words, site, start)
        )
        is_inside = (start >= self.start) & (end <= self.end.smin(abi.VEC_BYTES))
        return is_simple & is_inside & ~self.opened.has_rivals[self.op]


def _address(op: check.LoggedAccessOp, base: Tile | Val, offset: Val) -> Val:
    return displace(start_of(base), offset, vf.dtype_of(op.operands[1]).size)


def _active_lanes(cx: FunctionContext, op: check.LoggedAccessOp, mask: Val | None) -> Val:
    spacing = op.mask_spacing
    return cx.constant(1, vf.lane_booleans(spacing)) if mask is None else respace(mask, spacing)


@rules.on(check.RunAccessOp)
def _run_access(
    cx: FunctionContext,
    op: check.RunAccessOp,
    opened: _OpenLog,
    base: Tile | Val,
    offset: Val,
    mask: Val | None,
    count: Val | None,
) -> None:
    start, lanes, unit = _address(op, base, offset), op.lanes.data, op.unit.data
    execution = _Execution(cx, op, opened, start)
    end = start + (lanes if count is None else count.clamp(0, lanes)) * unit
    active = None
    if mask is not None and op.writes:
        active = MaskWords.of(_active_lanes(cx, op, mask))
    elif mask is not None:
        bits = _active_lanes(cx, op, mask).bitcast(int_type(lanes))
        before, after = (
            cx.intrinsic(name, [bits, cx.constant(0, i1)], bits.type).resize(64) * unit
            for name in ("cttz", "ctlz")
        )
        start, end = start + before, end.smin(start + lanes * unit - after)
    is_whole = active.all() if active else cx.constant(1, i1)

    def touch() -> None:
        access = execution.access()

        def touch_all() -> None:
            cx.if_(start < end, lambda: access_log.touch(cx, access, start, end, *lane_and_unit))

        words, lane_and_unit = active.words if active else (), (cx.constant(0), cx.constant(unit))
        cx.if_(
            is_whole, touch_all, lambda: access_log.touch_lanes(cx, access, start, words, 0, unit)
        )

    is_simple = is_whole & execution.only_extends(start, end)
    cx.if_(cx.unlikely(~is_simple), touch, lambda: access_log.extend(execution.site, end))


@rules.on(check.BlockAccessOp)
def _block_access(
    cx: FunctionContext,
    op: check.BlockAccessOp,
    opened: _OpenLog,
    base: Tile | Val,
    offset: Val,
    stride: Val,
    mask: Val | None,
) -> None:
    address, active, unit = _address(op, base, offset), _active_lanes(cx, op, mask), op.unit.data
    per_block = op.lanes.data // _BLOCKS
    bits = active.view(int_type(per_block))
    if not op.writes:
        bits = bits.ne(0).resize(per_block, signed=True)
    spilled = cx.stack(4 * _BLOCKS)
    spilled.store(bits.resize(32))
    access = _Execution(cx, op, opened, address).access()
    step = stride.resize(64) * pl.BLOCK_BYTES
    _log_blocks(cx, address, step, spilled, *access, per_block=per_block, unit=unit)


@support("noinline")
def _log_blocks(
    cx: FunctionContext, address: Val, step: Val, masks: Val, *words: Val, per_block: int, unit: int
) -> None:
    def touch(block: Val, covered: Val) -> list[Val]:
        """At a stride of 0 the blocks lie on one another, which is no hazard."""
        mask = masks.at(4 * block).load(i32).resize(64)
        start, lane = address + block * step, block * per_block
        access_log.touch_lanes(cx, Access(*words), start, [mask & ~covered], lane, unit)
        return [step.eq(0).select(covered | mask, 0)]

    cx.for_(0, _BLOCKS, 1, touch, [cx.constant(0)], plain=True)


@rules.on(check.IndexedAccessOp)
def _indexed_access(
    cx: FunctionContext,
    op: check.IndexedAccessOp,
    opened: _OpenLog,
    base: Tile | Val,
    index: Val,
    mask: Val | None,
) -> None:
    address, lanes, unit = start_of(base), range(op.lanes.data), op.unit.data
    execution, scale = _Execution(cx, op, opened, address), 1 if op.of_blocks else unit
    active, index = _active_lanes(cx, op, mask).shuffle(lanes), index.shuffle(lanes)
    lowest, highest = (
        cx.intrinsic(f"vector.reduce.{kind}", [active.select(index, neutral)], index.element)
        for kind, neutral in (("umin", -1), ("umax", 0))
    )
    start, end = _element(address, lowest, scale), _element(address, highest, scale) + unit
    indices, words = cx.stack(vf.REGISTER_BYTES), MaskWords.of(active).words
    indices.store(index)

    def touch() -> None:
        for steps in (Steps.COMPARE, Steps.RECORD) if op.writes else (Steps.BOTH,):
            access = execution.access(steps)
            for first, word in zip(lanes[::WORD_LANES], words, strict=True):
                arguments = (address, indices, first, word, scale, unit)
                _log_indices(cx, *arguments, *access, width=index.width)

    def mark() -> Sequence[Val]:
        tile = execution.start.smax(0), execution.end.smin(abi.VEC_BYTES)
        is_inside = (tile[0] <= start) & (start < end) & (end <= tile[1])
        can_wait, marked = (
            is_inside & ~opened.has_rivals[op],
            access_log.marks_of(cx, execution.site),
        )
        arguments = (tile, address, active.select(index, lowest), scale, unit)
        return cx.if_(can_wait, lambda: [marked.try_to_mark(*arguments)], lambda: [can_wait])

    cx.if_(cx.constant(1, i1) if op.writes else ~mark()[0], touch)


def _element(address: Val, index: Val, scale: Val | int) -> Val:
    return address + index.resize(64).intrinsic("umin", _FAR_INDEX) * scale


@support("noinline")
def _log_indices(
    cx: FunctionContext,
    address: Val,
    indices: Val,
    first: Val,
    active: Val,
    scale: Val,
    unit: Val,
    *words: Val,
    width: int,
) -> None:
    def touch(bit: Val) -> None:
        lane = first + bit
        start = _element(address, indices.at(lane * (width // 8)).load(int_type(width)), scale)
        access_log.touch(cx, Access(*words), start, start + unit, lane, unit)

    each_set_bit(cx, active, touch)
