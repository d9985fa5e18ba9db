"""Shadow propagation for SIMT threads, whose origins are the ids themselves, one for each lane."""

from collections.abc import Callable
from typing import cast

from xdsl.dialects.builtin import i1, i8
from xdsl.ir import Operation

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.effects import GLOBAL_MEMORY, ON_CHIP_MEMORY, values_written
from pypto_mlir.dialects.warps import WARP_SIZE, is_warp
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.threads.lanes import first_of_warp, lanes_reading_outside
from pypto_mlir.lowering.checks.undefined import origins, problems, shadow_memory, workspaces
from pypto_mlir.lowering.checks.undefined.origins import Grade, Sink
from pypto_mlir.lowering.checks.undefined.shadow_memory import (
    BLOCK_SHIFT,
    NEVER_WRITTEN,
    any_set,
    highest,
    shadow_of,
)
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, needs_pass, rules, support
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.observer import ThreadObserver
from pypto_mlir.lowering.simt.values import (
    LaneArray,
    as_vector,
    ballot,
    each_lane,
    first_lane,
    in_mask,
    lane_numbers,
    unsplat,
)
from pypto_mlir.lowering.simt.warp import permute
from pypto_mlir.passes.analysis.names import name_of

_IDS = shaped(i8, WARP_SIZE)


class _Sources(dict[Operation, Val]):
    """The lanes that each shuffle of a function reads."""


class ThreadShadows(ThreadObserver):
    """The part of the check's client that observes threads."""

    def before_threads(self, cx: FunctionContext, launch: simt.LaunchOp) -> None:
        """Takes as defined all that threads may write without being followed."""
        for tensor in values_written(launch, GLOBAL_MEMORY):
            workspaces.forget(cx, cx.lowered[tensor].memory)
        if not check.holds(launch.function, check.OriginOp):
            for tile in values_written(launch, ON_CHIP_MEMORY):
                start = cx.lowered[tile].address + abi.VEC_OFFSET
                end = start + pl.tile_type_of(tile).data.footprint
                shadow_memory.fill(cx, shadow_of(cx), start, end, cx.constant(0, i8))

    def at_shuffle(
        self, cx: WarpContext, op: simt.ShuffleOp | simt.GroupShuffleOp, active: Val, sources: Val
    ) -> None:
        cx.extension(_Sources)[op] = sources


def _active(cx: WarpContext, op: check.OriginOp) -> Val:
    if not any(isinstance(observer, ThreadShadows) for observer in cx.observers):
        raise needs_pass(op, "check-undefined-in-threads")
    return cx.active(op)


@support(*COLD)
def _note_user(cx: FunctionContext, origin: Val, thread: Val) -> None:
    """Lets a shuffle's finding name the thread that has used its value, as others may drop it."""
    record = origins.record_of(cx, origins.is_among(origin, Grade.SEVERE).select(origin, 0))
    is_shuffled = record.stored.load().eq(findings.number_of(cx, problems.SHUFFLE_USED))
    cx.if_(is_shuffled, lambda: record.thread.store(thread))


def _worst(first: Val, lanes: Val, ids: Val) -> tuple[Val, Val]:
    """The worst origin among some lanes of a warp, and the first thread that has it."""
    origin = highest(in_mask(lanes).select(ids, 0))
    return origin, first + first_lane(ballot(ids.eq(origin)) & lanes)


# Tiles


def _elements(cx: WarpContext, op: check.ElementOriginOp) -> tuple[Val, Val, int]:
    """The active lanes, their offsets in the core, and the size. A wild offset stays harmless."""
    spec = pl.tile_type_of(op.tile).data
    row, column = (unsplat(cx.lowered[index]).resize(32) for index in (op.row, op.column))
    start = (cx.lowered[op.tile].address + abi.VEC_OFFSET).resize(32)
    offsets = (row * spec.strides[0] + column) * spec.dtype.size + start
    return _active(cx, op), as_vector(offsets), spec.dtype.size


