"""Values that depend on the release of the vendor's toolchain."""

from xdsl.dialects.builtin import i64
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, prop_def

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.ambiguities import Ambiguity
from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.errors import InvalidType


@irdl_attr_definition
class AmbiguityAttr(KeywordAttr[Ambiguity]):
    name = "check.ambiguity"


@irdl_op_definition
class PortableOp(CheckOp):
    """Warns if a value differs in any bit from the one that another release computes.

    ```mlir
    check.portable %floored, %truncated ambiguity(integer_division)
    ```
    """

    name = "check.portable"

    ours = operand_def()
    theirs = operand_def()
    ambiguity = prop_def(AmbiguityAttr)

    def verify_(self) -> None:
        if self.ours.type != i64 and not isinstance(self.ours.type, vf.RegType):
            self.reject(f"compares i64 scalars or registers, not {self.ours.type}", InvalidType)
        self.check_type("second value", self.theirs, self.ours.type)
