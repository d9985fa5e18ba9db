"""`simt-privatize-atomics`: counters that need no atomic instruction until the launch ends."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints, pl, simt
from pypto_mlir.dialects.walking import ops_of_type


@dataclass(frozen=True)
class PrivatizeAtomicsPass(ModulePass):
    """Privatisation: mark each tensor of integers that threads only add to, with no look at it.

    Such sums are the same in any order, so a core makes them in a copy and adds that at the end of
    its launch, if the tensor is small and aliases no other argument. Host threads then do not fight
    over its cache lines. A function with a fence, or that waits for other blocks, is left alone.
    """

    name = "simt-privatize-atomics"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, simt.FuncOp):
                if function.waits_for_other_blocks or ops_of_type(function, simt.FenceOp):
                    continue
                hints.ONLY_ADDED_TO.set_for(
                    function, set(filter(_is_counter, function.body.block.args))
                )


def _is_counter(parameter: SSAValue) -> bool:
    is_integers = isinstance(parameter.type, pl.TensorType) and parameter.type.dtype.is_int()
    users = [use.operation for use in parameter.uses]
    return is_integers and bool(users) and all(map(_only_adds, users))


def _only_adds(op: Operation) -> bool:
    kinds = (simt.AtomicKind.ADD, simt.AtomicKind.SUB)
    return isinstance(op, simt.AtomicOp) and op.kind.data in kinds and not op.result.first_use
