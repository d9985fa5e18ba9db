"""Makes `npu` a name for the CPU in torch.

A `TorchFunctionMode` would be tidier, but it is per thread and slows every small op. So only the
functions that take a device are wrapped.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib import import_module
from typing import Any

from pypto_mlir.runtime import device

_FACTORIES = """
    arange as_tensor asarray bartlett_window blackman_window empty empty_like empty_permuted
    empty_strided eye full full_like hamming_window hann_window kaiser_window linspace logspace
    normal ones ones_like rand rand_like randint randint_like randn randn_like randperm range
    scalar_tensor tensor tril_indices triu_indices zeros zeros_like
"""
_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros"

_ON_DEVICE = "_pypto_on_npu"
"""Set on the storage of a tensor that a script placed on the device."""


def _is_npu(value: Any) -> bool:
    if type(value) is int:  # A bare index, as from `current_device()`, names the accelerator.
        return True
    if isinstance(value, str):
        return value == "npu" or value.startswith("npu:")
    return type(value).__name__ == "device" and value.type == "npu"


def _storage(tensor: Any) -> Any:
    return tensor.untyped_storage() if str(tensor.layout) == "torch.strided" else tensor


def placed(tensor: Any) -> Any:
    setattr(_storage(tensor), _ON_DEVICE, True)
    return tensor


def _is_placed(tensor: Any) -> bool:
    return hasattr(_storage(tensor), _ON_DEVICE)


def _factory(original: Callable[..., Any], may_share: bool) -> Callable[..., Any]:
    @wraps(original)
    def create(*arguments: Any, **keywords: Any) -> Any:
        if not _is_npu(keywords.get("device")):
            return original(*arguments, **keywords)
        tensor = original(*arguments, **keywords | {"device": "cpu"})
        return placed(tensor.clone() if may_share and not _is_placed(tensor) else tensor)

    create.__qualname__ = original.__name__  # Pickle finds a function by this name.
    return create


def _patch_transfers(torch: Any) -> None:
    """A transfer copies, so that a kernel cannot change the host's reference through it."""
    original_to, original_cpu = torch.Tensor.to, torch.Tensor.cpu

    def to_host(tensor: Any) -> Any:
        # A tensor on the device reports `cpu` as its own, so naming that may be a transfer too.
        # A leaf of autograd that was never placed is surely on the host, and must stay a leaf.
        stays = tensor.requires_grad and tensor.is_leaf and not _is_placed(tensor)
        return tensor if stays else tensor.clone()

    @wraps(original_to)
    def to(self: Any, *arguments: Any, **keywords: Any) -> Any:
        target = keywords.get("device", arguments[0] if arguments else None)
        to_npu = _is_npu(target)
        if to_npu and "device" in keywords:
            keywords["device"] = "cpu"
        elif to_npu:
            arguments = ("cpu", *arguments[1:])
        result = original_to(self, *arguments, **keywords)
        if to_npu:
            return placed(self.clone() if result is self and not _is_placed(self) else result)
        names_device = isinstance(target, str | torch.device)
        return to_host(self) if result is self and names_device else result

    @wraps(original_cpu)
    def cpu(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original_cpu(self, *arguments, **keywords)
        return to_host(self) if result is self else result

    def npu(self: Any, device: Any = None, non_blocking: bool = False) -> Any:
        return to(self, "npu")

    torch.Tensor.to, torch.Tensor.cpu, torch.Tensor.npu = to, cpu, npu


def _patch_generator(torch: Any) -> None:
    original = torch.Generator

    class AnyGenerator(type(original)):
        def __instancecheck__(self, instance: Any) -> bool:
            return isinstance(instance, original)

        def __call__(self, device: Any = "cpu") -> Any:
            return original("cpu" if _is_npu(device) else device)

    torch.Generator = AnyGenerator("Generator", (original,), {"__module__": original.__module__})


def _refuse_npu_operators(torch: Any) -> None:
    """Such an operator would never be chosen, since every tensor is on the CPU."""
    original = torch.library.Library.impl

    @wraps(original)
    def impl(self: Any, op_name: Any, fn: Any, dispatch_key: Any = "", **options: Any) -> Any:
        if (dispatch_key or self.dispatch_key) == "NPU":
            raise device.NoStandIn("torch.library with the 'NPU' dispatch key")
        return original(self, op_name, fn, dispatch_key, **options)

    torch.library.Library.impl = impl


def install(torch: Any) -> None:
    """Does nothing if torch already has an `npu`, be it the real one or this."""
    if hasattr(torch, "npu"):
        return
    torch.utils.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", device)
    # `with torch.device(...)` and TorchScript know the factories by identity. The first is handed
    # the originals, so it must list them before they are replaced; the second sees the wrappers.
    with suppress(ImportError, AttributeError):
        import_module("torch.utils._device")._device_constructors()
    for name in _FACTORIES.split():
        setattr(torch, name, _factory(getattr(torch, name), name in ("as_tensor", "asarray")))
        with suppress(AttributeError):
            torch.jit._builtins._register_builtin(getattr(torch, name), f"aten::{name}")
    for name in _METHODS.split():
        setattr(torch.Tensor, name, _factory(getattr(torch.Tensor, name), False))
    _patch_transfers(torch)
    _patch_generator(torch)
    _refuse_npu_operators(torch)
