"""`simt-predicate`: masks in place of the branches and loops that divide a warp."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, i1, i32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from pypto_mlir.dialects import debug, pl, simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import effects_of
from pypto_mlir.passes.analysis.flow import terminator
from pypto_mlir.passes.analysis.uniformity import conditions, varying_values
from pypto_mlir.passes.rewriting import erase, erase_dead_ops, replace
from pypto_mlir.passes.simt.common import insert_if, needs_pass, structured_functions

_MOST_SPECULATED = 8
"""The ops of the longest arm that is cheaper to run than to branch round."""

_Mask = SSAValue | None
"""The active lanes. None stands for all the threads of the warp."""


@dataclass(frozen=True)
class PredicatePass(ModulePass):
    """If-conversion: leave only branches that a whole warp takes, and mask the ops under them.

    Each arm of a divergent `scf.if` runs if any lane takes it, the true one first, and selects join
    the results. A divergent loop runs while any lane stays, and keeps what each had when it left.
    The ops of `simt` get the mask as `active`. An op of `pl` that may fault gets harmless operands
    in the other lanes. Run it after `simt-normalize-loops`.
    """

    name = "simt-predicate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in structured_functions(op):
            _Predicator(varying_values(function)).block(function.body.block, None)
            erase_dead_ops(function)


def _ballot(builder: Builder, predicate: SSAValue, mask: _Mask) -> SSAValue:
    return builder.value(simt.BallotOp, predicate, active=mask, to=i32)


def _explicit(builder: Builder, mask: _Mask) -> SSAValue:
    return mask or _ballot(builder, builder.constant(1, i1), None)


def _any(builder: Builder, mask: SSAValue) -> SSAValue:
    return builder.compare("ne", mask, builder.constant(0, i32))


def _is_cheap(arm: Block) -> bool:
    ops = [op for op in arm.ops if not op.has_trait(IsTerminator)]
    return len(ops) <= _MOST_SPECULATED and not any(
        op.regions or effects_of(op) or isinstance(op, simt.LanewiseOp | pl.LookupOp | pl.PowOp)
        for op in ops
    )


class _Predicator:
    def __init__(self, varying: set[SSAValue]) -> None:
        self._varying = varying

    def block(self, block: Block, mask: _Mask) -> None:
        for op in list(block.ops):
            if not op.regions:
                self._guard(op, mask)
            elif self._varying.isdisjoint(conditions(op)):
                for inner in (inner for region in op.regions for inner in region.blocks):
                    self.block(inner, mask)
            elif isinstance(op, scf.IfOp):
                self._branch(op, mask)
            elif isinstance(op, scf.WhileOp):
                self._loop(op, mask)
            else:
                raise needs_pass(
                    op, "has bounds that differ between threads", "simt-normalize-loops"
                )

    def _guard(self, op: Operation, mask: _Mask) -> None:
        builder = Builder.before(op)
        if isinstance(op, simt.PredicatedOp | debug.DebugOp):
            if mask is not None:
                _activate(builder, op, mask)
            return
        for index, harmless in self._harmless_operands(op).items():
            value = op.operands[index]
            is_active = builder.value(simt.InMaskOp, _explicit(builder, mask), to=i1)
            op.operands[index] = builder.select(
                is_active, value, builder.constant(harmless, value.type)
            )

    def _harmless_operands(self, op: Operation) -> dict[int, int]:
        """For some operands by position, values with which an inactive lane does not fault."""
        varying = [index for index, value in enumerate(op.operands) if value in self._varying]
        if isinstance(op, pl.CheckedBinaryOp):
            return {1: 1} if 1 in varying and effects_of(op) else {}
        if isinstance(op, pl.CheckIndexOp) and varying:
            return {0: 0} | ({1: 1} if 1 in varying else {})
        if isinstance(op, pl.CheckRangeOp) and varying:  # An empty range, by its start alone.
            return {0: op.counter_limits[1]} | ({2: 1} if 2 in varying else {})
        return {}

    def _replace(self, op: Operation, values: list[SSAValue]) -> None:
        self._varying.update(values)
        replace(op, values)

    def _branch(self, op: scf.IfOp, mask: _Mask) -> None:
        builder = Builder.before(op)
        taken = _ballot(builder, op.cond, mask)
        then = self._arm(builder, op.true_region.detach_block(0), taken)
        otherwise = list[SSAValue]()
        if op.false_region.blocks:
            others = builder.arith(arith.XOrIOp, _explicit(builder, mask), taken)
            otherwise = self._arm(builder, op.false_region.detach_block(0), others)
        pairs = zip(then, otherwise, strict=True)
        self._replace(op, [builder.select(op.cond, *pair) for pair in pairs])

    def _arm(self, builder: Builder, arm: Block, mask: SSAValue) -> list[SSAValue]:
        """Inserts an arm for the lanes of `mask`, and gives its results."""
        if _is_cheap(arm):
            results = list(terminator(arm).operands)
            erase(terminator(arm))
            Rewriter.inline_block(arm, builder.point)
            return results
        self.block(arm, mask)
        end = terminator(arm)
        results = list(end.operands)
        own = [value for value in dict.fromkeys(results) if value.owner.parent is arm]
        end.operands = own
        skipped = [builder.zero(value.type) for value in own]
        outside = dict(zip(own, insert_if(builder, _any(builder, mask), arm, skipped), strict=True))
        return [outside.get(value, value) for value in results]

    def _loop(self, op: scf.WhileOp, mask: _Mask) -> None:
        builder, test, body = Builder.before(op), op.before_region.block, op.after_region.block
        used = [result for result in op.results if result.first_use]
        initial = [_explicit(builder, mask), *(builder.zero(result.type) for result in used)]
        (tested, *kept), (running, *carried) = (
            [block.insert_arg(value.type, len(block.args)) for value in initial]
            for block in (test, body)
        )
        self.block(test, tested)
        self.block(body, running)
        end = terminator(test)
        condition, *passed = end.operands
        with builder.at(InsertPoint.before(end)):
            staying = _ballot(builder, condition, tested)
            latest = _keep(
                builder, tested, staying, [passed[result.index] for result in used], kept
            )
            end.operands = [_any(builder, staying), *passed, staying, *latest]
        terminator(body).operands = [*terminator(body).operands, running, *carried]
        regions = [op.detach_region(region) for region in op.regions]
        loop = builder.insert(scf.WhileOp([*op.operands, *initial], body.arg_types, *regions))
        final = dict(zip(used, loop.results[len(op.results) + 1 :], strict=True))
        self._replace(op, [final.get(old, new) for old, new in zip(op.results, loop.results)])  # noqa: B905


def _keep(
    builder: Builder, tested: SSAValue, staying: SSAValue, values: list[SSAValue], kept: list[Any]
) -> Sequence[SSAValue]:
    """What each lane had when it last tested a loop, brought up to date when some lane leaves."""
    if not values:
        return ()
    with builder.at(update := Block()):
        is_here = builder.value(simt.InMaskOp, tested, to=i1)
        pairs = zip(values, kept, strict=True)
        builder.insert(scf.YieldOp(*(builder.select(is_here, *pair) for pair in pairs)))
    return insert_if(builder, builder.compare("ne", staying, tested), update, kept)


def _activate(builder: Builder, op: simt.PredicatedOp | debug.DebugOp, mask: SSAValue) -> None:
    """Narrows the op's last operand, `active`, to a mask."""
    if op.active is not None:
        op.operands[len(op.operands) - 1] = builder.arith(arith.AndIOp, op.active, mask)
        return
    op.operands = [*op.operands, mask]
    if isinstance(sizes := op.properties.get("operandSegmentSizes"), DenseArrayBase):
        counts = [*sizes.get_values()[:-1], 1]
        op.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, counts)
