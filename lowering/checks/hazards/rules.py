"""The rules that log each form of load and store. Most only extend an interval, with no call."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1, i32

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.arena import ArenaHooks
from pypto_mlir.lowering.checks.findings import place
from pypto_mlir.lowering.checks.hazards import access_log
from pypto_mlir.lowering.checks.hazards.access_log import Access, AliasSet, Log, Steps
from pypto_mlir.lowering.emit.builder import Val, address_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Tile, displace
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, MaskWords, each_set_bit
from pypto_mlir.lowering.pl.tiles import valid_shape
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.memory import start_of

_BLOCKS = vf.REGISTER_BYTES // pl.BLOCK_BYTES
_MAX_INDEX = 1 << 40
"""The bound on a gather's index. It is far outside Vec memory, and does not wrap when scaled."""

_ORDERS: dict[vf.MemBarMode, tuple[abi.Word, ...]] = {
    vf.MemBarMode.VST_VLD: (Log.vst_vld,),
    vf.MemBarMode.VLD_VST: (Log.vld_vst,),
    vf.MemBarMode.VST_VST: (Log.vst_vst,),
    vf.MemBarMode.VV_ALL: (Log.vst_vld, Log.vld_vst, Log.vst_vst),
}
"""The orders that each barrier gives. The other modes concern scalar accesses only."""


class _Bounds(NamedTuple):
    start: Val
    end: Val
    own_end: Val


class OpenLog(NamedTuple):
    """What a `!check.log` is lowered to."""

    log: Log
    tiles: list[_Bounds]
    has_aliases: dict[check.LoggedAccessOp, Val]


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
def _open_log(cx: FunctionContext, op: check.OpenLogOp, _: Any, bounds: list[Val]) -> OpenLog:
    cx.module.extension(ArenaHooks)
    accesses, log = op.accesses, Log(access_log.open_log(cx, op.sites.data))
    tiles = [_Bounds(*bounds[first : first + 3]) for first in range(0, len(bounds), 3)]
    opened, analysis = OpenLog(log, tiles, {}), _AliasAnalysis(cx, op, tiles)
    for access in accesses:
        site = log.sites[access.site.data]
        words = [cx.constant(0)] if op.silent else analysis.aliases_of(access)
        has_aliases = opened.has_aliases[access] = reduce(operator.or_, words).ne(0)
        if has_aliases.known != 0:
            aliases = AliasSet(cx.stack(len(words) * abi.WORD_BYTES))
            for index, word in enumerate(words):
                aliases.words[index].store(word)
            site.aliases.store(has_aliases.select(address_of(aliases.ptr), 0))
        tile, label = op.tiles[access.tiles.data[0].data], access.label.data
        note = f"the earlier {'store' if access.writes else 'load'}"
        here = place(cx, tile, op=access, name=label, note=note)
        site.assign(is_store=int(access.writes is not None), place=here)
    return opened


class _AliasAnalysis:
    """The run-time may-alias analysis of one call: two sites alias if their tiles overlap."""

    def __init__(self, cx: FunctionContext, op: check.OpenLogOp, tiles: list[_Bounds]) -> None:
        self.cx, self.tiles, self.site_count = cx, tiles, op.sites.data
        accesses = op.accesses
        self.stores = _site_set(access for access in accesses if access.writes)
        self.users = [
            _site_set(access for access in accesses if number in (k.data for k in access.tiles))
            for number in range(len(tiles))
        ]
        self.overlaps: dict[tuple[int, int], Val] = {}

    def _overlap(self, one: int, other: int) -> Val:
        if one == other:
            return self.cx.constant(1, i1)
        if (key := (min(one, other), max(one, other))) not in self.overlaps:
            a, b = self.tiles[one], self.tiles[other]
            self.overlaps[key] = (a.start < b.end) & (b.start < a.end)
        return self.overlaps[key]

    def aliases_of(self, access: check.LoggedAccessOp) -> list[Val]:
        """The words of the `AliasSet` of the sites that `access` may conflict with."""
        exempt = sum({1 << site for site in (access.site.data, *access.followed)})
        candidates = ~exempt if access.writes else self.stores & ~exempt
        words: list[Val] = []
        for first in range(0, self.site_count, WORD_LANES):
            choices = (
                self._overlap(own.data, other).select(bits, 0)
                for own in access.tiles
                for other, sites in enumerate(self.users)
                if (bits := ((sites & candidates) >> first) & ((1 << WORD_LANES) - 1))
            )
            words.append(reduce(operator.or_, choices, self.cx.constant(0)))
        return words


@rules.on(check.CloseLogOp)
def _close_log(cx: FunctionContext, op: check.CloseLogOp, opened: OpenLog) -> None:
    """Emits nothing: the op marks where the race detector reads the log."""


@rules.on(check.MemBarOp)
def _barrier(cx: FunctionContext, op: check.MemBarOp, opened: OpenLog) -> None:
    log = opened.log
    log.now.store(now := log.now.load() + 1)
    for order in _ORDERS.get(op.mode.data, ()):
        log.ptr.at(order.offset).store(now)


