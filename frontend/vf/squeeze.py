"""Compacting active lanes, and appending them to memory."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import SqueezeMode
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Register
from pypto_mlir.frontend.vf.addressing import Address
from pypto_mlir.frontend.vf.chains import StoreChain, note_access, note_boundary
from pypto_mlir.frontend.vf.operands import governing, reinterpret

__all__ = ["squeeze", "squeeze_store_unalign", "squeeze_store_unalign_post"]


@vf_operation()
def squeeze(
    src: Register,
    preg: Mask,
    /,
    *,
    gather_mode: SqueezeMode = SqueezeMode.STORE_REG,
    dtype: DataType | None = None,
) -> Register:
    """The active lanes in order, then zeros. `dtype` reinterprets `src` first.

    `STORE_REG` also tells the next `squeeze_store_unalign` how many bytes to write.
    """
    src = reinterpret(src, dtype)
    mask = governing(preg, src.dtype, "vf.squeeze")
    return Register(emitter().value(vf.SqueezeOp, src.ssa, mask, mode=gather_mode, to=src.ssa.type))


def store_squeezed(tile: Address, src: Register, align_reg: StoreChain, flush: str) -> None:
    note_access(align_reg, flush)
    emitter().op(vf.SqueezeStoreOp, tile.ssa, src.ssa)


@vf_operation()
def squeeze_store_unalign(tile: Address, src: Register, align_reg: StoreChain) -> None:
    """Writes as many bytes as the last `squeeze` kept, AR bytes into `tile`, and advances AR."""
    store_squeezed(tile, src, align_reg, "vf.squeeze_store_unalign_post")


@vf_operation()
def squeeze_store_unalign_post(tile: Address, align_reg: StoreChain) -> None:
    """Ends a chain of squeeze stores. AR keeps its value."""
    note_boundary(align_reg)
