"""The state of one function call under compilation, and the two entry points of the walk."""

import ast
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.limits import MAX_STATEMENTS
from pypto_mlir.errors import (
    CompileError,
    NameNotFound,
    NotSupported,
    Position,
    suggestion,
)
from pypto_mlir.frontend import dry_run, register_names, sizes
from pypto_mlir.frontend.captures import MISSING
from pypto_mlir.frontend.emission import Emitter
from pypto_mlir.frontend.pipelines import outline
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.static_types import Conflict
from pypto_mlir.frontend.values import RegisterValue, Scalar, from_host
from pypto_mlir.frontend.variables import (
    Assignment,
    Namespace,
    NotYetKnown,
    Skipped,
    State,
    Unassigned,
    Variable,
    Variables,
)

RESULT = "<result>"
"""The variable that `return` assigns."""

Handler = Callable[[Any, "Frame"], Any]
HandlerT = TypeVar("HandlerT", bound=Handler)

_MOVE_IT_OUT = "move it out of the kernel"
_REFUSED: dict[type[ast.AST], tuple[str, str]] = {
    ast.FunctionDef: ("a nested def", "define the helper outside the kernel"),
    ast.Lambda: ("lambda", "define a helper outside the kernel"),
    ast.ClassDef: ("a nested class", _MOVE_IT_OUT),
    ast.JoinedStr: ("an f-string", _MOVE_IT_OUT),
    ast.Starred: ("* unpacking", "write out each item"),
    ast.NamedExpr: ("the := operator", "assign in a statement of its own"),
    ast.ImportFrom: ("import", _MOVE_IT_OUT),
    ast.Delete: ("del", "leave it out: a name can be assigned again"),
    ast.Match: ("match", "use if and elif"),
    ast.Assert: ("assert", "use pl.pto_assert, or check before the launch"),
    ast.Raise: ("raise", "check before the launch, or return early"),
    **dict.fromkeys((ast.Global, ast.Nonlocal), ("", "outer names can be read without it")),
    **dict.fromkeys((ast.Dict, ast.DictComp), ("a dict", "use pl.make_tuple, or " + _MOVE_IT_OUT)),
    **dict.fromkeys((ast.Set, ast.SetComp), ("a set", "use a list")),
}
"""The name, if not its keyword, of each construct without a handler, and what to do instead."""


class HandlerTable(dict[type[ast.AST], Handler]):
    """The function that compiles each class of syntax node."""

    def on(self, *node_types: type[ast.AST]) -> Callable[[HandlerT], HandlerT]:
        def register(handler: HandlerT) -> HandlerT:
            self.include(dict.fromkeys(node_types, handler))
            return handler

        return register

    def include(self, *tables: Mapping[type[ast.AST], Handler]) -> None:
        """Adds the handlers of other tables. A second handler for one class is an error."""
        for table in tables:
            for node_type, handler in table.items():
                if node_type in self:
                    known = self[node_type].__qualname__
                    raise ValueError(f"ast.{node_type.__name__} already has the handler {known}")
                self[node_type] = handler


HANDLERS = HandlerTable()
"""The handlers of the whole language, which `frontend.kernel` gathers from their modules."""


class Postponed(Exception):
    """A signal to skip a statement: it reads a variable whose type the rest of the loop shows."""

    def __init__(self, error: CompileError) -> None:
        self.error = error


@dataclass
class Scope:
    """A region that `break`, `continue` or `return` leaves."""

    op: pl.ScopeOp
    exit_states: list[State] = field(default_factory=list)
    has_exits: bool = False


@dataclass
class Aliases:
    """The groups of names that share a register, and the order in which names were first bound."""

    groups: dict[Variable, frozenset[Variable]] = field(default_factory=dict)
    binding_order: dict[Variable, int] = field(default_factory=dict)
    bound_outside: int = 0
    """The number of names bound before the innermost run-time loop or branch began."""


