"""The kernels that torch's dispatcher finds for the device."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from pypto_mlir.runtime.launch.tensors import fractal_matrices
from pypto_mlir.runtime.npu import memory
from pypto_mlir.runtime.npu.host_calls import operator, run_by_transfer, run_on_host
from pypto_mlir.runtime.npu.memory import CPU, CPU_KERNEL, aten, torch
from pypto_mlir.runtime.npu.refusals import NoShim
from pypto_mlir.runtime.npu.registration import lasting_library
from pypto_mlir.runtime.npu.streams import index_of, with_index

_METADATA_ONLY = """
    _reshape_alias as_strided is_set_to set_.source_Storage set_.source_Storage_storage_offset
    set_.source_Tensor unfold view view_as_complex view_as_real
"""
_COMPOSITE = """
    _convolution _to_copy conj_physical_ constant_pad_nd convolution convolution_backward copy_
    full full_like mode.values ones ones_like repeat zeros zeros_like
"""
"""The operators whose generic kernel fails on this device, or costs it a pass over memory."""
_FUSED_BY_DEVICE = """
    gru.data gru.input gru_cell lstm.data lstm.input lstm_cell scaled_dot_product_attention
"""
"""The operators that pick a kernel by device, above autograd, and would find a slow one or none."""

_DECOMPOSITION = torch._C.DispatchKey.CompositeImplicitAutograd

_library, _fallbacks = lasting_library(torch, "aten"), lasting_library(torch, "_")


def _enter(kernel: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Hides a kernel's own use of torch from the caller's modes, as if it were written in C++."""
    with torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
        return kernel(*arguments, **keywords)


def _empty(name: str, /, *arguments: Any, device: Any, **keywords: Any) -> Any:
    return memory.unwritten(operator(name)(*arguments, device=CPU, **keywords), index_of(device))


def _resize(tensor: Any, size: list[int], **keywords: Any) -> Any:
    storage = tensor.untyped_storage()
    needed = (tensor.storage_offset() + math.prod(size)) * tensor.itemsize
    if needed > (held := memory.capacity(storage)):
        grown = torch.full((needed,), memory.UNWRITTEN, dtype=torch.uint8, device=CPU)
        grown.untyped_storage()[:held].copy_(memory.host_storage(storage)[:held])
        memory.adopt(tensor, memory.on_host(tensor, grown.untyped_storage()))
    return aten.resize_.default.redispatch(CPU_KERNEL, tensor, size, **keywords)


def _clear(tensor: Any) -> Any:
    memory.adopt(tensor, torch.empty(0, dtype=tensor.dtype, device=CPU))
    return tensor


def _clone(tensor: Any, **keywords: Any) -> Any:
    """Copies a tensor. A copy of a whole NZ tensor is NZ."""
    matrices = fractal_matrices(tensor.untyped_storage())
    if matrices == memory.matrices_of(tensor) and tensor.is_contiguous():
        return memory.fractal_like(tensor).copy_(tensor)
    return run_on_host("clone", tensor, **keywords)


def _dropout(tensor: Any, p: float, train: bool | None) -> tuple[Any, Any]:
    """Dropout with the device's generator, which the CPU's kernel cannot take."""
    p = 0 if train is False else p
    kept = torch.empty_like(tensor, dtype=torch.bool).bernoulli_(1 - p)
    return tensor * kept * (0 if p == 1 else 1 / (1 - p)), kept


def _refuse_autocast(*arguments: Any, **keywords: Any) -> None:
    raise NoShim.of("torch.autocast('npu')")


def _kernels() -> dict[str, Callable[..., Any]]:
    names = [
        name.removeprefix("aten::")
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
        if name.startswith("aten::") and name != "aten::_pin_memory"
    ]
    kernels: dict[str, Callable[..., Any]] = {
        name: partial(run_on_host, name) for name in (*names, *_COMPOSITE.split())
    }
    for name in _METADATA_ONLY.split():
        kernels[name] = partial(operator(name).redispatch, CPU_KERNEL)
    for name in ("empty.memory_format", "empty_strided"):
        kernels[name] = partial(_empty, name)
    return kernels | {
        "_efficientzerotensor": aten.zeros.default,  # The original has no memory to share.
        # So that `TransformerEncoder` makes no nested tensor.
        "_nested_tensor_from_mask_left_aligned": lambda tensor, mask: False,
        "clone": _clone,
        "native_dropout": _dropout,
        "resize_": _resize,
        "set_": _clear,
    }


def _transfer(name: str, tensor: Any, /, *arguments: Any, **keywords: Any) -> Any:
    def resolved(value: Any) -> Any:
        return with_index(value) if isinstance(value, torch.device) else value

    keywords = {key: resolved(value) for key, value in keywords.items()}
    return operator(name)._op_dk(_DECOMPOSITION, tensor, *map(resolved, arguments), **keywords)


@cache
def follow_current_device() -> None:
    """Makes `.to("npu")` mean the current device, which torch's C++ takes to be 0."""
    for name in ("to.device", "to.dtype_layout"):
        for key in ("AutogradCPU", "CPU", "AutogradPrivateUse1", "PrivateUse1"):
            _library.impl(name, partial(_enter, _transfer, name), key)


def register() -> None:
    # `torch.compile` must not trace the kernels. Its public switch takes seconds to import.
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(_enter.__code__, frames._FrameExecStrategy(skip, skip))
    for name, kernel in _kernels().items():
        # A project may have brought its own.
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", "PrivateUse1"):
            _library.impl(name, partial(_enter, kernel), "PrivateUse1")
    for name in _FUSED_BY_DEVICE.split():
        for key in ("AutogradPrivateUse1", "PrivateUse1"):
            _library.impl(name, partial(_enter, run_by_transfer, name), key)
    _fallbacks.fallback(_refuse_autocast, "AutocastPrivateUse1")
