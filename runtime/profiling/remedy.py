"""A change to a kernel that the model can try out."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from pypto_mlir.runtime.profiling.results import Line
from pypto_mlir.runtime.profiling.tables import Array


@dataclass(eq=False)
class Remedy:
    kind: str
    line: Line
    message: str
    edit: Callable[[Array], None] = lambda steps: None
    """Changes the table of steps."""
    cures: Collection[Any] = ()
    ways: dict[Any, int] = field(default_factory=dict)
    """What changes in a vector function; see `call_cycles`."""
    message_if_ordered: str = ""
    """What to say instead if the kernel's own mutexes prove to order all that needs it."""


def joined(remedies: Collection[Remedy]) -> tuple[set[Any], dict[Any, int]]:
    """What some remedies together change in vector functions."""
    ways = {loop: count for remedy in remedies for loop, count in remedy.ways.items()}
    return {op for remedy in remedies for op in remedy.cures}, ways
