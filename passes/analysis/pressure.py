"""Register pressure: how many registers and masks a vector function has live at once."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Block, Operation, SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow, channels

LOOPS = (scf.ForOp, scf.WhileOp)
_FREE = (vf.OffsetOp, vf.DumpOp, vf.MemBarOp)


class Live(NamedTuple):
    registers: int
    masks: int


def _is_garbage(op: object) -> bool:
    return isinstance(op, vf.MoveOp) and op.undefined is not None


def _chooses_garbage(op: object) -> bool:
    """Whether it is how the frontend finds the old lanes of a merging move's target."""
    return isinstance(op, vf.SelectOp) and _is_garbage(op.rhs.owner)


def is_alias(op: object) -> bool:
    """Whether an op only gives its first operand another name, and is no op on the device."""
    is_cast = isinstance(op, vf.BitCastOp | vf.MaskCastOp | vf.RespaceOp)
    return is_cast or _is_garbage(op) or _chooses_garbage(op)


def register_of(value: SSAValue) -> SSAValue | None:
    """The value that owns the register or the mask behind another, if there is one."""
    while isinstance(owner := value.owner, Operation) and is_alias(owner):
        value = owner.operands[0]
    is_vector = isinstance(value.type, vf.RegType | vf.MaskType | VectorType)
    return value if is_vector and not isinstance(owner, pl.ZeroOp) else None


def _registers(values: Iterable[SSAValue]) -> set[SSAValue]:
    return {register for value in values if (register := register_of(value))}


def _counted(values: set[SSAValue]) -> Live:
    registers = sum(isinstance(value.type, vf.RegType) for value in values)
    return Live(registers, len(values) - registers)


class Liveness:
    """The liveness analysis of a function in SSA form, whose ops run in the order written."""

    def __init__(self, function: pl.VectorFunctionOp) -> None:
        ops = ops_in(function.body)
        flow = ValueFlow(ops)
        for op in filter(is_alias, ops):
            flow.connect(op.operands[:1], op.results)
        choices = flow.sources(op.operands[-1] for op in ops if _chooses_garbage(op))
        self.instructions = {
            op
            for op in ops
            if isinstance(op, vf.RegisterOp) and not isinstance(op, _FREE)
            if not is_alias(op) and choices.isdisjoint(op.results)
        }
        """The ops that the vector unit runs."""
        needed = flow.sources(value for op in self.instructions for value in op.operands)
        # A loop may carry a variable that nothing reads.
        self._idle = {
            sender
            for op in ops
            for channel in channels(op)
            if needed.isdisjoint(channel.receivers)
            for sender in channel.senders
        }
        self.points = defaultdict[Operation, list[tuple[Live, Operation]]](list)
        """For the function and each loop, what is live at each of its own ops."""
        self.invariant = dict[Operation, Live]()
        """For each loop, what is live all through it."""
        self._visit(function.body.block, set(), function)

    def peak(self, scope: Operation) -> Live:
        points = [live for live, _ in self.points[scope]] or [Live(0, 0)]
        return Live(*map(max, zip(*points, strict=True)))

    def _uses(self, op: Operation) -> set[SSAValue]:
        used = (v for k, v in enumerate(op.operands) if (op, k) not in self._idle)
        return set() if is_alias(op) or isinstance(op, _FREE) else _registers(used)

    def _visit(self, block: Block, live: set[SSAValue], scope: Operation) -> set[SSAValue]:
        """Gives what is live before a block, from what is live after it."""
        for op in reversed(block.ops):
            after, through = live, live - set(op.results)
            if isinstance(op, LOOPS):
                used = set[SSAValue]().union(*map(self._uses, ops_in(op)[1:]))
                through |= {value for value in used if not op.is_ancestor(value.owner)}
                self.invariant[op] = _counted(through)
            inner = op if isinstance(op, LOOPS) else scope
            blocks = (nested for region in op.regions for nested in region.blocks)
            live = self._uses(op).union(through, *(self._visit(b, through, inner) for b in blocks))
            if op in self.instructions:
                sides = _counted(live), _counted(after | _registers(op.results))
                self.points[scope].append((Live(*map(max, *sides)), op))
        return live - set(block.args)
