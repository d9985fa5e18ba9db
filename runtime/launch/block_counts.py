"""How many blocks a launch gets, by its stream's budget and the pinned release."""

import inspect
import traceback
from collections.abc import Collection

from pypto_mlir.chip import ALL_CORES, Cores
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import KernelError, KernelWarning, Position
from pypto_mlir.lowering.abi.launch import blocks_within
from pypto_mlir.releases import TAG
from pypto_mlir.releases.meanings import EXCESS_BLOCKS, PLAIN_CALL, ExcessBlocks, PlainCall
from pypto_mlir.runtime.reporting.sink import CONSOLE


def block_count(
    asked: int | None, kinds: Collection[Core], budget: Cores | None, release: str | None
) -> int:
    """The blocks to start of a kernel for these kinds of core. `asked` is None for a plain call.

    `budget` is None on a stream that has never been given one.
    """
    cores = budget or ALL_CORES
    allowed = blocks_within(cores, kinds)
    if asked is None:
        meaning = PLAIN_CALL.meaning_in(release)
        starts_all = budget if meaning is PlainCall.BY_STREAM else meaning is PlainCall.WHOLE_BUDGET
        asked = max(allowed, 1) if starts_all else 1
    if asked <= allowed:
        return asked
    meaning = EXCESS_BLOCKS.meaning_in(release)
    excess = (
        f"the block count is {asked}, but {cores.cube} cube and {cores.vector} vector cores allow "
        f"this kernel {allowed}"
    )
    fails = budget if meaning is ExcessBlocks.BY_STREAM else meaning is ExcessBlocks.REFUSED
    if fails or not allowed:
        under = f"under release {release} " if release and not budget else ""
        raise KernelError(
            f"Kernel launch failed with error code 1: {under}{excess}; {EXCESS_BLOCKS.portable}",
            _launching_line(),
        )
    if release is None:
        message = f"{excess}: {EXCESS_BLOCKS.contrast}; {EXCESS_BLOCKS.portable} [{TAG}]"
        CONSOLE.warn(KernelWarning(message, _launching_line()))
    return allowed


def _launching_line() -> Position | None:
    """The place of the innermost call that is not in this package."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if not str(frame.f_globals.get("__name__")).startswith("pypto_mlir."):
            place = inspect.getframeinfo(frame, context=0).positions
            return Position(frame.f_code.co_filename, line, 1 + ((place and place.col_offset) or 0))
    return None
