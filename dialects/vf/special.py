"""Reading and clearing a core's special registers."""

from enum import Enum, auto

from xdsl.irdl import irdl_attr_definition, irdl_op_definition, prop_def, result_def

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.effects import SPECIAL_REGISTERS, Effects
from pypto_mlir.dialects.vf.base import AnyMask, RegisterOp


class MaskWidth(Enum):
    B32 = auto()
    B16 = auto()

    @property
    def spacing(self) -> int:
        return 4 if self is MaskWidth.B32 else 2


@irdl_attr_definition
class MaskWidthAttr(KeywordAttr[MaskWidth]):
    name = "vf.mask_width"


@irdl_op_definition
class GetMaskSprOp(RegisterOp):
    """The mask whose lane `i` is bit `i` of what `pl.set_vec_mask` last set.

    Every bit of a true lane is set. `b32` reads only the low 64 bits, and `b16` all 128.

    ```mlir
    %mask = vf.get_mask_spr width(b16) : !vf.mask<b16>
    ```
    """

    name = "vf.get_mask_spr"

    width = prop_def(MaskWidthAttr)
    result = result_def(AnyMask)

    @property
    def mask_spacing(self) -> int:
        return self.width.data.spacing

    @property
    def result_spacing(self) -> int:
        return 1

    def effects(self) -> Effects:
        return [SPECIAL_REGISTERS.read()]


@irdl_op_definition
class ClearSprOp(RegisterOp):
    """Zeroes the AR register, in which squeeze stores count the bytes that they write."""

    name = "vf.clear_spr"

    def effects(self) -> Effects:
        return [SPECIAL_REGISTERS.write()]
