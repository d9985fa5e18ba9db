"""Storage methods in place of a device's allocators, which only a C++ back end can register."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from pypto_mlir.runtime.npu.refusals import NoShim
from pypto_mlir.runtime.npu.registration import lasting_library
from pypto_mlir.runtime.npu.streams import index_of, names_npu

torch: Any = import_module("torch")

_BEFORE_OTHER_BACK_ENDS = 0
_library = lasting_library(torch, "aten")


def _memory() -> Any:
    torch.npu.init()
    return import_module("pypto_mlir.runtime.npu.memory")


def _moved(storage: Any, device: Any) -> Any:
    return _memory().storage_on_device(storage, index_of(device))


def _load(storage: Any, location: str) -> Any:
    """Copies a storage from `torch.load` to the device, since it may be the mapped file."""
    return _moved(storage.clone(), location) if names_npu(location) else None


def _write_file(storage: Any, *arguments: Any) -> None:
    _memory().host_storage(storage)._write_file(*arguments)


def _refuse_resize(storage: Any, size: int) -> None:
    raise NoShim.of("Resizing the storage of an npu tensor")


def _refuse_sharing(*arguments: Any) -> None:
    raise NoShim.of("Sending an npu tensor to another process")


def _for_npu(name: str, method: Callable[..., Any]) -> None:
    usual = getattr(torch.UntypedStorage, name)

    @wraps(usual)
    def by_device(storage: Any, *arguments: Any) -> Any:
        return (method if storage.device.type == "npu" else usual)(storage, *arguments)

    setattr(torch.UntypedStorage, name, by_device)


def extend() -> None:
    """Adds the device to `torch.UntypedStorage`. Without that, a bare storage there would crash."""
    usual, usual_shared = torch.UntypedStorage.__new__, torch.UntypedStorage._new_shared

    def allocate(cls: type, *arguments: Any, **keywords: Any) -> Any:
        if names_npu(keywords.get("device")):
            return _moved(usual(cls, *arguments), keywords["device"])
        return usual(cls, *arguments, **keywords)

    def allocate_shared(size: int, *, device: Any = "cpu") -> Any:
        """Allocates shared memory, but refuses the device.

        A `DataLoader`'s worker calls this before it sends a batch, when it can still report.
        """
        return _refuse_sharing() if names_npu(device) else usual_shared(size, device=device)

    torch.UntypedStorage.__new__ = staticmethod(allocate)
    torch.UntypedStorage._new_shared = staticmethod(allocate_shared)
    _for_npu("new", lambda storage: torch.UntypedStorage(device=storage.device))
    _for_npu("clone", lambda storage: _memory().clone_storage(storage))
    _for_npu("_write_file", _write_file)
    _for_npu("resize_", _refuse_resize)
    _for_npu("_share_fd_cpu_", _refuse_sharing)
    _for_npu("_share_filename_cpu_", _refuse_sharing)
    # Torch's own way to load would refuse an index from `device_count()` up.
    torch.serialization.register_package(_BEFORE_OTHER_BACK_ENDS, lambda storage: None, _load)
    # The device reads all host memory equally fast.
    _library.impl("_pin_memory", lambda tensor, device=None: tensor.clone(), "CPU")
