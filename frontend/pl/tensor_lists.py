"""Lists of tensors, which reach a kernel as a pointer to their raw addresses."""

from xdsl.dialects.builtin import i64

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import GlobalPointer, Number, Scalar

__all__ = ["dynamic_input_dim", "dynamic_input_ptr"]


@pl_operation()
def dynamic_input_ptr(x: GlobalPointer, i: Number, /) -> GlobalPointer:
    """The address of tensor `i` of a list, as a pointer to the dtype of `x`.

    `x` points at a descriptor, such as `pl.make_list_tensor_desc` gives.
    """
    index = scalars.index(i, "the tensor's number")
    return GlobalPointer(emitter().value(pl.DynamicInputPtrOp, x.ssa, index, to=x.ssa.type))


@pl_operation()
def dynamic_input_dim(x: GlobalPointer, i: Number, axis: Number, /) -> Scalar:
    """An extent of tensor `i` of a list whose descriptor holds shapes."""
    indices = scalars.index(i, "the tensor's number"), scalars.index(axis, "the axis")
    return Scalar(emitter().value(pl.DynamicInputDimOp, x.ssa, *indices, to=i64), DataType.INT64)
