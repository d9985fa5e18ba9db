"""Reaching definitions of variables under run-time control flow.

Each variable maps to the assignments that can reach the current point. A read that sees a single
assignment takes its value directly, so constants stay constant. A read that sees several unifies
their static types, has each of them write a cell, and reads that. Assignments that no read sees
together are never compared, so a name may be reused for anything.
"""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.builder import suggest_name
from pypto_mlir.dialects.locations import location_of
from pypto_mlir.errors import Position
from pypto_mlir.frontend import static_types
from pypto_mlir.frontend.emission import Emitter, Marker
from pypto_mlir.frontend.static_types import StaticType
from pypto_mlir.frontend.values import Handle, Struct


@dataclass(eq=False)
class Namespace:
    """The variables of one call of a function."""

    path: Hashable
    """The identity of the call, which is the same in every fixed-point iteration."""
    start: Marker
    cells: dict[tuple[str, StaticType], list[SSAValue]] = field(default_factory=dict)


class Variable(NamedTuple):
    namespace: Namespace
    name: str


@dataclass(eq=False)
class Reaching:
    """A reaching definition: one assignment, or a phi of inputs, of which None means unassigned."""

    inputs: list["Reaching | None"] = field(default_factory=list)
    static_type: StaticType | None = None
    stored: dict[StaticType, Position] = field(default_factory=dict)
    """The static types whose cells hold the variable here, and the read that asked for each."""
    alias: str | None = None
    """Another name of the same register, if on some path the assignment was made through that."""


@dataclass(eq=False, kw_only=True)
class Assignment(Reaching):
    value: Any
    marker: Marker


@dataclass(eq=False, kw_only=True)
class LoopHead(Reaching):
    """The phi of a variable at the top of a loop. The back edge is added when the loop ends."""

    fact_key: tuple[Hashable, Hashable, str]
    """The loop and the variable, as a key of `Iteration.facts`."""
    is_open: bool = True
    type_wanted: bool = False


class Skipped(Reaching):
    """The definition by a statement that this fixed-point iteration could not compile."""


class Unassigned(Exception):
    """No assignment reaches the read."""


class NotYetKnown(Unassigned):
    """No assignment has reached the read so far, but one later in an enclosing loop may."""


State = dict[Variable, Reaching]


def _struct_of(reaching: Reaching | None) -> Struct | None:
    """The struct that a variable holds, if it is sure to hold that one."""
    while isinstance(reaching, LoopHead):
        reaching = reaching.inputs[0]
    value = getattr(reaching, "value", None)
    return value if isinstance(value, Struct) else None


class Reads(dict[SSAValue, tuple[Reaching, int]]):
    """The source of each value read from a cell: its reaching definition, and which part it is."""


def assignments(root: Reaching | None) -> list[Assignment]:
    """The assignments that reach a point. Those later in a loop count once it is closed."""
    nodes, seen = [root], {root}
    for node in nodes:
        fresh = [earlier for earlier in node.inputs if earlier not in seen] if node else []
        seen.update(fresh)
        nodes += fresh
    return [node for node in nodes if isinstance(node, Assignment)]


def _alias_of(inputs: Iterable[Reaching | None]) -> str | None:
    return next((node.alias for node in inputs if node and node.alias), None)


