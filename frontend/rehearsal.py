"""A throwaway translation that counts a long kernel's statements, and compiles each call only once.

`frontend.counting` cannot tell which way a branch on a tile's shape or on host code goes. The
frontend can, and a helper expands alike whenever its arguments have the same types and constants.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects.limits import MAX_STATEMENTS
from pypto_mlir.frontend import kinds, sizes
from pypto_mlir.frontend.emission import Attempt, emitter

_STARTS_AT = 2000
"""The statements after which a translation is long enough to be worth rehearsing."""
_MOST_COMPILED = 1000
"""The statements after which a rehearsal gives up, since it is no shortcut."""


class _GivenUp(Exception):
    pass


@dataclass
class Rehearsal:
    """What an attempt knows of its rehearsal, or of itself if it is one."""

    translate: Callable[[Attempt], Any] | None = None
    """Set until the rehearsal has been held."""
    calls: dict[Hashable, tuple[int, Any]] | None = None
    """Set in a rehearsal: the statements and the result of each call."""
    compiled: int = 0


def note_statement(attempt: Attempt) -> None:
    """Raises the error of the statement limit as soon as a rehearsal meets it."""
    state = attempt.shared(Rehearsal)
    state.compiled += 1
    if state.calls is not None and state.compiled > _MOST_COMPILED:
        raise _GivenUp
    if state.translate and state.compiled > _STARTS_AT:
        translate, state.translate = state.translate, None
        lessons = dict(attempt.lessons)
        trial = Attempt(ModuleOp([]), lessons, attempt.key_names, attempt.is_pipelined)
        trial.shared(Rehearsal).calls = {}
        try:
            translate(trial)
        except Exception:  # The real translation will meet any other error for itself.
            if trial.statements > MAX_STATEMENTS:
                raise


def call_once(callee: Any, arguments: tuple[Any, ...], inline: Callable[[], Any]) -> Any:
    """Inlines a call, unless this is a rehearsal that has met its like."""
    builder, attempt = emitter(), emitter().attempt
    if (calls := attempt.shared(Rehearsal).calls) is None:
        return inline()
    place = builder.core, builder.in_section, builder.in_vector_function
    if (key := (callee, place, kinds.kind_of(arguments))) in calls:
        statements, result = calls[key]
        attempt.statements += statements
        if attempt.statements > MAX_STATEMENTS:
            raise sizes.too_many_statements(builder.position)
        return result
    before, versions, result = attempt.statements, len(attempt.vector_functions), inline()
    if len(attempt.vector_functions) == versions:  # A vector function counts only the first time.
        calls[key] = attempt.statements - before, result
    return result
