"""The compilation of calls: to operations, inlined helpers, vector functions and host code."""

import ast
import inspect
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import update_wrapper
from itertools import count
from types import BuiltinFunctionType, FunctionType
from typing import Any

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Attribute, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.limits import MAX_CALL_DEPTH
from pypto_mlir.dialects.locations import location_of
from pypto_mlir.dialects.placement import Core, FunctionKind
from pypto_mlir.errors import (
    CompileError,
    InvalidArgument,
    InvalidOperation,
    InvalidType,
    NameNotFound,
    NotSupported,
    Position,
)
from pypto_mlir.frontend import (
    breakpoints,
    dry_run,
    portability,
    register_advice,
    register_names,
    spellings,
    stages,
    static_types,
)
from pypto_mlir.frontend.captures import Check
from pypto_mlir.frontend.emission import Emitter, emitter, in_simt_code
from pypto_mlir.frontend.libraries import is_library_code
from pypto_mlir.frontend.operation import OPERATIONS, current_call, current_target
from pypto_mlir.frontend.pipelines import groups
from pypto_mlir.frontend.pl import aicpu
from pypto_mlir.frontend.recording import recorder
from pypto_mlir.frontend.source import Definition, Source
from pypto_mlir.frontend.values import (
    RegisterValue,
    describe,
    from_host,
    is_constant,
    on_host,
    refusal_of,
)
from pypto_mlir.frontend.variables import Unassigned, Variable, assignments
from pypto_mlir.frontend.walker import RESULT, Frame, HandlerTable, assigned_names

handlers = HandlerTable()

PYTHON_BUILTINS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""The Python builtins that also work on run-time values, and what they then mean."""

Arguments = tuple[list[Any], dict[str, Any]]

ARGUMENT_READERS: dict[Callable[..., Any], Callable[[ast.Call, Frame], Arguments]] = {}
"""What replaces `arguments_of` for the operations to which their arguments' syntax matters."""

CALLEES: dict[type, Callable[[Any, ast.Call, Frame, list[Any], dict[str, Any]], Any]] = {}
"""The function that compiles a call of an object, for the classes that other modules define."""

_IN_SIMT_CODE = ("pl.range", "pl.constexpr", "pl.printf", "pl.pto_assert", "pl.dump_data")
"""The operations outside `pl.simt` that a thread may call."""
_INSTEAD_IN_SIMT_CODE = {
    **dict.fromkeys(("pl.min", "pl.max"), "use the builtins min and max, or those of pl.simt"),
    **dict.fromkeys(("pl.astype", "pl.const"), "convert with pl.simt.cast, or annotate a local"),
    **dict.fromkeys(("pl.getval", "pl.setval"), "use a subscript, as in t[i, j]"),
    "pl.trap": "use pl.pto_assert, or write a status to a tensor",
    "pl.get_block_idx": "use pl.simt.block_idx().x",
    "pl.get_block_num": "use pl.simt.grid_dim().x",
}

_INSTEAD_OF_HOST_CODE = {
    **dict.fromkeys(("int", "float", "bool"), "convert with pl.astype(x, dtype)"),
    "len": "use .shape[0]",
    "print": "use pl.printf or pl.dump_data, or stop with breakpoint()",
    "<lambda>": "write it with `def` to have it inlined",
}


class VectorFunction:
    """A function under `@pl.vector_function`."""

    def __init__(self, function: FunctionType, has_mode: bool = False) -> None:
        update_wrapper(self, function)
        self.definition = Definition(function)
        self.has_mode = has_mode
        """Whether the decorator was given `mode=`, which not every release has."""

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        raise InvalidOperation(
            f"the vector function '{self.definition.source.name}' can only be called from a "
            "@pl.jit kernel"
        )


@dataclass(frozen=True)
class Method:
    """An operation bound to a run-time value, such as `group.next`."""

    run: Callable[..., Any]


