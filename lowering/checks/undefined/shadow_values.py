"""Shadow values: the shadows of registers, masks and scalars.

A shadow is 0 if its value is wholly defined, and otherwise the address of 256 origin ids: one for
each byte of a register or bit of a mask, or a scalar's one id throughout. So the usual case costs a
test for 0, and all else happens in a function that the module holds once for each form of op.
A scalar's shadow is always one of `origins.uniform_ids`, so the worse of two is the higher.
"""

import hashlib
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1, i8, i16
from xdsl.ir import Block, Operation, SSAValue

from pypto_mlir.dialects import check, vf
from pypto_mlir.lowering.checks.undefined import origins, problems
from pypto_mlir.lowering.checks.undefined.origins import Sink
from pypto_mlir.lowering.checks.undefined.shadow_memory import any_set, highest
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, int_type, pointer_to, shaped
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Tile
from pypto_mlir.lowering.vf.mask import respace

SIZE = vf.REGISTER_BYTES
IDS = shaped(i8, SIZE)


def _load(cx: FunctionContext, shadow: Val, type_: Any) -> Val:
    def load() -> list[Val]:
        return [pointer_to(shadow).load(type_)]

    return cx.if_(shadow.ne(0), load, lambda: [cx.constant(0, type_)])[0]


def scalar_origin(cx: FunctionContext, shadow: Val) -> Val:
    return _load(cx, shadow, i8)


def merged_scalars(cx: FunctionContext, shadows: Sequence[Val]) -> Val:
    return worst(*_unless_defined(cx, shadows))


def _unless_defined(cx: FunctionContext, shadows: Sequence[Val]) -> list[Val]:
    """Each of the shadows that are not known to be 0, once. There is at least one."""
    distinct = {shadow.ssa: shadow for shadow in shadows if shadow.known != 0}
    return [*distinct.values()] or [cx.constant(0)]


def any_of(cx: FunctionContext, words: Sequence[Val]) -> Val:
    return reduce(operator.or_, _unless_defined(cx, words)).ne(0)


# Vectors of ids


def worst(first: Val, *others: Val) -> Val:
    for other in others:
        first = first.intrinsic("umax", other)
    return first


def per_lane(vector: Val, size: int, *, wholly: bool = False) -> Val:
    """An id for each lane of `size` bytes: undefined if any is, or with `wholly` if all are."""
    for _ in range(size.bit_length() - 1):
        pairs = vector.view(i16)
        vector = pairs.resize(8).intrinsic("umin" if wholly else "umax", pairs.lshr(8).resize(8))
    return vector


def per_byte(lanes: Val, size: int) -> Val:
    return (lanes.resize(8 * size) * int.from_bytes(b"\1" * size, "little")).view(i8)


def from_mask(vector: Val, spacing: int) -> Val:
    """The ids of the bits that govern lanes."""
    return vector.view(int_type(8 * spacing)).resize(8)


def to_mask(lanes: Val, spacing: int) -> Val:
    return lanes.resize(8 * spacing).view(i8)


def use_of_lanes(here: Val, lanes: Val) -> origins.UndefinedUse:
    """The use of the lanes from the first undefined one to the last."""
    assert lanes.lanes
    bits, false = lanes.ne(0).bitcast(int_type(lanes.lanes)), here.builder.constant(0, int_type(1))
    below, above = (
        here.builder.intrinsic(name, [bits, false], bits.type).resize(64)
        for name in ("cttz", "ctlz")
    )
    return origins.UndefinedUse(here, highest(lanes), below, lanes.lanes - above)


class Inputs(NamedTuple):
    """What a rule sees of an op. `cx.lowered` has the values of the operands."""

    cx: FunctionContext
    op: Any
    here: Val
    shadows: Sequence[Val]
    result: int
    """Which result is wanted."""
    facts: Sequence[Val]
    """What else the rule's caller knows of the op."""

    def shadow(self, operand: SSAValue) -> Val:
        return self.shadows[list(self.op.operands).index(operand)]

    def of(self, *operands: SSAValue) -> Val:
        """The ids of an operand, or the worst of several."""
        return worst(*(_load(self.cx, self.shadow(operand), IDS) for operand in operands))

    def governed(self, lanes: Val, spacing: int) -> Val:
        """The ids of lanes under the op's mask, in which a lane that is surely off is defined."""
        if (mask := self.op.predicate) is None:
            return lanes
        active = respace(self.cx.lowered[mask], spacing)
        return worst(active.select(lanes, 0), from_mask(self.of(mask), spacing))

    def active(self, operand: SSAValue) -> Val:
        """An origin id for each lane that the op's mask governs."""
        spacing = self.op.mask_spacing
        return self.governed(per_lane(self.of(operand), spacing), spacing)


Rule = Callable[[Inputs], Val | None]
"""A propagation rule, which gives the ids of a result if the op has any."""


class _Form(NamedTuple):
    """All that the function for a rule depends on. Ops of one form share that function."""

    op: Operation
    rule: Rule
    result: int

    def __str__(self) -> str:
        op = self.op
        repeats = [list(op.operands).index(operand) for operand in op.operands]
        types = [getattr(type_, "dtype", type_) for type_ in (*op.operand_types, *op.result_types)]
        kinds = [isinstance(type_, vf.RegType) for type_ in op.operand_types]
        facts = repr((types, kinds, repeats, op.properties, self.result))
        return f"{op.name}.{hashlib.sha256(facts.encode()).hexdigest()[:12]}"

    def detached_op(self) -> Operation:
        """A copy of the op with no location, attributes or neighbours for a rule to look at."""
        op, distinct = self.op, list(dict.fromkeys(self.op.operands))
        arguments = Block(arg_types=[operand.type for operand in distinct]).args
        return type(op).create(
            operands=[arguments[distinct.index(operand)] for operand in op.operands],
            result_types=op.result_types,
            properties=dict(op.properties),
        )


