"""The contract between compiled kernels and the host that launches them.

A kernel's entry point is `void (Core *, Launch *)`. Every host thread of a launch calls it with
the same launch and a core of its own, and it runs blocks until none is left. Both are arrays of
64-bit words.
"""

from enum import IntEnum
from typing import NamedTuple

from pypto_mlir.dialects import pl
from pypto_mlir.errors import Position

WORD_BYTES = 8
SITES_ATTRIBUTE = "pypto.sites"
"""The module attribute that lists a `Site` for each number that a record can hold."""


class Launch(IntEnum):
    """After these come the arguments: a scalar's bits, or a tensor's address, its size in bytes
    and its run-time extents."""

    NEXT_BLOCK = 0
    BLOCK_COUNT = 1
    ARGUMENTS = 2


RECORD_WORDS = 4
"""A record is a site's number, counted from 1, the block index, and two values for the message."""
MAX_WARNINGS = 32


class Core(IntEnum):
    FAULT = 0
    WARNING_COUNT = FAULT + RECORD_WORDS
    BLOCK_IDX = WARNING_COUNT + 1
    BLOCK_NUM = BLOCK_IDX + 1
    SUBBLOCK_IDX = BLOCK_NUM + 1
    SUBBLOCK_NUM = SUBBLOCK_IDX + 1
    WARNINGS = 16
    JUMP_BUFFER = WARNINGS + MAX_WARNINGS * RECORD_WORDS
    STATE = JUMP_BUFFER + 64
    """From here to `STATE_END`, what a core remembers between ops. Each block starts it at zero."""
    PIPE_FLAGS = STATE
    CTRL_CHANGES = PIPE_FLAGS + 16
    """CTRL, exclusive-or its value at launch."""
    VEC_MASK_CLEARED = CTRL_CHANGES + 1
    """Two words, low then high: the complement of the mask that `pl.set_vec_mask` sets."""
    SQUEEZED_BYTES = VEC_MASK_CLEARED + 2
    """The AR register."""
    PENDING_SQUEEZE = SQUEEZED_BYTES + 1
    """One more than the bytes that the next squeeze store writes; 0 if none is pending."""
    STATE_END = PENDING_SQUEEZE + 1


VEC_BYTES = pl.SPACES[pl.MemorySpace.Vec].capacity
PADDING_BYTES = 4096
"""Around each memory, so that a partial store may read and write back a whole vector."""
VEC_OFFSET = 2 * PADDING_BYTES
SCRATCH_AREAS = 3
"""Stand-ins for Vec memory, which hold the sources of an op while it overwrites them."""
AREA_BYTES = VEC_BYTES + PADDING_BYTES
CORE_BYTES = VEC_OFFSET + (1 + SCRATCH_AREAS) * AREA_BYTES


class Site(NamedTuple):
    """A place that can fault or warn. The message is a format with fields `{0}` and `{1}`."""

    message: str
    position: Position | None


def entry_symbol(kernel_name: str) -> str:
    """The prefix keeps a kernel called `memcpy` apart from libc's, and hex keeps symbols ASCII."""
    plain = kernel_name.isascii() and kernel_name.isidentifier()
    return f"pypto.kernel.{kernel_name if plain else '.' + kernel_name.encode().hex()}"
