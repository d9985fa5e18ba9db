"""A lower bound on a kernel's size, so that one over a limit is refused before it is compiled.

Compiling 100,000 statements takes a minute. This walk emits nothing, and counts only what is sure
to be compiled: where it cannot tell which way a branch goes, it counts neither arm. The frontend
itself still enforces the limits on whatever gets past it.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from types import FunctionType
from typing import Any

from pypto_mlir.dialects.limits import (
    MAX_CALL_DEPTH,
    MAX_COMPREHENSION_STEPS,
    MAX_SEQUENCE_LENGTH,
    MAX_STATEMENTS,
)
from pypto_mlir.errors import CompileError, Position
from pypto_mlir.frontend import partial_eval, sizes, static_types
from pypto_mlir.frontend.calls import VectorFunction, may_run_on_host
from pypto_mlir.frontend.operation import OPERATIONS
from pypto_mlir.frontend.partial_eval import RUN_TIME, UNKNOWN, is_run_time
from pypto_mlir.frontend.simt.definitions import SimtFunction
from pypto_mlir.frontend.simt.launches import launch
from pypto_mlir.frontend.source import Source

_JUMPS = (ast.Return, ast.Break, ast.Continue)
_ABSENT: Any = object()


class _UnknownReachability(Exception):
    """The count cannot tell whether the rest of the function is compiled."""


class _BailOut(Exception):
    """The count stops: it takes too long, or the frontend will refuse the kernel anyway."""


class _Function:
    """The facts about a function that all its calls share."""

    def __init__(self, source: Source, key_names: Mapping[str, Any]) -> None:
        self.source, self.scopes = source, (key_names, *source.scopes)
        self._effects: dict[ast.AST, tuple[set[str], bool]] = {}

    @cached_property
    def body(self) -> list[ast.stmt]:
        try:
            return self.source.node.body
        except CompileError:
            raise _BailOut from None

    @cached_property
    def may_run_on_host(self) -> bool:
        try:
            return may_run_on_host(self.source)
        except CompileError:
            raise _BailOut from None

    def effects(self, node: ast.AST) -> tuple[set[str], bool]:
        """The names that a statement assigns, and whether it holds a jump."""
        if node not in self._effects:
            names, jumps = set[str](), isinstance(node, _JUMPS)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.add(node.id)
            for child in ast.iter_child_nodes(node):
                inner_names, inner_jumps = self.effects(child)
                names |= inner_names
                jumps |= inner_jumps
            self._effects[node] = names, jumps
        return self._effects[node]

    def bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        parameters = self.source.signature.parameters
        given = dict(zip(parameters, arguments, strict=False)) | keywords
        return {
            name: given[name] if name in given else partial_eval.captured(parameter.default)
            for name, parameter in parameters.items()
        }


class _Totals:
    def __init__(self, key_names: Mapping[str, Any]) -> None:
        self.key_names = key_names
        self.statements = 0
        self.steps = sizes.Steps()
        self.all_steps = 0
        self.functions: dict[FunctionType, _Function] = {}
        self.versions: dict[_Function, tuple[list[bool], set[static_types.StaticType]]] = {}
        """The specialisations of each vector function: which arguments are constant, and how."""

    def function(self, function: FunctionType, source: Source | None = None) -> _Function:
        if function not in self.functions:
            self.functions[function] = _Function(source or Source(function), self.key_names)
        return self.functions[function]

    def is_new_version(self, function: _Function, values: Sequence[Any]) -> bool:
        """Whether no earlier call of a vector function can share this one's code."""
        constant_flags = list(map(partial_eval.is_atom, values))
        first_flags, seen = self.versions.setdefault(function, (constant_flags, set()))
        constants = static_types.type_of(tuple(filter(partial_eval.is_atom, values)))
        is_new = constant_flags == first_flags and constants not in seen
        seen.add(constants)
        return is_new


