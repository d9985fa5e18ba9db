"""`check-undefined-in-threads`: an origin for each scalar of a thread that may be undefined."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i1, i8, i32
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.base import constant_int, program_uses
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.check import Sink
from pypto_mlir.dialects.effects import INSTRUMENTATION, REPORTS, touched_state
from pypto_mlir.dialects.instrumentation import subscribe
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import ValueFlow, channels, terminator
from pypto_mlir.passes.analysis.uniformity import conditions
from pypto_mlir.passes.checks.undefined import append_shadow

_SHUFFLES = (simt.ShuffleOp, simt.GroupShuffleOp)
_ABSORBING: dict[type[Operation], int] = {arith.AndIOp: 0, arith.MuliOp: 0, arith.OrIOp: -1}
"""The value of one operand with which the other plays no part."""

_Origin = SSAValue | None
"""None stands for a value that is sure to be defined."""


@dataclass(frozen=True)
class CheckUndefinedInThreadsPass(ModulePass):
    """Follow undefined data through the scalars of SIMT functions, and into and out of their tiles.

    What a thread reads from a tile or gets from a shuffle has an origin, which goes along with all
    that is computed from it. A `check.use_origin` stands where that reaches a tensor, an index or a
    branch. But a branch that only gives values and writes tiles passes its condition's origin on to
    those, since threads compute on a tile's garbage and then drop it. The kernel asks for
    `check.undefined`. Run it while each function is still written for one thread, and its accesses
    name its parameters.
    """

    name = "check-undefined-in-threads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in simt.thread_functions(op):
            if not check.holds(function, check.OriginOp):
                _Origins(function).visit_regions(function, None)
        for launch in ops_of_type(op, simt.LaunchOp):
            if check.holds(launch.function, check.OriginOp):
                subscribe(launch, check.ClientName.UNDEFINED)


def _in_tile(op: Operation) -> bool:
    return isinstance(op, simt.AccessOp) and isinstance(op.container.type, pl.TileType)


def _is_contained(branch: Operation) -> bool:
    """Whether all that a branch decides is its results, its prints and its stores to tiles."""
    return all(
        isinstance(op, scf.IfOp | simt.LoadOp | simt.PrintingOp)
        or (isinstance(op, simt.StoreOp) and _in_tile(op))
        or (not op.regions and touched_state(op) <= {REPORTS, INSTRUMENTATION})
        for op in ops_in(branch)
    )


def _suspects(ops: list[Operation]) -> set[SSAValue]:
    """The values that may be undefined."""
    flow = ValueFlow(ops)
    for op in ops:
        if (
            (isinstance(op, scf.IfOp) and op.results and _is_contained(op))
            or isinstance(op, simt.ReduceOp)
            or not (op.regions or isinstance(op, simt.PredicatedOp))
        ):
            flow.connect(op.operands, op.results)
    sources = (op for op in ops if _in_tile(op) or isinstance(op, _SHUFFLES))
    return flow.receivers(result for op in sources for result in op.results)


def _worst(builder: Builder, origins: Iterable[_Origin]) -> _Origin:
    distinct = list(dict.fromkeys(filter(None, origins)))
    return reduce(partial(builder.arith, arith.MaxUIOp), distinct) if distinct else None


class _Origins:
    def __init__(self, function: simt.FuncOp) -> None:
        ops = ops_in(function.body)
        self.origins: dict[SSAValue, _Origin] = {}
        self.sent = defaultdict[Operation, list[int]](list)
        """The operands whose origins an op is to pass on."""
        suspects = _suspects(ops)
        for channel in [channel for op in ops if op.regions for channel in channels(op)]:
            if suspects.intersection(channel.sent):
                self.origins.update((v, append_shadow(v, i8)) for v in channel.receivers)
                for op, index in channel.senders:
                    self.sent[op].append(index)

    def visit_regions(self, parent: Operation, control: _Origin) -> None:
        """`control` is the origin of the conditions of the contained branches around the ops."""
        for op in [op for region in parent.regions for block in region.blocks for op in block.ops]:
            before, after = Builder.before(op), Builder(InsertPoint.after(op), op.location)
            if isinstance(op, scf.IfOp) and self.origins.get(op.cond) and _is_contained(op):
                self._follow_branch(op, control, before, after)
            elif op.dialect_name() == "scf":
                self._follow_control(op, control, before)
            elif isinstance(op, simt.AccessOp):
                self._follow_access(op, control, before)
            elif isinstance(op, simt.CollectiveOp):
                self._follow_collective(op, before, after)
            elif op.results:
                self.origins[op.results[0]] = self._derived(op, after)

    def _of(self, builder: Builder, values: Iterable[SSAValue | None]) -> _Origin:
        return _worst(builder, (self.origins.get(value) for value in values if value))

    def _explicit(self, builder: Builder, value: SSAValue) -> SSAValue:
        return self.origins.get(value) or builder.zero(i8)

    def _use(self, builder: Builder, values: Iterable[SSAValue | None], sink: Sink) -> None:
        if origin := self._of(builder, values):
            builder.op(check.UseOriginOp, origin, sink=sink)

    def _follow_branch(
        self, op: scf.IfOp, control: _Origin, before: Builder, after: Builder
    ) -> None:
        condition = self.origins[op.cond]
        self.visit_regions(op, _worst(before, [control, condition]))
        own_origins = {self.origins.get(result) for result in op.results}
        for result in [result for result in op.results if result not in own_origins]:
            steering = condition
            if short_circuit := _short_circuit(op, result):
                # The second operand may well have given the same, as in `garbage and is_valid`.
                decided, second = short_circuit
                agrees = after.compare("eq", second, after.constant(decided, i1))
                steering = after.select(agrees, after.zero(i8), self._explicit(after, op.cond))
            self.origins[result] = _worst(after, [self.origins.get(result), steering])

    def _follow_control(self, op: Operation, control: _Origin, builder: Builder) -> None:
        if isinstance(op, scf.IfOp | scf.ConditionOp | scf.ForOp):
            self._use(builder, conditions(op), Sink.BRANCH)
        sent = [self._explicit(builder, op.operands[index]) for index in self.sent.get(op, ())]
        op.operands = [*op.operands, *sent]
        self.visit_regions(op, control)

    def _follow_access(self, op: Any, control: _Origin, builder: Builder) -> None:
        self._use(builder, op.indices, Sink.INDEX)
        data = [getattr(op, name, None) for name in ("value", "compare")]
        if not _in_tile(op):
            return self._use(builder, data, Sink.MEMORY)
        element = {"tile": op.container, "row": op.indices[0], "column": op.indices[1]}
        if op.results and program_uses(op.result):
            self.origins[op.result] = builder.value(check.LoadOriginOp, to=i8, **element)
        if isinstance(op, simt.WritingOp):
            origin = _worst(builder, [self._of(builder, data), control]) or builder.zero(i8)
            if isinstance(op, simt.AtomicOp) and op.kind.data is not simt.AtomicKind.EXCH:
                builder.op(check.UpdateOriginOp, origin, label=op.source_name, **element)
            else:
                builder.op(check.StoreOriginOp, origin, **element)

    def _follow_collective(self, op: Any, before: Builder, after: Builder) -> None:
        """A vote counts as defined, since the bits of the undefined lanes are often masked off."""
        controls = (getattr(op, name, None) for name in ("control", "width", "size"))
        self._use(before, controls, Sink.INDEX)
        if isinstance(op, _SHUFFLES):
            origin = self.origins.get(op.value)
            self.origins[op.result] = after.value(check.ShuffleOriginOp, op.result, origin, to=i8)
        elif isinstance(op, simt.ReduceOp) and (origin := self.origins.get(op.value)):
            wide = after.value(pl.ConvertOp, origin, unsigned=True, to=i32)
            worst = after.value(simt.ReduceOp, wide, kind=simt.ReduceKind.MAX, to=i32)
            self.origins[op.result] = after.value(pl.ConvertOp, worst, to=i8)

    def _derived(self, op: Operation, builder: Builder) -> _Origin:
        if not any(map(self.origins.get, op.operands)):
            return None
        if op.name == "arith.select":
            return self._selected(builder, *op.operands)
        origin, absorbing = self._of(builder, op.operands), _ABSORBING.get(type(op))
        if origin is None or absorbing is None:
            return origin
        for operand, other in zip(op.operands, reversed(op.operands), strict=True):
            if self.origins.get(other) and _may_be(operand, absorbing):
                absorbs = builder.compare("eq", operand, builder.constant(absorbing, operand.type))
                lesser = builder.arith(arith.MinUIOp, self._explicit(builder, operand), origin)
                origin = builder.select(absorbs, lesser, origin)
        return origin

    def _selected(self, builder: Builder, condition: SSAValue, *choices: SSAValue) -> _Origin:
        chosen = None
        if any(map(self.origins.get, choices)):
            chosen = builder.select(condition, *(self._explicit(builder, c) for c in choices))
        return _worst(builder, [chosen, self.origins.get(condition)])


def _short_circuit(op: scf.IfOp, result: OpResult) -> tuple[int, SSAValue] | None:
    """The constant boolean that just one arm gives for a result, and what the other gives.

    If that arm computes its value, it may not have run, and the result stands for it.
    """
    sent = [terminator(region.block).operands[result.index] for region in op.regions]
    known = [number for number in map(constant_int, sent) if number is not None]
    if result.type != i1 or len(known) != 1:
        return None
    (other,) = (value for value in sent if constant_int(value) is None)
    return known[0], result if op.is_ancestor(other.owner) else other


def _may_be(value: SSAValue, number: int) -> bool:
    known = constant_int(value)
    return known is None or known == number or (value.type == i1 and bool(known) == bool(number))
