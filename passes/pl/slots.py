"""`pl-find-affine-slots`: the address of a slot as arithmetic on its number."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints, pl
from pypto_mlir.dialects.walking import ops_in


@dataclass(frozen=True)
class FindAffineSlotsPass(ModulePass):
    """Give `hint.affine_slots` to each op that picks from a group of evenly spaced slots.

    The slot's address is then an affine function of its number. It is computed and not loaded, so
    LLVM can see its range and its alignment.
    """

    name = "pl-find-affine-slots"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for group in ops_in(op):
            if isinstance(group, pl.MakeTileGroupOp):
                first, *others = (address.data for address in group.addrs)
                step = others[0] - first if others else 0
                if all(address == first + step * k for k, address in enumerate(others, 1)):
                    _mark_accesses(group.result, first, step)


def _mark_accesses(group: SSAValue, first: int, step: int) -> None:
    users = [use.operation for use in group.uses]
    while users:
        if isinstance(user := users.pop(), pl.GroupAccessOp | pl.SlotOp):
            hints.AFFINE_SLOTS.set(user, first, step)
        elif isinstance(user, pl.ReinterpretOp):
            users += (use.operation for use in user.result.uses)
