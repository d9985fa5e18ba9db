"""The functions of `torch_npu` that scripts use to prepare a kernel's arguments."""

from types import ModuleType
from typing import Any

from pypto_mlir.errors import InvalidType, NotSupported
from pypto_mlir.runtime import device, torch_standin
from pypto_mlir.runtime.decoding import encode_hf8

_ND, _NZ = 2, 29
_FORMAT = "_pypto_npu_format"
"""Set on the storage of a tensor that `npu_format_cast` made."""
_SCALE_BITS = 0xFFFFE000
_SIGNED_OUTPUT = 1 << 46


class _HiFloat8:
    def __repr__(self) -> str:
        return "torch_npu.hifloat8"


hifloat8 = _HiFloat8()


def _torch() -> Any:
    import torch  # pyright: ignore[reportMissingImports]

    return torch


def npu_trans_quant_param(scale: Any, offset: Any = None, round_mode: int = 0) -> Any:
    """Packs FP32 scales into the words that a quantising store reads."""
    torch = _torch()
    if offset is not None or round_mode:
        raise NotSupported("npu_trans_quant_param takes only a scale: no offset or round_mode")
    if scale.dtype is not torch.float32:
        raise InvalidType(f"npu_trans_quant_param needs a float32 scale, not {scale.dtype}")
    bits = scale.detach().contiguous().view(torch.int32).to(torch.int64)
    return torch_standin.placed(bits & _SCALE_BITS | _SIGNED_OUTPUT)


def npu_format_cast(tensor: Any, acl_format: int) -> Any:
    """A copy that reports the format. Its elements stay in their order."""
    if acl_format not in (_ND, _NZ):
        raise NotSupported(f"npu_format_cast knows {_ND} (ND) and {_NZ} (NZ), not {acl_format!r}")
    copy = tensor.clone(memory_format=_torch().contiguous_format)
    setattr(copy.untyped_storage(), _FORMAT, int(acl_format))
    return torch_standin.placed(copy)


def get_npu_format(tensor: Any) -> int:
    return getattr(tensor.untyped_storage(), _FORMAT, _ND)


def npu_dtype_cast(tensor: Any, dtype: Any) -> Any:
    """Converts to a torch dtype, or to `hifloat8`, whose codes come as `uint8`."""
    torch = _torch()
    if dtype is not hifloat8:
        return torch_standin.placed(tensor.to(dtype, copy=True))
    codes = encode_hf8(tensor.detach().to(torch.float64).contiguous().numpy())
    return torch_standin.placed(torch.tensor(codes))


_FUNCTIONS = (get_npu_format, npu_dtype_cast, npu_format_cast, npu_trans_quant_param)


def fill(module: ModuleType) -> None:
    """Importing `torch_npu` imports torch, as the real one does."""
    torch_standin.install(_torch())

    def missing(name: str) -> Any:
        raise device.NoStandIn(f"torch_npu.{name}")

    members = {function.__name__: function for function in _FUNCTIONS}
    vars(module).update(members, npu=device, hifloat8=hifloat8, __getattr__=missing)