@rules.on(check.SqueezedBytesOp)
def _squeezed_bytes(cx: FunctionContext, op: check.SqueezedBytesOp) -> Val:
    return cx.state.squeezed_bytes.load()


class _Execution:
    """A load or store that starts at `address`."""

    def __init__(
        self, cx: FunctionContext, op: check.LoggedAccessOp, opened: OpenLog, address: Val
    ) -> None:
        self.cx, self.op, self.opened = cx, op, opened
        self.site = opened.log.sites[op.site.data]
        self.is_bounded = op.ALWAYS_BOUNDED or op.writes is not None
        bounds, *others = (opened.tiles[number.data] for number in op.tiles)
        for other in others:  # Of the tiles that the pointer may come from, the one that it is in.
            is_inside = (other.start <= address) & (address < other.end)
            bounds = _Bounds(*map(is_inside.select, other, bounds))
        self.start, self.end = bounds.start, bounds.end
        if not self.is_bounded and bounds.own_end.ssa is not bounds.end.ssa:
            self.end = (address < bounds.own_end).select(bounds.own_end, bounds.end)

    def access(self, steps: Steps = Steps.BOTH) -> Access:
        log, op = self.opened.log, self.op
        horizon = (log.vst_vst if op.writes else log.vst_vld).load()
        for load in (log.sites[number] for number in op.followed):
            horizon, awaited = horizon.smax(load.seen.load()), load.awaited.load()
            load.awaited.store(awaited.eq(0).select(log.now.load(), awaited))
        if op.opener.silent:
            steps &= Steps.RECORD
        tile = (self.start, self.end, self.cx.constant(self.is_bounded, i1))
        return Access(log.ptr, self.site.ptr, *tile, horizon, self.cx.constant(steps))

    def only_extends(self, start: Val, end: Val) -> Val:
        """Whether these bytes need nothing but to be added to the latest interval."""
        log, site = self.opened.log, self.site
        if self.op.writes:
            is_simple = site.is_appended_to(log, start, end)
        else:
            is_simple = site.is_continued(log, start)
        is_inside = (start >= self.start) & (end <= self.end.smin(abi.VEC_BYTES))
        return is_simple & is_inside & ~self.opened.has_aliases[self.op]


def _address(op: check.LoggedAccessOp, base: Tile | Val, offset: Val) -> Val:
    return displace(start_of(base), offset, vf.dtype_of(op.operands[1]).size)


def _active_lanes(cx: FunctionContext, op: check.LoggedAccessOp, mask: Val | None) -> Val:
    spacing = op.mask_spacing
    return cx.constant(1, vf.lane_booleans(spacing)) if mask is None else respace(mask, spacing)


@rules.on(check.RunAccessOp)
def _run_access(
    cx: FunctionContext,
    op: check.RunAccessOp,
    opened: OpenLog,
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
    cx.if_(cx.unlikely(~is_simple), touch, lambda: execution.site.extend(end))


@rules.on(check.BlockAccessOp)
def _block_access(
    cx: FunctionContext,
    op: check.BlockAccessOp,
    opened: OpenLog,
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


@support("noinline", shared=True)
def _log_blocks(
    cx: FunctionContext, address: Val, step: Val, masks: Val, *rest: Val, per_block: int, unit: int
) -> None:
    def touch(block: Val, covered: Val) -> list[Val]:
        """Logs a block. At a stride of 0 the blocks lie on one another, which is no hazard."""
        mask = masks.at(4 * block).load(i32).resize(64)
        start, lane = address + block * step, block * per_block
        access_log.touch_lanes(cx, Access(*rest), start, [mask & ~covered], lane, unit)
        return [step.eq(0).select(covered | mask, 0)]

    cx.for_(0, _BLOCKS, 1, touch, [cx.constant(0)], plain=True)


@rules.on(check.IndexedAccessOp)
def _indexed_access(
    cx: FunctionContext,
    op: check.IndexedAccessOp,
    opened: OpenLog,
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

    def set_in_bitmap() -> Val:
        tile = execution.start.smax(0), execution.end.smin(abi.VEC_BYTES)
        is_inside = (tile[0] <= start) & (start < end) & (end <= tile[1])
        can_wait, bitmap = is_inside & ~opened.has_aliases[op], execution.site.bitmap
        arguments = (tile, address, active.select(index, lowest), scale, unit)
        return cx.if_(can_wait, lambda: [bitmap.try_to_set(*arguments)], lambda: [can_wait])[0]

    cx.if_(cx.constant(1, i1) if op.writes else ~set_in_bitmap(), touch)


def _element(address: Val, index: Val, scale: Val | int) -> Val:
    return address + index.resize(64).intrinsic("umin", _MAX_INDEX) * scale


@support("noinline", shared=True)
def _log_indices(
    cx: FunctionContext,
    address: Val,
    indices: Val,
    first: Val,
    active: Val,
    scale: Val,
    unit: Val,
    *rest: Val,
    width: int,
) -> None:
    def touch(bit: Val) -> None:
        lane = first + bit
        start = _element(address, indices.at(lane * (width // 8)).load(int_type(width)), scale)
        access_log.touch(cx, Access(*rest), start, start + unit, lane, unit)

    each_set_bit(cx, active, touch)
