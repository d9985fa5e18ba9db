"""The rules of the log's ops. What is known before the run goes into a table, not into code."""

from typing import Any, NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.instrumentation import clients_of, is_register_access
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.arena import ArenaHooks
from pypto_mlir.lowering.checks.findings import place
from pypto_mlir.lowering.checks.hazards import conflicts, pieces, runs
from pypto_mlir.lowering.checks.hazards.records import Log, Trait, constant_table, open_log
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Tile, displace
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, MaskWords
from pypto_mlir.lowering.pl.tiles import valid_shape
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.memory import start_of

ORDERS: dict[vf.MemBarMode, tuple[abi.Word, ...]] = {
    vf.MemBarMode.VST_VLD: (Log.vst_vld,),
    vf.MemBarMode.VLD_VST: (Log.vld_vst,),
    vf.MemBarMode.VST_VST: (Log.vst_vst,),
    vf.MemBarMode.VV_ALL: (Log.vst_vld, Log.vld_vst, Log.vst_vst),
}
"""The orders that each barrier gives. The other modes concern scalar accesses only."""


class OpenLog(NamedTuple):
    """What a `!check.log` is lowered to."""

    log: Log

    def entry(self, op: check.LoggedAccessOp) -> tuple[Val, Val]:
        return self.log.ptr, self.log.sites[op.site.data].ptr


@rules.on(check.TileBoundsOp)
def _tile_bounds(cx: FunctionContext, op: check.TileBoundsOp, tile: Tile, whole: Tile) -> list[Val]:
    end = whole.address + pl.tile_type_of(op.whole).data.footprint
    if op.tile is op.whole:
        return [whole.address, end, end]
    spec = pl.tile_type_of(op.tile).data
    rows, columns = (extent.clamp(0, abi.VEC_BYTES) for extent in valid_shape(cx, op.tile))
    elements = (rows - 1) * spec.strides[0] + (columns - 1) * spec.strides[1] + 1
    return [whole.address, end, (tile.address + ((elements * spec.dtype.width + 7) >> 3)).smin(end)]


def _is_followed_scatter(op: check.LoggedAccessOp) -> bool:
    store = op.next_op
    while store is not None and not is_register_access(store):
        store = store.next_op
    return isinstance(store, vf.ScatterOp) and check.ClientName.UNDEFINED in clients_of(store)


def _traits(op: check.LoggedAccessOp) -> Trait:
    if op.writes:
        traits = Trait.WRITES | Trait.BOUNDED | Trait.HARMS | (Trait.PRECEDES if op.ahead else 0)
        return traits | (Trait.MAY_DUMP if _is_followed_scatter(op) else 0)
    if isinstance(op, check.IndexedAccessOp):
        return Trait.BOUNDED | (Trait.HARMS if op.steers else 0)
    return Trait.REDUCED if isinstance(op, check.RunAccessOp) and op.reduced else Trait(0)


def _site_facts(cx: FunctionContext, op: check.LoggedAccessOp | None) -> list[Any]:
    """The words of a `SiteFacts`."""
    if op is None:
        return [0] * 5
    tiles = [number.data for number in op.tiles]
    note = f"the earlier {'store' if op.writes else 'load'}"
    here = place(cx, op.opener.tiles[tiles[0]], op=op, name=op.label.data, note=note)
    counts = len(tiles), len(op.followed)
    return [here.known, _traits(op), op.unit.data, *counts, *tiles, *op.followed]


@rules.on(check.OpenLogOp)
def _open_log(cx: FunctionContext, op: check.OpenLogOp, _: Any, bounds: list[Val]) -> OpenLog:
    cx.module.extension(ArenaHooks)
    accesses, sites = {access.site.data: access for access in op.accesses}, op.sites.data
    words = [word for site in range(max(sites, 1)) for word in _site_facts(cx, accesses.get(site))]
    spilled = cx.stack(len(bounds) * abi.WORD_BYTES)
    for index, bound in enumerate(bounds):
        spilled.at(index * abi.WORD_BYTES).store(bound)
    table = constant_table(cx, words)
    return OpenLog(Log(open_log(cx, table, sites, spilled, len(op.tiles), int(not op.silent))))