def _hull(active: Val, offsets: Val, size: Val) -> tuple[Val, Val]:
    """The bytes around the active lanes' elements, as far as they lie in on-chip memory."""
    first = highest(in_mask(active).select(offsets, -1), "umin").resize(64)
    last = highest(in_mask(active).select(offsets, 0)).resize(64)
    return first.smin(abi.ON_CHIP_BYTES), (last + size).smin(abi.ON_CHIP_BYTES)


def _is_near_undefined(cx: FunctionContext, start: Val, end: Val) -> Val:
    blocks = start >> BLOCK_SHIFT, (end + (pl.BLOCK_BYTES - 1)) >> BLOCK_SHIFT
    return shadow_memory.any_block(cx, shadow_of(cx), *blocks)


def _each_element(
    cx: FunctionContext, active: Val, offsets: Val, visit: Callable[[Val, Val], None]
) -> None:
    """Visits each active lane and its offset."""
    places = LaneArray(offsets)
    each_lane(cx, active, lambda lane: visit(lane, places[lane].resize(64)))


@rules.on(check.LoadOriginOp)
def _load_origin(cx: WarpContext, op: check.LoadOriginOp, *_: object) -> Val:
    note = f"a thread read never-written bytes of '{name_of(op.tile)}' here"
    here = findings.place(cx, op.tile, pipe=pl.PipeType.V, note=note)
    wholly = cx.constant(pl.tile_type_of(op.tile).dtype.is_int(), i1)
    ids = _read(cx, here, wholly, *_elements(cx, op))
    return ids if is_warp(op.result.type) else highest(ids)


@support("noinline", shared=True)
def _read(cx: FunctionContext, here: Val, wholly: Val, active: Val, offsets: Val, size: Val) -> Val:
    defined = cx.constant(0, _IDS)

    def read_each() -> list[Val]:
        ids = LaneArray(defined)

        def read(lane: Val, offset: Val) -> None:
            ids[lane] = shadow_memory.element_origin(cx, shadow_of(cx), offset, size, wholly)

        _each_element(cx, active, offsets, read)
        return [origins.as_read(cx, ids.vector(), here)]

    is_near = _is_near_undefined(cx, *_hull(active, offsets, size))
    return cx.if_(is_near, read_each, lambda: [defined])[0]


@rules.on(check.StoreOriginOp)
def _store_origin(cx: WarpContext, op: check.StoreOriginOp, ids: Val, *_: object) -> None:
    _write(cx, first_of_warp(cx), as_vector(ids), *_elements(cx, op))


@support("noinline", shared=True)
def _write(cx: FunctionContext, first: Val, ids: Val, active: Val, offsets: Val, size: Val) -> None:
    start, end = _hull(active, offsets, size)
    is_defined = (ballot(ids.ne(0)) & active).eq(0)
    cx.if_(~is_defined, lambda: _note_user(cx, *_worst(first, active, ids)))

    def write_each() -> None:
        own = LaneArray(ids)

        def write(lane: Val, offset: Val) -> None:
            shadow_memory.fill(cx, shadow_of(cx), offset, offset + size, own[lane])

        _each_element(cx, active, offsets, write)

    def change() -> None:
        in_order = lane_numbers(cx) * size.resize(32) + start.resize(32)
        is_run = (ballot(offsets.ne(in_order)) & active).eq(0) & (active & (active + 1)).eq(0)
        cx.if_(
            is_defined & is_run,
            lambda: shadow_memory.fill(cx, shadow_of(cx), start, end, cx.constant(0, i8)),
            write_each,
        )

    cx.if_(~is_defined | _is_near_undefined(cx, start, end), change)


@rules.on(check.UpdateOriginOp)
def _update_origin(cx: WarpContext, op: check.UpdateOriginOp, ids: Val, *_: object) -> None:
    here = findings.place(cx, op.tile, name=op.label.data, pipe=pl.PipeType.V)
    _update(cx, here, first_of_warp(cx), as_vector(ids), *_elements(cx, op))


