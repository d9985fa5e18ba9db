"""Changing the dtype of a register."""

from enum import Enum, auto
from typing import ClassVar

from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import STORABLE
from pypto_mlir.dialects.vf.base import RegisterOp
from pypto_mlir.dialects.vf.types import RegType


class CastLayout(Enum):
    ZERO = auto()
    ONE = auto()
    TWO = auto()
    THREE = auto()


@irdl_attr_definition
class CastLayoutAttr(KeywordAttr[CastLayout]):
    name = "vf.layout"


class VFRoundMode(Enum):
    CAST_RINT = auto()
    CAST_ROUND = auto()
    CAST_FLOOR = auto()
    CAST_CEIL = auto()
    CAST_TRUNC = auto()
    CAST_ODD = auto()
    CAST_HYBRID = auto()


class SaturateMode(Enum):
    OFF = auto()
    ON = auto()


@irdl_op_definition
class BitCastOp(RegisterOp):
    """The same 256 bytes under another dtype, of any width.

    ```mlir
    %words = vf.bit_cast %bytes : !vf.reg<ui32>
    ```
    """

    name = "vf.bit_cast"
    DTYPES: ClassVar = STORABLE

    src = operand_def(RegType)
    result = result_def(RegType)

    traits = traits_def(Pure())