_STEERED_BY_REGISTERS = (vf.IndexedOp, vf.GatherLanesOp, vf.AndOp, vf.OrOp, vf.MulOp, vf.MulsOp)


def _value_operands(op: Operation) -> list[SSAValue]:
    """The operands whose values a rule may look at. A register would have to be spilled for it."""
    hidden = vf.TallyType if isinstance(op, _STEERED_BY_REGISTERS) else vf.TallyType | vf.RegType
    return [operand for operand in op.operands if not isinstance(operand.type, hidden)]


def _as_argument(value: Val | Tile) -> Val:
    """A mask goes as bytes, since LLVM would pass its booleans one by one."""
    if isinstance(value, Tile):
        return value.address
    return value.resize(8, signed=True) if value.lanes and value.width == 1 else value


def apply(
    cx: FunctionContext,
    op: Operation,
    rule: Rule,
    shadows: Sequence[Val],
    here: Val,
    index: int = 0,
    facts: Sequence[Operand] = (),
) -> Val:
    """Calls the function for a rule, and gives the shadow of a result."""
    values = [_as_argument(cx.lowered[operand]) for operand in _value_operands(op)]
    slot = cx.stack(SIZE) if op.results else cx.core
    return _shadow(cx, slot, here, *shadows, *values, *facts, form=_Form(op, rule, index))


@support("noinline", shared=True)
def _shadow(cx: FunctionContext, slot: Val, here: Val, *arguments: Val, form: _Form) -> Val:
    cx.op = op = form.detached_op()
    shadows, values = arguments[: len(op.operands)], arguments[len(op.operands) :]
    operands = _value_operands(op)

    def work() -> list[Val]:
        for operand, value in zip(operands, values, strict=False):
            cx.lowered[operand] = value < 0 if isinstance(operand.type, vf.AnyMask) else value
        result = form.rule(Inputs(cx, op, here, shadows, form.result, values[len(operands) :]))
        return [cx.constant(0) if result is None else _settled(cx, slot, result)]

    needed = cx.constant(1, i1) if check.is_followed(op) else any_of(cx, shadows)
    return cx.if_(needed, work, lambda: [cx.constant(0)])[0]


def _settled(cx: FunctionContext, slot: Val, vector: Val) -> Val:
    slot.store(vector)
    return any_set(vector.view(int_type(64))).select(address_of(slot), 0)


def merged(cx: FunctionContext, shadows: Sequence[Val]) -> Val:
    """The shadow that is undefined wherever one of these is."""
    first, *others = _unless_defined(cx, shadows)
    for other in others:
        first = _merge_shadows(cx, cx.stack(SIZE), first, other)
    return first


@support("noinline", shared=True)
def _merge_shadows(cx: FunctionContext, slot: Val, first: Val, second: Val) -> Val:
    def merge() -> list[Val]:
        return [_settled(cx, slot, worst(_load(cx, first, IDS), _load(cx, second, IDS)))]

    return cx.if_(first.ne(0) & second.ne(0), merge, lambda: [first | second])[0]


def only_if(cx: FunctionContext, needed: Val, work: Callable[[], Val]) -> Val:
    """The shadow that `work` gives, or else that of a defined value."""
    return cx.if_(cx.unlikely(needed), lambda: [work()], lambda: [cx.constant(0)])[0]


def report_scalar(cx: FunctionContext, sink: Sink, here: Val, shadow: Val) -> None:
    cx.if_(shadow.ne(0), lambda: _report_scalar(cx, here, shadow, sink=sink))


@support(*COLD)
def _report_scalar(cx: FunctionContext, here: Val, shadow: Val, *, sink: Sink) -> None:
    problem = problems.SCALAR_USED.get(sink, problems.SCALAR_STORED)
    origins.report(cx, problem, sink, origins.UndefinedUse(here, scalar_origin(cx, shadow)))


@rules.on(check.UseOp)
def _use(cx: FunctionContext, op: check.UseOp, shadow: Val) -> None:
    report_scalar(cx, Sink[op.role.data.name], origins.user(cx, op, name=op.label.data), shadow)


@rules.on(check.CarryOp)
def _carry(cx: FunctionContext, op: check.CarryOp, shadows: list[Val]) -> list[Val]:
    def copy(shadows: Sequence[Val]) -> list[Val]:
        return [_copy_shadow(cx, cx.stack(SIZE), shadow) for shadow in shadows]

    def copy_all() -> list[Val]:
        # One shadow may lie where another is about to go.
        return copy(copy(shadows) if len(shadows) > 1 else shadows)

    defined = [cx.constant(0)] * len(shadows)
    return [*cx.if_(cx.unlikely(any_of(cx, shadows)), copy_all, lambda: defined)]


@support("noinline", shared=True)
def _copy_shadow(cx: FunctionContext, slot: Val, shadow: Val) -> Val:
    slot.store(_load(cx, shadow, IDS))
    return shadow.ne(0).select(address_of(slot), 0)


def governed_source(inputs: Inputs, source: Any) -> Val:
    """The ids of a register. A lane that may or may not be stored is undefined, and stored."""
    cx, op, vector = inputs.cx, inputs.op, inputs.of(source)
    if (mask := op.predicate) is None:
        return vector
    undecided = from_mask(inputs.of(mask), op.mask_spacing)
    cx.lowered[mask] = respace(cx.lowered[mask], op.mask_spacing) | undecided.ne(0)
    return worst(vector, per_byte(undecided, op.mask_spacing))
