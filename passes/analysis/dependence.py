"""Which values and ops the contents of memory can depend on, in the frontend's form of a kernel."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.instrumentation import is_access, is_register_access
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow, holds_data, reachable

Call = pl.CallOp | simt.LaunchOp
Branch = scf.IfOp | pl.ForOp
"""The ops whose operands decide whether others run."""
VariableAccess = (
    pl.MakeStructOp | pl.CopyStructOp | pl.FieldOp | pl.SsbufOp | pl.MakeArrayOp | pl.ItemOp
)
"""The ops that read or write structs and arrays."""

_POSITIONS = {
    *("offset", "offsets", "index", "indices", "stride", "count", "size"),
    *("pos_m", "pos_k", "padding"),
}
"""The fields in which an access takes scalars that say where it goes."""


def accesses_memory(op: Operation) -> bool:
    is_scalar = isinstance(op, simt.AccessOp | VariableAccess) or counts_bytes(op)
    return is_scalar or is_access(op) or is_register_access(op)


def counts_bytes(op: Operation) -> bool:
    """Whether an op reads or writes AR, or the pending count of a squeeze store."""
    if isinstance(op, vf.SqueezeOp):
        return op.mode.data is vf.SqueezeMode.STORE_REG
    return isinstance(op, vf.SqueezeStoreOp | vf.ClearSprOp | pl.GetSprOp)


def function_of(op: Operation) -> Operation:
    return next(outer for outer in ancestors(op) if isinstance(outer, pl.FunctionOp))


def named_operands(op: Any) -> Iterator[tuple[str, SSAValue]]:
    """Each operand, with the name of its field."""
    for name, _ in op.get_irdl_definition().operands:
        field = getattr(op, name)
        for value in field if isinstance(field, tuple) else filter(None, [field]):
            yield name, value


def addressing_operands(op: Operation) -> list[SSAValue]:
    """The references and the scalars that say which memory an op works on."""
    return [
        value
        for name, value in named_operands(op)
        if not holds_data(value)
        or (name in _POSITIONS and accesses_memory(op) and not isinstance(value.type, vf.RegType))
    ]


def _jumps(ops: list[Operation]) -> dict[Operation, list[scf.IfOp]]:
    """For each scope, the branches that decide whether something leaves it early."""
    jumps = defaultdict[Operation, list[scf.IfOp]](list)
    for *left, scope in (op.path for op in ops if isinstance(op, pl.ExitOp)):
        jumps[scope] += (op for op in left if isinstance(op, scf.IfOp))
    return jumps


def _guards(branches: Iterable[scf.IfOp]) -> dict[Operation, list[SSAValue]]:
    """For each op, the conditions of those branches that stand before it in its block."""
    guards = defaultdict[Operation, list[SSAValue]](list)
    for branch in dict.fromkeys(branches):
        later = branch
        while later := later.next_op:
            guards[later].append(branch.cond)
    return guards


def assignments_of(cell: SSAValue) -> list[pl.SetOp]:
    return [use.operation for use in cell.uses if isinstance(use.operation, pl.SetOp)]


def _loads(op: Operation) -> bool:
    if isinstance(op, pl.GetFieldOp) and isinstance(op.struct, BlockArgument):
        return False  # Tiling data is an argument, like a scalar.
    only_writes = isinstance(op, pl.MakeStructOp | pl.MakeArrayOp | vf.SqueezeOp)
    return accesses_memory(op) and not only_writes


class Dependence:
    """The static data flow of a module whose variables are still cells."""

    def __init__(self, module: ModuleOp) -> None:
        self._ops = ops = ops_in(module)
        self._jumps = _jumps(ops)
        self._guards = _guards(branch for each in self._jumps.values() for branch in each)
        cells = (op for op in ops if isinstance(op, pl.CellOp))
        branches = dict[SSAValue, list[Operation]](
            (c.result, self._branches_over(c)) for c in cells
        )
        functions = {f.sym_name.data: f for f in module.ops if isinstance(f, pl.FunctionOp)}
        self.calls = defaultdict[Any, list[Call]](list)
        """The calls of each function."""
        flow = ValueFlow(ops)
        for op in ops:
            if isinstance(op, Call):
                self.calls[function := functions[op.callee.string_value()]].append(op)
                for pair in zip(op.arguments, function.body.block.args, strict=True):
                    flow.connect(pair[:1], pair[1:])
            elif isinstance(op, pl.ForOp):
                flow.connect([op.start, op.step], op.body.block.args)
            elif isinstance(op, pl.CellOp):
                flow.connect((v for each in branches[op.result] for v in each.operands), op.results)
            elif op.results:
                flow.connect(op.operands, op.results)
        self.loaded = flow.receivers(result for op in ops if _loads(op) for result in op.results)
        """The values that may come from memory, or be chosen by one that does."""
        self.branches = {
            cell: [branch for branch in found if not self.loaded.isdisjoint(branch.operands)]
            for cell, found in branches.items()
        }
        """For each variable, the branches on such values that may skip an assignment to it."""

    def _branches_over(self, cell: pl.CellOp) -> list[Operation]:
        found, outside = list[Operation](), set(ancestors(cell))
        for assignment in assignments_of(cell.result):
            for outer in (op for op in ancestors(assignment) if op not in outside):
                found += self._jumps.get(outer, ())
                found += [outer] if isinstance(outer, Branch) else []
        return list(dict.fromkeys(found))

    def _conditions(self, op: Operation) -> list[SSAValue]:
        """Control dependence: the values that have let an op run, in its own function.

        Each of them dominates the op, so that its last run is the one that counts.
        """
        found = list[SSAValue]()
        for outer in (op, *ancestors(op)):
            found += self._guards.get(outer, ())
            found += outer.operands if isinstance(outer, Branch) else ()
        return list(dict.fromkeys(found))

    def steering_operands(self, op: Operation) -> list[SSAValue]:
        """The values from memory that decide where an op works, and if it writes, whether."""
        writes = isinstance(op, pl.SetOp | Call) or (accesses_memory(op) and not op.results)
        updates = isinstance(op, pl.AtomicOp | simt.AtomicOp)
        conditions = self._conditions(op) if writes or updates else []
        addresses = [] if isinstance(op, pl.SetOp | pl.GetOp | Call) else addressing_operands(op)
        return [value for value in (*addresses, *conditions) if value in self.loaded]

    def _feeds(self, node: Any) -> Iterator[Any]:
        """The ops and values from which an op or a value is explained."""
        if isinstance(node, BlockArgument):
            owner: Any = node.block.parent_op()
            if isinstance(owner, pl.ForOp) and node in self.loaded:
                yield from (owner.start, owner.step)
            yield from (call.arguments[node.index] for call in self.calls.get(owner, ()))
        elif isinstance(node, SSAValue):
            yield node.owner
        else:
            yield from self.steering_operands(node)
            if isinstance(node, pl.GetOp):
                yield from (node.cell, *assignments_of(node.cell), *self.branches[node.cell])
            elif isinstance(node, pl.SetOp):
                yield node.value
            elif not isinstance(node, Call):
                addresses = addressing_operands(node)
                yield from (value for value in node.operands if value not in addresses)

    def relevant_ops(self) -> list[Operation]:
        """The accesses and the calls, and the ops whose results may be needed to explain them."""
        roots = [op for op in self._ops if accesses_memory(op) or isinstance(op, Call)]
        found = reachable(roots, self._feeds)
        return [op for op in self._ops if op in found and not isinstance(op, arith.ConstantOp)]
