"""What the ops of a SIMT function share."""

from abc import ABC

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import opt_operand_def, traits_def
from xdsl.traits import Pure

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.dialects.placement import InSimtFunction
from pypto_mlir.dialects.warps import element_of, is_warp
from pypto_mlir.errors import InvalidType


class ThreadOp(Op, ABC):
    """An op that a thread runs. Integers are signed unless the op says `unsigned`."""

    traits = traits_def(InSimtFunction())

    def dtype_of(self, value: SSAValue) -> DataType:
        dtype = scalar_dtype(element_of(value.type), unsigned="unsigned" in self.properties)
        if dtype is None:
            self.reject(f"works on scalars, not {value.type}", InvalidType)
        return dtype

    def check_element(self, role: str, value: SSAValue, expected: Attribute) -> None:
        """Does `check_type` for one thread's value."""
        if (found := element_of(value.type)) != (expected := element_of(expected)):
            self.reject(f"needs {expected} for its {role}, but got {found}", InvalidType)


class LanewiseOp(ThreadOp, ABC):
    """A total function of the thread's own operands, which any lane may compute."""

    traits = traits_def(Pure())

    def verify_(self) -> None:
        if is_warp(self.results[0].type) != any(map(is_warp, self.operand_types)):
            self.reject("gives a vector if it takes one, and otherwise a scalar", InvalidType)


class PredicatedOp(ThreadOp, ABC):
    """An op that only the active lanes take part in: those whose control flow is at this point.

    `active` narrows them to the lanes whose bit it has, and is the same for the whole warp.
    `simt-predicate` adds it in place of the branches that divide a warp.
    """

    active = opt_operand_def(i32)
