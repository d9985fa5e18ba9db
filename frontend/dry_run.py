"""Dry runs: throwaway translations that count a long kernel's statements, with calls memoised.

`frontend.counting` cannot tell which way a branch on a tile's shape or on host code goes. The
frontend can, and a helper expands alike whenever its arguments have the same types and constants.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from pypto_mlir.dialects.limits import MAX_STATEMENTS
from pypto_mlir.frontend import sizes, static_types
from pypto_mlir.frontend.emission import Iteration, emitter

_STARTS_AT = 2000
"""The number of statements after which a translation is long enough to be worth a dry run."""
_MAX_COMPILED = 1000
"""The number of statements after which a dry run gives up, since it saves no time."""


class _BailOut(Exception):
    pass


@dataclass
class DryRun:
    """The dry-run state of a translation, which is either the real one or the dry run itself."""

    translate: Callable[[Iteration], Any] | None = None
    """The function that does the dry run. It is set in the real translation, until it is used."""
    calls: dict[Hashable, tuple[int, Any]] | None = None
    """The statement count and the result of each memoised call. It is set only in a dry run."""
    compiled: int = 0
    distinct: set[int] = field(default_factory=set)
    """The statements compiled so far, by identity. A dry run would compile each at least once."""


def note_statement(iteration: Iteration, statement: object) -> None:
    """Counts a statement, and at `_STARTS_AT` does the dry run, which raises if over the limit."""
    state = iteration.shared(DryRun)
    state.compiled += 1
    state.distinct.add(id(statement))
    if state.calls is not None and state.compiled > _MAX_COMPILED:
        raise _BailOut
    if state.translate and state.compiled > _STARTS_AT and len(state.distinct) <= _MAX_COMPILED:
        translate, state.translate = state.translate, None
        trial = iteration.trial(dict(iteration.facts))
        trial.shared(DryRun).calls = {}
        try:
            translate(trial)
        except Exception:  # The real translation will meet any other error for itself.
            if trial.statements > MAX_STATEMENTS:
                raise


def call_once(callee: Any, arguments: tuple[Any, ...], inline: Callable[[], Any]) -> Any:
    """Inlines a call, unless this is a dry run that has memoised one with the same static types."""
    builder, iteration = emitter(), emitter().iteration
    if (calls := iteration.shared(DryRun).calls) is None:
        return inline()
    context = builder.core, builder.in_section, builder.kind
    if (key := (callee, context, static_types.type_of(arguments))) in calls:
        statements, result = calls[key]
        iteration.statements += statements
        if iteration.statements > MAX_STATEMENTS:
            raise sizes.too_many_statements(builder.position)
        return result
    before, versions, result = iteration.statements, len(iteration.functions), inline()
    if len(iteration.functions) == versions:  # A shared function counts only the first time.
        calls[key] = iteration.statements - before, result
    return result
