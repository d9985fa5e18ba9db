"""A warp's loads and stores.

One that is known to be uniform or consecutive is one test and one access, inline. All others go to
a shared function, which tests for those two forms again before it takes lane after lane.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Attribute

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.warps import WARP_SIZE, warp_of
from pypto_mlir.lowering.emit.builder import Val, int_type, size_of
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass, rules, support
from pypto_mlir.lowering.emit.types import lane_type
from pypto_mlir.lowering.simt import watches
from pypto_mlir.lowering.simt.context import WarpContext, reporting_block
from pypto_mlir.lowering.simt.observer import WarpAccess
from pypto_mlir.lowering.simt.scheduler import Turns
from pypto_mlir.lowering.simt.values import (
    ALL_LANES,
    LaneArray,
    Ramp,
    Splat,
    as_vector,
    ballot,
    each_lane,
    first_lane,
    in_mask,
    unsplat,
)

_MOST_THREE_WAY_ACCESSES = 64
"""In a function with more, a way of their own for full warps would cost LLVM many seconds."""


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
    access = WarpAccess(op, cx.active(op), indices, buffer.base, buffer.capacity, offsets, value)
    for observer in cx.observers:
        observer.before_element(cx, access)
    if Turns in cx.extensions:
        watches.note_read(cx, access)
    if isinstance(op, simt.WritingOp) and op.polled and Turns in cx.extensions:
        before, result, after = _peek(cx, access), emit(access), _peek(cx, access)
        watches.note_write(cx, access, ballot(before.ne(after)) & access.active)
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
    return [access.base, access.capacity, as_vector(access.offsets), access.active, *place]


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


def _can_mask(cx: FunctionContext, element: Attribute) -> bool:
    """Whether the target loads and stores some lanes of a run with a few instructions."""
    return cx.target.narrowest_masked_bytes <= size_of(element)


def _load_run(cx: FunctionContext, first: Val, lanes: Val, element: Attribute) -> Val:
    return first.masked_load(warp_of(element), in_mask(lanes))


def _in_groups(
    cx: FunctionContext,
    offsets: Val,
    places: LaneArray,
    lanes: Val,
    element: Attribute,
    move: Callable[..., Sequence[Val]],
    initial: Sequence[Val] = (),
) -> Sequence[Val]:
    """Hands `move` the lanes that are consecutive with the lowest, or equal to it, while many are.

    It takes a mask, the lowest lane's offset, where lane 0 would be, whether the lanes are equal,
    and values that it carries. The result is the lanes that are left, and then those values.
    """

    def find_group(rest: Val, *carried: Val) -> tuple[Val, list[Val]]:
        lane = first_lane(rest)
        first = places[lane]
        run = ballot(offsets.eq(Ramp(first - lane, first.like(1)))) & rest
        if not _can_mask(cx, element):
            run = run.eq(ALL_LANES).select(run, 0)
        same = ballot(offsets.eq(first)) & rest
        are_equal = same.intrinsic("ctpop") >= run.intrinsic("ctpop")
        group = are_equal.select(same, run)
        # Only where the next lane is part of it, too, is a group likely to be one of few.
        pays = rest.ne(0) & (group.eq(rest) | (group & (group << 1)).ne(0))
        return pays, [rest, *carried, group, first, first - lane, are_equal]

    def take_group(rest: Val, *others: Val) -> list[Val]:
        carried, found = others[: len(initial)], others[len(initial) :]
        return [rest ^ found[0], *move(*found, *carried)]

    return cx.while_(find_group, take_group, [lanes, *initial])[: 1 + len(initial)]


@support("noinline", shared=True)
def _gather(cx: FunctionContext, base: Val, *access: Val, element: Attribute) -> Val:
    offsets, size, type_ = access[1], size_of(element), warp_of(element)
    places = LaneArray(offsets)

    def read_group(group: Val, first: Val, start: Val, are_equal: Val, result: Val) -> list[Val]:
        def read_run() -> list[Val]:
            pointer = base.at(start * size)
            return [
                _load_run(cx, pointer, group, element)
                if _can_mask(cx, element)
                else pointer.load(type_)
            ]

        (values,) = cx.if_(
            are_equal, lambda: [Splat(base.at(first * size).load(element))], read_run
        )
        return [in_mask(group).select(values, result)]

    zeros = [cx.constant(0, type_)]
    rest, found = _in_groups(cx, offsets, places, inside(cx, *access), element, read_group, zeros)

    def one_by_one() -> list[Val]:
        result = LaneArray(found)

        def read(lane: Val) -> None:
            result[lane] = base.at(places[lane] * size).load(element)

        each_lane(cx, rest, read)
        return [result.vector()]

    return cx.if_(rest.eq(0), lambda: [found], one_by_one)[0]


@support("noinline", shared=True)
def _scatter(cx: FunctionContext, values: Val, base: Val, *access: Val) -> None:
    offsets, size = access[1], size_of(values.element)
    places, written = LaneArray(offsets), LaneArray(values)

    def write(lane: Val) -> None:
        base.at(places[lane] * size).store(written[lane])

    def write_group(group: Val, first: Val, start: Val, are_equal: Val) -> list[Val]:
        def write_run() -> None:
            if _can_mask(cx, values.element):
                base.at(start * size).masked_store(values, in_mask(group))
            else:
                base.at(start * size).store(values)

        cx.if_(are_equal, lambda: write(first_lane(group)), write_run)
        return []

    (rest,) = _in_groups(cx, offsets, places, inside(cx, *access), values.element, write_group)
    each_lane(cx, rest, write)


_Way = Callable[[], Sequence[Val] | None]


def _by_form(
    cx: WarpContext, access: WarpAccess, *, general: _Way, whole: _Way, masked: _Way
) -> Sequence[Val]:
    """Emits an access to consecutive elements, if it may be one, and else the general one.

    It is one if all 32 elements exist. Then `whole` is for a full warp, and `masked` for any other.
    """
    ramp, element = access.offsets, _bits_of(access)
    if not (isinstance(ramp, Ramp) and ramp.stride.known in (1, None)):
        return general() or ()
    starts = (access.capacity - (WARP_SIZE - 1)).smax(0)
    fits = ramp.stride.eq(1) & ramp.base.compare("ult", starts)
    is_full = access.active.eq(ALL_LANES)
    if _is_tile(access) or (_can_mask(cx, element) and cx.access_count > _MOST_THREE_WAY_ACCESSES):
        return cx.if_(cx.unlikely(~fits), general, masked)
    if not _can_mask(cx, element):
        return cx.if_(cx.unlikely(~(fits & is_full)), general, whole)
    return cx.if_(cx.unlikely(~fits), general, lambda: cx.if_(cx.unlikely(~is_full), masked, whole))


def _is_tile(access: WarpAccess) -> bool:
    """No kernel can tell if more of Vec memory is read, or is written with what it holds."""
    return isinstance(access.op.container.type, pl.TileType)


def _first(access: WarpAccess) -> Val:
    """The pointer to the element of a uniform access, or to that of lane 0."""
    offset = access.offsets.base if isinstance(access.offsets, Ramp) else access.offsets
    return access.base.at(offset * size_of(_bits_of(access)))


def _strays(cx: WarpContext, access: WarpAccess) -> Val:
    return cx.unlikely(access.offsets.compare("uge", access.capacity))


def _read(cx: WarpContext, access: WarpAccess) -> Val:
    element = _bits_of(access)

    def general() -> list[Val]:
        return [_gather(cx, *general_form(cx, access), element=element)]

    def whole() -> list[Val]:
        return [_first(access).load(warp_of(element))]

    def masked() -> list[Val]:
        return (
            whole() if _is_tile(access) else [_load_run(cx, _first(access), access.active, element)]
        )

    if access.offsets.lanes:
        return _by_form(cx, access, general=general, whole=whole, masked=masked)[0]
    return cx.if_(
        _strays(cx, access), lambda: [general()[0].lane(0)], lambda: [_first(access).load(element)]
    )[0]


def _write(cx: WarpContext, access: WarpAccess) -> None:
    value = access.value
    assert value is not None
    values = as_vector(value)

    def general() -> None:
        _scatter(cx, values.bits(), *general_form(cx, access))

    def masked() -> None:
        first, active = _first(access), in_mask(access.active)
        if _is_tile(access):
            first.store(active.select(values, first.load(values.type)))
        else:
            first.masked_store(values, active)

    if access.offsets.lanes or value.lanes:
        _by_form(
            cx, access, general=general, whole=lambda: _first(access).store(values), masked=masked
        )
    else:
        is_unusual = _strays(cx, access)
        if access.op.active is not None:
            is_unusual |= cx.unlikely(access.active.eq(0))
        cx.if_(is_unusual, general, lambda: _first(access).store(value))


@rules.on(simt.LoadOp)
def _load(cx: WarpContext, op: simt.LoadOp, *_: Any) -> Val:
    bits, dtype = perform(cx, op, None, lambda access: _read(cx, access)), op.container_type.dtype
    return bits.ne(0) if dtype is DataType.BOOL else bits.view(lane_type(dtype))


@rules.on(simt.StoreOp)
def _store(cx: WarpContext, op: simt.StoreOp, *_: Any) -> None:
    value = unsplat(cx.lowered[op.value])
    perform(cx, op, value.resize(8) if value.width == 1 else value, lambda a: _write(cx, a))
