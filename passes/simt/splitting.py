"""`simt-split-at-barriers`: a warp's function as a state machine that can be left and resumed."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import IntAttr, ModuleOp, i32
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import effects_of
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.uniformity import carried_by
from pypto_mlir.passes.rewriting import erase_dead_ops
from pypto_mlir.passes.simt.common import insert_if, needs_pass

_LEAVE = -1
"""What a segment gives in place of the next one's number when the warp leaves its function."""
_REMATERIALIZED = (
    *(arith.ConstantOp, vector.BroadcastOp, pl.ZeroOp),
    *(simt.PositionOp, simt.RampOp, simt.InMaskOp),
)
"""The ops that are cheaper to run again than to spill."""


@dataclass(frozen=True)
class SplitAtBarriersPass(ModulePass):
    """Coroutine splitting: cut a warp's function into numbered segments at its barriers and polls.

    The loops and branches around those become jumps between segments. A segment gives the number
    of the next, or -1 to leave the function, and `simt.resume_point` says where to go on. A value
    that another segment needs is spilled to the warp's frame. So a block of warps needs no stacks,
    and a barrier may stand anywhere. Run it after `simt-vectorize`.
    """

    name = "simt-split-at-barriers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if not isinstance(function, simt.FuncOp) or ops_of_type(function, simt.ResumePointOp):
                continue
            if points := ops_of_type(function, simt.SuspendingOp):
                if not function.vectorized:
                    raise needs_pass(function, "is written for one thread", "simt-vectorize")
                _Splitter(function, points).split()


