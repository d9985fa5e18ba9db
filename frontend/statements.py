"""The compilation of Python statements."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from xdsl.ir import Block, Region

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.errors import InvalidOperation, InvalidType, NotSupported
from pypto_mlir.frontend import portability, register_names, scalars, spellings, stages
from pypto_mlir.frontend.calls import Method, call
from pypto_mlir.frontend.captures import MISSING
from pypto_mlir.frontend.expressions import arithmetic, assign
from pypto_mlir.frontend.pl import aicpu
from pypto_mlir.frontend.values import (
    Number,
    Range,
    RegisterValue,
    Scalar,
    Section,
    describe,
    get_attribute,
    get_item,
    is_constant,
    set_attribute,
    set_item,
    to_host,
)
from pypto_mlir.frontend.variables import Variable
from pypto_mlir.frontend.walker import Frame, HandlerTable, assigned_names
from pypto_mlir.releases import forms

handlers = HandlerTable()


class OtherCoreFirst(Exception):
    """A request to restart, since the kernel's first section is for the other kind of core.

    That may be its only kind.
    """


@handlers.on(ast.Pass)
def _pass(node: ast.Pass, frame: Frame) -> None:
    pass


@handlers.on(ast.Expr)
def _expression(node: ast.Expr, frame: Frame) -> None:
    as_statement = partial(call, is_statement=True) if isinstance(node.value, ast.Call) else None
    value = frame.evaluate(node.value, as_statement)
    first = value[0] if isinstance(value, tuple) and value else value
    if isinstance(node.value, ast.Call) and isinstance(first, RegisterValue):
        name = ast.unparse(node.value.func)
        raise InvalidOperation(f"the result of {name} must be assigned: write `y = {name}(...)`")
    if isinstance(node.value, ast.Subscript) and isinstance(value, Method):
        launch = ast.unparse(node.value)
        raise InvalidOperation(
            f"{launch} starts no threads until it is called: write {launch}(...)"
        )


def _right_side(node: ast.expr, target: ast.expr, frame: Frame) -> Any:
    """Evaluates an assignment's value. Some ops also read the name that they are assigned to."""
    if isinstance(node, ast.Call):
        return frame.evaluate(node, lambda *_: call(node, frame, target))
    value = frame.evaluate(node)
    if isinstance(node, ast.Name) and frame.variable(node.id) not in frame.variables.live:
        scalars.check_not_host_data(value)
    return value


def _note_copies(target: ast.expr, value: ast.expr, frame: Frame) -> None:
    for variable in map(frame.variable, register_names.copied_names(target, value)):
        register_names.note_copy(variable, frame.variables.live[variable])


@handlers.on(ast.Assign)
def _assign(node: ast.Assign, frame: Frame) -> None:
    value = _right_side(node.value, node.targets[0], frame)
    same_as = frame.variable(node.value.id) if isinstance(node.value, ast.Name) else None
    for target in node.targets:
        assign(target, value, frame, same_as)
        _note_copies(target, node.value, frame)


@handlers.on(ast.AnnAssign)
def _annotated_assign(node: ast.AnnAssign, frame: Frame) -> None:
    spellings.check_annotations([node.annotation], frame)
    if node.value is None:
        return
    value = _right_side(node.value, node.target, frame)
    if isinstance(value, Number) and isinstance(dtype := frame.evaluate(node.annotation), DataType):
        value = scalars.convert(value, dtype)
    assign(node.target, value, frame)
    _note_copies(node.target, node.value, frame)


@handlers.on(ast.AugAssign)
def _augmented_assign(node: ast.AugAssign, frame: Frame) -> None:
    def updated(old: Any) -> Any:
        return arithmetic(node.op, old, frame.evaluate(node.value))

    target = node.target
    if isinstance(target, ast.Name):
        frame.assign(target.id, updated(frame.look_up(target.id)))
    elif isinstance(target, ast.Attribute):
        owner = frame.evaluate(target.value)
        set_attribute(owner, target.attr, updated(get_attribute(owner, target.attr)))
    else:
        owner, index = frame.evaluate(target.value), frame.evaluate(target.slice)
        set_item(owner, index, updated(get_item(owner, index)))


def _note_arm(node: ast.If | ast.For | ast.While, frame: Frame, is_taken: bool) -> None:
    if observer := frame.emitter.iteration.observer:
        observer.arm(frame, node, is_taken)


@handlers.on(ast.If)
def _if(node: ast.If, frame: Frame) -> None:
    def arm(is_taken: bool) -> None:
        _note_arm(node, frame, is_taken)
        frame.execute(node.body if is_taken else node.orelse)

    condition = scalars.truth(frame.evaluate(node.test))
    frame.branch(condition, partial(arm, True), partial(arm, False))


def _repeats_or_formats(node: ast.AST, names: dict[str, Any]) -> bool:
    """Whether Python would build a sequence or a string, with no limit on its length."""

    def is_sequence(operand: ast.expr) -> bool:
        if isinstance(operand, ast.BinOp):
            return is_sequence(operand.left) or is_sequence(operand.right)
        value = names[operand.id] if isinstance(operand, ast.Name) else getattr(operand, "value", 0)
        return isinstance(operand, ast.List | ast.Tuple) or isinstance(value, str | tuple | list)

    return isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add) and is_sequence(node)


