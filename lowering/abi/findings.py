"""How findings get from a kernel to the host, which alone turns them into text.

A record names three sites. The message of the first is an encoded `Problem`, and those of the
others are encoded `Place`s.
"""

import json
from enum import IntEnum
from typing import Literal, NamedTuple

from pypto_mlir.dialects import check
from pypto_mlir.errors import FindingKind

VALUE_COUNT = 4


class Problem(NamedTuple):
    """A kind of mistake.

    `message` and `fix` are formats. `{0}` to `{3}` are the record's values; `{here}` and `{other}`
    are its `Place`s, as in `{other.pipe}`; and `{span}` reads like `bytes 0 to 255` or `lane 3`.
    A value can also choose among words, as in `{0:reads|writes}`.
    Names that the user chose belong in a `Place`, never in a format.
    """

    kind: FindingKind
    message: str
    fix: str
    severity: Literal["error", "warning"] = "error"
    unit: Literal["byte", "lane"] = "byte"
    """What the span counts."""


class Place(NamedTuple):
    """An op, and the operand that matters."""

    op: str = ""
    """As a kernel's author writes it, such as `pl.load`."""
    pipe: str = ""
    tile: str = ""
    """The name of a tile or a tensor."""
    note: str = ""
    """What to say at this place when it is the other one."""
    on_cube: bool = False

    @property
    def core_kind(self) -> str:
        return "cube" if self.on_cube else "vector"


def encode(fields: Problem | Place) -> str:
    return json.dumps(fields)


class Field(IntEnum):
    PROBLEM = 0
    HERE = 1
    OTHER = 2
    COUNT = 3
    CORE = 4
    START = 5
    STOP = 6
    VALUES = 7
    TRIPS = VALUES + VALUE_COUNT
    END = TRIPS + check.LEVEL_COUNT