class _Splitter:
    def __init__(self, function: simt.FuncOp, points: Sequence[Operation]) -> None:
        self._function = function
        self._cut = {outer for point in points for outer in ancestors(point)}
        self._builder = Builder(InsertPoint.at_end(function.body.block), function.location)
        self._numbers: dict[Block, int] = {}
        self._segments: list[Block] = []
        """In the order of the source, so that only a loop's back edge jumps to an earlier one."""
        self._slots: dict[SSAValue, int] = {}
        self._dissolved: list[Operation] = []
        self._jumps_back = False

    def split(self) -> None:
        self._start(self._new_segment())
        self._move(list(self._function.body.block.ops))
        self._end(self._builder.constant(_LEAVE, i32))
        for segment in self._segments:
            self._localize(segment)
        for op in self._dissolved:
            op.drop_all_references()
        self._dispatch()
        erase_dead_ops(self._function)

    # Cutting the code into segments

    def _new_segment(self) -> Block:
        self._numbers[segment := Block()] = len(self._numbers)
        return segment

    def _start(self, segment: Block) -> None:
        self._segments.append(segment)
        self._builder.point = InsertPoint.at_end(segment)

    def _end(self, following: SSAValue) -> None:
        self._builder.insert(scf.YieldOp(following))

    def _number(self, segment: Block) -> SSAValue:
        return self._builder.constant(self._numbers[segment], i32)

    def _branch(self, condition: SSAValue) -> tuple[Block, Block]:
        """Ends the current code with a branch. Each arm has one way in, so it needs no number."""
        arms = Block(), Block()
        branch = self._builder.insert(scf.IfOp(condition, [i32], Region(arms[0]), Region(arms[1])))
        self._end(branch.results[0])
        return arms

    def _slot(self, value: SSAValue) -> int:
        return self._slots.setdefault(value, len(self._slots))

    def _assign(self, receivers: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
        for receiver, value in zip(receivers, values, strict=True):
            if self._slot(receiver) != self._slots.get(value):
                self._builder.op(simt.SpillOp, value, slot=self._slot(receiver))

    def _move(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            op.detach()
            self._builder.location = op.location
            if isinstance(op, simt.SuspendingOp):
                self._suspend(op, following := self._new_segment())
                self._start(following)
            elif op in self._cut:
                self._dissolve(op)
            else:
                self._builder.insert(op)

    def _suspend(self, op: simt.SuspendingOp, following: Block) -> None:
        self._builder.location = op.location
        self._builder.insert(op).resume_at = IntAttr(self._numbers[following])
        self._end(self._builder.constant(_LEAVE, i32))

    def _move_then_jump(self, block: Block, target: Block, receivers: Sequence[SSAValue]) -> None:
        """Moves a block's ops, and jumps with what it yields.

        If it ends with a barrier and pure ops, the warp resumes right at the target.
        """
        *ops, end = block.ops
        last = next((op for op in reversed(ops) if op.regions or effects_of(op)), None)
        if isinstance(last, simt.SuspendingOp):
            self._move([op for op in ops if op is not last])
            self._assign(receivers, end.operands)
            last.detach()
            self._suspend(last, target)
        else:
            self._move(ops)
            self._assign(receivers, end.operands)
            self._jumps_back |= target in self._segments
            self._end(self._number(target))

    def _dissolve(self, op: Operation) -> None:
        if isinstance(op, scf.IfOp):
            self._dissolve_branch(op)
        elif isinstance(op, scf.WhileOp):
            self._dissolve_loop(op)
        else:
            raise needs_pass(op, "holds a barrier", "simt-normalize-loops")
        self._dissolved.append(op)

    def _dissolve_branch(self, op: scf.IfOp) -> None:
        following = self._new_segment()
        for arm, region in zip(self._branch(op.cond), op.regions, strict=True):
            self._builder.point = InsertPoint.at_end(arm)
            block = region.first_block or Block([scf.YieldOp()])
            self._move_then_jump(block, following, op.results)
        self._start(following)

    def _dissolve_loop(self, op: scf.WhileOp) -> None:
        head, following = self._new_segment(), self._new_segment()
        test, body = op.before_region.block, op.after_region.block
        self._slots |= {
            variable.result: self._slot(variable.in_test) for variable in carried_by(op)
        }
        self._assign(test.args, op.operands)
        self._end(self._number(head))
        self._start(head)
        *ops, end = test.ops
        self._move(ops)
        condition, *passed = end.operands
        stays, leaves = self._branch(condition)
        self._builder.point = InsertPoint.at_end(leaves)
        self._assign(op.results, passed)
        self._end(self._number(following))
        self._builder.point = InsertPoint.at_end(stays)
        for argument, value in zip(body.args, passed, strict=True):
            argument.replace_all_uses_with(value)
        self._move_then_jump(body, head, test.args)
        self._start(following)

    # Passing values between segments

    def _localize(self, segment: Block) -> None:
        """Starts a segment with a copy of each value that it needs from another."""
        ops, first = ops_in(segment), segment.first_op
        assert first is not None
        builder = Builder.before(first)
        blocks = {segment, self._function.body.block}
        blocks.update(block for op in ops for region in op.regions for block in region.blocks)
        copies: dict[SSAValue, SSAValue] = {}

        def local(value: SSAValue) -> SSAValue:
            owner = value.owner
            if (owner if isinstance(owner, Block) else owner.parent) in blocks:
                return value
            if value not in copies:
                copies[value] = copy(value)
                copies[value].name_hint = value.name_hint
            return copies[value]

        def copy(value: SSAValue) -> SSAValue:
            owner = value.owner
            if isinstance(owner, _REMATERIALIZED):
                return builder.insert(owner.clone({v: local(v) for v in owner.operands})).results[0]
            if value not in self._slots:
                assert isinstance(owner, Operation)
                after = Builder(InsertPoint.after(owner), owner.location)
                after.op(simt.SpillOp, value, slot=self._slot(value))
            return builder.value(simt.ReloadOp, slot=self._slots[value], to=value.type)

        for op in ops:
            op.operands = list(map(local, op.operands))

    def _dispatch(self) -> None:
        """Makes the function's body: each segment in turn if it is due, until the warp leaves."""
        builder = Builder(InsertPoint.at_end(self._function.body.block), self._function.location)
        due = builder.value(simt.ResumePointOp, to=i32)
        if self._jumps_back:
            test, body = Block(arg_types=[i32]), Block(arg_types=[i32])
            body.add_op(scf.YieldOp(*body.args))
            builder.insert(scf.WhileOp([due], [i32], Region(test), Region(body)))
            builder.point, due = InsertPoint.at_end(test), test.args[0]
        for segment in self._segments:
            is_due = builder.compare("eq", due, builder.constant(self._numbers[segment], i32))
            (due,) = insert_if(builder, is_due, segment, [due])
        if builder.point.block is not self._function.body.block:
            stays = builder.compare("ne", due, builder.constant(_LEAVE, i32))
            builder.insert(scf.ConditionOp(stays, due))