def _fold_condition(test: ast.expr, frame: Frame, changing: list[str]) -> bool | None:
    """The truth of a condition later in a loop, if constants from before the loop settle it."""
    if isinstance(test, ast.Call) and getattr(test.func, "attr", "") == "constexpr" and test.args:
        test = test.args[0]
    nodes = list(ast.walk(test))
    names = {node.id: frame.peek(node.id) for node in nodes if isinstance(node, ast.Name)}
    if any(isinstance(node, ast.Call | ast.Pow | ast.LShift) for node in nodes) or any(
        name in changing or value is MISSING or not is_constant(value)
        for name, value in names.items()
    ):
        return None
    if any(_repeats_or_formats(node, names) for node in nodes):
        return None
    try:
        values = {name: to_host(value) for name, value in names.items()}
        return bool(eval(compile(ast.Expression(test), "<condition>", "eval"), values))
    except Exception:  # Compiling the statement will report it.
        return None


def _assigned_by(loop: ast.For | ast.While, frame: Frame) -> list[Variable]:
    """The variables that a loop may assign. A constant stays one if only dead code assigns it."""
    names = assigned_names([loop])
    reached = set[str]()
    pending: list[ast.AST] = [loop]
    while pending:
        node = pending.pop()
        if (
            isinstance(node, ast.If)
            and (truth := _fold_condition(node.test, frame, names)) is not None
        ):
            pending += node.body if truth else node.orelse
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            reached.add(node.id)
        else:
            pending += ast.iter_child_nodes(node)
    # Should the guess be wrong, closing the loop notices, but only for variables that exist.
    variables = map(frame.variable, names)
    return [v for v in variables if v.name in reached or v not in frame.variables.live]


def _loop(
    node: ast.For | ast.While,
    frame: Frame,
    make_op: Callable[[], pl.ForOp | pl.LoopOp],
    begin_trip: Callable[[Block], None],
) -> None:
    if node.orelse:
        raise NotSupported("`else` on a loop is not supported in a kernel")
    variables, key = frame.variables, (frame.namespace.path, id(node))
    assigned = _assigned_by(node, frame)
    structs = variables.own_structs(assigned)
    with frame.scope("break"):
        op = frame.emitter.insert(make_op())
        top = variables.enter_loop(key, assigned)
        with frame.run_time_construct(op.body.block):
            begin_trip(op.body.block)
            if frame.reachable:
                _note_arm(node, frame, True)
                with frame.scope("continue"):
                    frame.execute(node.body)
            variables.carry_structs(structs)
            if (observer := frame.emitter.iteration.observer) and frame.reachable:
                observer.back_edge(frame, node)
        variables.close_loop(key, top)
        variables.state = dict(top) if isinstance(op, pl.ForOp) else None
        if frame.reachable:
            _note_arm(node, frame, False)


@handlers.on(ast.For)
def _for(node: ast.For, frame: Frame) -> None:
    iterable = frame.evaluate(node.iter)
    if not isinstance(iterable, Range):
        raise NotSupported(f"`for` runs only over pl.range(...), not over {describe(iterable)}")
    bounds = scalars.range_bounds(iterable)
    if frame.emitter.kind is FunctionKind.VECTOR and isinstance(iterable.bounds[2], Scalar):
        portability.check(forms.RUN_TIME_STEP)
    _loop(
        node,
        frame,
        lambda: pl.ForOp.over(bounds),
        lambda body: assign(node.target, Scalar(body.args[0], DataType.INT64), frame),
    )


@handlers.on(ast.While)
def _while(node: ast.While, frame: Frame) -> None:
    def run_out() -> None:
        _note_arm(node, frame, False)
        frame.leave("break")

    def test(_: Block) -> None:
        frame.branch(scalars.truth(frame.evaluate(node.test)), lambda: None, run_out)

    if frame.emitter.kind is FunctionKind.VECTOR:
        portability.check(forms.VECTOR_WHILE)
    _loop(node, frame, lambda: pl.LoopOp.create(regions=[Region(Block())]), test)


@handlers.on(ast.Break, ast.Continue)
def _jump(node: ast.Break | ast.Continue, frame: Frame) -> None:
    frame.leave("break" if isinstance(node, ast.Break) else "continue")


@handlers.on(ast.Return)
def _return(node: ast.Return, frame: Frame) -> None:
    value = frame.evaluate(node.value) if node.value else None
    if frame.parent is None and value is not None:
        if not frame.emitter.iteration.is_aicpu:
            subject = "a thread" if frame.emitter.kind is FunctionKind.SIMT else "a kernel"
            raise InvalidOperation(
                f"{subject} cannot return a value; write results to a tensor argument"
            )
        aicpu.report_status(value)
        value = None
    frame.set_result(value, frame.emitter.position)
    frame.leave("return")


@handlers.on(ast.With)
def _with(node: ast.With, frame: Frame) -> None:
    emitter, iteration = frame.emitter, frame.emitter.iteration
    section = frame.evaluate(node.items[0].context_expr)
    if not isinstance(section, Section) or node.items[1:] or node.items[0].optional_vars:
        raise InvalidType(
            "`with` takes only pl.section_vector() or pl.section_cube(), alone and without `as`"
        )
    if emitter.in_section:
        raise InvalidOperation("sections cannot be nested")
    if section.core not in iteration.cores:
        iteration.cores.append(section.core)
        if iteration.cores == [section.core] and section.core is not emitter.core:
            raise OtherCoreFirst
    if section.core is not emitter.core:
        frame.foreign_names.update(assigned_names(node.body))
        stages.end_section(node, frame)
        return
    emitter.in_section, emitter.section_owner = True, frame
    try:
        if iteration.observer:
            iteration.observer.section(frame, node)
        frame.execute(node.body)
    finally:
        emitter.in_section, emitter.section_owner = False, None
    iteration.left_from_section |= not frame.reachable
    stages.end_section(node, frame)
