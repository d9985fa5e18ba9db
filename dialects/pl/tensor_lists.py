"""Lists of tensors, which reach a kernel as a pointer to their raw addresses."""

from abc import ABC

from xdsl.dialects.builtin import i64
from xdsl.irdl import irdl_op_definition, operand_def, result_def, traits_def

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.effects import GLOBAL_MEMORY, MAY_FAULT, Effects
from pypto_mlir.dialects.pl.types import PtrType
from pypto_mlir.dialects.placement import InKernel
from pypto_mlir.errors import InvalidType

_UNLISTABLE = (DataType.INT4, DataType.UINT4, DataType.FP4, DataType.HF4)


class TensorListOp(Op, ABC):
    """Reads one entry of a list of `N` tensors of rank `d`, whose descriptor is of 64-bit words.

    | Word | Contents |
    |---|---|
    | 0 | The byte offset of the `N` addresses |
    | 1 | `N` in the high half, and in the low half `d`, or 0 if the list has no shapes |
    | `2 + i*(1 + d) + k` | Extent `k` of tensor `i` |

    An index that is out of range faults, as does a descriptor that leads outside its own buffer.
    """

    traits = traits_def(InKernel())

    def effects(self) -> Effects:
        return [GLOBAL_MEMORY.read(self.operands[0]), MAY_FAULT]


@irdl_op_definition
class DynamicInputPtrOp(TensorListOp):
    """The address of a tensor, as a pointer into the live buffer of the host that holds it.

    It faults if the host knows no such buffer, or if that is read-only and the kernel may write
    through the result.

    ```mlir
    %data = pl.dynamic_input_ptr %list, %i : !pl.ptr<f32>
    ```
    """

    name = "pl.dynamic_input_ptr"

    descriptor = operand_def(PtrType)
    index = operand_def(i64)
    result = result_def(PtrType)

    def verify_(self) -> None:
        self.check_type("result", self.result, self.descriptor.type)
        if (dtype := self.result.type.dtype) in _UNLISTABLE:
            self.reject(
                f"does not take the sub-byte type {dtype.keyword}; declare the list as a ui8 "
                "pointer, and retype each entry",
                InvalidType,
            )


@irdl_op_definition
class DynamicInputDimOp(TensorListOp):
    """An extent of a tensor.

    ```mlir
    %rows = pl.dynamic_input_dim %list, %i, %c0 : i64
    ```
    """

    name = "pl.dynamic_input_dim"

    descriptor = operand_def(PtrType)
    index = operand_def(i64)
    axis = operand_def(i64)
    result = result_def(i64)