@dataclass
class _Target:
    frame: Frame
    node: ast.expr | None

    @property
    def names(self) -> tuple[str, ...]:
        if self.node is None:
            return ()
        return tuple(map(ast.unparse, getattr(self.node, "elts", [self.node])))

    def held_values(self, part: int | None = None) -> list[Any]:
        node = self.node if part is None else getattr(self.node, "elts", [])[part]
        if not isinstance(node, ast.Name):
            return []
        reaching = self.frame.variables.live.get(self.frame.variable(node.id))
        return [assignment.value for assignment in assignments(reaching)]

    def follow(self, type_: Attribute, view: Callable[[Any], SSAValue]) -> SSAValue:
        assert isinstance(self.node, ast.Name)
        return self.frame.variables.follow(self.frame.variable(self.node.id), type_, view)

    @property
    def may_hold_a_value(self) -> bool:
        live = self.frame.variables.live
        return isinstance(self.node, ast.Name) and self.frame.variable(self.node.id) in live

    def old_value(self, complaint: str) -> Any:
        if not isinstance(self.node, ast.Name):
            raise InvalidOperation(f"{complaint}, so its result must be assigned to a name")
        name = self.node.id
        try:
            return self.frame.read_local(name)
        except Unassigned as cause:
            error = NameNotFound(
                f"{complaint}, but '{name}' has no value yet; initialise it first, for example "
                f"with `{name} = vf.full(0, dtype=...)`"
            )
            raise self.frame.missing(cause, error) from None


@dataclass
class _Call:
    source: Source
    node: ast.Call

    def has_keyword(self, keyword: str) -> bool:
        return any(argument.arg == keyword for argument in self.node.keywords)

    def argument_text(self, position: int, keyword: str) -> str:
        named = (argument.value for argument in self.node.keywords if argument.arg == keyword)
        return self.source.text(next(named, None) or self.node.args[position])


def arguments_of(node: ast.Call, frame: Frame) -> Arguments:
    arguments = [frame.evaluate(argument) for argument in node.args]
    return arguments, {str(keyword.arg): frame.evaluate(keyword.value) for keyword in node.keywords}


@handlers.on(ast.Call)
def call(
    node: ast.Call, frame: Frame, target: ast.expr | None = None, is_statement: bool = False
) -> Any:
    callee = frame.evaluate(node.func)
    if refusal := refusal_of(callee):
        raise NotSupported(refusal.format(ast.unparse(node.func)))
    if any(keyword.arg is None for keyword in node.keywords):
        raise NotSupported("** unpacking is not supported in a kernel")
    operation = OPERATIONS.get(callee, "") if isinstance(callee, FunctionType) else ""
    if in_simt_code():
        _check_for_thread(operation, callee)
    is_host_code = isinstance(callee, type | BuiltinFunctionType) and callee not in PYTHON_BUILTINS
    with frame.emitter.constant_expression(is_host_code):
        read = ARGUMENT_READERS.get(callee, arguments_of) if operation else arguments_of
        arguments, keywords = read(node, frame)
    result = _call(callee, node, _Target(frame, target), arguments, keywords)
    is_builtin = isinstance(callee, Method) or operation.startswith("pl.simt.")
    if result is None and is_builtin and not is_statement:
        raise InvalidOperation(
            f"this call of {ast.unparse(node.func)} gives no value; make it a statement of its own"
        )
    return result


def _check_for_thread(operation: str, callee: Any) -> None:
    """Refuses an operation or a vector function that SIMT code cannot call."""
    if isinstance(callee, VectorFunction):
        raise InvalidOperation(
            "a SIMT function cannot call the SIMD vector function "
            f"'{callee.definition.source.name}'; call it from the kernel"
        )
    if operation and not operation.startswith("pl.simt.") and operation not in _IN_SIMT_CODE:
        advice = _INSTEAD_IN_SIMT_CODE.get(operation, "use pl.simt, or do it in the kernel")
        raise NotSupported(f"{operation} is not supported in a SIMT function; {advice}")


def not_an_entry(value: Any) -> InvalidOperation:
    name = getattr(value, "__name__", None)
    return InvalidOperation(
        f"{repr(name) if name else describe(value)} is no SIMT entry, and cannot be launched here; "
        'an entry is a function under @pl.vector_function(mode="simt", max_threads=...)'
    )


