"""Atomics on one element. They are the host's own, since blocks run on several threads."""

import operator
from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit import atomics
from pypto_mlir.lowering.emit.builder import Val, address_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Tensor, lane_type
from pypto_mlir.lowering.native.run_ahead import keep_atomics_in_order
from pypto_mlir.lowering.numerics import lanes
from pypto_mlir.lowering.pl.memory import element_index, overrun_site


def count_up(_: lanes.Lanes, old: Val, limit: Val) -> Val:
    return old.compare("uge", limit).select(0, old + 1)


def count_down(_: lanes.Lanes, old: Val, limit: Val) -> Val:
    return (old.eq(0) | old.compare("ugt", limit)).select(limit, old - 1)


_UPDATES: dict[type[pl.AtomicOp], lanes.LaneFunction] = {
    pl.AtomicAddOp: lanes.canonical(lanes.add),
    pl.AtomicSubOp: lanes.canonical(lanes.subtract),
    pl.AtomicMaxOp: lanes.canonical(lanes.maximum),
    pl.AtomicMinOp: lanes.canonical(lanes.minimum),
    pl.AtomicAndOp: lanes.bitwise(operator.and_),
    pl.AtomicOrOp: lanes.bitwise(operator.or_),
    pl.AtomicXorOp: lanes.bitwise(operator.xor),
    pl.AtomicIncOp: count_up,
    pl.AtomicDecOp: count_down,
}


def _perform(cx: FunctionContext, op: pl.AtomicOp, pointer: Val, operands: list[Val]) -> Val:
    """Does the op to an element, and gives the bits that it held before."""
    dtype = op.container_type.dtype
    if isinstance(op, pl.AtomicLoadOp):
        return atomics.atomic_load(pointer, int_type(dtype.width))
    if isinstance(op, pl.AtomicCasOp):
        compare, value = operands
        return atomics.compare_exchange(pointer, compare.bits(), value.bits())
    (value,) = operands
    if isinstance(op, pl.AtomicStoreOp | pl.AtomicExchOp):
        return atomics.atomic_exchange(pointer, value.bits())

    def changed(old: Val) -> Val:
        return _UPDATES[type(op)](lanes.Lanes(cx, dtype), old.bitcast(value.type), value).bits()

    return atomics.atomic_change(pointer, dtype.width, changed)


def locate(cx: FunctionContext, op: pl.AtomicOp) -> tuple[Val, Val, Val]:
    """The address of the op's element, its number in the buffer, and how many that holds."""
    dtype = op.container_type.dtype
    base, count, origin = cx.lowered[op.tensor].memory.elements(dtype.width)
    index = element_index(cx, op, [cx.lowered[index] for index in op.indices], origin)
    return base.at(index * dtype.size), index, count


@rules.on(pl.AtomicOp)
def _atomic(cx: FunctionContext, op: pl.AtomicOp, _: Tensor, __: Any, *operands: Val) -> list[Val]:
    keep_atomics_in_order(cx)
    dtype, (pointer, index, count) = op.container_type.dtype, locate(cx, op)

    def inside() -> list[Val]:
        skew = address_of(pointer) & (dtype.size - 1)
        message = f"{op.name} needs an address that is a multiple of {dtype.size}, but element "
        cx.require(skew.eq(0), message + "{0} is off by {1}", index, skew)
        return [_perform(cx, op, pointer, list(operands))]

    def outside() -> list[Val]:
        effect = "it reads as zero" if isinstance(op, pl.AtomicLoadOp) else "nothing is written"
        message = f"{op.name} of element {{0}} is outside a tensor of {{1}} elements; {effect}"
        cx.warn(overrun_site(cx, op, message), index, count)
        return [cx.constant(0, int_type(dtype.width))]

    (old,) = cx.if_(index.compare("ult", count), inside, outside)
    return [old.bitcast(lane_type(dtype))] * len(op.results)