@support("noinline", shared=True)
def _update(cx: FunctionContext, here: Val, first: Val, ids: Val, *elements: Val) -> None:
    active, offsets, size = elements

    def update_each() -> None:
        own = LaneArray(ids)

        def update(lane: Val, offset: Val) -> None:
            old = shadow_memory.element_origin(cx, shadow_of(cx), offset, size, cx.constant(1, i1))
            facts = here, first + lane, offset, size, old, own[lane]
            cx.if_((old | own[lane]).ne(0), lambda: _spoil(cx, *facts))

        _each_element(cx, active, offsets, update)

    is_near = _is_near_undefined(cx, *_hull(active, offsets, size))
    cx.if_(is_near | any_set(ids), update_each)


@support(*COLD)
def _spoil(cx: FunctionContext, here: Val, thread: Val, offset: Val, size: Val, *ids: Val) -> None:
    old, operand = ids
    findings.note_dependence(cx, Dependence.GARBAGE)
    _note_user(cx, operand, thread)

    def blame() -> list[Val]:
        origin = origins.blame(cx, problems.ELEMENT_UPDATED, here)
        origins.record_of(cx, origin).thread.store(thread)
        return [origin]

    (origin,) = cx.if_(
        old.eq(NEVER_WRITTEN) | origins.is_among(old, Grade.SKIPPED),
        blame,
        lambda: [old.intrinsic("umax", operand)],
    )
    shadow_memory.fill(cx, shadow_of(cx), offset, offset + size, origin)


# Registers


@rules.on(check.ShuffleOriginOp)
def _shuffle_origin(
    cx: WarpContext, op: check.ShuffleOriginOp, _: Val, ids: Val | None, __: object
) -> Val:
    shuffle, active, defined = (
        cast(Operation, op.value.owner),
        _active(cx, op),
        cx.constant(0, _IDS),
    )
    here = findings.place(cx, op=shuffle, pipe=pl.PipeType.V)
    ids = defined if ids is None else as_vector(ids)
    return cx.if_(
        active.ne(-1) if op.origin is None else active.ne(-1) | any_set(ids),
        lambda: [_shuffle(cx, here, ids, active, cx.extension(_Sources)[shuffle])],
        lambda: [defined],
    )[0]


@support("noinline", "optsize", shared=True)
def _shuffle(cx: FunctionContext, here: Val, ids: Val, active: Val, sources: Val) -> Val:
    faulty = lanes_reading_outside(active, active, sources)

    def spoil() -> list[Val]:
        origin = origins.blame(cx, problems.SHUFFLED, here)
        return [in_mask(faulty).select(moved.like(origin), moved)]

    (moved,) = cx.if_(any_set(ids), lambda: [permute(cx, ids, sources)], lambda: [ids])
    return cx.if_(faulty.ne(0), spoil, lambda: [moved])[0]


@rules.on(check.UseOriginOp)
def _use_origin(cx: WarpContext, op: check.UseOriginOp, ids: Val, _: object) -> None:
    faulty, sink = ballot(unsplat(ids).ne(0)) & _active(cx, op), Sink[op.sink.data.name]
    here = findings.place(cx, name="a thread", pipe=pl.PipeType.V, note="the data is used here")
    cx.if_(
        cx.unlikely(faulty.ne(0)),
        lambda: _report(cx, here, first_of_warp(cx), faulty, as_vector(ids), sink=sink),
    )


@support(*COLD)
def _report(
    cx: FunctionContext, here: Val, first: Val, faulty: Val, ids: Val, *, sink: Sink
) -> None:
    origin, thread = _worst(first, faulty, ids)
    _note_user(cx, origin, thread)
    arguments = origins.use_arguments(cx, problems.THREAD_USED[sink], sink)
    origins.report_use(cx, *arguments, *origins.UndefinedUse(here, origin), thread)
