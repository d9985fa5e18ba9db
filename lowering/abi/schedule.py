"""How the cores of a kernel share host threads, and how much memory a thread needs for them."""

from typing import NamedTuple

from pypto_mlir.chip import VECTOR_CORES
from pypto_mlir.lowering.abi.memory_map import CORE_BYTES

SCHEDULES_ATTRIBUTE = "pypto.schedules"
"""The attribute of a lowered module that gives the `Schedule` of each entry point."""
MAX_THREADS = VECTOR_CORES
"""The most host threads of a launch: one for each block that it may have."""


class BlockMember(NamedTuple):
    """A core's place in its block."""

    subblock_idx: int
    subblock_num: int


LONE_CORE = BlockMember(0, 1)
"""The only core of a block, and also the cube core of a mixed block."""
MIXED_BLOCK = (LONE_CORE, BlockMember(0, 2), BlockMember(1, 2))
"""The cores of a mixed block as they lie in memory: the cube core, then its vector cores."""
VECTOR_CORE_OFFSETS = [
    position * CORE_BYTES for position, member in enumerate(MIXED_BLOCK) if member != LONE_CORE
]
"""The distance from a mixed block's cube core to each of its vector cores."""


class Schedule(NamedTuple):
    """How a kernel's cores share a host thread.

    The thread's memory holds the cores that are alive at once, then their stacks, then what
    instrumentation needs for each, then the stack that the entry point switches to. With
    run-ahead a spare core follows, for its `Worker`.
    """

    cores_per_block: int
    together: bool
    """Blocks wait for each other, so one thread keeps all of them alive."""
    stack_bytes: int
    """The size of each core's stack. With 0, cores never wait, and use the entry point's."""
    entry_stack_bytes: int = 0
    serial: bool = False
    """Instrumentation needs one thread to run all blocks, in order."""
    instrumentation_bytes: int = 0
    """The memory that instrumentation needs for each core."""
    has_own_reports: bool = False
    """Instrumentation leaves records, such as findings, that only the Python host decodes."""
    runs_ahead: bool = False
    """Although they are `together`, blocks run on all threads from one barrier to the next."""
    orders_atomics: bool = False
    """A block stops running ahead at an atomic, since their order matters."""

    @property
    def uses_threads(self) -> bool:
        return not self.serial and bool(self.runs_ahead or not self.together)

    def core_count(self, blocks: int) -> int:
        return self.cores_per_block * (blocks if self.together else 1)

    @property
    def bytes_per_core(self) -> int:
        return CORE_BYTES + self.stack_bytes + self.instrumentation_bytes

    @property
    def fixed_bytes(self) -> int:
        return self.entry_stack_bytes + (CORE_BYTES if self.runs_ahead else 0)

    def memory_bytes(self, blocks: int) -> int:
        return self.core_count(blocks) * self.bytes_per_core + self.fixed_bytes
