"""Values that the device takes without complaint, and turns into wrong numbers."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IntegerType, StringAttr, UnitAttr, i1, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
)

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.dialects.check.threads import ThreadCheckOp
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, TILE_DESCRIPTORS, Effects
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import InvalidType


def _check_integer_scalar(op: Op, value: SSAValue) -> None:
    if not isinstance(value.type, IntegerType) or value.type.bitwidth not in (8, 16, 32, 64):
        op.reject(f"needs an integer count, but got {value.type}", InvalidType)


class TrapOp(CheckOp, ABC):
    """Reports a value that is outside the range which the op at its location takes."""


@irdl_op_definition
class BinsOp(TrapOp, vf.RegisterOp):
    """Reports the bins that have passed 65535: those that a `vf.histograms` has made wrap.

    ```mlir
    check.bins %before, %after
    ```
    """

    name = "check.bins"

    before = operand_def(vf.BINS)
    after = operand_def(vf.BINS)


@irdl_op_definition
class ShiftCountsOp(TrapOp, vf.RegisterOp):
    """Reports the active lanes of a register of shift counts that are negative.

    ```mlir
    check.shift_counts %counts, %mask label("vf.shift_left")
    ```
    """

    name = "check.shift_counts"

    counts = operand_def(vf.RegType)
    mask = opt_operand_def(vf.AnyMask)
    label = prop_def(StringAttr)

    @property
    def mask_spacing(self) -> int:
        return vf.dtype_of(self.counts).size


@irdl_op_definition
class MaskCountOp(TrapOp, vf.RegisterOp):
    """Warns if the count of a `vf.update_mask` is negative."""

    name = "check.mask_count"

    count = operand_def()

    def check(self) -> None:
        _check_integer_scalar(self, self.count)


@irdl_op_definition
class AssertOp(TrapOp):
    """Warns if the condition of a `pl.pto_assert` is false."""

    name = "check.assert"

    condition = operand_def(i1)


@irdl_op_definition
class ThreadAssertOp(TrapOp, ThreadCheckOp):
    """Warns if the condition of a `simt.pto_assert` is false, and names the first such thread."""

    name = "check.thread_assert"

    condition = operand_def()

    def verify_(self) -> None:
        self.check_element("condition", self.condition, i1)


class ElementsOp(TrapOp, ABC):
    """Reads its first operand, a tile of integers, over the valid region of its second."""

    label = prop_def(StringAttr)

    CORE: ClassVar = Core.VECTOR
    traits = traits_def(InKernel())

    def verify_(self) -> None:
        tile = pl.tile_type_of(self.operands[0])
        pl.check_plain_vec_tile(self, tile)
        if not tile.dtype.is_int() or tile.dtype.width < 8:
            self.reject(f"needs a tile of integers, but got {tile.dtype.keyword}", InvalidType)

    def effects(self) -> Effects:
        values, ranged = self.operands[:2]
        reads = [ON_CHIP_MEMORY.read(values)] if isinstance(values.type, pl.TileType) else []
        return [*super().effects(), *reads, TILE_DESCRIPTORS.read(ranged)]


@irdl_op_definition
class TileShiftCountsOp(ElementsOp):
    """Reports the first negative shift count in the valid region of `ranged`.

    `values` is a tile of counts, or one scalar for all elements.
    """

    name = "check.tile_shift_counts"

    values = operand_def()
    ranged = operand_def(pl.TileType)

    def verify_(self) -> None:
        if isinstance(self.values.type, pl.TileType):
            super().verify_()
        else:
            _check_integer_scalar(self, self.values)


@irdl_op_definition
class TileIndicesOp(ElementsOp):
    """Reports the first index that, plus `offset`, leads from `indexed` out of `whole`.

    `indexed` is `whole` or a slice of it. Only the valid region of `ranged` counts; with `blocks`,
    each value is the byte offset of 32 bytes of it.

    ```mlir
    check.tile_indices %idx, %out, %src, %src, %offset label("pl.gather")
    ```
    """

    name = "check.tile_indices"

    values = operand_def(pl.TileType)
    ranged = operand_def(pl.TileType)
    indexed = operand_def(pl.TileType)
    whole = operand_def(pl.TileType)
    offset = operand_def(i64)
    blocks = opt_prop_def(UnitAttr)
