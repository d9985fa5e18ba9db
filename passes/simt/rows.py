"""`simt-split-rows`: a flat index that threads divide into a row and a column, a row at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i32, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.passes.analysis.equality import are_equal, is_pure
from pypto_mlir.passes.analysis.uniformity import varying_values
from pypto_mlir.passes.rewriting import replace
from pypto_mlir.passes.simt.common import folded, structured_functions
from pypto_mlir.passes.simt.ramps import find_ramps

_MOST_OPS = 64
"""The longest stretch of code that is copied."""

_Division = pl.FloorDivOp | pl.ModOp


@dataclass(frozen=True)
class SplitRowsPass(ModulePass):
    """Run the code that uses `i // n` and `i % n` once for each row that a warp's indices lie in.

    If `i` is consecutive and `n` at least 32, there are at most two. In each the row is uniform and
    the column a ramp, so a gather of rows is a vector load. For any other `n` a copy of the code
    runs as it is. Code in which lanes see each other, by an atomic or a warp's op, is left alone.
    """

    name = "simt-split-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in structured_functions(op):
            varying, done = varying_values(function), set[Operation]()
            for inner in ops_in(function):
                if inner not in done and _divides_run(inner, varying) and (span := _span(inner)):
                    done.update(nested for outer in span for nested in ops_in(outer))
                    _split(span)
            if done:
                find_ramps(function)


def _divides_run(op: Operation, varying: set[SSAValue]) -> bool:
    if not (isinstance(op, _Division) and isinstance(ramp := op.lhs.owner, simt.RampOp)):
        return False
    known = folded(op.rhs)
    return (
        ramp.stride.data == 1
        and op.result.type in (i32, i64)
        and varying.isdisjoint([ramp.base, op.rhs])
        and (known is None or known >= WARP_SIZE)
    )


def _is_like(op: Operation, division: Any) -> bool:
    return (
        isinstance(op, _Division)
        and op.unsigned == division.unsigned
        and all(map(are_equal, op.operands, division.operands))
    )


def _span(division: Operation) -> list[Operation] | None:
    """The ops from a division to the last that depends on it or its like, if they can be split.

    Pure ops among them that do not depend on it are moved before it.
    """
    following, dependent, op = list[Operation](), set[SSAValue](), division
    length = size = 0
    while op is not None and size <= _MOST_OPS:
        following.append(op)
        size += len(ops_in(op))
        for inner in ops_in(op):
            if _is_like(inner, division) or not dependent.isdisjoint(inner.operands):
                dependent.update((*inner.results, *op.results))
                length = len(following)
        op = op.next_op
    span, hoisted, own = list[Operation](), list[Operation](), set[SSAValue]()
    for op in following[:length]:
        if is_pure(op) and dependent.isdisjoint(op.results) and own.isdisjoint(op.operands):
            hoisted.append(op)
        else:
            span.append(op)
            own.update(op.results)
    ops = {inner for op in span for inner in ops_in(op)}
    sees_others = simt.CollectiveOp | simt.SuspendingOp | simt.FenceOp | simt.AtomicOp
    if (
        len(ops) > _MOST_OPS
        or span[-1].has_trait(IsTerminator)
        or any(use.operation not in ops for value in own for use in value.uses)
        or any(isinstance(op, sees_others) for op in ops)
        or not any(isinstance(op, simt.AccessOp) and dependent & {*op.indices} for op in ops)
    ):
        return None
    for op in hoisted:
        op.detach()
        Rewriter.insert_op(op, InsertPoint.before(division))
    return span


def _split(span: Sequence[Any]) -> None:
    division, builder = span[0], Builder.before(span[0])
    first, size, type_ = division.lhs.owner.base, division.rhs, division.result.type
    # So far from the ends of the range, nothing below wraps, and the sign makes no difference.
    limit = builder.constant(1 << (type_.bitwidth - 3), type_)
    excess = builder.arith(arith.SubiOp, size, builder.constant(WARP_SIZE, type_))
    is_plain = builder.compare("ult", builder.arith(arith.OrIOp, first, excess), limit)
    by_rows, as_written = builder.branch(is_plain)
    copies: dict[SSAValue, SSAValue] = {}
    Rewriter.insert_op([op.clone(copies) for op in span], as_written)

    test, body = Block(arg_types=[type_]), Block(arg_types=[type_])
    with builder.at(by_rows):
        top = builder.value(pl.FloorDivOp, first, size, to=type_)
        end = builder.arith(arith.AddiOp, first, builder.constant(WARP_SIZE, type_))
        builder.insert(scf.WhileOp([top], [type_], Region(test), Region(body)))
    with builder.at(test):
        start = builder.arith(arith.MuliOp, test.args[0], size)
        builder.insert(scf.ConditionOp(builder.compare("slt", start, end), *test.args))
    with builder.at(body):
        (row,) = body.args
        base = builder.arith(arith.SubiOp, first, builder.arith(arith.MuliOp, row, size))
        column = builder.value(simt.RampOp, base, stride=1, to=type_)
        bounds = ("sge", builder.constant(0, type_)), ("slt", size)
        tests = (builder.compare(relation, column, bound) for relation, bound in bounds)
        in_row, _ = builder.branch(builder.arith(arith.AndIOp, *tests))
        builder.insert(scf.YieldOp(builder.arith(arith.AddiOp, row, builder.constant(1, type_))))
    divisions = [inner for op in span for inner in ops_in(op) if _is_like(inner, division)]
    for op in span:
        op.detach()
    Rewriter.insert_op(span, in_row)
    for op in divisions:
        replace(op, column if isinstance(op, pl.ModOp) else row)
