"""The uses of names for registers that the device's compiler refuses.

There a name is one variable, whose type is fixed, and no branch can choose which register it means.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block

from pypto_mlir.dialects import pl
from pypto_mlir.errors import Position
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.values import Register, RegisterValue
from pypto_mlir.frontend.variables import Assignment, Reaching, Reads, Variable, assignments
from pypto_mlir.releases import forms

_NESTABLE = {
    "vf.bit_cast",
    "vf.create_mask",
    "vf.update_mask",
    "vf.get_mask_spr",
    "vf.mask_gen_with_reg_tensor",
}


def check_unassigned(name: str, call: ast.Call, source: Source) -> None:
    """Checks a call in `source` of the register op `name`, whose result gets no name."""
    if name not in _NESTABLE and source.is_in_argument(call):
        portability.check(forms.NESTED_REGISTER_OP, f"`{name}` as an argument of another call")


class _History(defaultdict[Variable, list[Assignment]]):
    """The assignments of registers and masks to each variable, in source order."""

    def __init__(self) -> None:
        super().__init__(list)


def _kind(value: RegisterValue) -> str:
    return f"{value.dtype.name} data" if isinstance(value, Register) else "a mask"


def note_assignment(variable: Variable, assignment: Assignment) -> None:
    """Records that a variable now holds a register or mask, which must be like its first one."""
    history = emitter().local(_History)[variable]
    history.append(assignment)
    if (first := _kind(history[0].value)) != (latest := _kind(assignment.value)):
        subject = f"the name '{variable.name}' for {latest} after {first}"
        portability.check(forms.RETYPED_REGISTER, subject)


class _Alias(NamedTuple):
    """A statement `y = other` in an arm of a run-time `if`."""

    variable: Variable
    assignment: Assignment
    arm: Block
    position: Position
    earlier_reads: int

    def leaves_its_arm(self) -> bool:
        """Whether a read after the `if` may see what the arm leaves in the variable."""
        history = emitter().local(_History)[self.variable]
        in_arm = {found for found in history if self.arm.is_ancestor(found.marker)}
        for number, (value, (reaching, _)) in enumerate(emitter().local(Reads).items()):
            seen = assignments(reaching)
            if not self.arm.is_ancestor(value.owner):
                if not in_arm.isdisjoint(seen):
                    return True
            elif number < self.earlier_reads and self.assignment in seen:
                return True  # It is read on a later trip of a loop.
        return False


class _Aliases(list[_Alias]):
    def __init__(self) -> None:
        emitter().deferred.append(self._check)

    def _check(self) -> None:
        for alias in self:
            if not emitter().iteration.unresolved and alias.leaves_its_arm():
                portability.check(forms.CONDITIONAL_ALIAS, position=alias.position)


def copied_names(target: ast.expr, value: ast.expr) -> Iterator[str]:
    """The names that `target = value` gives the value of another name."""
    if isinstance(target, ast.Name) and isinstance(value, ast.Name) and target.id != value.id:
        yield target.id
    elif isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple | ast.List):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from copied_names(*pair)


def note_copy(variable: Variable, assignment: Reaching) -> None:
    """Records an assignment `y = other` that has just been made."""
    assert isinstance(assignment, Assignment)
    builder = emitter()
    block = builder.point.block
    while isinstance(block.parent_op(), pl.ScopeOp) and (outer := block.parent_block()):
        block = outer
    if isinstance(assignment.value, RegisterValue) and isinstance(block.parent_op(), scf.IfOp):
        reads = len(builder.local(Reads))
        builder.local(_Aliases).append(_Alias(variable, assignment, block, builder.position, reads))