def _call(
    callee: Any, node: ast.Call, target: _Target, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    frame, constant = target.frame, is_constant((*arguments, *keywords.values()))
    if not (isinstance(callee, VectorFunction) or _is_register_op(callee)):
        register_advice.refuse_function(node.func, *arguments)
    if breakpoints.is_breakpoint(callee):
        return breakpoints.compile_call(bool(arguments or keywords))
    if isinstance(callee, Method):
        return callee.run(*arguments, **keywords)
    if compile_call := CALLEES.get(type(callee)):
        return compile_call(callee, node, frame, arguments, keywords)
    if isinstance(callee, FunctionType) and callee in OPERATIONS:
        aicpu.check_call(OPERATIONS[callee])
        return _call_operation(callee, node, target, arguments, keywords)
    if isinstance(callee, VectorFunction):
        definition = recorder().read(callee, "{owner}.definition", check=Check.NOTHING)
        aicpu.check_call(f"the vector function '{definition.source.name}'")
        if recorder().read(callee, "{owner}.has_mode", check=Check.NOTHING):
            portability.check_name("pl.vector_function(mode=)")
        return _call_vector_function(definition.source, node, frame, arguments, keywords)
    if isinstance(callee, FunctionType) and _is_helper(callee, constant):
        if frame.emitter.kind is FunctionKind.VECTOR:
            raise InvalidOperation(
                f"a vector function cannot call non-vector inline function '{callee.__name__}'; "
                "decorate it with @pl.vector_function"
            )
        source, given = frame.source.callee(callee), (*arguments, *keywords.values())
        with stages.calling(source, frame):
            if all(map(_is_plain_data, given)) and _needs_the_host(source):
                return on_host(callee, *arguments, **keywords)
            return inline(source, node, frame, arguments, keywords)
    label = ast.unparse(node.func)
    if not callable(callee):
        raise InvalidType(f"'{label}' is {describe(callee)}, which cannot be called")
    if (
        inspect.isbuiltin(callee)
        and callee in PYTHON_BUILTINS
        and (len(arguments) == 2 or not constant)
    ):
        return PYTHON_BUILTINS[callee](*arguments, **keywords)
    if callee is len and len(arguments) == 1 and isinstance(arguments[0], tuple):
        return len(arguments[0])
    if callee is range and not constant:
        raise NotSupported("`for` runs only over pl.range(...), not over the builtin range")
    if not constant or callee is print:
        advice = _INSTEAD_OF_HOST_CODE.get(getattr(callee, "__name__", ""))
        if advice and in_simt_code():
            advice = advice.replace("pl.astype", "pl.simt.cast")
        raise NotSupported(
            f"'{label}' is host code, which a kernel can use only to compute constants"
            + (f"; {advice}" if advice else "")
        )
    return on_host(callee, *arguments, **keywords)


def _is_register_op(callee: Any) -> bool:
    return isinstance(callee, FunctionType) and OPERATIONS.get(callee, "").startswith("vf.")


def _call_operation(
    operation: FunctionType,
    node: ast.Call,
    target: _Target,
    arguments: list[Any],
    keywords: dict[str, Any],
) -> Any:
    recorder().host.may_read((*arguments, *keywords.values()), wholly=True)
    spellings.check_operation_call(OPERATIONS[operation], node)
    token = current_target.set(target)
    call_token = current_call.set(_Call(target.frame.source, node))
    try:
        result = operation(*arguments, **keywords)
    finally:
        current_call.reset(call_token)
        current_target.reset(token)
    if OPERATIONS[operation] == "pl.TileType":
        groups.note_tile_type(result, node)
    if target.node is None and result is not None and _is_register_op(operation):
        register_names.check_unassigned(OPERATIONS[operation], node, target.frame.source)
    if isinstance(result, tuple) and any(isinstance(part, RegisterValue) for part in result):
        names = target.names
        if len(names) == 2 and names[0] == names[1]:
            raise InvalidArgument(
                f"the results of {OPERATIONS[operation]} need two different names, "
                f"but both go to '{names[0]}'"
            )
    return result


def _is_helper(function: FunctionType, constant_arguments: bool) -> bool:
    if function.__code__.co_name == "<lambda>":
        return False
    return not (constant_arguments and is_library_code(function))


def may_run_on_host(source: Source) -> bool:
    """Whether a call with plain constant arguments runs as host code, and is not inlined."""
    return not _is_helper(source.function, constant_arguments=True) or _needs_the_host(source)


def _is_plain_data(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_plain_data, value))
    return value is None or isinstance(value, int | float | str | dict | Enum)


