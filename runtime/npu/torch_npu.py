"""`torch_npu`: the functions that scripts use to prepare a kernel's arguments."""

import sys
from enum import IntEnum
from typing import Any

from pypto_mlir.errors import InvalidType, NotSupported
from pypto_mlir.runtime.launch.tensors import fractal_matrices
from pypto_mlir.runtime.npu import device as npu
from pypto_mlir.runtime.npu import profiler
from pypto_mlir.runtime.npu.refusals import RefusingEnumType

__all__ = [
    "Format",
    "get_npu_format",
    "hifloat8",
    "npu",
    "npu_dtype_cast",
    "npu_format_cast",
    "npu_trans_quant_param",
    "profiler",
]

_SCALE_BITS = 0xFFFFE000
_SIGNED_OUTPUT = 1 << 46


class Format(IntEnum, metaclass=RefusingEnumType):
    ND = 2
    FRACTAL_NZ = 29


class _HiFloat8:
    def __repr__(self) -> str:
        return "torch_npu.hifloat8"


hifloat8 = _HiFloat8()


def _placed(tensor: Any) -> Any:
    """The tensor on the device. A CPU tensor is a valid argument here, as it is of a kernel."""
    return tensor.npu() if tensor.is_cpu else tensor


def npu_trans_quant_param(scale: Any, offset: Any = None, round_mode: int = 0) -> Any:
    """Packs FP32 scales into the words that a quantising store reads."""
    torch = sys.modules["torch"]
    if offset is not None or round_mode:
        raise NotSupported("npu_trans_quant_param takes only a scale: no offset or round_mode")
    if scale.dtype is not torch.float32:
        raise InvalidType(f"npu_trans_quant_param needs a float32 scale, not {scale.dtype}")
    bits = _placed(scale).detach().contiguous().view(torch.int32).to(torch.int64)
    return (bits & _SCALE_BITS) | _SIGNED_OUTPUT


def npu_format_cast(tensor: Any, acl_format: int) -> Any:
    """Copies a tensor into a format. Torch sees the same values; a kernel gets the new order."""
    if acl_format not in tuple(Format):
        known = " and ".join(f"{format.value} ({format.name})" for format in Format)
        raise NotSupported(f"npu_format_cast knows {known}, not {acl_format!r}")
    tensor = _placed(tensor)
    if acl_format == Format.ND:
        return tensor.new_empty(tensor.shape).copy_(tensor)
    if not npu.config.allow_internal_format:
        raise NotSupported("the NZ format needs torch.npu.config.allow_internal_format = True")
    from pypto_mlir.runtime.npu import memory

    return memory.fractal_like(tensor).copy_(tensor)


def get_npu_format(tensor: Any) -> Format:
    return Format.FRACTAL_NZ if fractal_matrices(tensor.untyped_storage()) else Format.ND


def npu_dtype_cast(tensor: Any, dtype: Any) -> Any:
    """Converts to a torch dtype, or to `hifloat8`, whose codes come as `uint8`."""
    from pypto_mlir.dialects.float_values import encode_hf8

    tensor = _placed(tensor)
    if dtype is not hifloat8:
        return tensor.to(dtype, copy=True)
    codes = encode_hf8(tensor.detach().cpu().double().contiguous().numpy())
    return sys.modules["torch"].tensor(codes, device=tensor.device)
