"""The records in which findings go from a kernel to the host, which turns them into text.

A record names three sites. The first describes a `Problem`, and the others `Place`s.
"""

from dataclasses import dataclass
from typing import Any, Literal

from pypto_mlir.dialects import check
from pypto_mlir.errors import FindingKind
from pypto_mlir.lowering.abi.records import Array, Record, Word
from pypto_mlir.lowering.abi.sites import Description
from pypto_mlir.releases import TAG
from pypto_mlir.releases.rows import Difference

VALUE_COUNT = 5
THREAD_BITS = 11
"""The bits of a SIMT thread's linear index in its block."""


def thread_id(block: Any, thread: Any) -> Any:
    """The one value that names a SIMT thread, from its block's linear index and its own."""
    return (block << THREAD_BITS) + thread


@dataclass(frozen=True)
class Problem(Description, kind="problem"):
    """A kind of mistake.

    `message` and `fix` are formats. `{0}` to `{4}` are the record's values; `{here}` and `{other}`
    are its `Place`s, as in `{other.pipe}`; and `{span}` reads like `bytes 0 to 255` or `lane 3`.
    A value can also choose among words, as in `{0:reads|writes}`. One that is a `thread_id` reads
    like `thread 37 of block 2` with `{0:thread}`. If `{4}` is not 0, it is the complement of such
    an id, and that thread's name replaces the `op` of a place in a SIMT function.
    Names that the user chose belong in a `Place`, never in a format.
    """

    kind: FindingKind
    message: str
    fix: str
    severity: Literal["error", "warning"] = "error"
    unit: Literal["byte", "lane"] = "byte"
    """What the span counts."""
    is_cause: bool = False
    """Whether its effects may be found before it is, so that it is listed ahead of them."""

    @staticmethod
    def of_difference(
        difference: Difference[Any], detail: str, unit: Literal["byte", "lane"] = "byte"
    ) -> "Problem":
        """The warning that a value depends on the release. `detail` is a format that says which."""
        message = f"{detail}: {difference.contrast}"
        return Problem(TAG, message, difference.portable, "warning", unit)


@dataclass(frozen=True)
class Place(Description, kind="place"):
    """An op, and the operand that matters."""

    op: str = ""
    """As a kernel's author writes it, such as `pl.load`."""
    pipe: str = ""
    tile: str = ""
    """The name of a tile or a tensor."""
    note: str = ""
    """What to say at this place when it is the other one."""
    on_cube: bool = False
    last_pipe: str = ""
    """Where an op of several steps ends, which is the pipe to wait for when it is the other one."""
    advice: str = ""
    """What goes before the fix of any finding that involves this place."""
    space: str = ""
    """The on-chip memory of the tile, if it is one."""
    in_thread: bool = False
    """Whether the op is in a SIMT function."""

    @property
    def memory(self) -> str:
        return self.space or "global"

    @property
    def spot(self) -> str:
        """Where a sync goes that is to come before the op."""
        return "before the launch of these threads" if self.in_thread else "here"

    @property
    def core_kind(self) -> str:
        return "cube" if self.on_cube else "vector"


@dataclass(frozen=True)
class Declaration(Description, kind="declaration"):
    """A tile or a group. No record names one: a race looks them up, to show which tiles overlap."""

    name: str
    space: str
    size: int
    addresses: str
    """Those of its slots, with spaces between."""

    def holds(self, space: str, byte: int) -> bool:
        starts = map(int, self.addresses.split())
        return space == self.space and any(0 <= byte - start < self.size for start in starts)


class FindingRecord(Record):
    """The first occurrence of a problem at a pair of places, and how often it has occurred."""

    problem = Word()
    here = Word()
    other = Word()
    """0 if there is no other place."""
    count = Word()
    capacity = Word()
    """How much of a table the problem may use, here or after the record has moved."""
    block = Word()
    sequence = Word()
    """Sorted by `block` and then by this, records are in the order of a launch on one thread."""
    core = Word()
    start = Word()
    stop = Word()
    values = Array(Word(), VALUE_COUNT)
    trips = Array(Word(), check.LEVEL_COUNT)