@rules.on(check.CloseLogOp)
def _close_log(cx: FunctionContext, op: check.CloseLogOp, opened: OpenLog) -> None:
    conflicts.judge_suspects(cx, opened.log)


@rules.on(check.MemBarOp)
def _barrier(cx: FunctionContext, op: check.MemBarOp, opened: OpenLog) -> None:
    given = ORDERS.get(op.mode.data, ())
    gives = (int(order in given) for order in ORDERS[vf.MemBarMode.VV_ALL])
    runs.pass_barrier(cx, opened.log.ptr, *gives)


@rules.on(check.SqueezedBytesOp)
def _squeezed_bytes(cx: FunctionContext, op: check.SqueezedBytesOp) -> Val:
    return cx.state.squeezed_bytes.load()


def _address(op: check.LoggedAccessOp, base: Tile | Val, offset: Val) -> Val:
    return displace(start_of(base), offset, vf.dtype_of(op.operands[1]).size)


def _mask_words(cx: FunctionContext, op: check.LoggedAccessOp, mask: Val | None) -> MaskWords:
    lanes = op.lanes.data
    if mask is None:
        word = cx.constant((1 << min(lanes, WORD_LANES)) - 1)
        return MaskWords([word] * -(-lanes // WORD_LANES), lanes)
    return MaskWords.of(respace(mask, op.mask_spacing).shuffle(range(lanes)))


def _leading_lanes(cx: FunctionContext, op: check.RunAccessOp) -> Val | None:
    """How many lanes are active, if the op that makes the mask shows that they are the first."""
    if op.mask is None:
        return cx.constant(op.lanes.data)
    if (bits := vf.known_bits(op.mask)) is not None:
        active = [bit // op.mask_spacing for bit in sorted(bits) if bit % op.mask_spacing == 0]
        return cx.constant(len(active)) if active == list(range(len(active))) else None
    if isinstance(maker := op.mask.owner, vf.UpdateMaskOp):
        return cx.lowered[maker.count].intrinsic("umin", op.lanes.data).resize(64)
    return None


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
    entry, leading = opened.entry(op), _leading_lanes(cx, op)
    is_in_loop = any(isinstance(outer, scf.ForOp | scf.WhileOp) for outer in ancestors(op))

    def log_leading(active: Val) -> None:
        end = start + (active if count is None else count.clamp(0, active)) * unit
        if is_in_loop:
            runs.log_run_in_loop(cx, *entry, start, end, writes=op.writes is not None)
        else:
            runs.log_run(cx, *entry, start, end, 0)

    def log_masked() -> None:
        if op.writes:
            pieces.log_masked_run(cx, *entry, start, *active.words, lanes=lanes, unit=unit)
        else:
            pieces.log_used_lanes(cx, *entry, start, *active.words)

    if leading is not None:
        return log_leading(leading)
    active = _mask_words(cx, op, mask)
    is_whole = active.all() if is_in_loop else cx.constant(0, i1)
    cx.if_(is_whole, lambda: log_leading(cx.constant(lanes)), log_masked)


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
    blocks = _address(op, base, offset), stride.resize(64) * pl.BLOCK_BYTES
    words, layout = _mask_words(cx, op, mask).words, {"lanes": op.lanes.data, "unit": op.unit.data}
    pieces.log_blocks(cx, *opened.entry(op), *blocks, *words, **layout)


@rules.on(check.IndexedAccessOp)
def _indexed_access(
    cx: FunctionContext,
    op: check.IndexedAccessOp,
    opened: OpenLog,
    base: Tile | Val,
    index: Val,
    mask: Val | None,
) -> None:
    indices, scale = cx.stack(vf.REGISTER_BYTES), 1 if op.of_blocks else op.unit.data
    indices.store(index)
    arguments = start_of(base), indices, scale, *_mask_words(cx, op, mask).words
    pieces.log_indices(cx, *opened.entry(op), *arguments, width=index.width)