class Frame:
    def __init__(
        self,
        source: Source,
        emitter: Emitter,
        path: Hashable,
        parent: "Frame | None" = None,
        stack: tuple[Any, ...] = (),
    ) -> None:
        """Starts a call. `parent` is the frame that it is inlined into; `stack` has all callers."""
        self.source = source
        self.emitter = emitter
        self.parent = parent
        self.stack = (*stack, source.function)
        self.caller: Position | None = emitter.position if parent else None
        self.variables: Variables = parent.variables if parent else Variables(emitter)
        self.aliases: Aliases = parent.aliases if parent else Aliases()
        self.namespace = Namespace(path, emitter.mark())
        self.scopes: list[Scope] = []
        self.returns: list[tuple[Any, Position]] = []
        """The value and the place of each way out that has been compiled."""
        self.foreign_names = set[str]()
        """Names that only the other kind of core assigns. In common code they read as zero."""
        self.derived_names = set[str]()
        """Names whose values common code made from such zeros."""
        self.foreign_reads = 0
        """How often a name of those two sets has been read."""

    @property
    def reachable(self) -> bool:
        return self.variables.state is not None

    def variable(self, name: str) -> Variable:
        return Variable(self.namespace, name)

    # The walk

    def evaluate(self, node: ast.AST, handler: Handler | None = None) -> Any:
        """Compiles one node. Whatever goes wrong inside it without a position gets the node's."""
        emitter = self.emitter
        outer, emitter.position = emitter.position, self.source.position(node, self.caller)
        try:
            handler = handler or HANDLERS.get(type(node))
            if handler is None:
                noun, advice = _REFUSED.get(type(node), ("", _MOVE_IT_OUT))
                noun = noun or type(node).__name__.lower()
                raise NotSupported(f"{noun} is not supported in a kernel; {advice}")
            return handler(node, self)
        except Violation as violation:
            raise violation.category(str(violation), emitter.position) from None
        except CompileError as error:
            error.position = error.position or emitter.position
            raise
        finally:
            emitter.position = outer

    def execute(self, statements: Sequence[ast.stmt]) -> None:
        iteration = self.emitter.iteration
        observer = iteration.observer
        for statement in statements:
            if (before := self.variables.state) is None:
                return
            iteration.statements += 1
            if iteration.statements > MAX_STATEMENTS:
                raise sizes.too_many_statements(self.source.position(statement, self.caller))
            dry_run.note_statement(iteration, statement)
            outline.note_statement(self.emitter, statement, self.source, self.caller)
            if observer:
                self.evaluate(statement, lambda node, frame: observer.statement(frame, node))
            foreign_reads = self.foreign_reads
            is_simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr)
            try:
                self.evaluate(statement)
                if is_simple and self.foreign_reads != foreign_reads:
                    self.derived_names.update(assigned_names([statement]))
            except CompileError as error:
                # A zero cannot stand for the other core's tile, struct or extent, so a statement of
                # common code that fails on one is that core's alone, unless it fails there too.
                is_here = error.position and error.position.caller == self.caller
                if self.foreign_reads == foreign_reads or not (is_simple and is_here):
                    raise
                site, core = (id(statement), self.caller), self.emitter.core
                if iteration.left_out.setdefault(site, core) is not core:
                    raise
                self.variables.state = before
                self.foreign_names.update(assigned_names([statement]))
            except Postponed as postponed:
                iteration.unresolved = iteration.unresolved or postponed.error
                names = assigned_names([statement])
                if isinstance(statement, ast.Return):
                    names.append(RESULT)
                # A loop or branch may leave a variable as it was, so its earlier type still counts.
                may_keep = isinstance(statement, ast.If | ast.For | ast.While)
                self.variables.state = before | {
                    variable: Skipped([before.get(variable), None] if may_keep else [])
                    for variable in map(self.variable, names)
                }
            if observer and self.reachable:
                self.evaluate(statement, lambda node, frame: observer.statement_end(frame, node))

    # Names

    @cached_property
    def _outer_scopes(self) -> tuple[Mapping[str, Any], ...]:
        return (self.emitter.iteration.key_names, *self.source.scopes, IMPLICIT_NAMES)

    def read_local(self, name: str, subject: str = "") -> Any:
        """The value of a local variable. Raises `Unassigned`."""
        try:
            return self.variables.read(self.variable(name))
        except Conflict as conflict:
            raise conflict.explain(subject or f"'{name}', where paths meet,") from None

    def missing(self, cause: Unassigned, error: CompileError) -> Exception:
        """The exception to raise for a read that found no assignment."""
        error.position = self.emitter.position
        return Postponed(error) if isinstance(cause, NotYetKnown) else error

    def peek(self, name: str) -> Any:
        """The value that a name is sure to hold, else `MISSING`. It is no read, and emits no op."""
        if (reaching := self.variables.live.get(self.variable(name))) is not None:
            return reaching.value if isinstance(reaching, Assignment) else MISSING
        return next((scope[name] for scope in self._outer_scopes if name in scope), MISSING)

    def depends_on_other_core(self, node: ast.AST) -> bool:
        names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
        return not self.emitter.in_section and bool(
            names & (self.foreign_names | self.derived_names)
        )

    def _captured(self, name: str) -> Any:
        key_names = self.emitter.iteration.key_names
        value = key_names[name] if name in key_names else self.source.look_up(name)
        return IMPLICIT_NAMES.get(name, MISSING) if value is MISSING else value

    def look_up(self, name: str) -> Any:
        if name in self.derived_names and not self.emitter.in_section:
            self.foreign_reads += 1
        try:
            return self.read_local(name)
        except Unassigned as cause:
            scope = next((scope for scope in self._outer_scopes if name in scope), {})
            is_pending_builtin = isinstance(cause, NotYetKnown) and scope is self._outer_scopes[-2]
            if not is_pending_builtin and (value := self._captured(name)) is not MISSING:
                return from_host(value)
            if name in self.foreign_names and not self.emitter.in_section:
                self.foreign_reads += 1
                return 0
            known = [v.name for v in self.variables.live if v.namespace is self.namespace]
            known += [key for scope in self._outer_scopes[:-2] for key in scope]
            hint = suggestion(name, set(known) - {name})
            raise self.missing(cause, NameNotFound(f"Undefined variable '{name}'{hint}")) from None

    def assign(self, name: str, value: Any, same_as: Variable | None = None) -> None:
        """Binds a name. `same_as` is the variable that a plain `name = other` reads."""
        variable, aliases = self.variable(name), self.aliases
        is_register = isinstance(value, RegisterValue)
        is_bound_here = (
            aliases.binding_order.setdefault(variable, len(aliases.binding_order))
            >= aliases.bound_outside
        )
        shares = is_register and same_as is not None and is_bound_here
        others = aliases.groups.get(variable, frozenset()) - {variable}
        if shares or not is_register:
            aliases.groups.update(dict.fromkeys(others, others))
            aliases.groups.pop(variable, None)
        else:
            for other in others & self.variables.live.keys():
                self.variables.assign(
                    other, value, name if other.namespace is self.namespace else None
                )
        if shares and same_as is not None:
            group = aliases.groups.get(same_as, frozenset({same_as})) | {variable}
            aliases.groups.update(dict.fromkeys(group, group))
        assignment = self.variables.assign(variable, value)
        if is_register:
            register_names.note_assignment(variable, assignment)

    # Control flow

    @contextmanager
    def run_time_construct(self, point: InsertPoint | Block) -> Iterator[None]:
        """Compiles the body of a loop or branch. Names made aliases inside are not so after it."""
        aliases = self.aliases
        saved = dict(aliases.groups), aliases.bound_outside
        aliases.bound_outside = len(aliases.binding_order)
        try:
            with self.emitter.at(point):
                yield
        finally:
            aliases.groups, aliases.bound_outside = saved

    def branch(
        self, condition: bool | Scalar, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> None:
        if isinstance(condition, bool):
            (then if condition else otherwise)()
            return
        before, outcomes = self.variables.live, list[State | None]()
        for point, arm in zip(self.emitter.branch(condition.ssa), (then, otherwise), strict=True):
            self.variables.state = dict(before)
            with self.run_time_construct(point):
                arm()
            outcomes.append(self.variables.state)
        self.variables.merge(outcomes)

    def choose(
        self, condition: bool | Scalar, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
        """The value of one of two expressions, of which only that one is evaluated."""
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        # A namespace of its own keeps the cell local, and out of what loops carry.
        result = Variable(Namespace(None, self.emitter.mark()), "")
        self.branch(
            condition,
            lambda: self.variables.assign(result, then()),
            lambda: self.variables.assign(result, otherwise()),
        )
        try:
            return self.variables.read(result)
        except Conflict as conflict:
            raise conflict.explain("the arms of a conditional expression") from None
        finally:
            del self.variables.live[result]

    @contextmanager
    def scope(self, label: str) -> Iterator[None]:
        """A region that `leave(label)` jumps to the end of. It vanishes if nothing does."""
        op = pl.ScopeOp.create(properties={"label": StringAttr(label)}, regions=[Region(Block())])
        scope = Scope(self.emitter.insert(op))
        self.scopes.append(scope)
        try:
            with self.emitter.at(op.body.block):
                yield
        finally:
            self.scopes.pop()
        if not scope.has_exits:
            Rewriter.inline_block(op.body.block, InsertPoint.before(op))
            op.detach()
        self.variables.merge([self.variables.state, *scope.exit_states])

    def set_result(self, value: Any, position: Position) -> None:
        self.returns.append((value, position))
        self.variables.assign(self.variable(RESULT), value)

    def leave(self, label: str) -> None:
        scope = next(scope for scope in reversed(self.scopes) if scope.op.label.data == label)
        if self.emitter.point.block is not scope.op.body.block:
            self.emitter.op(pl.ExitOp, label=label)
            scope.has_exits = True
        scope.exit_states.append(self.variables.live)
        self.variables.state = None


IMPLICIT_NAMES: dict[str, Any] = {}
"""Names that need no import."""


def assigned_names(statements: Sequence[ast.AST]) -> list[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    stores = (
        node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    return list(dict.fromkeys(node.id for node in stores))
