"""The hook through which a tool follows a translation, and adds ops of its own to it."""

import ast
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pypto_mlir.frontend.variables import Variable
    from pypto_mlir.frontend.walker import Frame

Loop = ast.For | ast.While


class Observer:
    """Is told of the code that is compiled, at points that can be reached.

    The current emitter is at the point that a method describes, and has its position. Code is
    compiled once for each kind of core and each inlined call, so a node may come several times.
    """

    def restart(self) -> None:
        """A fixed-point iteration begins, and the IR of any earlier one is dropped."""

    def enter(self, frame: "Frame") -> None:
        """A function's body begins. Its parameters have been assigned."""

    def leave(self, frame: "Frame") -> None:
        """A function's body has ended, by any path."""

    def statement(self, frame: "Frame", node: ast.stmt) -> None:
        """A statement is about to run."""

    def statement_end(self, frame: "Frame", node: ast.stmt) -> None:
        """A statement has run to its end, and not jumped."""

    def section(self, frame: "Frame", node: ast.With) -> None:
        """The body of a section begins, on the kind of core that runs it."""

    def assignment(self, variable: "Variable", value: Any) -> None:
        """A variable has been bound. Those of the compiler have names that are no identifiers."""

    def arm(self, frame: "Frame", node: ast.If | Loop, is_taken: bool) -> None:
        """A test has been decided: an arm or a trip begins, or a loop has run out.

        An `if` with no `else` has that arm too.
        """

    def back_edge(self, frame: "Frame", node: Loop) -> None:
        """A trip has ended, also by `continue`, and the loop's test comes next."""

    def breakpoint(self) -> None:
        """`breakpoint()` is called."""


class Observers(Observer):
    """Several observers, each of which is told everything in turn."""

    def __init__(self, *observers: Observer) -> None:
        def tell_all(event: str, *arguments: Any) -> None:
            for observer in observers:
                getattr(observer, event)(*arguments)

        events = (name for name in vars(Observer) if not name.startswith("_"))
        vars(self).update((event, partial(tell_all, event)) for event in events)
