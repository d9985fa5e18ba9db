"""What the checker does at the start and the end of a launch and of a block."""

from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.undefined import shadow_memory
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.native.hooks import Hooks, StartingCore


class CheckerHooks(Hooks):
    is_serial = True
    bytes_per_core = abi.SHADOW_BYTES

    def begin_launch(self, cx: FunctionContext) -> None:
        arena.begin(cx)

    def begin_block(self, cx: FunctionContext, core: StartingCore) -> None:
        core.header.state.checks.shadow.store(core.memory)
        shadow_memory.begin_block(
            cx, core.memory, is_cube=core.kind is Core.CUBE, is_first=core.is_first_use
        )

    def end_launch(self, cx: FunctionContext) -> Val:
        arena.release(cx)
        return cx.header.own_worker.checks.finding_count.load()
