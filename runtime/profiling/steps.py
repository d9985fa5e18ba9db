"""What each form of event does on the timeline: the `Step` table of a launch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pypto_mlir.dialects import check, pl, simt, vf
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, values_read, values_written
from pypto_mlir.dialects.instrumentation import is_register_access
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering.abi.profile import BEGINS, Runs
from pypto_mlir.lowering.abi.timing import PIPES, SCALAR, Action, Step
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.runtime.profiling import tile_costs
from pypto_mlir.runtime.profiling.events import Events, tile_operands, touches_memory
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.tables import Array, dtype_of, table
from pypto_mlir.runtime.profiling.vector_calls import call_cycles

Fields = dict[str, Any]
_RULES = RuleTable[Callable[["_Site", Any], Fields]]("rule in runtime/profiling/steps.py")
_ALL_PIPES = (1 << len(PIPES)) - 1


class _Site:
    """The forms of one op."""

    def __init__(self, events: Events, figures: Figures, forms: Array) -> None:
        self.events, self.figures, self.headers = events, figures, events.headers[forms]

    def by_part(self, first: Any, second: Any) -> Array:
        return np.where(self.headers["part"] == BEGINS, first, second)


def steps_of(events: Events, figures: Figures) -> Array:
    steps = table(Step, len(events.headers))
    for op, forms in events.forms_by_site.items():
        site = _Site(events, figures, forms)
        common = _piped(site, op) if isinstance(op, pl.PipedOp) else {"pipe": SCALAR}
        for name, value in (common | _RULES[type(op)](site, op)).items():
            steps[name][forms] = value
    return steps


def _piped(site: _Site, op: Any) -> Fields:
    """The pipe, the issue, the automatic locks and the buffers of an op on tiles."""
    events, pipe = site.events, PIPES.index(op.runs_on)
    ids = site.headers["mutexes"] * isinstance(op.prev_op, pl.LockTilesOp)
    fields = {"pipe": pipe, "acquires": ids, "releases": ids, "delay": site.figures["mutex"]}
    fields |= {"issue": site.figures["issue"] * (pipe != SCALAR), "reads": 0, "writes": 0}
    read, written = _accessed_tiles(events, op)
    phase = getattr(op, "phase", None)
    for tile, addresses in events.addresses(op):
        bits = events.program.buffers.bits(tile.type.space, addresses)
        fields["reads"] |= bits * (tile in read)
        fields["writes"] |= bits * (tile in written)
        if phase and phase.data.name != "Unspecified" and tile.type.space is pl.MemorySpace.Acc:
            fields |= {"awaits_phase": bits, "ends_phase": bits * (phase.data.name == "Final")}
    return fields


def _accessed_tiles(events: Events, op: Any) -> tuple[list[Any], list[Any]]:
    """The tiles whose earlier contents an op uses, and those that it writes."""
    if isinstance(op, simt.LaunchOp):
        return tile_operands(op), tile_operands(op)
    if not isinstance(op, pl.CallOp):
        return values_read(op, ON_CHIP_MEMORY), values_written(op, ON_CHIP_MEMORY)
    body = events.program.callee(op).body.block
    given, flow = dict(zip(body.args, op.arguments, strict=True)), ValueFlow(ops := ops_in(body))
    read, written = list[Any](), list[Any]()
    for inner in ops:
        if isinstance(inner, vf.OffsetOp):
            flow.connect([inner.base], inner.results)
    for access in filter(is_register_access, ops):
        tiles = [given[value] for value in flow.sources(access.operands[:1]) if value in given]
        if access.results:
            read += [tile for tile in tiles if tile not in written]
        else:
            written += tiles
    return read, written


# Work


@_RULES.on(pl.PipedOp)
def _on_chip(site: _Site, op: pl.PipedOp) -> Fields:
    cost = tile_costs.tile_cycles if op.runs_on is pl.PipeType.V else tile_costs.copy_cycles
    return {"cycles": cost(op, site.headers, site.figures)}


@_RULES.on(pl.ProductOp)
def _product(site: _Site, op: pl.ProductOp) -> Fields:
    cycles = tile_costs.product_cycles(op, site.headers, site.figures)
    return {"cycles": cycles, "latency": site.figures["product.latency"]}


@_RULES.on(pl.CallOp)
def _call(site: _Site, op: pl.CallOp) -> Fields:
    return {"cycles": call_cycles(site.events, op, site.figures)}


@_RULES.on(simt.LaunchOp)
def _untimed(site: _Site, op: simt.LaunchOp) -> Fields:
    return {}


@_RULES.on(pl.ElementOp, pl.SsbufOp)
def _scalar(site: _Site, op: Any) -> Fields:
    figures = site.figures
    if not touches_memory(op):
        return {"cycles": figures["scalar.on_chip"]}
    if not op.results:
        return {"action": Action.SCALAR_WRITE, "cycles": figures["scalar.gm"]}
    latency = figures["scalar.gm_new_line"]
    return {"action": Action.SCALAR_READ, "cycles": figures["scalar.gm"], "latency": latency}


@_RULES.on(pl.NopOp)
def _nop(site: _Site, op: pl.NopOp) -> Fields:
    return {"cycles": op.cycles.data}


def is_store(op: Any) -> bool:
    return op.runs_on is not pl.PipeType.MTE2


def run_lengths(events: Events, op: Any) -> Array:
    """The mean length of the runs of consecutive bytes, in each form of a transfer."""
    words, lengths = events.tails(op)
    runs, counts = words.view(dtype_of(Runs)), lengths // len(Runs.FIELDS)
    form = np.repeat(np.arange(len(counts)), counts)
    runs = runs[order := np.lexsort((runs["offset"], form))]
    ends = runs["offset"] + runs["length"] + (runs["count"] - 1) * runs["pitch"]
    adjoins = np.zeros(len(runs), bool)
    adjoins[1:] = (runs["offset"][1:] == ends[:-1]) & (form[order][1:] == form[order][:-1])
    size, number = (
        np.bincount(form, weights, len(counts))
        for weights in (runs["length"] * runs["count"], runs["count"] - adjoins)
    )
    return size / np.maximum(number, 1)


@_RULES.on(pl.TransferOp, pl.LoadConvOp)
def _transfer(site: _Site, op: Any) -> Fields:
    figures, (first, end) = site.figures, site.events.tail_bounds(op)
    is_short = run_lengths(site.events, op) < figures["gm.short_run_bytes"]
    return {
        "action": Action.STORE if is_store(op) else Action.LOAD,
        "cycles": figures["gm.least"],
        "latency": figures["gm.store_latency" if is_store(op) else "gm.load_latency"],
        "first_run": first,
        "end_of_runs": end,
        "weight": np.where(is_short, figures["gm.short_run_weight"], 1),
        "load_share": figures["gm.atomic_load_share"] if getattr(op, "atomic", None) else 0,
    }


@_RULES.on(pl.InitOutputOp)
def _init_output(site: _Site, op: pl.InitOutputOp) -> Fields:
    """Its second part, which comes first, fills the staging area."""
    store, figures = _transfer(site, op), site.figures
    if op.direct:
        return store
    cycles = figures["tile.start"] + op.STAGING_BYTES // vf.REGISTER_BYTES * figures["tile.unary"]
    fill = {"pipe": PIPES.index(pl.PipeType.V), "cycles": cycles}
    store["pipe"] = PIPES.index(op.runs_on)
    fields = {name: site.by_part(value, fill.get(name, 0)) for name, value in store.items()}
    return fields | dict.fromkeys(("acquires", "releases"), 1 << op.STAGING_MUTEX)


# Syncs


@_RULES.on(pl.KernelOp)
def _start_or_end(site: _Site, op: pl.KernelOp) -> Fields:
    return {"action": site.by_part(Action.AWAIT, Action.END), "drains": site.by_part(0, _ALL_PIPES)}


@_RULES.on(pl.FlagOp)
def _flag(site: _Site, op: pl.FlagOp) -> Fields:
    setter, waiter = map(PIPES.index, op.pipes)
    first = pl.MUTEX_COUNT + (setter * len(PIPES) + waiter) * pl.FLAG_COUNT
    bit = 1 << site.headers["detail"] % pl.FLAG_COUNT
    if isinstance(op, pl.SyncSrcOp):
        return {"pipe": setter, "first_lock": first, "releases": bit}
    return {"pipe": waiter, "first_lock": first, "acquires": bit, "delay": site.figures["flag"]}


@_RULES.on(pl.MutexOp)
def _mutex(site: _Site, op: pl.MutexOp) -> Fields:
    role = "acquires" if isinstance(op, pl.MutexLockOp) else "releases"
    bit = 1 << site.headers["detail"] % pl.MUTEX_COUNT
    return {"pipe": PIPES.index(op.pipe.data), role: bit, "delay": site.figures["mutex"]}


@_RULES.on(pl.BarrierOp)
def _barrier(site: _Site, op: pl.BarrierOp) -> Fields:
    if op.pipe.data is pl.PipeType.ALL:
        return {"drains": _ALL_PIPES}
    return {"pipe": (pipe := PIPES.index(op.pipe.data)), "drains": 1 << pipe}


def spans_blocks(op: Any) -> bool:
    is_event = isinstance(op, pl.CrossCoreOp)
    is_global = is_event and op.sync_mode.data is pl.CrossCoreSyncMode.INTER_BLOCK
    return is_global or isinstance(op, pl.SyncAllOp)


@_RULES.on(pl.CrossCoreOp, check.StageEventOp, pl.SyncAllOp, pl.SyncBlockOp)
def _between_cores(site: _Site, op: Any) -> Fields:
    fields = {"delay": site.figures["launch_barrier" if spans_blocks(op) else "block_event"]}
    if isinstance(op, pl.SyncAllOp | pl.SyncBlockOp):
        action = site.by_part(Action.ARRIVE, Action.AWAIT)
        return fields | {"action": action, "drains": site.by_part(_ALL_PIPES, 0)}
    action = (
        Action.AWAIT if isinstance(op, pl.WaitCrossCoreOp | check.WaitEventOp) else Action.ARRIVE
    )
    return fields | {"action": action, "pipe": PIPES.index(op.pipe.data)}
