"""Reading and clearing a core's special registers."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import integer
from pypto_mlir.dialects.vf import MaskWidth
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask

__all__ = ["clear_spr", "get_mask_spr"]


@vf_operation()
def get_mask_spr(*, width: MaskWidth = MaskWidth.B32) -> Mask:
    """The mask whose lane `i` is bit `i` of what `pl.set_vec_mask` last set."""
    mask = emitter().value(vf.GetMaskSprOp, width=width, to=vf.mask_type(width.spacing))
    return Mask(mask, integer(8 * width.spacing, signed=False))


@vf_operation()
def clear_spr() -> None:
    """Zeroes the count of bytes that squeeze stores have written."""
    emitter().op(vf.ClearSprOp)