def _needs_the_host(source: Source) -> bool:
    """Whether a helper is ordinary Python that inlining would refuse or not fold."""
    nodes = list(ast.walk(source.node))
    return (
        any(isinstance(node, ast.While | ast.For | ast.Assert | ast.Raise) for node in nodes)
        and any(isinstance(node, ast.Return) and node.value for node in nodes)
        and _is_ordinary(source.function, ())
    )


def _is_ordinary(value: Any, callers: tuple[Any, ...]) -> bool:
    """Whether a value, and for a function all that it names, is plain Python with no `pl`."""
    if not isinstance(value, FunctionType):
        is_builtin = getattr(value, "__module__", "") in ("builtins", "math") and value is not print
        return is_builtin or value is math or _is_plain_data(value)
    if value in callers or value in OPERATIONS or not _is_helper(value, constant_arguments=True):
        return False
    source = Source(value)
    body = source.node.body
    own = {*source.signature.parameters, *assigned_names(body)}
    names = {node.id for line in body for node in ast.walk(line) if isinstance(node, ast.Name)}
    for name in names - own:
        scope = next((scope for scope in source.scopes if name in scope), None)
        if scope is None or not _is_ordinary(scope[name], (*callers, value)):
            return False
    return True


def bind(
    source: Source,
    stack: tuple[Any, ...],
    arguments: list[Any],
    keywords: dict[str, Any],
    is_simt: bool = False,
) -> dict[str, Any]:
    """The value of each parameter, for a call from the functions in `stack`."""
    source.record()
    if source.function in stack:
        raise NotSupported(f"recursion is not supported: '{source.name}' calls itself")
    if len(stack) > MAX_CALL_DEPTH:
        raise NotSupported(f"calls may nest at most {MAX_CALL_DEPTH} deep")
    if source.node.args.vararg or source.node.args.kwarg:
        raise NotSupported(f"'{source.name}' has * or ** parameters, which kernels do not support")
    try:
        given = source.signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise InvalidArgument(f"wrong arguments for '{source.name}': {error}") from None
    parameters = source.signature.parameters
    defaults = {name: from_host(p.default) for name, p in parameters.items() if name not in given}
    spellings.check_helper_call(
        source, bool(keywords), defaults.values(), is_simt or in_simt_code()
    )
    return {name: given[name] if name in given else defaults[name] for name in parameters}


def run_body(frame: Frame) -> None:
    spellings.check_signature(frame)
    if observer := frame.emitter.iteration.observer:
        observer.enter(frame)
    with frame.scope("return"):
        frame.execute(frame.source.node.body)
        if frame.reachable:
            frame.set_result(None, frame.source.position(frame.source.node, frame.caller))
    if observer and frame.reachable:
        observer.leave(frame)


def inline(
    source: Source,
    node: ast.Call,
    caller: Frame,
    arguments: list[Any],
    keywords: dict[str, Any],
    check_returns: Callable[[Frame], None] | None = None,
) -> Any:
    return dry_run.call_once(
        source.function,
        (tuple(arguments), *keywords.items()),
        lambda: _expand(source, node, caller, arguments, keywords, check_returns),
    )


