"""The `PYPTO_*` environment variables, each declared once.

`runtime.settings` reads them for launches from Python, and `lowering.aot` for calls from C.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Generic, TypeVar

from pypto_mlir.errors import InvalidVal
from pypto_mlir.releases import RELEASES

ValueT = TypeVar("ValueT")

VARIABLES: "dict[str, Variable[Any]]" = {}
"""Every variable that has been declared, by name."""


class Checking(IntEnum):
    """How closely launches are checked. Each level includes the ones before it."""

    OFF = 0
    DEFAULT = 1
    """A launch is checked, unless it repeats a clean one."""
    FULL = 2
    STRICT = 3
    """Each warning is an error."""


_CHECKING = {
    "": Checking.DEFAULT,
    **dict.fromkeys(("0", "false", "off", "no"), Checking.OFF),
    **dict.fromkeys(("1", "true", "on", "yes"), Checking.FULL),
    "strict": Checking.STRICT,
}


@dataclass(frozen=True, eq=False)
class Variable(Generic[ValueT]):
    """An environment variable. Making one declares it."""

    name: str
    parser: Callable[[str], ValueT]
    """Takes the text, which is empty if the variable is not set. May raise `ValueError`."""
    expected: str
    """What the parser accepts, to complete "NAME must be ..."."""
    affects_launches: bool = True
    """Whether a launch like an earlier one must leave the fast path when the text has changed."""

    def __post_init__(self) -> None:
        assert self.name not in VARIABLES, self.name
        VARIABLES[self.name] = self

    def refusal(self, quoted_text: str) -> str:
        """The message for a text that the parser does not accept."""
        return f"{self.name} must be {self.expected}, not {quoted_text}"

    def parse(self, text: str) -> ValueT:
        try:
            return self.parser(text)
        except ValueError:
            raise InvalidVal(self.refusal(repr(text.strip()))) from None


def _checking(text: str) -> Checking:
    if (word := text.strip().lower()) not in _CHECKING:
        raise ValueError(text)
    return _CHECKING[word]


def _optional_count(text: str) -> int | None:
    if not (digits := text.strip()):
        return None
    if not (digits.isascii() and digits.isdigit() and int(digits) > 0):
        raise ValueError(text)
    return int(digits)


def _optional_release(text: str) -> str | None:
    if (release := text.strip()) not in ("", *RELEASES):
        raise ValueError(text)
    return release or None


CHECK = Variable("PYPTO_CHECK", _checking, "0, 1 or strict")
"""How closely launches are checked."""

RELEASE = Variable("PYPTO_RELEASE", _optional_release, " or ".join(RELEASES))
"""The vendor's release that kernels are held to. By default, the forms of every release run."""

NUM_THREADS = Variable("PYPTO_NUM_THREADS", _optional_count, "a positive integer")
"""The most host threads that a launch may use. By default there is one for each CPU."""

CACHE_DIR = Variable("PYPTO_CACHE_DIR", os.path.expanduser, "a path", affects_launches=False)
"""The folder for compiled kernels. By default it is among the user's caches."""

ASC_REPORT = Variable("PYPTO_ASC_REPORT", str, "a path", affects_launches=False)
"""The folder in which an Ascend C program leaves its fault and findings. `pypto-run` sets it."""
