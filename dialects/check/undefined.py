"""Following never-written bytes. A value that may hold some has a shadow, which says where."""

from abc import ABC
from enum import Enum, auto

from xdsl.dialects.builtin import StringAttr, UnitAttr, i64
from xdsl.ir import Operation, OpResult, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.dialects.effects import MAY_FAULT, VARIABLES, Effects
from pypto_mlir.dialects.instrumentation import is_access, is_register_access


@irdl_attr_definition
class ShadowType(ParametrizedAttribute, TypeAttribute):
    """Which bytes of a register, bits of a mask, or scalar are undefined: `!check.shadow`.

    `pl.zero` gives the shadow of a value that is wholly defined. Any other lasts only until the op
    that made it runs again.
    """

    name = "check.shadow"


class Role(Enum):
    BRANCH = auto()
    INDEX = auto()


@irdl_attr_definition
class RoleAttr(KeywordAttr[Role]):
    name = "check.role"


VARIABLE_OPS = (pl.FieldOp, pl.CopyStructOp, pl.SsbufOp, pl.ItemOp)
"""The ops on structs and arrays. They are followed only where undefined data can get to."""


def is_followed(op: Operation) -> bool:
    """Whether `op` works on on-chip memory or on a histogram's counters, not just on values."""
    return is_access(op) or is_register_access(op) or isinstance(op, vf.TallyCountOp)


class _ShadowingOp(CheckOp, ABC):
    """Has a shadow for each operand of another op."""

    def check_count(self, role: str, count: int, subject: Operation, needed: int) -> None:
        if count != needed:
            self.reject(f"needs {needed} {role} for '{subject.name}', but has {count}")


@irdl_op_definition
class DeriveOp(_ShadowingOp):
    """The shadow of `value`, from those of the operands of the op that computed it.

    ```mlir
    %sum_shadow = check.derive %sum[%lhs_shadow, %rhs_shadow] : !check.shadow
    ```
    """

    name = "check.derive"

    value = operand_def()
    shadows = var_operand_def(ShadowType)
    result = result_def(ShadowType)

    def verify_(self) -> None:
        if not isinstance(self.value, OpResult) or self.value.op.regions:
            self.reject("needs the result of an op without regions")
        subject = self.value.op
        self.check_count("shadows", len(self.shadows), subject, len(subject.operands))


@irdl_op_definition
class FollowOp(_ShadowingOp):
    """Gives the next op on memory a shadow for each operand, and takes one for each result.

    When that op runs, `check.undefined` does to the shadow of on-chip memory what the op does to
    the memory, and likewise for a struct, an array or SSBUF. Ops that touch none of those may stand
    between the two.

    ```mlir
    check.follow [%none, %none, %x_shadow]
    ```
    """

    name = "check.follow"

    shadows = var_operand_def(ShadowType)
    outputs = var_result_def(ShadowType)

    @property
    def subject(self) -> Operation:
        """The next op on memory before another `check.follow`, or failing that the next op."""
        op = self.next_op
        while op is not None and not isinstance(op, FollowOp):
            if is_followed(op) or isinstance(op, VARIABLE_OPS):
                return op
            op = op.next_op
        if self.next_op is None:
            self.reject("needs an op after it")
        return self.next_op

    def verify_(self) -> None:
        subject = self.subject
        self.check_count("shadows", len(self.shadows), subject, len(subject.operands))
        self.check_count("results", len(self.outputs), subject, len(subject.results))
        if not is_followed(subject) and not isinstance(subject, (vf.SqueezeOp, *VARIABLE_OPS)):
            self.reject(f"cannot follow '{subject.name}', which touches no memory")


@irdl_op_definition
class UseOp(CheckOp):
    """Reports an undefined scalar that steers a `branch`, or is an `index`, offset or extent.

    ```mlir
    check.use %offset_shadow role(index) label("pl.load")
    ```
    """

    name = "check.use"

    shadow = operand_def(ShadowType)
    role = prop_def(RoleAttr)
    label = prop_def(StringAttr)


@irdl_op_definition
class CarryOp(CheckOp):
    """Copies shadows, all at once, so that they last through the next trip of a loop."""

    name = "check.carry"

    shadows = var_operand_def(ShadowType)
    copies = var_result_def(ShadowType)

    def verify_(self) -> None:
        if len(self.copies) != len(self.shadows):
            self.reject("needs a result for each shadow")


class ArrayCheckOp(CheckOp, ABC):
    """Stands after an access to an element of an array."""

    array = operand_def(pl.ArrayType)
    index = operand_def(i64)

    def effects(self) -> Effects:
        # Making the array again forgets what has been written.
        return [*super().effects(), VARIABLES.read(self.array), MAY_FAULT]


@irdl_op_definition
class ItemWrittenOp(ArrayCheckOp):
    """Notes that an element of an array is defined."""

    name = "check.item_written"


@irdl_op_definition
class ItemReadOp(ArrayCheckOp):
    """Reports an element of an array that is undefined. If it is `unused`, that is a warning.

    ```mlir
    check.item_read %counts, %i
    ```
    """

    name = "check.item_read"

    unused = opt_prop_def(UnitAttr)
