"""The limits on how much a kernel's source may expand to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pypto_mlir.dialects.limits import (
    MAX_COMPREHENSION_STEPS,
    MAX_NESTED_ITEMS,
    MAX_SEQUENCE_LENGTH,
    MAX_STATEMENTS,
)
from pypto_mlir.errors import NotSupported, Position
from pypto_mlir.frontend.emission import emitter


def too_many_statements(position: Position) -> NotSupported:
    message = f"a kernel is limited to {MAX_STATEMENTS} statements, helpers included"
    return NotSupported(message, position)


def too_long(position: Position | None = None) -> NotSupported:
    return NotSupported(f"a sequence is limited to {MAX_SEQUENCE_LENGTH} items", position)


def check_length(length: int) -> None:
    if length > MAX_SEQUENCE_LENGTH:
        raise too_long()


class Steps:
    """A counter of a comprehension's steps, with those of all that run inside it."""

    def __init__(self) -> None:
        self._depth = self._taken = 0

    @contextmanager
    def counted(self) -> Iterator[None]:
        """Encloses one comprehension. An outermost one starts a new count."""
        self._taken = self._taken if self._depth else 0
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def take(self, count: int, position: Callable[[], Position]) -> None:
        self._taken += count
        if self._taken > MAX_COMPREHENSION_STEPS:
            raise NotSupported(
                f"a comprehension is limited to {MAX_COMPREHENSION_STEPS} steps, those of inner "
                "ones included; build the list outside the kernel",
                position(),
            )


class _ItemCounts(dict[int, tuple[tuple[Any, ...], int]]):
    """A memo of the items in each nested sequence, by `id`. It keeps them, so no `id` is reused."""

    def of(self, items: tuple[Any, ...]) -> int:
        if (known := self.get(id(items))) is None:
            known = self[id(items)] = items, self.within(items)
        return known[1]

    def within(self, items: tuple[Any, ...]) -> int:
        return len(items) + sum(self.of(item) for item in items if isinstance(item, tuple))


def checked_nesting(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Gives the sequence, unless it has too many items with those of inner ones.

    Sequences share their items, so a few lines could make one that no walk gets through.
    """
    if emitter().iteration.shared(_ItemCounts).within(items) > MAX_NESTED_ITEMS:
        raise NotSupported(
            f"a sequence is limited to {MAX_NESTED_ITEMS} items, those of inner ones included"
        )
    return items
