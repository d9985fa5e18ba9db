"""A core's special registers, as the kernel's body sees them."""

from abc import ABC
from enum import Enum, auto

from xdsl.dialects.builtin import IntAttr, UnitAttr, i64
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)

from pypto_mlir.dialects.base import Op, constant_int
from pypto_mlir.dialects.effects import SPECIAL_REGISTERS, Effects
from pypto_mlir.dialects.placement import InKernel
from pypto_mlir.errors import InvalidVal, OutOfRange

CTRL_AT_LAUNCH = 0x1001_0000_0000_0008


class SaturationFlagMode(Enum):
    FLOAT = auto()
    FLOAT8 = auto()
    INT = auto()
    CAST = auto()


SATURATION_FLAGS = {
    SaturationFlagMode.FLOAT: (48, 0),
    SaturationFlagMode.FLOAT8: (50, 0),
    SaturationFlagMode.INT: (53, 1),
    SaturationFlagMode.CAST: (59, 0),
}
"""The CTRL bit of each mode, and the value that enables it."""

_WRITABLE_BITS = (6, 7, 8, 9, 10, 45, 48, 50, 53, 59, 60)
_ATOMIC_FIELDS = {(6, 8): "dtype", (9, 10): "operation"}
"""The fields of CTRL that set up atomic stores. In each, the value of all ones is invalid."""


def bit_field(start: int, end: int) -> int:
    """The word with bits `start` to `end` set, both included."""
    return (2 << end) - (1 << start)


class SpecialRegisterOp(Op, ABC):
    """Reads or writes state that a core keeps between vector functions."""

    traits = traits_def(InKernel())

    def effects(self) -> Effects:
        return SPECIAL_REGISTERS.update()


class CtrlOp(SpecialRegisterOp, ABC):
    """Reads or writes bits `start` to `end`, both included, of the 64-bit CTRL register.

    Every block starts with CTRL at `0x1001000000000008`.
    """

    start = prop_def(IntAttr)
    end = prop_def(IntAttr)

    @property
    def field(self) -> int:
        return bit_field(self.start.data, self.end.data)

    def verify_(self) -> None:
        start, end = self.start.data, self.end.data
        if not 0 <= start <= end <= 63:
            self.reject(f"names bits {start}..{end}, but needs 0 <= start <= end <= 63", OutOfRange)


@irdl_op_definition
class GetCtrlOp(CtrlOp):
    """Reads a field of CTRL, shifted down to bit 0.

    ```mlir
    %saturates = pl.get_ctrl start(53) end(53) : i64
    ```
    """

    name = "pl.get_ctrl"

    result = result_def(i64)

    def effects(self) -> Effects:
        return [SPECIAL_REGISTERS.read()]


@irdl_op_definition
class SetCtrlOp(CtrlOp):
    """Writes the low bits of `value` to a field of CTRL. Only these bits can be written:

    | Bits | At launch | Meaning |
    |---|---|---|
    | 6..8, 9..10 | 0 | Dtype (0 to 6) and operation (0 to 2) of atomic stores; only kept |
    | 45 | 0 | HF8 mode of matmul; only kept |
    | 48 | 1 | 0: FP16 arithmetic and conversions to narrow floats saturate |
    | 50 | 0 | 1: NaN stays NaN when saturating to FP8 |
    | 53 | 0 | 1: integer arithmetic on registers saturates |
    | 59 | 0 | 0: conversions to integers saturate |
    | 60 | 1 | 0: each conversion's own `saturate` decides, instead of bits 48 and 59 |

    ```mlir
    pl.set_ctrl %one start(53) end(53)
    ```
    """

    name = "pl.set_ctrl"

    value = operand_def(i64)

    def verify_(self) -> None:
        super().verify_()
        for bit in range(self.start.data, self.end.data + 1):
            if bit not in _WRITABLE_BITS:
                self.reject(
                    f"cannot write bit {bit} of CTRL; the writable bits are "
                    f"{', '.join(map(str, _WRITABLE_BITS))}"
                )
        written = ((constant_int(self.value) or 0) << self.start.data) & self.field
        for (start, end), meaning in _ATOMIC_FIELDS.items():
            if (value := (written & bit_field(start, end)) >> start) == bit_field(0, end - start):
                self.reject(
                    f"writes {value} to bits {start}..{end}, which is no atomic {meaning}; "
                    f"use 0 to {value - 1}",
                    InvalidVal,
                )


@irdl_op_definition
class GetSprOp(SpecialRegisterOp):
    """The AR register: the bytes that squeeze stores have written since `vf.clear_spr`.

    ```mlir
    %bytes = pl.get_spr : i64
    ```
    """

    name = "pl.get_spr"

    result = result_def(i64)

    def effects(self) -> Effects:
        return [SPECIAL_REGISTERS.read()]


@irdl_op_definition
class SetVecMaskOp(SpecialRegisterOp):
    """Sets the 128 bits that `vf.get_mask_spr` reads, all ones at launch. Tile ops ignore them.

    ```mlir
    pl.set_vec_mask %high, %low
    ```
    """

    name = "pl.set_vec_mask"

    high = operand_def(i64)
    low = operand_def(i64)


@irdl_op_definition
class SetMaskModeOp(SpecialRegisterOp):
    """Declares the vector mask a bitmap, or with `count` an element count.

    No result depends on it: tile ops set their own mask, and `vf.get_mask_spr` reads a bitmap.

    ```mlir
    pl.set_mask_mode count
    ```
    """

    name = "pl.set_mask_mode"

    count = opt_prop_def(UnitAttr)
