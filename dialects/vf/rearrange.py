"""Moving lanes about, in registers and in masks, and numbering them."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr, f32, i64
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
from pypto_mlir.dialects.dtypes import (
    F16_F32,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SCALAR_TYPES,
    X8,
    X16,
    X32,
    X64,
    DataType,
    integer,
)
from pypto_mlir.dialects.vf.base import AnyMask, DataOp, RegisterOp
from pypto_mlir.dialects.vf.mask import AnyFormOp
from pypto_mlir.dialects.vf.types import RegType
from pypto_mlir.errors import InvalidType


class PackPart(Enum):
    LOWER = auto()
    UPPER = auto()


class IndexOrder(Enum):
    INCREASE_ORDER = auto()
    DECREASE_ORDER = auto()


@irdl_attr_definition
class PackPartAttr(KeywordAttr[PackPart]):
    name = "vf.part"


@irdl_attr_definition
class IndexOrderAttr(KeywordAttr[IndexOrder]):
    name = "vf.order"


class WeaveOp(DataOp, ABC):
    """Deals the lanes of two registers out to two others."""

    DTYPES: ClassVar = NUMBERS

    lhs = operand_def(RegType)
    rhs = operand_def(RegType)
    first = result_def(RegType)
    second = result_def(RegType)

    traits = traits_def(Pure())

    def check(self) -> None:
        self.check_dtype(self.dtype)
        for value in (self.rhs, *self.results):
            self.check_same_dtype(value, self.dtype)


@irdl_op_definition
class InterleaveOp(WeaveOp):
    """Interleaves two registers: the two halves of `lhs[0], rhs[0], lhs[1], rhs[1], ...`.

    ```mlir
    %low, %high = vf.interleave %a, %b : !vf.reg<f32>, !vf.reg<f32>
    ```
    """

    name = "vf.interleave"


@irdl_op_definition
class DeInterleaveOp(WeaveOp):
    """The even and the odd lanes of `lhs` followed by `rhs`: the inverse of `vf.interleave`."""

    name = "vf.de_interleave"


class ResizeOp(DataOp, ABC):
    """Converts between a whole register and the `lower` or `upper` half of a narrower one."""

    src = operand_def(RegType)
    result = result_def(RegType)
    part = prop_def(PackPartAttr, default_value=PackPartAttr(PackPart.LOWER))

    traits = traits_def(Pure())

    @property
    @abstractmethod
    def result_dtype(self) -> DataType: ...

    def check(self) -> None:
        self.check_dtype(self.dtype)
        if (found := self.result.type.dtype) is not (needed := self.result_dtype):
            self.reject(
                f"turns {self.dtype.keyword} into {needed.keyword}, not {found.keyword}; "
                f"use dtype={needed!r}",
                InvalidType,
            )


@irdl_op_definition
class PackOp(ResizeOp):
    """The low half of each lane's bits, unsigned and not saturated, in one half of the result.

    The other half is zero.

    ```mlir
    %bytes = vf.pack %x part(upper) : !vf.reg<ui8>
    ```
    """

    name = "vf.pack"
    DTYPES: ClassVar = (*X16, *X32, *X64, *FLOATS)

    @property
    def result_dtype(self) -> DataType:
        return integer(self.dtype.width // 2, signed=False)


@irdl_op_definition
class UnpackOp(ResizeOp):
    """One half of `src`, extended to twice the width according to its sign."""

    name = "vf.unpack"
    DTYPES: ClassVar = (*X8, *X16, *X32)

    @property
    def result_dtype(self) -> DataType:
        return integer(2 * self.dtype.width, signed=self.dtype.is_signed())


class MaskShuffleOp(AnyFormOp, ABC):
    """Moves the raw bits of masks, whatever their tags."""

    @abstractmethod
    def spacing_from(self, *sources: int) -> int:
        """A divisor of the positions of the results' set bits, given one for each source."""


