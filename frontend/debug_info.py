"""Debug information: what the numbers and the words of the ops in `debug.stepping` stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xdsl.ir import Attribute

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.placement import Core, FunctionKind
from pypto_mlir.frontend.source import Source

RETURN_VALUE = "__return__"
"""The variable that holds a function's result, under pdb's name for it."""


@dataclass(eq=False)
class Scope:
    """One function as it is compiled, or one inlined call of it."""

    source: Source
    kind: FunctionKind
    core: Core
    caller: "Scope | None"
    """The scope that it is inlined into."""
    call_line: int
    words: dict[str, int]
    """For each variable, the word that has the number of its binding."""


class Statement(NamedTuple):
    """A place at which a kernel can stop."""

    scope: Scope
    lines: range
    """Those of the statement, without any body. The end of a function has none."""

    @property
    def returns(self) -> bool:
        return not self.lines


class Known(NamedTuple):
    """A compile-time value."""

    value: Any


class Spilled(NamedTuple):
    """A run-time value."""

    word: int
    type: Attribute
    dtype: DataType | None = None
    """That of a scalar, whose type has no sign, or of the lanes of a mask."""
    member: str | None = None
    """The field that it stands for, if it refers to a part of a struct."""


class Items(NamedTuple):
    """A tuple that holds run-time values."""

    items: tuple["Binding", ...]
    names: tuple[str, ...] | None


class Opaque(NamedTuple):
    """A value that has nothing to show but what it is."""

    noun: str

    def __repr__(self) -> str:
        return f"<{self.noun}>"


Binding = Known | Spilled | Items
"""Where the value of one assignment is."""


@dataclass
class DebugInfo:
    """Statements and bindings are numbered from 1."""

    statements: dict[int, Statement] = field(default_factory=dict)
    bindings: dict[int, Binding] = field(default_factory=dict)
    key_names: Mapping[str, Any] = field(default_factory=dict)
    core_words: int = 0
    thread_words: int = 0
    """How many words the variables of a core take, and those of a thread."""
