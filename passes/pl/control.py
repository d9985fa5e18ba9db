"""`pl-structure-control`: loops and early exits to `scf`."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i1, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder, suggest_name
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.rewriting import erase

_MAX_NESTED_GUARDS = 8
"""The exits in one stretch of nested guards, so that nesting does not grow with their number."""


@dataclass(frozen=True)
class StructureControlPass(ModulePass):
    """Control-flow structuring: turn `pl.for`, `pl.loop`, `pl.scope` and `pl.exit` into `scf` ops.

    An exit sets a flag cell of its scope, and the code that it skips goes under an `scf.if` on that
    flag. A loop that can be left early becomes an `scf.while`; any other `pl.for` an `scf.for`.
    Bounds that are not constant get a `pl.check_range`. A `pl.stage` is inlined, which gives the
    serial order.
    """

    name = "pl-structure-control"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for event in ops_of_type(op, pl.AwaitStageOp):
            erase(event)
        _Structurer(op).structure_regions(op)


class _Structurer:
    """Replaces each exit by a flag at once, and then rewrites the ops from the inside out."""

    def __init__(self, module: ModuleOp) -> None:
        self._leaving: dict[Operation, dict[SSAValue, None]] = defaultdict(dict)
        """For each op, the flags of the exits that can leave it."""
        flags: dict[Operation, SSAValue] = {}
        for exit_ in ops_of_type(module, pl.ExitOp):
            *left, scope = exit_.path
            if scope not in flags:
                flags[scope] = Builder.before(scope).cell(i1)
                suggest_name(flags[scope], exit_.label.data)
            for op in left:
                self._leaving[op][flags[scope]] = None
            builder = Builder.before(exit_)
            builder.op(pl.SetOp, flags[scope], builder.constant(1, i1))
            erase(exit_)

    def structure_regions(self, parent: Operation) -> None:
        for region in parent.regions:
            for block in region.blocks:
                structured = [op for op in block.ops if op.regions]
                self._guard_after([op for op in structured if op in self._leaving])
                for op in structured:
                    self.structure_regions(op)
                    self._structure(op)

    def _guard_after(self, leavers: list[Operation]) -> None:
        """Puts what follows each of these ops of one block under a test that it was not left."""
        stretches = [
            leavers[start : start + _MAX_NESTED_GUARDS]
            for start in range(0, len(leavers), _MAX_NESTED_GUARDS)
        ]
        flags: dict[SSAValue, None] = {}
        for index, stretch in enumerate(stretches):
            end = stretches[index + 1][0] if index + 1 < len(stretches) else None
            outermost = _guard(stretch[0], end, [*flags, *self._leaving[stretch[0]]])
            for leaver in stretch[1:]:
                _guard(leaver, None, list(self._leaving[leaver]))
            if outermost and end:
                flags.update(flag for leaver in stretch for flag in self._leaving[leaver].items())
                _export_values(outermost)
                _export_values(_wrap([end], list(flags)))
                # The next stretch follows the guard that now holds its first op.
                guard = end.parent_op()
                assert guard is not None
                self._leaving[guard] = self._leaving[end]
                stretches[index + 1][0] = guard

    def _structure(self, op: Operation) -> None:
        builder = Builder.before(op)
        flags = list(self._leaving.get(op, ()))
        if isinstance(op, pl.ScopeOp | pl.StageOp):
            Rewriter.inline_block(op.body.block, builder.point)
        elif isinstance(op, pl.LoopOp):
            test = Block()
            with builder.at(test):
                builder.insert(scf.ConditionOp(_none_set(builder, flags)))
            _insert_while(builder, test, op)
        elif isinstance(op, pl.ForOp):
            if any(constant_int(bound) is None for bound in op.operands):
                builder.op(pl.CheckRangeOp, *op.operands)
            if flags:
                _counted_while(builder, op, flags)
            else:
                builder.insert(scf.ForOp(op.start, op.stop, op.step, [], _take_body(op)))
        else:
            return
        erase(op)


def _take_body(loop: pl.ForOp | pl.LoopOp) -> Region:
    loop.body.block.add_op(scf.YieldOp())
    return loop.detach_region(0)


def _insert_while(builder: Builder, test: Block, loop: pl.ForOp | pl.LoopOp) -> None:
    builder.insert(scf.WhileOp([], loop.body.block.arg_types, Region(test), _take_body(loop)))


def _counted_while(builder: Builder, loop: pl.ForOp, flags: list[SSAValue]) -> None:
    """Inserts an `scf.while` that counts as `loop` does, until one of the flags is set."""
    counter = builder.cell(i64)
    builder.op(pl.SetOp, counter, loop.start)
    test, body = Block(), loop.body.block
    with builder.at(test):
        value = builder.get(counter)
        more = builder.compare("slt", value, loop.stop)
        builder.insert(
            scf.ConditionOp(builder.arith(arith.AndIOp, more, _none_set(builder, flags)))
        )
    with builder.at(InsertPoint.at_start(body)):
        value = builder.get(counter)
        body.args[0].replace_all_uses_with(value)
        body.erase_arg(body.args[0])
        builder.op(pl.SetOp, counter, builder.arith(arith.AddiOp, value, loop.step))
    _insert_while(builder, test, loop)


def _none_set(builder: Builder, flags: list[SSAValue]) -> SSAValue:
    if not flags:
        return builder.constant(1, i1)
    values = map(builder.get, dict.fromkeys(flags))
    return builder.negate(reduce(partial(builder.arith, arith.OrIOp), values))


def _guard(leaver: Operation, end: Operation | None, flags: list[SSAValue]) -> Operation | None:
    """Runs the ops between `leaver` and `end`, or the end of the block, only if no flag is set."""
    skipped: list[Operation] = []
    op = leaver.next_op
    while op and op is not end and not op.has_trait(IsTerminator, value_if_unregistered=False):
        skipped.append(op)
        op = op.next_op
    return _wrap(skipped, flags) if skipped else None


def _wrap(ops: list[Operation], flags: list[SSAValue]) -> Operation:
    builder = Builder.before(ops[0])
    inside, _ = builder.branch(_none_set(builder, flags))
    for op in ops:
        op.detach()
    Rewriter.insert_op(ops, inside)
    guard = inside.block.parent_op()
    assert guard is not None
    return guard


def _export_values(guard: Operation) -> None:
    """Passes the values that are defined inside `guard`, but used after it, through cells."""
    for op in ops_in(guard):
        for result in op.results:
            uses = [use for use in result.uses if not guard.is_ancestor(use.operation)]
            if uses and isinstance(op, pl.CellOp | arith.ConstantOp):
                op.detach()
                Rewriter.insert_op(op, InsertPoint.before(guard))
            elif uses:
                cell = Builder.before(guard).cell(result.type)
                Builder(InsertPoint.after(op), op.location).op(pl.SetOp, cell, result)
                exported = Builder(InsertPoint.after(guard), op.location).get(cell)
                for use in uses:
                    use.operation.operands[use.index] = exported
