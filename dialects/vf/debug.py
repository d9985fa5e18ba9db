"""Printing registers and masks, which only the host can do."""

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def

from pypto_mlir.dialects.effects import OUTPUT, Effects
from pypto_mlir.dialects.vf.base import RAW_BITS, AnyMask, RegisterOp
from pypto_mlir.dialects.vf.types import RegType, spacing_of
from pypto_mlir.errors import InvalidType


@irdl_op_definition
class DumpOp(RegisterOp):
    """Prints every lane of a register, or 0 or 1 for each lane that a mask is meant for.

    A mask with the tag `any` shows all 256 bits. `flag` and `located` are as for `pl.dump_data`.
    No check takes this for a use of the lanes, so they may hold garbage.

    ```mlir
    vf.dump %sum flag("sum") located
    ```
    """

    name = "vf.dump"

    src = operand_def()
    flag = opt_prop_def(StringAttr)
    located = opt_prop_def(UnitAttr)

    @property
    def mask_spacing(self) -> int:
        return spacing_of(self.src.type) or RAW_BITS

    def check(self) -> None:
        if not isinstance(self.src.type, RegType | AnyMask):
            self.reject(
                f"needs a register or a mask, but got {self.src.type}; use pl.printf for a scalar, "
                "and pl.dump_data for a tile",
                InvalidType,
            )

    def effects(self) -> Effects:
        return [OUTPUT.write()]
