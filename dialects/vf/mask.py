"""Making, combining and retagging masks."""

from abc import ABC
from enum import Enum, auto
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr, VectorType, i32
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.dtypes import FLOATS, X16, X32
from pypto_mlir.dialects.pl.cells import ZeroOp
from pypto_mlir.dialects.vf.base import AnyMask, DataOp, RegisterOp
from pypto_mlir.dialects.vf.types import REGISTER_BYTES, MaskType, RegType, spacing_of
from pypto_mlir.errors import InvalidType, OutOfRange


class MaskPattern(Enum):
    ALL = auto()
    ALLF = auto()
    VL1 = auto()
    VL2 = auto()
    VL3 = auto()
    VL4 = auto()
    VL8 = auto()
    VL16 = auto()
    VL32 = auto()
    VL64 = auto()
    VL128 = auto()
    M3 = auto()
    M4 = auto()
    H = auto()
    Q = auto()

    def true_lanes(self, lanes: int) -> range:
        if self.name.startswith("VL"):
            return range(min(int(self.name[2:]), lanes))
        if self.name.startswith("M"):
            return range(0, lanes, int(self.name[1:]))
        return range({"ALL": lanes, "ALLF": 0, "H": lanes // 2, "Q": lanes // 4}[self.name])


@irdl_attr_definition
class MaskPatternAttr(KeywordAttr[MaskPattern]):
    name = "vf.pattern"


class MaskSourceOp(RegisterOp, ABC):
    """Makes a mask at the granularity of its type: only the first bit of a true lane is set."""

    result = result_def(AnyMask)

    traits = traits_def(Pure())

    @property
    def mask_spacing(self) -> int:
        return spacing_of(self.result.type) or 0

    def check(self) -> None:
        if not self.mask_spacing:
            self.reject(f"makes a b8, b16, b32 or b64 mask, not {self.result.type}", InvalidType)


@irdl_op_definition
class CreateMaskOp(MaskSourceOp):
    """A mask with a fixed pattern.

    `all`; `allf`, none; `vl1` to `vl128`, that many low lanes; `h` and `q`, the low half and
    quarter; `m3` and `m4`, every third and fourth lane.

    ```mlir
    %half = vf.create_mask pattern(h) : !vf.mask<b16>
    ```
    """

    name = "vf.create_mask"

    pattern = prop_def(MaskPatternAttr)


@irdl_op_definition
class UpdateMaskOp(MaskSourceOp):
    """The mask of the lanes below `count`.

    The count is unsigned, so a negative one gives all lanes.

    ```mlir
    %tail = vf.update_mask %count : !vf.mask<b32>
    ```
    """

    name = "vf.update_mask"

    count = operand_def(i32)


@irdl_op_definition
class MaskGenWithRegTensorOp(DataOp):
    """Makes a mask from the bits of a register.

    Lane `i` of `L` is bit `offset * L + i` of `src`, counted from the lowest bit of byte 0. Every
    bit of a true lane is set, not only the first. `offset` is below the width of a lane.

    ```mlir
    %mask = vf.mask_gen_with_reg_tensor %bits offset(1) : !vf.mask<b32>
    ```
    """

    name = "vf.mask_gen_with_reg_tensor"
    DTYPES: ClassVar = (*X16, *X32, *FLOATS)

    src = operand_def(RegType)
    result = result_def(AnyMask)
    offset = prop_def(IntAttr, default_value=IntAttr(0))

    traits = traits_def(Pure())

    @property
    def result_spacing(self) -> int:
        return 1

    def check(self) -> None:
        self.check_dtype(self.dtype)
        if not 0 <= self.offset.data < self.dtype.width:
            self.reject(
                f"needs an offset from 0 to {self.dtype.width - 1} for {self.dtype.keyword}, "
                f"but got {self.offset.data}",
                OutOfRange,
            )


@irdl_op_definition
class MaskCastOp(RegisterOp):
    """Retags a mask, and keeps its 256 bits.

    ```mlir
    %coarse = vf.mask_cast %mask : !vf.mask<b32>
    ```
    """

    name = "vf.mask_cast"

    src = operand_def(MaskType)
    result = result_def(MaskType)

    traits = traits_def(Pure())


class AnyFormOp(RegisterOp, ABC):
    """An op that takes and gives masks in any form: raw bits under any tag, or booleans."""

    traits = traits_def(Pure())

    def verify_(self) -> None:
        self.check()
        for value in (*self.operands, *self.results):
            if spacing_of(value.type) is None:
                self.reject(f"needs a mask, but got {value.type}", InvalidType)


@irdl_op_definition
class RespaceOp(AnyFormOp):
    """Converts between the forms of a mask: raw bits, or one boolean per lane of some width.

    Going to wider lanes drops the bits between them; going to narrower ones clears those bits.

    ```mlir
    %lanes = vf.respace %mask : vector<64xi1>
    ```
    """

    name = "vf.respace"

    src = operand_def(AnyMask)
    result = result_def(AnyMask)


class MaskLogicOp(RegisterOp, ABC):
    """Combines masks over all 256 bits, whatever their tags."""

    result = result_def(MaskType)

    traits = traits_def(Pure())


class MaskBinaryOp(MaskLogicOp, ABC):
    """A bitwise function of the masks `lhs`, `rhs` and `guard`."""

    lhs = operand_def(MaskType)
    rhs = operand_def(MaskType)
    guard = operand_def(MaskType)


@irdl_op_definition
class MaskAndOp(MaskBinaryOp):
    """The intersection of two masks: `lhs & rhs & guard`.

    ```mlir
    %both = vf.mask_and %a, %b, %guard : !vf.mask<b32>
    ```
    """

    name = "vf.mask_and"


@irdl_op_definition
class MaskOrOp(MaskBinaryOp):
    """The union of two masks: `(lhs | rhs) & guard`."""

    name = "vf.mask_or"


@irdl_op_definition
class MaskXorOp(MaskBinaryOp):
    """The symmetric difference of two masks: `(lhs ^ rhs) & guard`."""

    name = "vf.mask_xor"


@irdl_op_definition
class MaskSelectOp(MaskBinaryOp):
    """Chooses bit by bit between two masks: `(lhs & guard) | (rhs & ~guard)`."""

    name = "vf.mask_select"


@irdl_op_definition
class MaskNotOp(MaskLogicOp):
    """The complement of a mask: `~src & guard`."""

    name = "vf.mask_not"

    src = operand_def(MaskType)
    guard = operand_def(MaskType)


def known_bits(mask: SSAValue) -> frozenset[int] | None:
    """The positions of a mask's set bits, if it is a constant."""
    op = mask.owner
    while isinstance(op, MaskCastOp):
        op = op.src.owner
    if isinstance(op, ZeroOp):
        return frozenset()
    if not isinstance(op, MaskSourceOp):
        return None
    lanes = REGISTER_BYTES // op.mask_spacing
    if isinstance(op, CreateMaskOp):
        true_lanes = op.pattern.data.true_lanes(lanes)
    elif isinstance(op, UpdateMaskOp) and (count := constant_int(op.count)) is not None:
        true_lanes = range(min(count % (1 << 32), lanes))
    else:
        return None
    return frozenset(lane * op.mask_spacing for lane in true_lanes)


def stored_spacing(mask: SSAValue) -> int:
    """The distance between the bits that a value holds: raw masks hold them all."""
    return (spacing_of(mask.type) or 1) if isinstance(mask.type, VectorType) else 1
