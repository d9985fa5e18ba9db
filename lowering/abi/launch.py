"""The description of one launch, which every host thread passes to the kernel's entry point."""

from collections.abc import Collection
from enum import IntEnum

from xdsl.dialects.builtin import ModuleOp

from pypto_mlir import chip
from pypto_mlir.dialects import pl, placement, simt
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.lowering.abi.records import Nested, Pointer, Record, Word

PAUSED = -1
"""The entry point's result when the thread must call it again to go on."""


class Share(Record):
    """A range of blocks that threads claim one by one."""

    next = Word()
    end = Word()


class Repetition(IntEnum):
    """What follows for the launch of a kernel that never asks for its block's index."""

    NONE = 0
    POSSIBLE = 1
    """A plain call runs one block, where another release starts more, so an update is warned of."""
    EXACT = 2
    """The blocks store the same values, unless one reads another's, which is a race of its own."""


class Launch(Record):
    """The header of a launch. The arguments follow it; see `lowering.abi.arguments`."""

    blocks = Nested(Share)
    """All blocks of the launch, so `blocks.end` is their number."""
    cancelled = Word()
    """How many blocks, counted from the last, are to end at a `pl.poll`."""
    repetition = Word()
    """A `Repetition`, for checked mode."""
    monitor = Pointer()
    """The `Monitor` of the tool that watches the launch, or null."""
    coverage_map = Pointer()
    """A byte for each edge that a `debug.cover` marks, or null."""


def kernels_of(module: ModuleOp) -> dict[str, pl.KernelOp]:
    """The kernels that a host can launch from a module, by name."""
    return {op.sym_name.data: op for op in module.ops if isinstance(op, pl.KernelOp)}


def blocks_within(budget: chip.Cores, kinds: Collection[placement.Core]) -> int:
    """The number of blocks that a budget has cores for, of a kernel that starts these kinds."""
    if placement.Core.CUBE not in kinds:
        return budget.vector
    return min(budget.cube, budget.vector // 2) if placement.Core.VECTOR in kinds else budget.cube


def max_blocks(kernel: pl.KernelOp) -> int:
    """The number of blocks that the chip has cores for, to which a launch is cut."""
    if kernel.cores == [placement.Core.VECTOR] and any(
        launch.grid for launch in ops_of_type(kernel, simt.LaunchOp)
    ):
        return simt.RESIDENT_BLOCKS
    return 1 if kernel.aicpu else blocks_within(chip.ALL_CORES, kernel.cores)


def entry_symbol(kernel_name: str) -> str:
    """The symbol of a kernel's entry point.

    The prefix keeps a kernel called `memcpy` apart from libc's, and hex keeps symbols ASCII.
    """
    plain = kernel_name.isascii() and kernel_name.isidentifier()
    return f"pypto.kernel.{kernel_name if plain else '.' + kernel_name.encode().hex()}"


def wrapper_symbol(symbol: str) -> str:
    """The symbol of the function through which a host calls another, as MLIR names it."""
    return f"_mlir_{symbol}"