class Variables:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self.state: State | None = {}
        """The reaching definition of each variable, or None where the code cannot be reached."""

    @property
    def live(self) -> State:
        assert self.state is not None
        return self.state

    def assign(self, variable: Variable, value: Any, alias: str | None = None) -> Assignment:
        if isinstance(value, Handle):
            suggest_name(value.ssa, variable.name)
        assignment = Assignment(value=value, marker=self._emitter.mark(), alias=alias)
        self.live[variable] = assignment
        if observer := self._emitter.iteration.observer:
            observer.assignment(variable, value)
        return assignment

    def read(self, variable: Variable) -> Any:
        """The value of a variable. Raises `Unassigned`, or `static_types.Conflict`."""
        reaching = self.live.get(variable)
        if reaching and reaching.alias:
            self._warn_of_alias(variable, reaching.alias, self._emitter.position)
        if isinstance(reaching, Assignment) and self._emitter.sees(reaching.marker):
            return reaching.value
        static_type = self._type_of(reaching)
        self._store(variable, reaching, static_type, self._emitter.position)
        parts = [self._emitter.get(cell) for cell in self._cells(variable, static_type)]
        assert reaching is not None
        for number, part in enumerate(parts):
            suggest_name(part, variable.name)
            # A finding about the merged value is then made once, however many lines read it.
            cast(Operation, part.owner).location = location_of(reaching.stored[static_type])
            self._emitter.local(Reads)[part] = reaching, number
        return static_types.join(static_type, iter(parts))

    def follow(
        self, variable: Variable, type_: Attribute, view: Callable[[Any], SSAValue]
    ) -> SSAValue:
        """Applies `view` to the value last assigned at run time, or gives zero if there is none.

        Unlike a read, this does not need the assignments to agree in type.
        """
        emitter, reaching = self._emitter, self.live.get(variable)
        if reaching and reaching.alias:
            self._warn_of_alias(variable, reaching.alias, emitter.position)
        if isinstance(reaching, Assignment) and emitter.sees(reaching.marker):
            return view(reaching.value)
        with emitter.at(InsertPoint.before(variable.namespace.start)):
            cell = emitter.cell(type_)

        def write_cell() -> None:
            for assignment in assignments(reaching):
                with emitter.at(InsertPoint.before(assignment.marker)):
                    emitter.op(pl.SetOp, cell, view(assignment.value))

        emitter.deferred.append(write_cell)  # By then every back edge is known.
        value = emitter.get(cell)
        if reaching:
            emitter.local(Reads)[value] = reaching, 0
        return value

    def _warn_of_alias(self, variable: Variable, alias: str, reader: Position) -> None:
        self._emitter.warn(
            f"'{variable.name}' was overwritten through '{alias}': a plain assignment gives a "
            "register a second name and does not copy it; use vf.move for a copy",
            reader,
        )

    def _type_of(self, root: Reaching | None) -> StaticType:
        found: list[StaticType] = []
        heads: list[LoopHead] = []
        varies = skipped = False
        pending = [root]
        seen: set[Reaching | None] = set()
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if node is None:
                varies = True
            elif isinstance(node, Assignment):
                found.append(static_types.type_of(node.value))
            elif node.static_type:
                found.append(node.static_type)
            else:
                skipped |= isinstance(node, Skipped)
                if isinstance(node, LoopHead):
                    heads.append(node)
                pending += reversed(node.inputs)
        facts = self._emitter.iteration.facts
        found += filter(None, (facts.get(head.fact_key) for head in heads))
        if root is None or not found:
            for head in heads:
                head.type_wanted = True
            raise NotYetKnown if skipped or any(head.is_open for head in heads) else Unassigned
        static_type = found[0]
        for other in found[1:]:
            static_type = static_types.unify(static_type, other)
        root.static_type = static_types.at_run_time(static_type) if varies or heads else static_type
        return root.static_type

    def _cells(self, variable: Variable, static_type: StaticType) -> list[SSAValue]:
        namespace, name = variable
        if (name, static_type) not in namespace.cells:
            with self._emitter.at(InsertPoint.before(namespace.start)):
                types = static_types.part_types(static_type)
                namespace.cells[name, static_type] = list(map(self._emitter.cell, types))
            for cell in namespace.cells[name, static_type]:
                suggest_name(cell, name)
        return namespace.cells[name, static_type]

    def _store(
        self, variable: Variable, root: Reaching | None, static_type: StaticType, reader: Position
    ) -> None:
        pending = [root]
        while pending:
            if (node := pending.pop()) is None or static_type in node.stored:
                continue
            node.stored[static_type] = reader
            pending += node.inputs
            if isinstance(node, Assignment):
                cells = self._cells(variable, static_type)
                with self._emitter.at(InsertPoint.before(node.marker)):
                    parts = static_types.split(node.value, static_type)
                    for cell, part in zip(cells, parts, strict=True):
                        self._emitter.op(pl.SetOp, cell, part)

    def merge(self, states: Iterable[State | None]) -> None:
        """Continues from the point where paths with these states meet."""
        paths = [state for state in states if state is not None]
        self.state = dict(paths[0]) if paths else None
        changed = {
            variable for path in paths[1:] for variable, _ in path.items() ^ paths[0].items()
        }
        for variable in changed:
            inputs = list(dict.fromkeys(path.get(variable) for path in paths))
            self.live[variable] = Reaching(inputs, alias=_alias_of(inputs))
        for variable in sorted(changed, key=lambda variable: variable.name):
            records = [_struct_of(path[variable]) for path in paths if variable in path]
            if (
                len(set(records)) > 1
                and len({r and (r.ssa.type, r.read_only) for r in records}) == 1
            ):
                # A conflict is an error only if something reads the variable.
                with suppress(static_types.Conflict):
                    self.own_struct(variable)

    def own_struct(self, variable: Variable) -> Struct:
        """Gives a variable a record of its own, as the language does where two structs meet."""
        original = self.read(variable)
        copy = Struct(self._emitter.value(pl.MakeStructOp, to=original.ssa.type))
        self._emitter.op(pl.CopyStructOp, copy.ssa, original.ssa)
        self.assign(variable, copy)
        return copy

    def own_structs(self, assigned: Iterable[Variable]) -> dict[Variable, Struct]:
        """Copies, before a loop, each struct that it may replace, since the two meet at its top."""
        return {v: self.own_struct(v) for v in assigned if _struct_of(self.live.get(v))}

    def carry_structs(self, owned: dict[Variable, Struct]) -> None:
        """Copies each replaced struct, at the end of a loop's body, into the one from before."""
        if not self.state:
            return
        for variable, record in owned.items():
            last = _struct_of(self.live[variable])
            if last and last.ssa.type == record.ssa.type:
                self._emitter.op(pl.CopyStructOp, record.ssa, self.read(variable).ssa)
                self.assign(variable, record)

    def forget(self, namespace: Namespace) -> None:
        if self.state is not None:
            self.state = {
                key: value for key, value in self.state.items() if key[0] is not namespace
            }

    def enter_loop(self, loop: Hashable, assigned: Iterable[Variable]) -> State:
        """Gives the state at the top of a loop, in which `assigned` may come from the last trip."""
        facts = self._emitter.iteration.facts
        names = facts.get(loop, ())
        aliased = [v for v in self.live if (v.namespace.path, v.name) in names] if names else []
        for variable in dict.fromkeys([*assigned, *aliased]):
            fact_key = (loop, variable.namespace.path, variable.name)
            inputs = [self.live.get(variable)]
            self.live[variable] = LoopHead(inputs, alias=_alias_of(inputs), fact_key=fact_key)
        return dict(self.live)

    def close_loop(self, loop: Hashable, top: State) -> None:
        """Connects the current state back to the top, and checks what reads there assumed."""
        iteration, bottom = self._emitter.iteration, self.state or top
        for variable, head in top.items():
            if isinstance(head, LoopHead) and head.fact_key[0] == loop:
                head.is_open = False
                if bottom[variable] is not head:
                    head.inputs.append(bottom[variable])
                    head.alias = _alias_of(head.inputs)
                    if head.alias:
                        for reader in head.stored.values():
                            self._warn_of_alias(variable, head.alias, reader)
                    self._check_back_edge(variable, head)
            elif bottom[variable] is not head:  # It was assigned through another name.
                iteration.facts.setdefault(loop, set()).add(
                    (variable.namespace.path, variable.name)
                )
                iteration.has_new_facts = True

    def _check_back_edge(self, variable: Variable, head: LoopHead) -> None:
        if not head.stored and not head.type_wanted:
            return
        iteration, back = self._emitter.iteration, head.inputs[-1]
        known = iteration.facts.get(head.fact_key)
        reader = self._emitter.position
        try:
            arriving = self._type_of(back)
            assumed_enough = bool(head.stored) or known is not None
            for static_type, reader in head.stored.items():
                if static_types.unify(static_type, arriving) == static_type:
                    self._store(variable, back, static_type, reader)
                else:
                    assumed_enough = False
            if not assumed_enough:
                iteration.facts[head.fact_key] = static_types.unify(known or arriving, arriving)
                iteration.has_new_facts = True
        except Unassigned:
            return
        except static_types.Conflict as conflict:
            error = conflict.explain(f"'{variable.name}', which a loop carries,")
            error.position = reader
            raise error from None
