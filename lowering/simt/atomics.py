"""A warp's atomics, lane after lane. On a tensor they are the host's own."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import i64

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.dtypes import X32, DataType
from pypto_mlir.dialects.simt import AtomicKind
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering.emit import atomics
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.numerics import lanes
from pypto_mlir.lowering.pl.atomics import count_down, count_up
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.memory import general_form, inside, perform
from pypto_mlir.lowering.simt.observer import WarpAccess
from pypto_mlir.lowering.simt.values import ALL_LANES, LaneArray, ballot, each_lane, unsplat

_UPDATES: dict[AtomicKind, lanes.LaneFunction] = {
    AtomicKind.ADD: lanes.canonical(lanes.add),
    AtomicKind.SUB: lanes.canonical(lanes.subtract),
    AtomicKind.MAX: lanes.canonical(lanes.maximum_number),
    AtomicKind.MIN: lanes.canonical(lanes.minimum_number),
    AtomicKind.EXCH: lambda _, old, value: value,
    AtomicKind.CAS: lambda _, old, compare, value: old.bits().eq(compare.bits()).select(value, old),
    AtomicKind.AND: lanes.bitwise(operator.and_),
    AtomicKind.OR: lanes.bitwise(operator.or_),
    AtomicKind.XOR: lanes.bitwise(operator.xor),
    AtomicKind.INC: count_up,
    AtomicKind.DEC: count_down,
}
_ACCESS_PARTS = 6
"""The arguments of `inside`."""


def _changed(cx: FunctionContext, kind: str, dtype: DataType, old: Val, *operands: Val) -> Val:
    return _UPDATES[AtomicKind[kind]](lanes.Lanes(cx, dtype), old, *operands)


def _by_lane(operands: Sequence[Val]) -> Callable[[Val], list[Val]]:
    arrays = [LaneArray(operand) if operand.lanes else operand for operand in operands]
    return lambda lane: [array[lane] if isinstance(array, LaneArray) else array for array in arrays]


@support("noinline", shared=True)
def _update(
    cx: FunctionContext, is_private: Val, base: Val, *rest: Val, kind: str, dtype: DataType
) -> Val:
    access, operands = rest[:_ACCESS_PARTS], rest[_ACCESS_PARTS:]
    active, element = inside(cx, *access), operands[0].element
    places, operands_of = LaneArray(access[1]), _by_lane(operands)
    result = LaneArray(cx.constant(0, element))

    def plainly(pointer: Val, values: Sequence[Val]) -> Val:
        pointer.store(_changed(cx, kind, dtype, old := pointer.load(element), *values))
        return old

    def indivisibly(pointer: Val, values: Sequence[Val]) -> Val:
        def change(old: Val) -> Val:
            return _changed(cx, kind, dtype, old.bitcast(element), *values).bits()

        if AtomicKind[kind] is AtomicKind.ADD and dtype.is_int():
            return atomics.atomic_add(pointer, values[0])
        return atomics.atomic_change(pointer, dtype.width, change).bitcast(element)

    def update_each(update: Callable[[Val, Sequence[Val]], Val]) -> None:
        def update_lane(lane: Val) -> None:
            result[lane] = update(base.at(places[lane] * dtype.size), operands_of(lane))

        each_lane(cx, active, update_lane)

    cx.if_(is_private, lambda: update_each(plainly), lambda: update_each(indivisibly))
    return result.vector()


@support("alwaysinline")
def _update_all(
    cx: FunctionContext, base: Val, offsets: Val, *operands: Val, kind: str, dtype: DataType
) -> None:
    """Updates words of private memory, which has at most 2**16, for a whole warp.

    A CPU may hold a load until it knows the address of each earlier store. So this has no call to
    return from, and takes its offsets from registers.
    """
    packed, operands_of = offsets.resize(16).view(i64), _by_lane(operands)
    for lane in range(WARP_SIZE):
        pointer = base.at((packed.lane(lane // 4).lshr(16 * (lane % 4)) & 0xFFFF) * dtype.size)
        old = pointer.load(operands[0].element)
        pointer.store(_changed(cx, kind, dtype, old, *operands_of(cx.constant(lane))))


def _is_counting(cx: WarpContext, op: simt.AtomicOp) -> bool:
    """Whether the op is worth its own unrolled code, as that of a histogram is."""
    is_private = cx.buffers[op.container].is_private.known != 0
    is_plain = op.container_type.dtype in X32 and not (op.result.first_use or cx.observers)
    return is_private and is_plain


@rules.on(simt.AtomicOp)
def _atomic(cx: WarpContext, op: simt.AtomicOp, *_: Any) -> Val:
    dtype = op.container_type.dtype
    operands = [unsplat(cx.lowered[value]) for value in (op.compare, op.value) if value]
    options = {"kind": op.kind.data.name, "dtype": dtype}

    def emit(access: WarpAccess) -> Val:
        is_private = cx.buffers[op.container].is_private

        def in_general() -> Val:
            if isinstance(op.container.type, pl.TensorType):
                skew = address_of(access.base) & (dtype.size - 1)
                message = f"{op.source_name} needs an address that is a multiple of {dtype.size}"
                cx.require(skew.eq(0), message + ", but its tensor is off by {0}", skew)
            return _update(cx, is_private, *general_form(cx, access), *operands, **options)

        def without_result() -> None:
            in_general()

        if not (access.offsets.lanes and _is_counting(cx, op)):
            return in_general()
        usable = access.active & ballot(access.offsets.compare("ult", access.capacity))
        cx.if_(
            is_private & usable.eq(ALL_LANES),
            lambda: _update_all(cx, access.base, access.offsets, *operands, **options),
            without_result,
        )
        return operands[-1]  # Nothing uses it.

    return perform(cx, op, None, emit)
