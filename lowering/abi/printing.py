"""The layout of printed values, which a kernel records and only the host turns into text.

Each host thread has one buffer, which kernels grow with `realloc` and the host frees. An entry of
it is an `Entry` followed by a payload of whole words.
"""

from dataclasses import dataclass

from pypto_mlir.lowering.abi.records import Pointer, Record, Word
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
    """The header of one execution of an op that prints."""

    site = Word()
    block_idx = Word()
    subblock_num = Word()
    payload_bytes = Word()


@dataclass(frozen=True)
class Template(Description, kind="print"):
    """All that is known at compile time of what an op prints."""

    located: bool
    heading: str = ""
    """Plain text for lines of their own, before the rest."""
    format: str = ""
    """The format of a payload that has one word for each conversion."""
    dtype: str | None = None
    """The dtype of a payload that is `rank` extents, a count, and that many elements."""
    rank: int = 0
    on_cube: bool = False
