"""A warp's atomics, lane after lane. On a tensor they are the host's own."""

import operator
from collections.abc import Sequence
from typing import Any

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.simt import AtomicKind
from pypto_mlir.lowering.emit import atomics
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.numerics import lanes
from pypto_mlir.lowering.pl.atomics import count_down, count_up
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.memory import general_form, inside, perform
from pypto_mlir.lowering.simt.observer import WarpAccess
from pypto_mlir.lowering.simt.values import LaneArray, as_vector, each_lane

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


@support("noinline", shared=True)
def _update(
    cx: FunctionContext,
    is_private: Val,
    base: Val,
    *rest: Val,
    kind: str,
    dtype: DataType,
    gives_old: bool,
) -> Val | None:
    access, operands = rest[:_ACCESS_PARTS], rest[_ACCESS_PARTS:]
    active, element = inside(cx, *access), operands[0].element
    places, arrays = LaneArray(access[1]), list(map(LaneArray, operands))
    result = LaneArray(cx.constant(0, element))

    def changed(old: Val, values: Sequence[Val]) -> Val:
        return _UPDATES[AtomicKind[kind]](lanes.Lanes(cx, dtype), old.bitcast(element), *values)

    def plainly(pointer: Val, values: Sequence[Val]) -> Val:
        pointer.store(changed(old := pointer.load(element), values))
        return old

    def indivisibly(pointer: Val, values: Sequence[Val]) -> Val:
        if AtomicKind[kind] is AtomicKind.ADD and dtype.is_int():
            return atomics.atomic_add(pointer, values[0])
        old = atomics.atomic_change(pointer, dtype.width, lambda old: changed(old, values).bits())
        return old.bitcast(element)

    def update_each(update: Any) -> None:
        def update_lane(lane: Val) -> None:
            old = update(base.at(places[lane] * dtype.size), [array[lane] for array in arrays])
            if gives_old:
                result[lane] = old

        each_lane(cx, active, update_lane)

    cx.if_(is_private, lambda: update_each(plainly), lambda: update_each(indivisibly))
    return result.vector() if gives_old else None


@rules.on(simt.AtomicOp)
def _atomic(cx: WarpContext, op: simt.AtomicOp, *_: Any) -> Val:
    dtype, gives_old = op.container_type.dtype, op.result.first_use is not None
    operands = [as_vector(cx.lowered[value]) for value in (op.compare, op.value) if value]

    def emit(access: WarpAccess) -> Val | None:
        if isinstance(op.container.type, pl.TensorType):
            skew = address_of(access.base) & (dtype.size - 1)
            message = f"{op.source_name} needs an address that is a multiple of {dtype.size}"
            cx.require(skew.eq(0), message + ", but its tensor is off by {0}", skew)
        arguments = [cx.buffers[op.container].is_private, *general_form(cx, access), *operands]
        return _update(cx, *arguments, kind=op.kind.data.name, dtype=dtype, gives_old=gives_old)

    old = perform(cx, op, None, emit)
    return operands[-1] if old is None else old
