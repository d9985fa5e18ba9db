"""Printed output: the layout in which a kernel records it, and the words in which hosts show it.

Each host thread has one buffer of entries, which kernels grow with `realloc` and the host frees.
"""

from dataclasses import dataclass
from typing import Any

from pypto_mlir.errors import Position
from pypto_mlir.lowering.abi.records import FlexibleArray, Pointer, Record, Word
from pypto_mlir.lowering.abi.sites import Description

MAX_BYTES = 1 << 20
"""The limit on one core's entries in a launch. It is per core, so threads do not affect the cut."""


class PrintBuffer(Record):
    """What the cores of one host thread have printed."""

    address = Pointer()
    size = Word()
    capacity = Word()
    was_cut = Word()


class Entry(Record):
    """One execution of an op that prints."""

    site = Word()
    block_idx = Word()
    subblock_num = Word()
    payload_bytes = Word()
    """A multiple of the word size."""
    payload = FlexibleArray(Word())
    """`Values` or a `Table`, as the site's `Template` says. A thread's has a `Speaker` first."""


class Speaker(Record):
    """The SIMT thread that has printed an entry, by linear indices."""

    phase = Word()
    """The same for a core's entries from one block of threads between two barriers.

    Hosts sort such a run by thread, so the text does not show in which order the warps ran.
    """
    block = Word()
    thread = Word()


class Values(Record):
    """The payload of a formatted print."""

    words = FlexibleArray(Word())
    """One for each conversion of the format. A float is FP32, in the low half."""


class Table(Record):
    """The payload of a dump: a shape, and then elements in row-major order."""

    count = Word()
    """The number of elements, which is less than the shape has if the dump was cut short."""
    extents = FlexibleArray(Word())

    def elements(self, rank: int) -> Any:
        """The address of the elements, each of which takes at least a byte."""
        return self.ptr.at(Table.extents.end(rank))


@dataclass(frozen=True)
class Template(Description, kind="print"):
    """All that is known at compile time of what an op prints."""

    located: bool
    heading: str = ""
    """Plain text for lines of their own, before the rest."""
    format: str = ""
    """The format, if the payload is `Values`."""
    dtype: str | None = None
    """The name of the elements' dtype, if the payload is a `Table`."""
    rank: int = 0
    on_cube: bool = False
    in_thread: bool = False

    def prefix(self, position: Position | None) -> str:
        """The text before that of the payload."""
        where = f"[{position.file}:{position.line}] " if self.located and position else ""
        return where + self.heading


# The wording. As in `lowering.abi.messages`, a field takes a value or a `printf` conversion.

CORE_HEADING = "=> {kind} {index}\n"
THREAD_HEADING = "=> Block {block}, thread {thread}\n"
CUBE_KIND, VECTOR_KIND = "Cube", "Vec"
CUT_NOTICE = f"=> Output was cut: a core keeps {MAX_BYTES >> 20} MiB of printed values per launch\n"
SHAPE_HEADING = "Shape: {shape}\n"
MATRIX_HEADING = "[{indices}, :, :]\n"
"""The line before each matrix of a table whose rank is more than 2."""
INTEGER_CELL, FLOAT_CELL = "8", "8.4f"
"""The formats of a table's elements, in the part of their syntax that Python shares with C."""


def dump_heading(flag: str, kind: str, facts: str) -> str:
    """The lines before a table: the user's label, if there is one, and what the table shows."""
    return (f"{flag}\n" if flag else "") + f"=== [TPRINT {kind}] {facts} ===\n"


def cell_text(value: int | float) -> str:
    """The text of one element of a table."""
    return format(value, FLOAT_CELL if isinstance(value, float) else INTEGER_CELL)
