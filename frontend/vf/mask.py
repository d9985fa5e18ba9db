"""Making and combining masks."""

from collections.abc import Sequence

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import MaskPattern
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Number, Register, Scalar, to_host

__all__ = ["create_mask", "mask_gen_with_reg_tensor", "update_mask"]


def mask_for(dtype: DataType) -> vf.MaskType:
    """The mask for lanes of `dtype`, which must be one that a register can hold."""
    return vf.mask_type(vf.RegType(dtype).dtype.size)


@vf_operation()
def create_mask(pattern: MaskPattern = MaskPattern.ALL, dtype: DataType = DataType.FP32) -> Mask:
    """A fixed pattern over the lanes of `dtype`."""
    return Mask(emitter().value(vf.CreateMaskOp, pattern=pattern, to=mask_for(dtype)), dtype)


@vf_operation()
def update_mask(scalar: Number, dtype: DataType = DataType.FP32) -> Mask:
    """The first `scalar` lanes of `dtype`. The count is read as 32 unsigned bits."""
    if _is_large_and_unsigned(scalar):
        # A count such as 0xFFFFFFFF means all lanes. Checked mode must not take it for -1.
        most = scalars.convert(vf.REGISTER_BYTES, DataType.UINT32)
        scalar = scalars.binary("min", scalars.convert(scalar, DataType.UINT32), most)
    count = scalars.materialize(scalar, DataType.UINT32)
    return Mask(emitter().value(vf.UpdateMaskOp, count, to=mask_for(dtype)), dtype)


def _is_large_and_unsigned(count: Number) -> bool:
    """Whether a count that is not negative may have the sign bit of 32 bits set."""
    if isinstance(count, Scalar):
        return count.dtype is DataType.UINT32
    return to_host(count) >= (1 << 31)


@vf_operation()
def mask_gen_with_reg_tensor(src: Register, /, *, offset: int = 0) -> Mask:
    """A mask over the `L` lanes of `src`, read from its bits `offset * L` and up."""
    cls, result_type = vf.MaskGenWithRegTensorOp, mask_for(src.dtype)
    return Mask(emitter().value(cls, src.ssa, offset=offset, to=result_type), src.dtype)


def registers_or_masks(
    name: str, sources: Sequence[Register | Mask]
) -> tuple[list[Register], list[Mask]]:
    """The sources as registers or as masks; the other list is empty."""
    registers = [source for source in sources if isinstance(source, Register)]
    masks = [source for source in sources if isinstance(source, Mask)]
    if registers and masks:
        raise InvalidType(f"{name} takes two data registers or two masks, but got one of each")
    return registers, masks


def combine_masks(cls: type[vf.MaskLogicOp], sources: list[Mask], preg: Mask) -> Mask:
    """Emits a logic op on masks. The result has the granularity that the sources share, if any."""
    spacings = {source.spacing for source in sources}
    result_type = vf.mask_type(spacings.pop() if len(spacings) == 1 else 0)
    operands = (mask.ssa for mask in (*sources, preg))
    return Mask(emitter().value(cls, *operands, to=result_type), sources[0].nominal)