def _expand(
    source: Source,
    node: ast.Call,
    caller: Frame,
    arguments: list[Any],
    keywords: dict[str, Any],
    check_returns: Callable[[Frame], None] | None,
) -> Any:
    values = bind(source, caller.stack, arguments, keywords)
    # A register passed by name is the caller's own cell.
    nodes = source.signature.bind(
        *node.args, **{str(k.arg): k.value for k in node.keywords}
    ).arguments
    before = dict(caller.variables.live)
    frame = Frame(source, caller.emitter, (caller.namespace.path, id(node)), caller, caller.stack)
    for name, value in values.items():
        argument = nodes.get(name)
        same_as: Variable | None = (
            caller.variable(argument.id) if isinstance(argument, ast.Name) else None
        )
        frame.assign(name, value, same_as)
        if argument is not None and caller.depends_on_other_core(argument):
            frame.derived_names.add(name)
    run_body(frame)
    if check_returns:
        check_returns(frame)
    if not frame.reachable:  # It loops for ever; what follows is compiled but never runs.
        frame.variables.state = before
        return None
    try:
        return frame.read_local(RESULT, f"what '{source.name}' returns")
    except Unassigned as cause:
        raise frame.missing(
            cause, NameNotFound(f"'{source.name}' returns an undefined value")
        ) from None
    finally:
        frame.variables.forget(frame.namespace)


def _call_vector_function(
    source: Source, node: ast.Call, caller: Frame, arguments: list[Any], keywords: dict[str, Any]
) -> None:
    for statement in ast.walk(source.node):
        if isinstance(statement, ast.Return):
            raise InvalidOperation(
                f"the vector function '{source.name}' cannot contain return; it answers in tiles",
                source.position(statement, caller.emitter.position),
            )
    if caller.emitter.kind is FunctionKind.VECTOR:
        inline(source, node, caller, arguments, keywords)
        return
    values = bind(source, caller.stack, arguments, keywords)
    static_type = static_types.TupleType(
        tuple(map(static_types.type_of, values.values())), tuple(values)
    )
    compiled = caller.emitter.iteration.functions
    if (key := (source.function, static_type)) not in compiled:
        compiled[key] = _compile_vector_function(source, static_type, node, caller)
    operands = static_types.split(tuple(values.values()), static_type)
    caller.emitter.op(pl.CallOp, operands, callee=SymbolRefAttr(compiled[key].sym_name))


def _compile_vector_function(
    source: Source, static_type: static_types.TupleType, node: ast.Call, caller: Frame
) -> pl.VectorFunctionOp:
    """Compiles one version for each combination of argument types and constant arguments."""
    name = unused_name(source.name, caller.emitter.iteration.module)
    function = pl.VectorFunctionOp.declare(name, static_types.part_types(static_type))
    path = caller.namespace.path, id(node)
    with compiling(function, source, static_type, path, caller.stack) as frame:
        run_body(frame)
    return function


@contextmanager
def compiling(
    function: pl.FunctionOp,
    source: Source,
    static_type: static_types.TupleType,
    path: Hashable,
    stack: tuple[Any, ...] = (),
    has_caller: bool = True,
) -> Iterator[Frame]:
    """Adds a function to the module, and gives its frame, with the parameters bound."""
    caller = emitter()
    body = caller.iteration.module.body.block
    assert body.last_op is not None
    body.insert_op_before(function, body.last_op)
    function.verify_()
    position = source.position(source.node)
    function.location = location_of(position)
    builder = Emitter(caller.iteration, function.body.block, Core.VECTOR, position)
    frame = Frame(source, builder, path, stack=stack)
    try:
        with builder.active():
            parameters = static_types.join(static_type, iter(function.body.block.args))
            for name, value in zip(parameters.names, parameters, strict=True):
                frame.assign(name, value)
            yield frame
    except CompileError as error:
        if has_caller:  # The ops' own locations name no caller, since several calls may share them.
            error.position = _called_from(error.position or position, caller.position)
        raise


def _called_from(position: Position, caller: Position) -> Position:
    return position._replace(
        caller=_called_from(position.caller, caller) if position.caller else caller
    )


def unused_name(name: str, module: ModuleOp, reserved: Iterable[str] = ()) -> str:
    taken = {*reserved, *(op.sym_name.data for op in module.ops if isinstance(op, pl.FunctionOp))}
    candidates = (f"{name}_{number}" if number else name for number in count())
    return next(candidate for candidate in candidates if candidate not in taken)
