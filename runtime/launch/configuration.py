"""The launch configuration that a user asks for: which kernel, and how many blocks."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pypto_mlir.errors import InvalidType, InvalidVal, NameNotFound, Position, suggestion
from pypto_mlir.lowering.abi import messages


class InvalidBlockCount(InvalidVal, InvalidType):
    """A block count that is not a positive integer, for which the language raises either base."""


def checked_block_count(blocks: Any, position: Position | None) -> int:
    with suppress(TypeError):
        if not isinstance(blocks, bool) and (count := operator.index(blocks)) > 0:
            return count
    raise InvalidBlockCount(messages.BAD_BLOCK_COUNT.format(blocks=repr(blocks)), position)


def pick_kernel(names: Sequence[str], wanted: str | None, file: str | None) -> str:
    """The kernel that a user means, in a tool's file or else a module: by name, or the only one."""
    if wanted in names or (wanted is None and len(names) == 1):
        return names[0] if wanted is None else wanted
    place, how = ("file", "with --kernel") if file else ("module", "by name")
    position = Position(file, 1) if file else None
    if not names:
        raise NameNotFound(f"this {place} defines no kernel", position)
    problem = (
        f"there is no kernel '{wanted}'{suggestion(str(wanted), names)}"
        if wanted
        else f"choose a kernel {how}"
    )
    raise NameNotFound(f"{problem} (this {place} has {', '.join(names)})", position)
