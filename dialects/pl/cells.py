"""Cells: the slots of mutable variables, until `pl-promote-cells` (mem2reg) removes them."""

from xdsl.irdl import irdl_op_definition, operand_def, result_def

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.effects import TENSOR_DESCRIPTORS, TILE_DESCRIPTORS, VARIABLES, Effects
from pypto_mlir.dialects.pl.arrays import ArrayType
from pypto_mlir.dialects.pl.structs import StructArrayType, StructType
from pypto_mlir.dialects.pl.types import CellType, TensorType, TileGroupType, TileType
from pypto_mlir.errors import InvalidType


@irdl_op_definition
class ZeroOp(Op):
    """The value that a variable has before any assignment: zero bits, or an empty reference.

    For a reference, running the op again gives the same storage, reset.

    ```mlir
    %zero = pl.zero : !vf.reg<f8E5M2>
    ```
    """

    name = "pl.zero"

    result = result_def()

    def verify_(self) -> None:
        if isinstance(self.result.type, CellType):
            self.reject("cannot make a cell; use 'pl.cell'", InvalidType)

    def effects(self) -> Effects:
        states = {
            TileType: TILE_DESCRIPTORS,
            TileGroupType: TILE_DESCRIPTORS,
            TensorType: TENSOR_DESCRIPTORS,
            ArrayType: VARIABLES,
            StructType: VARIABLES,
            StructArrayType: VARIABLES,
        }
        state = states.get(type(self.result.type))
        return state.allocate_in_place(self.result) if state else []


@irdl_op_definition
class CellOp(Op):
    """A new variable that holds zero. Only `pl.get` and `pl.set` may use it.

    ```mlir
    %total = pl.cell : !pl.cell<i64>
    ```
    """

    name = "pl.cell"

    result = result_def(CellType)

    def verify_(self) -> None:
        for use in self.result.uses:
            if use.index or not isinstance(use.operation, GetOp | SetOp):
                self.reject(f"is used by '{use.operation.name}'; read it with 'pl.get' first")

    def effects(self) -> Effects:
        return [VARIABLES.allocate(self.result)]


@irdl_op_definition
class GetOp(Op):
    """The current value of a cell.

    ```mlir
    %value = pl.get %total : i64
    ```
    """

    name = "pl.get"

    cell = operand_def(CellType)
    result = result_def()

    def verify_(self) -> None:
        _check_access(self)

    def effects(self) -> Effects:
        return [VARIABLES.read(self.cell)]


@irdl_op_definition
class SetOp(Op):
    """Gives a cell a new value.

    ```mlir
    pl.set %total, %value
    ```
    """

    name = "pl.set"

    cell = operand_def(CellType)
    value = operand_def()

    def verify_(self) -> None:
        _check_access(self)

    def effects(self) -> Effects:
        return [VARIABLES.write(self.cell)]


def _check_access(op: GetOp | SetOp) -> None:
    if not isinstance(declaration := op.cell.owner, CellOp):
        op.reject("needs a cell that comes straight from 'pl.cell'")
    value = op.result if isinstance(op, GetOp) else op.value
    op.check_type("value", value, declaration.result.type.content)
