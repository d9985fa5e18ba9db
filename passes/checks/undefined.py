"""`check-undefined`: a shadow for each value that may come from never-written bytes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue, SSAValues
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator, SymbolTable

from pypto_mlir.dialects import check, debug, pl, simt, vf
from pypto_mlir.dialects.base import ancestors, program_uses
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.construction import insert
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, values_read
from pypto_mlir.dialects.instrumentation import subscribe
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import Channel, channels, holds_data

_SHADOW = check.ShadowType()


@dataclass(frozen=True)
class CheckUndefinedPass(ModulePass):
    """Follow never-written on-chip bytes through tiles, registers, masks, scalars and variables.

    Each op on memory gets a `check.follow` and the client `check.undefined`. A value that may
    depend on a read of on-chip memory, of SSBUF or past a tensor gets a shadow, which loops,
    branches and calls pass along beside it. An op on a struct or an array is followed if such a
    value may be put into one of its type. An access to an array also gets a `check.item_written` or
    a `check.item_read`. The client also observes each `simt.launch` of a kernel that has something
    to follow. Run it after `vf-legalize-masks` and the other checks.
    """

    name = "check-undefined"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not check.holds(op, check.ArrayCheckOp):
            _check_arrays(op)
        if check.holds(op, check.FollowOp):
            return
        passages = [channel for inner in ops_in(op) for channel in _passages(inner)]
        suspects, slots = _suspects(op, passages)
        shadowing = _Shadowing(
            [p for p in passages if suspects.intersection(p.receivers)], suspects, slots
        )
        for function in op.ops:
            shadowing.visit_regions(function)
        launches = ops_of_type(op, simt.LaunchOp)
        for launch in launches if launches and check.holds(op, check.FollowOp) else ():
            subscribe(launch, check.ClientName.UNDEFINED)


def _check_arrays(module: ModuleOp) -> None:
    for op in ops_of_type(module, pl.ItemOp):
        builder = Builder(InsertPoint.after(op), op.location)
        if isinstance(op, pl.GetItemOp):
            builder.op(check.ItemReadOp, op.array, op.index, unused=not program_uses(op.result))
        elif isinstance(op, pl.SetItemOp):
            builder.op(check.ItemWrittenOp, op.array, op.index)


class _Effect(Enum):
    """What an undefined operand does, if it has no `check.Role`."""

    SPREADS = auto()
    NONE = auto()


_TAKE_SCALARS_AS_DATA = (
    *(vf.LanewiseOp, vf.CompareOp, vf.MulsCastOp, vf.ArangeOp),
    *(pl.ElementwiseOp, pl.ScalarOp, pl.LookupOp),
)
_SCALAR_DATA = ("value", "scale", "compare")
"""The names of the scalar operands that other ops take as data."""


def _effect(op: Operation, index: int) -> _Effect | check.Role:
    if effect := _effect_by_class(type(op), index):
        return effect
    if isinstance(op, simt.LaunchOp) and index < len(op.arguments):
        return _Effect.NONE
    operand = op.operands[index]
    if not scalar_dtype(operand.type) or any(getattr(op, n, None) is operand for n in _SCALAR_DATA):
        return _Effect.SPREADS
    return check.Role.INDEX


@cache
def _effect_by_class(cls: type[Operation], index: int) -> _Effect | check.Role | None:
    if issubclass(cls, check.CheckOp | debug.DebugOp | pl.PtoAssertOp | vf.DumpOp):
        return _Effect.NONE
    if issubclass(cls, scf.IfOp | scf.ConditionOp) and index == 0:
        return check.Role.BRANCH
    if issubclass(cls, scf.ForOp | pl.CheckRangeOp) and index < 3:
        return check.Role.BRANCH
    if cls.name.startswith("scf.") or issubclass(cls, pl.CallOp | pl.FormatOp | pl.DumpDataOp):
        return _Effect.NONE
    if cls.name.startswith("arith.") or issubclass(cls, _TAKE_SCALARS_AS_DATA):
        return _Effect.SPREADS
    return None


def is_undefined_on_device(op: Operation) -> bool:
    return isinstance(op, vf.MoveOp) and op.undefined is not None


def _is_source(op: Operation) -> bool:
    """Whether the results of `op` may be undefined although its operands are not."""
    if isinstance(op, pl.GetValOp) or is_undefined_on_device(op):
        return True
    return bool(op.results) and check.is_followed(op) and bool(values_read(op, ON_CHIP_MEMORY))


_Slot = tuple[Attribute | None, str]
"""One field of all structs of a type, or the elements of all arrays of a type."""
_SSBUF: _Slot = (None, "")


def _slots(op: Operation) -> list[_Slot]:
    """The parts of variables that an op reads or writes."""
    if not isinstance(op, check.VARIABLE_OPS):
        return []
    type_: Any = op.operands[0].type
    if isinstance(op, pl.FieldOp | pl.ItemOp):
        return [(type_, op.field.data if isinstance(op, pl.FieldOp) else "")]
    fields = [(type_, name) for name in type_.data.by_name]
    return [*fields, _SSBUF] if isinstance(op, pl.SsbufOp) else fields


_ABSORBING = (arith.AndIOp, arith.OrIOp, arith.MuliOp)


def spreads_plainly(op: Operation) -> bool:
    """Whether each byte of the result is undefined just where that of some operand is."""
    if isinstance(op, vf.FullOp) and isinstance(op.src.type, vf.RegType):
        return False
    if is_undefined_on_device(op):
        return False
    if type(op) in _ABSORBING or isinstance(op, vf.BitwiseOp | vf.ShiftOp):
        return False
    if isinstance(op, vf.MulOp | vf.MulsOp | vf.SubOp):
        return op.dtype.is_float()
    if isinstance(op, vf.RegisterOp):
        return isinstance(op, vf.LanewiseOp | vf.BitCastOp | vf.ArangeOp | vf.TallyReadOp)
    return op.name != "arith.select"


def _passages(op: Operation) -> Iterator[Channel]:
    if op.regions:
        yield from channels(op)
    if isinstance(op, pl.VectorFunctionOp) and (module := op.parent_op()):
        calls = [
            call
            for call in ops_in(module)
            if isinstance(call, pl.CallOp) and SymbolTable.lookup_symbol(call, call.callee) is op
        ]
        for parameter in op.body.block.args:
            yield Channel([parameter], [(call, parameter.index) for call in calls])


def _suspects(module: ModuleOp, passages: list[Channel]) -> tuple[set[SSAValue], set[_Slot]]:
    """The values and the parts of variables that may be undefined."""
    receivers = {sender: channel.receivers for channel in passages for sender in channel.senders}
    ops, readers = ops_in(module), defaultdict[_Slot, list[SSAValue]](list)
    for op in ops:
        for slot in _slots(op):
            readers[slot] += op.results
    slots = {slot for op in ops if isinstance(op, pl.SsbufLoadOp) for slot in _slots(op)}
    pending: list[SSAValue] = [result for op in ops if _is_source(op) for result in op.results]
    pending += [value for slot in slots for value in readers.pop(slot, ())]
    found = set[SSAValue]()
    while pending:
        if (value := pending.pop()) not in found and holds_data(value):
            found.add(value)
            for use in value.uses:
                pending += receivers.get((use.operation, use.index), ())
                if _effect(use.operation, use.index) is _Effect.SPREADS:
                    pending += use.operation.results
                    for slot in _slots(use.operation):
                        slots.add(slot)
                        pending += readers.pop(slot, ())
    return found, slots


def append_shadow(value: SSAValue, type_: Attribute = _SHADOW) -> SSAValue:
    """Adds the shadow of `value` as an argument of the same block, or a result of the same op."""
    if isinstance(value, BlockArgument):
        return value.block.insert_arg(type_, len(value.block.args))
    assert isinstance(value, OpResult)
    shadow = OpResult(type_, value.op, len(value.op.results))
    value.op.results = SSAValues((*value.op.results, shadow))
    return shadow


class _Shadowing:
    def __init__(self, passages: list[Channel], suspects: set[SSAValue], slots: set[_Slot]) -> None:
        self.suspects, self.slots = suspects, slots
        self.checked: dict[SSAValue, Block] = {}
        """Where each shadow has last had a `check.use`. One is enough for all that follows."""
        self.shadows: dict[SSAValue, SSAValue] = {}
        self.defined: dict[Block, SSAValue] = {}
        self.sent = defaultdict[Operation, list[int]](list)
        """The operands whose shadows an op is to pass on."""
        self.waiting: list[Operation] = []
        """The derivations that wait until they are needed, so as not to split up the work."""
        for channel in passages:
            self.shadows.update((value, append_shadow(value)) for value in channel.receivers)
            for op, index in channel.senders:
                self.sent[op].append(index)

    def visit_regions(self, op: Operation) -> None:
        for block in [block for region in op.regions for block in region.blocks]:
            for inner in list(block.ops):
                self._visit(inner)
            block.add_ops(self.waiting)
            self.waiting.clear()

    def _shadow(self, value: SSAValue | None, user: Operation) -> SSAValue:
        """The shadow of a value, or for None or a value without one that of defined data."""
        if value is not None and value in self.shadows:
            return self.shadows[value]
        body = next(op for op in ancestors(user) if op.dialect_name() != "scf").regions[0].blocks[0]
        if body not in self.defined:
            self.defined[body] = Builder(InsertPoint.at_start(body), user.location).zero(_SHADOW)
        return self.defined[body]

    def _catch_up(self, op: Operation) -> Builder:
        for derive in self.waiting:
            insert(derive, op.parent, op)
        self.waiting.clear()
        return Builder.before(op)

    def _visit(self, op: Any) -> None:
        effects = {i: _effect(op, i) for i, v in enumerate(op.operands) if v in self.shadows}
        for index, role in effects.items():
            if isinstance(role, check.Role):
                self._use(op, self.shadows[op.operands[index]], role)
        spreading = [op.operands[i] for i, effect in effects.items() if effect is _Effect.SPREADS]
        if op in self.sent:
            self._send(op)
        if op.regions or op.has_trait(IsTerminator):
            self._catch_up(op)
            self.visit_regions(op)
        elif check.is_followed(op) or self.slots.intersection(_slots(op)):
            self._follow(op, spreading)
        elif spreading or is_undefined_on_device(op):
            self._derive(op, spreading)

    def _use(self, op: Operation, shadow: SSAValue, role: check.Role) -> None:
        assert op.parent is not None
        if shadow not in self.checked or not self.checked[shadow].is_ancestor(op):
            self._catch_up(op).op(check.UseOp, shadow, role=role, label=op.name)
            self.checked[shadow] = op.parent

    def _send(self, op: Operation) -> None:
        builder, values = self._catch_up(op), [op.operands[index] for index in self.sent[op]]
        shadows = [self._shadow(value, op) for value in values]
        # The shadow of a scalar lasts anyway.
        vectors = [k for k, value in enumerate(values) if not scalar_dtype(value.type)]
        if vectors and isinstance(op, scf.YieldOp) and not isinstance(op.parent_op(), scf.IfOp):
            types = [_SHADOW] * len(vectors)
            carry = builder.op(check.CarryOp, [shadows[k] for k in vectors], to=[types])
            for k, copy in zip(vectors, carry.results, strict=True):
                shadows[k] = copy
        op.operands = [*op.operands, *shadows]

    def _inputs(self, op: Operation, spreading: list[SSAValue]) -> list[SSAValue]:
        return [self._shadow(value if value in spreading else None, op) for value in op.operands]

    def _follow(self, op: Operation, spreading: list[SSAValue]) -> None:
        builder = self._catch_up(op) if spreading else Builder.before(op)
        inputs, types = self._inputs(op, spreading), [_SHADOW] * len(op.results)
        pairs = zip(op.results, builder.op(check.FollowOp, inputs, to=[types]).results, strict=True)
        self.shadows.update(pair for pair in pairs if pair[0] in self.suspects)
        subscribe(op, check.ClientName.UNDEFINED)

    def _derive(self, op: Operation, spreading: list[SSAValue]) -> None:
        for result in filter(self.suspects.__contains__, op.results):
            if spreads_plainly(op) and len({self.shadows[value] for value in spreading}) == 1:
                self.shadows[result] = self.shadows[spreading[0]]
            else:
                derive = check.DeriveOp.make(result, self._inputs(op, spreading), to=_SHADOW)
                derive.location = op.location
                self.waiting.append(derive)
                self.shadows[result] = derive.result
