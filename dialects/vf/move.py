"""Filling and copying registers."""

from enum import Enum, auto
from typing import ClassVar

from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import NUMBERS, STORABLE, DataType
from pypto_mlir.dialects.vf.base import AnyMask, LanewiseOp, UnaryOp
from pypto_mlir.dialects.vf.types import RegType


class DuplicatePos(Enum):
    LOWEST = auto()
    HIGHEST = auto()


@irdl_attr_definition
class DuplicatePosAttr(KeywordAttr[DuplicatePos]):
    name = "vf.pos"


class Undefined(Enum):
    """Why the device has garbage where the host has a copy."""

    INACTIVE_LANES = auto()
    """It stands for the lanes that a masked move keeps, of a name that held no such register."""
    OWN_SCALAR = auto()
    """It is a broadcast of the scalar whose name it takes."""


@irdl_attr_definition
class UndefinedAttr(KeywordAttr[Undefined]):
    name = "vf.undefined"


@irdl_op_definition
class FullOp(LanewiseOp):
    """Broadcasts a scalar, or the lowest or highest lane of a register, to every active lane.

    ```mlir
    %ones = vf.full %one, %mask : !vf.reg<f32>
    ```
    """

    name = "vf.full"
    DTYPES: ClassVar = STORABLE
    MERGES: ClassVar = True

    src = operand_def()
    mask = opt_operand_def(AnyMask)
    merge = opt_operand_def(RegType)
    pos = prop_def(DuplicatePosAttr, default_value=DuplicatePosAttr(DuplicatePos.LOWEST))


@irdl_op_definition
class MoveOp(UnaryOp):
    """A copy of the active lanes of `src`.

    With `undefined`, only the host makes the copy, and checked mode reports that: for
    `inactive_lanes` once a lane of it is used, and for `own_scalar` at once.

    ```mlir
    %updated = vf.move %x, %mask merge(%old) : !vf.reg<f32>
    ```
    """

    name = "vf.move"
    DTYPES: ClassVar = (*NUMBERS, DataType.BOOL)
    MERGES: ClassVar = True

    undefined = opt_prop_def(UndefinedAttr)
