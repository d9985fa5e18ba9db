"""The families that register ops belong to."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import VectorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.dialects.placement import InVectorFunction
from pypto_mlir.dialects.vf.types import MaskType, RegType, dtype_of, spacing_of
from pypto_mlir.errors import InvalidType, NotSupported

AnyMask = MaskType | VectorType
"""A mask, before or after `vf-legalize-masks`."""

RAW_BITS = 0
"""The spacing of an op that reads all 256 bits of a mask, whatever its tag."""


class RegisterOp(Op, ABC):
    """An op of a vector function. An absent `mask` operand means that every lane is active."""

    traits = traits_def(InVectorFunction())

    @property
    def mask_spacing(self) -> int:
        """The width in bytes of the lanes that the op's mask operands govern."""
        return RAW_BITS

    @property
    def result_spacing(self) -> int:
        """The distance between the bits that the op's mask results can have set."""
        return self.mask_spacing or 1

    @property
    def predicate(self) -> SSAValue | None:
        """The optional `mask` operand."""
        return getattr(self, "mask", None)

    def verify_(self) -> None:
        self.check()
        for value in (*self.operands, *self.results):
            if isinstance(value.type, AnyMask):
                self._check_mask(value)

    def check(self) -> None:
        """Checks all but the granularity of masks, which depends on the dtypes checked here."""

    def _check_mask(self, mask: SSAValue) -> None:
        found = spacing_of(mask.type)
        if found is None:
            self.reject(f"needs a mask, but got {mask.type}", InvalidType)
        needed = self.mask_spacing
        if isinstance(mask.type, VectorType):
            needed = self.result_spacing if mask.owner is self else needed or 1
        if needed and found != needed:
            self.reject(
                f"needs a b{8 * needed} mask, but got {f'b{8 * found}' if found else 'any'}; "
                f"make the mask for a dtype of {8 * needed} bits, such as pl.DT_UINT{8 * needed}",
                InvalidType,
            )

    def check_same_dtype(self, value: SSAValue, dtype: DataType) -> None:
        """Checks a register, or a scalar that stands for a register full of it."""
        if not isinstance(value.type, RegType):
            self.check_dtype(dtype, tuple(SCALAR_TYPES))
            self.check_type("scalar", value, SCALAR_TYPES[dtype])
        elif value.type.dtype is not dtype:
            self.reject(
                f"needs registers of one dtype, but got {dtype.keyword} and "
                f"{value.type.dtype.keyword}; convert or bit_cast one of them",
                InvalidType,
            )


class LanewiseOp(RegisterOp, ABC):
    """Computes each lane from the same lane of its sources.

    Inactive lanes become zero, or with `merge(%old)` keep the lanes of `%old`. The last two
    operands of every member are `mask` and `merge`.
    """

    MERGES: ClassVar[bool] = False

    result = result_def(RegType)

    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def dtype(self) -> DataType:
        return self.result.type.dtype

    @property
    def mask_spacing(self) -> int:
        return self.dtype.size

    @property
    def old(self) -> SSAValue | None:
        """The optional `merge` operand."""
        return getattr(self, "merge", None)

    @property
    def sources(self) -> tuple[SSAValue, ...]:
        optional = (self.predicate is not None) + (self.old is not None)
        return tuple(self.operands[: len(self.operands) - optional])

    def check(self) -> None:
        if self.old is not None and not self.MERGES:
            self.reject(
                "does not support MERGING; inactive lanes are zeroed (ZEROING)", NotSupported
            )
        self.check_dtype(self.dtype)
        self.check_sources()
        if self.old is not None:
            self.check_same_dtype(self.old, self.dtype)

    def check_sources(self) -> None:
        for source in self.sources:
            self.check_same_dtype(source, self.dtype)


class UnaryOp(LanewiseOp, ABC):
    """A lane-wise op on one register."""

    src = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    merge = opt_operand_def(RegType)


class BinaryOp(LanewiseOp, ABC):
    """A lane-wise op on two registers."""

    lhs = operand_def(RegType)
    rhs = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    merge = opt_operand_def(RegType)


class DataOp(RegisterOp, ABC):
    """An op whose mask governs the lanes of its first operand."""

    @property
    def dtype(self) -> DataType:
        return dtype_of(self.operands[0])

    @property
    def mask_spacing(self) -> int:
        return self.dtype.size
