"""`pl-propagate-descriptors`: valid shapes and strides that are compile-time constants."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints, pl
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.descriptors import changed_descriptors


@dataclass(frozen=True)
class PropagateDescriptorsPass(ModulePass):
    """Constant propagation of valid shapes and strides, marked with `hint.constant_descriptor`.

    A tile or a tensor gets the hint if it is no slice, and no `pl.set_validshape` or
    `pl.set_stride` can reach it through any loop, branch, group or call. Ops on it then use the
    constants of its type, and do not load them. The analysis ignores the order of ops.
    """

    name = "pl-propagate-descriptors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = ops_in(op)
        used = {
            value
            for inner in ops
            for value in inner.operands
            if isinstance(value.type, pl.TileType | pl.TensorType)
        }
        constant = used - changed_descriptors(op)
        for inner in ops:
            hints.CONSTANT_DESCRIPTOR.set_for(inner, constant)
