"""Stepping: statements that may stop, and variables in memory; see `lowering.abi.stepping`.

Each op is one call of a shared function, which keeps compilation short.
"""

from typing import Any

from xdsl.dialects import arith

from pypto_mlir.dialects import debug, pl
from pypto_mlir.dialects.placement import in_vector_function
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.stepping import (
    EVERYWHERE,
    CoreVariables,
    Stepping,
    WarpVariables,
    warp_token,
)
from pypto_mlir.lowering.debug.values import encoded
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.native import interrupts
from pypto_mlir.lowering.native.hooks import BlockCore, Hooks
from pypto_mlir.lowering.pl import pitches
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.observer import ThreadObserver
from pypto_mlir.lowering.simt.values import in_mask

_shared = support("noinline", shared=True)


def _stepping(cx: FunctionContext) -> Stepping:
    return Stepping(interrupts.monitor_of(cx))


def _core_variables(cx: FunctionContext, core: Val) -> CoreVariables:
    stepping = _stepping(cx)
    distance = address_of(core) - address_of(cx.header.worker.load())
    number = distance.apply(arith.DivUIOp, abi.CORE_BYTES)
    return CoreVariables(stepping.cores.load().at(number * stepping.core_bytes.load()))


def _warp_variables(cx: FunctionContext, warp: Val) -> WarpVariables:
    stepping = _stepping(cx)
    offset = stepping.warps_offset.load() + warp * stepping.warp_bytes.load()
    return WarpVariables(_core_variables(cx, cx.core).ptr.at(offset))


def _is_attached(cx: FunctionContext) -> Val:
    return _stepping(cx).is_detached.load().eq(0)


class SteppingHooks(Hooks, ThreadObserver):
    """It must be the module's first, since the others may record findings where none can stop."""

    is_serial = True

    def begin_block(self, cx: FunctionContext, core: BlockCore) -> None:
        header = core.header
        variables = _core_variables(cx, header.ptr)
        cx.clear(variables.ptr, CoreVariables.SIZE)
        variables.assign(
            index=header.block_idx.load(),
            block_num=header.block_num.load(),
            subblock_idx=header.subblock_idx.load(),
            subblock_num=header.subblock_num.load(),
        )
        wanted = _stepping(cx).stops_at_findings.load()
        cx.worker.checks.stops_at_findings.store(wanted)

    def stop_block(self, cx: FunctionContext) -> None:
        self.end_launch(cx)

    def end_launch(self, cx: FunctionContext) -> int:
        # From here on the code runs on the host's stack, from which it could not be resumed.
        cx.header.own_worker.checks.stops_at_findings.store(0)
        return 0

    def begin_threads(self, cx: WarpContext) -> None:
        core = _core_variables(cx, cx.core)
        core.assign(block=cx.threads.index.load(), thread_count=cx.thread_count, started_warps=0)
        for cell, size in zip((*core.block_dim, *core.grid_dim), cx.sizes + cx.grid, strict=True):
            cell.store(size.resize(64))


def _stop_if_wanted(cx: FunctionContext, number: Val, hits: Val, warp: Any) -> None:
    stepping, core = _stepping(cx), address_of(cx.core)
    armed = stepping.armed[number].load()
    stepping.latest_core.store(cx.core)

    def stop() -> None:
        stepping.assign(is_at_statement=1, hits=hits)
        interrupts.stop(cx)

    is_armed = armed.eq(EVERYWHERE) | armed.eq(core)
    if warp is not None:
        is_armed |= armed.eq(warp_token(core, warp))
    cx.if_(is_armed | hits.ne(0), stop)


@rules.on(debug.StatementOp)
def _statement(cx: FunctionContext, op: debug.StatementOp, _: Any) -> None:
    if isinstance(cx, WarpContext):
        _begin_in_warp(cx, op.number.data, cx.warp, cx.active(op))
    else:
        _begin(cx, op.number.data, in_function=in_vector_function(op))


@_shared
def _begin(cx: FunctionContext, number: Val, *, in_function: bool) -> None:
    def note() -> None:
        variables = _core_variables(cx, cx.core)
        own = variables.function_statement if in_function else variables.kernel_statement
        variables.previous_statement.store(own.load())
        own.store(number)
        hits = variables.is_pending.load()
        variables.assign(statement=number, is_pending=0)
        _stop_if_wanted(cx, number, hits, None)

    cx.if_(_is_attached(cx), note)


def _blend(row: Val, words: Val, active: Val) -> None:
    words = words if words.lanes else words.splat(active.width)
    row.store(in_mask(active).select(words, row.load(words.type)))


@_shared
def _begin_in_warp(cx: FunctionContext, number: Val, warp: Val, active: Val) -> None:
    def note() -> None:
        core, own = _core_variables(cx, cx.core), _warp_variables(cx, warp)
        lanes, numbers = active.resize(64), number.splat(active.width)
        _blend(own.previous_statements.ptr, own.statements.ptr.load(numbers.type), active)
        _blend(own.statements.ptr, numbers, active)
        started = core.started_warps.load() | (warp.like(1) << warp)
        core.assign(statement=number, warp=warp, active=lanes, started_warps=started)
        pending = own.pending_lanes.load()
        own.pending_lanes.store(pending & ~lanes)
        _stop_if_wanted(cx, number, pending & lanes, warp)

    cx.if_(_is_attached(cx) & active.ne(0), note)


@rules.on(debug.BreakpointOp)
def _breakpoint(cx: FunctionContext, op: debug.BreakpointOp, _: Any) -> None:
    def note() -> None:
        if isinstance(cx, WarpContext):
            pending = _warp_variables(cx, cx.warp).pending_lanes
            pending.store(pending.load() | cx.active(op).resize(64))
        else:
            _core_variables(cx, cx.core).is_pending.store(1)

    cx.if_(_stepping(cx).heeds_breakpoints.load().ne(0), note)


@_shared
def _store(cx: FunctionContext, word: Val, piece: Val) -> None:
    cx.if_(_is_attached(cx), lambda: _core_variables(cx, cx.core).words[word].store(piece))


@_shared
def _store_in_warp(cx: FunctionContext, word: Val, piece: Val, warp: Val, active: Val) -> None:
    cx.if_(_is_attached(cx), lambda: _blend(_warp_variables(cx, warp).rows[word], piece, active))


def _write(cx: FunctionContext, op: debug.SpillOp | debug.BindOp, pieces: list[Val]) -> None:
    for word, piece in enumerate(pieces, op.word.data):
        if isinstance(cx, WarpContext):
            _store_in_warp(cx, word, piece, cx.warp, cx.active(op))
        else:
            _store(cx, word, piece)


@rules.on(debug.SpillOp)
def _spill(cx: FunctionContext, op: debug.SpillOp, *_: Any) -> None:
    if isinstance(op.value.type, pl.TileType | pl.TileGroupType):
        pitches.keep_for_host(cx, pl.tile_type_of(op.value).data)
    _write(cx, op, encoded(cx, op.value, in_threads=False))


@rules.on(debug.BindOp)
def _bind(cx: FunctionContext, op: debug.BindOp, _: Any) -> None:
    _write(cx, op, [cx.constant(op.binding.data)])
