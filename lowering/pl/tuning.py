"""Advice to the device, of which a host only checks the operands, and the core's clock."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.native import interrupts


@rules.on(pl.AdviceOp)
def _ignore(cx: FunctionContext, op: pl.AdviceOp) -> None:
    """A host has neither the caches nor the profiler that these are for."""


@rules.on(pl.IcachePreloadOp)
def _icache_preload(cx: FunctionContext, op: pl.IcachePreloadOp, length: Val) -> None:
    most = pl.MOST_PREFETCHED[cx.core_kind]
    message = f"prefetch_len {{0}} is out of range [0, {most}]"
    cx.require(length.compare("ule", most), message, length)


@rules.on(pl.GetCycleOp)
def _get_cycle(cx: FunctionContext, op: pl.GetCycleOp) -> Val:
    latest = cx.state.cycle
    latest.store(cycle := interrupts.now(cx).smax(latest.load() + 1))  # The clock may be coarse.
    return cycle
