"""The shapes of pipelined kernel that the device's compiler refuses. They run in serial order."""

import ast
from itertools import pairwise

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.errors import Position
from pypto_mlir.frontend.emission import Iteration
from pypto_mlir.frontend.pipelines.outline import Outline, Statement, call_chain, order_of
from pypto_mlir.frontend.pipelines.schedule import Handover, PipelinedLoop, SlotChoice, uses_of
from pypto_mlir.frontend.portability import check_at
from pypto_mlir.releases import forms
from pypto_mlir.releases.rows import Form


def _refuse(iteration: Iteration, form: Form, position: Position, subject: str = "") -> None:
    check_at(iteration, form, position, subject)
    iteration.shared(Outline).is_serial = True


def check(iteration: Iteration, kernel: pl.KernelOp, loops: list[PipelinedLoop]) -> None:
    outline = iteration.shared(Outline)
    for call in outline.calls.values():
        if call.core is None:
            _refuse(iteration, forms.STAGE_OUTSIDE_SECTION, call.position)
    if not loops and (first := min(outline.calls, key=order_of, default=position_of(kernel))):
        _refuse(iteration, forms.STAGE_OUTSIDE_LOOP, first)
    _check_slot_choices(iteration)
    branches = {position_of(op) for op in kernel.walk() if op.name == "scf.if"}
    for loop in loops:
        # If the series of stages is wrong, so are the neighbours and delays of its handovers.
        if _check_series(iteration, loop):
            for handover in loop.handovers:
                _check_handover(iteration, handover)
        _check_statements(iteration, loop, branches)


def _check_series(iteration: Iteration, loop: PipelinedLoop) -> bool:
    """Whether different stages take turns between the two kinds of core, as they must."""
    calls = [stage.call for stage in loop.stages]
    is_sound = all(call.core for call in calls)
    for number, (before, call) in enumerate(pairwise(calls), 1):
        if call.core and call.core is before.core:
            names = f"'{before.function.__name__}' and '{call.function.__name__}'"
            subject = f"two consecutive stages, {names}, on the {call.core.name.lower()} core"
            _refuse(iteration, forms.STAGES_ON_ONE_CORE, call.position, subject)
        elif any(earlier.function is call.function for earlier in calls[:number]):
            subject = f"the stage '{call.function.__name__}' called twice in a loop"
            _refuse(iteration, forms.REPEATED_STAGE, call.position, subject)
        else:
            continue
        is_sound = False
    return is_sound


def _check_handover(iteration: Iteration, handover: Handover) -> None:
    group, stages = handover
    first, last = stages[0], stages[-1]
    names = " and ".join(f"'{stage.call.function.__name__}'" for stage in stages)
    if len(stages) != 2 or first.call.core is last.call.core:
        subject = f"{forms.SHARED_GROUP_USERS.subject}, but by {names}"
        _refuse(iteration, forms.SHARED_GROUP_USERS, group.position, subject)
    elif last.number != first.number + 1:
        subject = f"a shared group whose two stages, {names}, are not neighbours"
        _refuse(iteration, forms.DISTANT_STAGES, group.position, subject)
    elif handover.slots < handover.slots_needed and group.is_view:
        iteration.shared(Outline).is_serial = True  # Its keywords have had their own warning.
    elif handover.slots < handover.slots_needed:
        subject = (
            f"a shared group of depth {group.slots} between {names}, whose delays of "
            f"{first.delay} and {last.delay} need {handover.slots_needed} slots"
        )
        _refuse(iteration, forms.SHARED_GROUP_TOO_SHORT, group.position, subject)


def _does_something(statement: Statement, branches: set[Position | None]) -> bool:
    """Whether a statement is more than a frame for others, which are judged by themselves."""
    match statement.node:
        case ast.If():
            return statement.position in branches
        case ast.With() | ast.Pass() | ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
            return False
    return True


def _only_stops(statement: Statement, outline: Outline) -> bool:
    """Whether it is `breakpoint()`, perhaps under a condition. That must not cost the schedule."""

    def is_stop(node: ast.stmt) -> bool:
        if isinstance(node, ast.If):
            return all(map(is_stop, (*node.body, *node.orelse)))
        return statement.source.position(node, statement.position.caller) in outline.breakpoints

    return is_stop(statement.node)


def _check_statements(
    iteration: Iteration, loop: PipelinedLoop, branches: set[Position | None]
) -> None:
    outline, calls = iteration.shared(Outline), [stage.call.position for stage in loop.stages]
    first, last = order_of(calls[0]), order_of(calls[-1])
    enclosing = outline.around(loop.statement.position, ast.For, ast.While)
    reported: Statement | None = None
    for position in sorted(outline.statements, key=order_of):
        statement = outline.statements[position]
        if isinstance(statement.node, ast.Return):
            # That of a helper leaves only the loops in the helper.
            if any(
                s.position.caller == position.caller and s.contains(position) for s in enclosing
            ):
                _refuse(iteration, forms.RETURN_IN_PIPELINE, position)
        elif (
            first < order_of(position) < last
            and not any(link in calls for link in call_chain(position.caller))
            and not any(map(statement.contains, calls))
            and not (reported and reported.contains(position))
            and _does_something(statement, branches)
            and not _only_stops(statement, outline)
        ):
            _refuse(iteration, forms.STATEMENT_BETWEEN_STAGES, position)
            reported = statement


def _is_slot_choice(node: ast.AST | None) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(attr="next" | "current" | "previous")):
            return True
        case ast.Subscript(slice=index):
            return not isinstance(index, ast.Tuple | ast.Slice)
    return False


def _is_inline(position: Position, statement: Statement) -> bool:
    """Whether a slot is chosen at `position` in another way than by `name = group.next()`.

    An operation that is given a whole group, and steps it by itself, is no such choice.
    """
    written = [
        node
        for node in ast.walk(statement.node)
        if _is_slot_choice(node) and statement.source.position(node, position.caller) == position
    ]
    match statement.node:
        case ast.Assign([ast.Name()], value) | ast.AnnAssign(ast.Name(), _, value) if (
            value in written
        ):
            return False
    return bool(written)


def _check_slot_choices(iteration: Iteration) -> None:
    outline = iteration.shared(Outline)
    ops = (op for group in outline.groups.values() for op in uses_of(group.values))
    positions = {position_of(op) for op in ops if isinstance(op, SlotChoice)}
    for position in sorted(filter(None, positions), key=order_of):
        is_in_stage = outline.call_around(position) is not None
        if is_in_stage and _is_inline(position, outline.around(position, ast.stmt)[-1]):
            _refuse(iteration, forms.INLINE_SLOT, position)