class MaskWeaveOp(MaskShuffleOp, ABC):
    """Deals out the bits of two masks, in the groups that govern lanes of `width` bits.

    The width is 8, 16 or 32, and need not be that of the masks' tags.
    """

    lhs = operand_def(AnyMask)
    rhs = operand_def(AnyMask)
    first = result_def(AnyMask)
    second = result_def(AnyMask)
    width = prop_def(IntAttr)

    def spacing_from(self, *sources: int) -> int:
        return min(self.width.data // 8, *sources)

    def check(self) -> None:
        if self.width.data not in (8, 16, 32):
            self.reject(
                f"works on lanes of 8, 16 or 32 bits, not {self.width.data}; "
                "name a dtype of such a width",
                InvalidType,
            )


@irdl_op_definition
class MaskInterleaveOp(MaskWeaveOp):
    """Interleaves two masks, as `vf.interleave` does two registers.

    ```mlir
    %low, %high = vf.mask_interleave %a, %b width(16) : !vf.mask<b16>, !vf.mask<b16>
    ```
    """

    name = "vf.mask_interleave"


@irdl_op_definition
class MaskDeInterleaveOp(MaskWeaveOp):
    """Deinterleaves two masks, as `vf.de_interleave` does two registers."""

    name = "vf.mask_de_interleave"


class MaskResizeOp(MaskShuffleOp, ABC):
    """Converts between the even bits of one mask and the `lower` or `upper` half of another."""

    src = operand_def(AnyMask)
    result = result_def(AnyMask)
    part = prop_def(PackPartAttr, default_value=PackPartAttr(PackPart.LOWER))


@irdl_op_definition
class MaskPackOp(MaskResizeOp):
    """The even bits of `src` in one half of the result. The other half is clear.

    ```mlir
    %finer = vf.mask_pack %mask part(upper) : !vf.mask<b16>
    ```
    """

    name = "vf.mask_pack"

    def spacing_from(self, *sources: int) -> int:
        return max(sources[0] // 2, 1)


@irdl_op_definition
class MaskUnpackOp(MaskResizeOp):
    """One half of `src` in the even bits of the result. The odd bits are clear."""

    name = "vf.mask_unpack"

    def spacing_from(self, *sources: int) -> int:
        return min(sources[0] * 2, 8)


class NumberingOp(RegisterOp, ABC):
    """Fills a register with a count that runs along its lanes."""

    result = result_def(RegType)

    traits = traits_def(Pure())

    @property
    def dtype(self) -> DataType:
        return self.result.type.dtype

    def check(self) -> None:
        self.check_dtype(self.dtype)


@irdl_op_definition
class UnsqueezeOp(NumberingOp):
    """The exclusive prefix sum of a mask: in every lane, the number of active lanes below it.

    ```mlir
    %ranks = vf.unsqueeze %mask : !vf.reg<ui32>
    ```
    """

    name = "vf.unsqueeze"
    DTYPES: ClassVar = (*X8, *X16, *X32)

    src = operand_def(AnyMask)

    @property
    def mask_spacing(self) -> int:
        return self.dtype.size


@irdl_op_definition
class ArangeOp(NumberingOp):
    """An iota: `start + i` in lane `i`, or with `decrease_order` the same lanes reversed.

    Integers wrap. For float lanes `start` is an `i64` or `f32`, and the exact sum is rounded once.

    ```mlir
    %countdown = vf.arange %start order(decrease_order) : !vf.reg<i32>
    ```
    """

    name = "vf.arange"
    DTYPES: ClassVar = (*INTEGERS, *F16_F32)

    start = operand_def()
    order = prop_def(IndexOrderAttr, default_value=IndexOrderAttr(IndexOrder.INCREASE_ORDER))

    def check(self) -> None:
        super().check()
        allowed = (i64, f32) if self.dtype.is_float() else (SCALAR_TYPES[self.dtype],)
        if self.start.type not in allowed:
            self.reject(
                f"needs a start of {' or '.join(map(str, allowed))} for {self.dtype.keyword} "
                f"lanes, but got {self.start.type}",
                InvalidType,
            )
