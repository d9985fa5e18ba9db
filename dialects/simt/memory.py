"""A thread's access to one element of a tensor or a tile."""

from abc import ABC
from typing import TYPE_CHECKING, ClassVar, cast

from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    Operand,
    VarOperand,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
)

from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.dtypes import NUMBERS, SCALAR_TYPES, DataType
from pypto_mlir.dialects.effects import GLOBAL_MEMORY, MAY_FAULT, ON_CHIP_MEMORY, Effects, State
from pypto_mlir.dialects.pl import TensorType, TileType
from pypto_mlir.dialects.simt.base import PredicatedOp
from pypto_mlir.errors import InvalidShape, OutOfRange


class AccessOp(PredicatedOp, ABC):
    """Accesses the element of `container` that one `i64` index for each axis selects.

    A tensor's strides apply. A tile's pitch is its declared width, and its valid shape plays no
    part. A constant index must lie on its axis. Any other follows the address formula while that
    stays in the tensor's buffer or in Vec memory; beyond, a read gives zero and a write does
    nothing, and either warns.
    """

    DTYPES: ClassVar = (*NUMBERS, DataType.BOOL)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    if TYPE_CHECKING:  # xDSL puts a subclass's operands first, so each defines these itself.
        container: Operand
        indices: VarOperand

    @property
    def container_type(self) -> TensorType | TileType:
        return cast(TensorType | TileType, self.container.type)

    @property
    def memory(self) -> State:
        return ON_CHIP_MEMORY if isinstance(self.container.type, TileType) else GLOBAL_MEMORY

    def check_access(self, *elements: SSAValue) -> None:
        shape, dtype = self.container_type.shape, self.container_type.dtype
        self.check_dtype(dtype, AccessOp.DTYPES)
        for element in elements:
            self.check_element("element", element, SCALAR_TYPES[dtype])
        if len(self.indices) != len(shape):
            self.reject(
                f"has {len(self.indices)} indices for rank {len(shape)}; give one per axis",
                InvalidShape,
            )
        for axis, (index, extent) in enumerate(zip(self.indices, shape, strict=True)):
            self.check_element("indices", index, i64)
            if (known := constant_int(index)) is not None and not 0 <= known < (extent or 0):
                self.reject(
                    f"has the index {known} on axis {axis}, which is out of range [0, {extent})",
                    OutOfRange,
                )


@irdl_op_definition
class LoadOp(AccessOp):
    """Reads the element.

    ```mlir
    %value = simt.load %table[%row, %column] : f32
    ```
    """

    name = "simt.load"

    container = operand_def(TensorType | TileType)
    indices = var_operand_def()
    result = result_def()

    def verify_(self) -> None:
        self.check_access(self.result)

    def effects(self) -> Effects:
        return [self.memory.read(self.container), MAY_FAULT]


class WritingOp(AccessOp, ABC):
    """An access that may change the element's bytes, and changes no others.

    With `polled` it stands in a loop that may be waiting, and so tells the scheduler whether it
    has changed anything; see `simt.poll`.
    """

    polled = opt_prop_def(UnitAttr)


@irdl_op_definition
class StoreOp(WritingOp):
    """Writes the element. If lanes of a warp write the same one, one of them wins.

    ```mlir
    simt.store %out[%index], %value
    ```
    """

    name = "simt.store"

    container = operand_def(TensorType | TileType)
    indices = var_operand_def()
    value = operand_def()

    def verify_(self) -> None:
        self.check_access(self.value)

    def effects(self) -> Effects:
        return [self.memory.write(self.container), MAY_FAULT]
