"""A warp's loads and stores.

One that is known to be uniform or consecutive is one test and one access, inline. All others go to
a shared function, which tests for those two forms again before it takes lane after lane.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.warps import WARP_SIZE, warp_of
from pypto_mlir.lowering.emit.builder import Val, int_type, size_of
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass, rules, support
from pypto_mlir.lowering.emit.types import lane_type
from pypto_mlir.lowering.simt.context import WarpContext, reporting_block
from pypto_mlir.lowering.simt.observer import WarpAccess
from pypto_mlir.lowering.simt.scheduler import Turns
from pypto_mlir.lowering.simt.values import (
    ALL_LANES,
    LaneArray,
    Ramp,
    as_vector,
    ballot,
    each_lane,
    first_lane,
    in_mask,
    lane_numbers,
    unsplat,
)


def _offsets(origin: Val, indices: Sequence[Val], strides: Sequence[Val]) -> Val:
    """The address formula, which wraps as the device's does."""
    base, step, others = origin, origin.like(0), list[Val]()
    for index, stride in zip(indices, strides, strict=True):
        if isinstance(index, Ramp):
            base, step = base + index.base * stride, step + index.stride * stride
        elif index.lanes:
            others.append(index if stride.known == 1 else index * stride)
        else:
            base += index * stride
    total = base if step.known == 0 else Ramp(base, step)
    for term in others:
        total = term if total.known == 0 else term + total
    return total


def perform(
    cx: WarpContext, op: simt.AccessOp, value: Val | None, emit: Callable[[WarpAccess], Any]
) -> Any:
    """Resolves an access's addresses, and lets `emit` make it between its observers."""
    if (buffer := cx.buffers.get(op.container)) is None:
        raise needs_pass(op, "simt-resolve-containers")
    indices = [unsplat(cx.lowered[index]) for index in op.indices]
    offsets = _offsets(buffer.origin, indices, buffer.strides)
    access = WarpAccess(op, cx.active(op), indices, buffer.base, buffer.count, offsets, value)
    for observer in cx.observers:
        observer.before_element(cx, access)
    if isinstance(op, simt.WritingOp) and op.polled and Turns in cx.extensions:
        before, result, after = _peek(cx, access), emit(access), _peek(cx, access)
        cx.extensions[Turns].note_progress((ballot(before.ne(after)) & access.active).ne(0))
    else:
        result = emit(access)
    for observer in cx.observers:
        observer.after_element(cx, access)
    return result


def _bits_of(access: WarpAccess) -> Attribute:
    return int_type(8 * access.op.container_type.dtype.size)


def _peek(cx: WarpContext, access: WarpAccess) -> Val:
    return _gather(cx, *general_form(cx, access, warns=False), element=_bits_of(access))


def general_form(cx: WarpContext, access: WarpAccess, *, warns: bool = True) -> list[Val]:
    """The first arguments of a shared function: those of `inside`."""
    op, site = access.op, cx.constant(0)
    if warns and not any(observer.reports_overruns for observer in cx.observers):
        is_read = isinstance(op, simt.LoadOp)
        memory = "Vec memory" if isinstance(op.container.type, pl.TileType) else "its tensor"
        site = cx.site(
            f"thread {{0}} {'reads' if is_read else 'writes'} element {{1}}, outside {memory}; "
            + ("it reads as zero" if is_read else "nothing is written")
        )
    place = [site, cx.threads.index.load(), cx.warp]
    return [access.base, access.count, as_vector(access.offsets), access.active, *place]


def inside(
    cx: FunctionContext, count: Val, offsets: Val, active: Val, site: Val, block: Val, warp: Val
) -> Val:
    """The active lanes whose elements exist. It warns of the others, unless `site` is 0."""
    lanes = active & ballot(offsets.compare("ult", count))

    def warn() -> None:
        lane = first_lane(active ^ lanes)
        with reporting_block(cx, block):
            cx.warn(site, warp * WARP_SIZE + lane, LaneArray(offsets)[lane])

    cx.if_(cx.unlikely(lanes.ne(active)), warn)
    return lanes


def _is_one_access(cx: FunctionContext, lanes: Val) -> Val:
    """Whether the target moves these lanes of a run with a few instructions."""
    return cx.constant(1, i1) if cx.target.has_wide_vectors else lanes.eq(ALL_LANES)


def _load_run(cx: FunctionContext, first: Val, lanes: Val, element: Attribute) -> Val:
    if cx.target.has_wide_vectors:
        return first.masked_load(warp_of(element), in_mask(lanes))
    return first.load(warp_of(element))


def _store_run(cx: FunctionContext, first: Val, lanes: Val, values: Val) -> None:
    if cx.target.has_wide_vectors:
        first.masked_store(values, in_mask(lanes))
    else:
        first.store(values)


