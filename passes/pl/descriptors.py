"""`pl-propagate-descriptors`: valid shapes and strides that are compile-time constants."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints, pl
from pypto_mlir.passes.analysis.descriptors import changed_descriptors


@dataclass(frozen=True)
class PropagateDescriptorsPass(ModulePass):
    """Mark with `hint.constant_descriptor` the tiles and tensors that stay as they were made.

    No `pl.set_validshape` or `pl.set_stride` can reach such a value, through any loop, branch,
    group or call. So ops on it use the constants of its type, and do not load them.
    """

    name = "pl-propagate-descriptors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = list(op.walk())
        used = {
            value
            for inner in ops
            for value in inner.operands
            if isinstance(value.type, pl.TileType | pl.TensorType)
        }
        constant = used - changed_descriptors(op)
        for inner in ops:
            hints.CONSTANT_DESCRIPTOR.set_for(inner, constant)
