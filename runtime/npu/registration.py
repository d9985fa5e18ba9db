"""Adding the device to torch. It is named at once, and built when a program first uses it."""

import re
import sys
from types import ModuleType
from typing import Any

from pypto_mlir.runtime.npu.refusals import NoShim, refuse_the_rest

OLDEST_TORCH = (2, 10)
"""The first version of torch in which a back end can be written in Python."""

_is_built = False


def name_device(torch: Any, module: ModuleType) -> None:
    """Registers the name `npu` with torch, unless it has one, be it the real one or this."""
    if hasattr(torch, "npu"):
        return
    if (taken := torch._C._get_privateuse1_backend_name()) not in ("privateuseone", "npu"):
        torch.npu = _Unavailable(f"torch has room for one extra device, and '{taken}' has taken it")
        return
    from pypto_mlir.runtime.npu import accelerator, generator, npugraph_ex, storages

    accelerator.exclude_npu(torch)
    torch.utils.rename_privateuse1_backend("npu")
    refuse_the_rest(module, "torch.npu")
    torch._register_device_module("npu", module)
    npugraph_ex.serve_under("torch.npu")
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    storages.extend()
    generator.extend_constructor()
    _refuse_fused_operators(torch)


class _Unavailable:
    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> Any:
        raise NoShim(f"pypto-mlir cannot add the npu device: {self._reason}")


def _refuse_fused_operators(torch: Any) -> None:
    class Namespace(type(torch.ops.npu)):
        def __getattr__(self, name: str) -> Any:
            try:
                return super().__getattr__(name)
            except AttributeError:
                raise NoShim.of(f"torch.ops.npu.{name}") from None

    Namespace.__module__ = type(torch.ops.npu).__module__  # Operators take their own from it.
    torch.ops.npu.__class__ = Namespace


def lasting_library(torch: Any, namespace: str) -> Any:
    """A `torch.library.Library` whose kernels still serve a program's `atexit` handlers."""
    library = torch.library.Library(namespace, "IMPL")
    library.m = torch._C._dispatch_library("IMPL", namespace, "")  # Its finalizer has the first.
    return library


def is_built() -> bool:
    return _is_built


def build_device() -> None:
    """Registers the device's hooks and kernels, at its first use.

    It is not done sooner: with a device, autograd starts a thread, and then fails after a fork.
    """
    if not _is_built:
        from pypto_mlir.runtime.host.compiling import compiling

        compiling(_build)(sys.modules["torch"])  # Under the compiler's lock, as it compiles too.


def _build(torch: Any) -> None:
    global _is_built
    if _is_built:
        return
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST_TORCH:
        # Not a RuntimeError, on which test scripts skip.
        raise ImportError(
            f"the npu device of pypto-mlir needs torch {'.'.join(map(str, OLDEST_TORCH))} or "
            f"later, but this is torch {torch.__version__}; upgrade it, or pass CPU tensors or "
            "NumPy arrays to the kernel"
        )
    from pypto_mlir.runtime.npu import device_guard, operators

    hooks = torch.utils.backend_registration._DummyPrivateUse1Hook()
    torch._C._acc.register_python_privateuseone_hook(hooks)
    device_guard.register(torch)
    operators.register()
    _is_built = True
