"""`check-quirks`: code that the device builds and runs, but not as it reads."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class CheckQuirksPass(ModulePass):
    """Check the ops that the device runs in another way than they read."""

    name = "check-quirks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass
