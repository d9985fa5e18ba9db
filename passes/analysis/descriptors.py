"""Which tiles and tensors may have a valid shape or strides other than their initial ones."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow


def changed_descriptors(module: ModuleOp) -> set[SSAValue]:
    """The slices, and each value that may share its descriptor with one that some op changes.

    The analysis ignores the order of ops, and takes all slots of a group as one.
    """
    ops = ops_in(module)
    changed = [op.operands[0] for op in ops if isinstance(op, pl.SetValidShapeOp | pl.SetStrideOp)]
    slices = [op.result for op in ops if isinstance(op, pl.SliceOp)]
    if not changed and not slices:
        return set()
    flow, functions = ValueFlow(ops), pl.vector_functions(module)
    for op in ops:
        if isinstance(op, pl.GroupAccessOp | pl.SlotOp):
            flow.connect([op.group], [op.result])
        elif isinstance(op, pl.CallOp):
            parameters = functions[op.callee.string_value()].body.block.args
            for argument, parameter in zip(op.arguments, parameters, strict=True):
                flow.connect([argument], [parameter])
        elif isinstance(op, simt.LaunchOp):
            for argument, parameter in zip(op.arguments, op.function.body.block.args, strict=True):
                flow.connect([argument], [parameter])
    return flow.receivers([*flow.sources(changed), *slices])