class _Call:
    """The abstract interpreter for one call of a function.

    A method for a statement tells whether the next one is reached.
    """

    def __init__(
        self,
        totals: _Totals,
        function: _Function,
        values: dict[str, Any],
        site: "tuple[_Call, ast.Call] | None" = None,
        in_vector_function: bool = False,
    ) -> None:
        self.totals, self.function, self.values, self.site = totals, function, values, site
        self.in_vector_function = in_vector_function
        self.callers: tuple[_Function, ...] = (*site[0].callers, site[0].function) if site else ()
        self.results: list[Any] = []
        self.breaks = False

    def position(self, node: ast.AST) -> Position:
        return self.function.source.position(node, self.site and _Call.position(*self.site))

    def run(self) -> Any:
        if self.function in self.callers or len(self.callers) > MAX_CALL_DEPTH:
            raise _BailOut
        try:
            if self.block(self.function.body):
                self.results.append(None)
        except _UnknownReachability:
            return UNKNOWN
        return reduce(partial_eval.meet, self.results or [UNKNOWN])

    # Statements

    def block(self, statements: Sequence[ast.stmt]) -> bool:
        for statement in statements:
            self.totals.statements += 1
            if self.totals.statements > MAX_STATEMENTS:
                raise sizes.too_many_statements(self.position(statement))
            if not _STATEMENTS.get(type(statement), _Call.skip)(self, statement):
                return False
        return True

    def skip(self, node: ast.stmt) -> bool:
        names, jumps = self.function.effects(node)
        if jumps:
            raise _UnknownReachability
        self.values.update(dict.fromkeys(names, UNKNOWN))
        return True

    def store(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.values[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for index, element in enumerate(target.elts):
                is_known = partial_eval.is_sequence(value)
                self.store(element, partial_eval.item(value, index) if is_known else UNKNOWN)
        else:
            self.value(target)

    def assignment(self, node: ast.Assign | ast.AnnAssign | ast.AugAssign) -> bool:
        if isinstance(node, ast.AugAssign):
            value = partial_eval.arithmetic(
                node.op, self.value(node.target), self.value(node.value)
            )
            if isinstance(node.target, ast.Name):
                self.store(node.target, value)
        elif isinstance(node, ast.Assign):
            value = self.value(node.value)
            for target in node.targets:
                self.store(target, value)
        elif node.value:  # The annotation may convert a constant.
            self.store(node.target, RUN_TIME if is_run_time(self.value(node.value)) else UNKNOWN)
        return True

    def expression(self, node: ast.Expr) -> bool:
        self.value(node.value)
        return True

    def jump(self, node: ast.Return | ast.Break | ast.Continue) -> bool:
        if isinstance(node, ast.Return):
            self.results.append(node.value and self.value(node.value))
        self.breaks |= isinstance(node, ast.Break)
        return False

    def branch(self, node: ast.If) -> bool:
        holds = partial_eval.truth(self.value(node.test))
        if holds is UNKNOWN:
            return self.skip(node)
        if holds is not RUN_TIME:
            return self.block(node.body if holds else node.orelse)
        names, outcomes = self.function.effects(node)[0], list[list[Any]]()
        before = [self.values.get(name, _ABSENT) for name in names]
        for arm in (node.body, node.orelse):
            self.values.update(zip(names, before, strict=True))
            if self.block(arm):
                outcomes.append([self.values[name] for name in names])
        if not outcomes:
            return False
        for name, *values in zip(names, *outcomes, strict=True):
            self.values[name] = reduce(partial_eval.meet, values)
        return True

    def loop(self, node: ast.For | ast.While) -> bool:
        top = dict.fromkeys(self.function.effects(node)[0], UNKNOWN)
        for statement in node.body:  # A counter is not constant, even on the first trip.
            match statement:
                case ast.AugAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]):
                    if type(self.values.get(name)) is int or is_run_time(self.values.get(name)):
                        top[name] = RUN_TIME
        if isinstance(node, ast.For):
            self.value(node.iter)
            self.values.update(top)
            self.store(node.target, RUN_TIME)
            holds = RUN_TIME
        else:
            self.values.update(top)
            holds = partial_eval.truth(self.value(node.test))
        if holds is UNKNOWN:  # It may never end.
            raise _UnknownReachability
        outer, self.breaks = self.breaks, holds is not True
        if holds is not False:
            self.block(node.body)
        ends, self.breaks = self.breaks, outer
        self.values.update(top if isinstance(node, ast.For) else dict.fromkeys(top, UNKNOWN))
        return ends

    def section(self, node: ast.With) -> bool:
        """Counts a section once, as common code is, though each kind of core compiles that anew."""
        self.block(node.body)
        return self.skip(node)

    # Expressions

    def value(self, node: ast.expr) -> Any:
        method = _EXPRESSIONS.get(type(node))
        return method(self, node) if method else UNKNOWN

    def name(self, node: ast.Name) -> Any:
        if (value := self.values.get(node.id, _ABSENT)) is not _ABSENT:
            return value
        for scope in self.function.scopes:
            if node.id in scope:
                return partial_eval.captured(scope[node.id])
        return UNKNOWN

    def choose(self, holds: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        if holds is RUN_TIME:
            return partial_eval.meet(then(), otherwise())
        if holds is UNKNOWN:
            return UNKNOWN
        return then() if holds else otherwise()

    def conditional(self, node: ast.IfExp) -> Any:
        holds = partial_eval.truth(self.value(node.test))
        return self.choose(holds, lambda: self.value(node.body), lambda: self.value(node.orelse))

    def boolean(self, node: ast.BoolOp) -> Any:
        result, is_or = partial_eval.truth(self.value(node.values[0])), isinstance(node.op, ast.Or)
        for operand in node.values[1:]:

            def rest(operand: ast.expr = operand) -> Any:
                return partial_eval.truth(self.value(operand))

            if is_or:
                result = self.choose(result, lambda: True, rest)
            else:
                result = self.choose(result, rest, lambda: False)
        return result

    def comparison(self, node: ast.Compare) -> Any:
        def chain(lhs: Any, position: int) -> Any:
            rhs = self.value(node.comparators[position])
            holds = partial_eval.relation(node.ops[position], lhs, rhs)
            if position + 1 == len(node.ops):
                return holds
            return self.choose(holds, lambda: chain(rhs, position + 1), lambda: False)

        return chain(self.value(node.left), 0)

    def unary(self, node: ast.UnaryOp) -> Any:
        value = self.value(node.operand)
        is_not = isinstance(node.op, ast.Not)
        return partial_eval.negation(value) if is_not else partial_eval.arithmetic(node.op, value)

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        totals, length = self.totals, 0

        def expand(level: int) -> None:
            nonlocal length
            if level == len(node.generators):
                self.value(node.elt)
                if (length := length + 1) > MAX_SEQUENCE_LENGTH:
                    raise sizes.too_long(self.position(node))
                return
            generator = node.generators[level]
            values = self.value(generator.iter)
            values = values[: MAX_SEQUENCE_LENGTH + 1] if partial_eval.is_sequence(values) else ()
            if len(values) > MAX_SEQUENCE_LENGTH:
                raise sizes.too_long(self.position(node))
            totals.steps.take(len(values), lambda: self.position(node))
            totals.all_steps += len(values)
            if totals.all_steps > 2 * MAX_COMPREHENSION_STEPS:
                raise _BailOut
            for value in values:
                self.store(generator.target, partial_eval.captured(value))
                if all(partial_eval.truth(self.value(test)) is True for test in generator.ifs):
                    expand(level + 1)

        names = self.function.effects(node)[0]
        hidden = {name: self.values.get(name, _ABSENT) for name in names}
        with totals.steps.counted():
            expand(0)
        self.values.update(hidden)
        return UNKNOWN

    def call(self, node: ast.Call) -> Any:
        callee, arguments = self.value(node.func), [self.value(value) for value in node.args]
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        if callee is launch and arguments and type(keywords.get("args")) is tuple:
            callee, arguments, keywords = arguments[0], keywords["args"], {}
        is_vector_function = type(callee) is VectorFunction
        if is_vector_function or type(callee) is SimtFunction:
            function = self.totals.function(callee.definition.function, callee.definition.source)
        elif type(callee) is not FunctionType or callee in OPERATIONS:
            return partial_eval.result(callee, arguments, keywords)
        else:
            function = self.totals.function(callee)
            is_inlined = any(map(is_run_time, (*arguments, *keywords.values())))
            if not is_inlined and function.may_run_on_host:
                return UNKNOWN
        values = function.bind(arguments, keywords)
        is_shared = is_vector_function and not self.in_vector_function
        if type(callee) is SimtFunction:
            values, is_shared = dict.fromkeys(values, RUN_TIME), callee.max_threads is not None
        if is_shared and not self.totals.is_new_version(function, list(values.values())):
            return None
        result = _Call(self.totals, function, values, (self, node), is_vector_function).run()
        return UNKNOWN if type(callee) is SimtFunction and not is_run_time(result) else result


_STATEMENTS: dict[type[ast.AST], Callable[[_Call, Any], bool]] = {
    **dict.fromkeys((ast.Assign, ast.AnnAssign, ast.AugAssign), _Call.assignment),
    **dict.fromkeys(_JUMPS, _Call.jump),
    **dict.fromkeys((ast.For, ast.While), _Call.loop),
    ast.Expr: _Call.expression,
    ast.If: _Call.branch,
    ast.With: _Call.section,
    ast.Pass: lambda *_: True,
}
_EXPRESSIONS: dict[type[ast.AST], Callable[[_Call, Any], Any]] = {
    **dict.fromkeys((ast.ListComp, ast.GeneratorExp), _Call.comprehension),
    **dict.fromkeys((ast.Tuple, ast.List), lambda call, node: tuple(map(call.value, node.elts))),
    ast.Constant: lambda _, node: node.value,
    ast.Name: _Call.name,
    ast.Call: _Call.call,
    ast.IfExp: _Call.conditional,
    ast.BoolOp: _Call.boolean,
    ast.Compare: _Call.comparison,
    ast.UnaryOp: _Call.unary,
    ast.BinOp: lambda call, node: partial_eval.arithmetic(
        node.op, call.value(node.left), call.value(node.right)
    ),
    ast.Attribute: lambda call, node: partial_eval.attribute(call.value(node.value), node.attr),
    ast.Subscript: lambda call, node: partial_eval.item(
        call.value(node.value), call.value(node.slice)
    ),
}


def count_statements(
    kernel: Source, parameters: dict[str, Any], key_names: Mapping[str, Any]
) -> int:
    """A lower bound on the kernel's statements. Raises if it is surely over a limit."""
    totals = _Totals(key_names)
    with suppress(_BailOut, RecursionError):
        _Call(totals, totals.function(kernel.function, kernel), parameters).run()
    return totals.statements
