"""Registers, masks and pointers."""

from enum import Enum
from typing import cast

from xdsl.dialects.builtin import VectorType, i1
from xdsl.ir import Attribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.dtypes import STORABLE, DataType, listing
from pypto_mlir.errors import InvalidType

REGISTER_BYTES = 256


class Granularity(Enum):
    """The lane width that a mask is meant for. The value is the distance between its bits."""

    B8 = 1
    B16 = 2
    B32 = 4
    B64 = 8
    ANY = 0


@irdl_attr_definition
class RegType(KeywordAttr[DataType], TypeAttribute):
    """256 bytes seen as little-endian lanes of one dtype: `!vf.reg<ui16>`. `i16` is signed."""

    name = "vf.reg"

    @property
    def dtype(self) -> DataType:
        return self.data

    @property
    def lanes(self) -> int:
        return REGISTER_BYTES // self.data.size

    def verify(self) -> None:
        if self.data not in STORABLE:
            raise Violation(
                f"a register cannot hold {self.data.keyword}; use one of {listing(STORABLE)}",
                InvalidType,
            )


@irdl_attr_definition
class MaskType(KeywordAttr[Granularity], TypeAttribute):
    """256 raw bits, one per register byte: `!vf.mask<b16>`.

    A lane is active if the bit of its first byte is set. The parameter (`b8`, `b16`, `b32`, `b64`
    or `any`) is only a tag, which must match the lanes of the op that reads the mask.
    """

    name = "vf.mask"


@irdl_attr_definition
class PtrType(KeywordAttr[DataType], TypeAttribute):
    """A byte address in Vec memory, and the element that offsets count: `!vf.ptr<f32>`."""

    name = "vf.ptr"

    @property
    def dtype(self) -> DataType:
        return self.data


def mask_type(spacing: int) -> MaskType:
    """The mask for lanes of `spacing` bytes."""
    return MaskType(Granularity(spacing))


def lane_booleans(spacing: int) -> VectorType:
    """The legalised form of a mask: only every `spacing`-th bit, the others being clear."""
    return VectorType(i1, [REGISTER_BYTES // spacing])


_LANE_SPACINGS: dict[Attribute, int] = {lane_booleans(spacing): spacing for spacing in (1, 2, 4, 8)}


def spacing_of(type_: Attribute) -> int | None:
    """The bytes per lane that a mask in either form is for: 0 for `any`, None for other types."""
    if isinstance(type_, MaskType):
        return type_.data.value
    return _LANE_SPACINGS.get(type_) if isinstance(type_, VectorType) else None


def dtype_of(value: SSAValue) -> DataType:
    """The element type of a register, pointer or tile."""
    return cast(RegType, value.type).dtype