def _run_start(cx: FunctionContext, offsets: Val, lanes: Val, first: Val) -> tuple[Val, Val]:
    """Where lane 0 would be if the lanes are consecutive, and whether they are one access."""
    start = first - first_lane(lanes)
    strays = ballot(offsets.ne(lane_numbers(cx, 64) + start)) & lanes
    return start, strays.eq(0) & _is_one_access(cx, lanes)


@support("noinline", shared=True)
def _gather(cx: FunctionContext, base: Val, *access: Val, element: Attribute) -> Val:
    offsets, lanes, size = access[1], inside(cx, *access), size_of(element)
    places = LaneArray(offsets)
    first = places[first_lane(lanes)]
    start, is_run = _run_start(cx, offsets, lanes, first)

    def one_by_one() -> list[Val]:
        result = LaneArray(cx.constant(0, element))

        def read(lane: Val) -> None:
            result[lane] = base.at(places[lane] * size).load(element)

        each_lane(cx, lanes, read)
        return [result.vector()]

    def otherwise() -> Sequence[Val]:
        is_uniform = lanes.ne(0) & (ballot(offsets.eq(first)) & lanes).eq(access[2])
        return cx.if_(
            is_uniform, lambda: [as_vector(base.at(first * size).load(element))], one_by_one
        )

    return cx.if_(
        is_run, lambda: [_load_run(cx, base.at(start * size), lanes, element)], otherwise
    )[0]


@support("noinline", shared=True)
def _scatter(cx: FunctionContext, values: Val, base: Val, *access: Val) -> None:
    offsets, lanes, size = access[1], inside(cx, *access), size_of(values.element)
    places = LaneArray(offsets)
    start, is_run = _run_start(cx, offsets, lanes, places[first_lane(lanes)])

    def one_by_one() -> None:
        written = LaneArray(values)
        each_lane(cx, lanes, lambda lane: base.at(places[lane] * size).store(written[lane]))

    cx.if_(is_run, lambda: _store_run(cx, base.at(start * size), lanes, values), one_by_one)


def _run_fits(cx: WarpContext, access: WarpAccess, ramp: Ramp) -> Val:
    """Whether a ramp's active lanes are one access that lies wholly inside its memory."""
    length = cx.constant(WARP_SIZE)
    if cx.target.has_wide_vectors:
        length -= cx.intrinsic(
            "ctlz", [access.active, cx.constant(0, i1)], access.active.type
        ).resize(64)
    fits = ramp.base.compare("ult", (access.count - length + 1).smax(0))
    return ramp.stride.eq(1) & fits & _is_one_access(cx, access.active)


def _may_be_run(offsets: Val) -> bool:
    return isinstance(offsets, Ramp) and offsets.stride.known in (1, None)


def _read(cx: WarpContext, access: WarpAccess) -> Val:
    element, offsets = _bits_of(access), access.offsets

    def general() -> Val:
        return _gather(cx, *general_form(cx, access), element=element)

    def at(offset: Val) -> Val:
        return access.base.at(offset * size_of(element))

    if not offsets.lanes:
        strays = cx.unlikely(offsets.compare("uge", access.count))
        return cx.if_(strays, lambda: [general().lane(0)], lambda: [at(offsets).load(element)])[0]
    if isinstance(offsets, Ramp) and _may_be_run(offsets):
        return cx.if_(
            cx.unlikely(~_run_fits(cx, access, offsets)),
            lambda: [general()],
            lambda: [_load_run(cx, at(offsets.base), access.active, element)],
        )[0]
    return general()


def _write(cx: WarpContext, access: WarpAccess) -> None:
    value, offsets = access.value, access.offsets
    assert value is not None

    def general() -> None:
        _scatter(cx, as_vector(value).bits(), *general_form(cx, access))

    def at(offset: Val) -> Val:
        return access.base.at(offset * size_of(value.element))

    if not offsets.lanes and not value.lanes:
        strays = cx.unlikely(offsets.compare("uge", access.count))
        cx.if_(strays, general, lambda: at(offsets).store(value))
    elif isinstance(offsets, Ramp) and _may_be_run(offsets):
        cx.if_(
            cx.unlikely(~_run_fits(cx, access, offsets)),
            general,
            lambda: _store_run(cx, at(offsets.base), access.active, as_vector(value)),
        )
    else:
        general()


@rules.on(simt.LoadOp)
def _load(cx: WarpContext, op: simt.LoadOp, *_: Any) -> Val:
    bits, dtype = perform(cx, op, None, lambda access: _read(cx, access)), op.container_type.dtype
    return bits.ne(0) if dtype is DataType.BOOL else bits.view(lane_type(dtype))


@rules.on(simt.StoreOp)
def _store(cx: WarpContext, op: simt.StoreOp, *_: Any) -> None:
    value = unsplat(cx.lowered[op.value])
    perform(cx, op, value.resize(8) if value.width == 1 else value, lambda a: _write(cx, a))
