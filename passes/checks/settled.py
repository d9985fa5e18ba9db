"""`check-drop-settled`: the checks that a repeat of a clean launch still needs."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class DropSettledPass(ModulePass):
    """Drop each check whose verdict cannot differ when a clean launch is repeated on other data."""

    name = "check-drop-settled"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass
