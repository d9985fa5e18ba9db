"""The device guard: the object through which torch's C++ selects a device and a stream."""

import ctypes
from typing import Any

from pypto_mlir.runtime.cache import native_code
from pypto_mlir.runtime.host.lifetimes import keep_for_ever
from pypto_mlir.runtime.launch.thread_pool import NativeFunction

_REGISTRY = "_ZN3c104impl26device_guard_impl_registryE"
"""The symbol of `c10::impl::device_guard_impl_registry`, an array of guards by device type."""
_GET_STREAM, _EXCHANGE_STREAM = 5, 9
"""Slots in the virtual table of `c10::impl::DeviceGuardImplInterface`."""
_TYPE_INFO_WORDS, _MAX_SLOTS = 2, 64
_WORD = ctypes.sizeof(ctypes.c_void_p)


def register(torch: Any) -> None:
    """Registers torch's guard for Python back ends, but with native stream methods.

    Its own call Python and may not throw, so they abort the process when a backward hook fails or
    Ctrl-C comes. The native ones give the same answer: stream 0 of device 0.
    """
    device_type = int(torch._C._autograd.DeviceType.PrivateUse1)
    method = _stream_method(device_type)
    guard = torch.utils.backend_registration._DummyDeviceGuard()
    torch._C._acc.register_python_privateuseone_device_guard(guard)
    registry = ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.CDLL(torch._C.__file__), _REGISTRY))
    _override(_word(registry + _WORD * device_type).value, (_GET_STREAM, _EXCHANGE_STREAM), method)


def _word(address: int) -> Any:
    return ctypes.c_void_p.from_address(address)


def _stream_method(device_type: int) -> Any:
    keep_for_ever(code := native_code.npu_stream_code(device_type))
    (locator,), method = code.addresses.values(), ctypes.c_void_p()
    argument = ctypes.pointer(method)
    NativeFunction(locator)(ctypes.pointer(ctypes.pointer(argument)))
    return method.value


def _override(instance: int, slots: tuple[int, ...], method: int) -> None:
    """Gives a C++ object a copy of its virtual table, with `method` in the slots."""
    words = ctypes.c_void_p * (_TYPE_INFO_WORDS + _MAX_SLOTS)
    table = words(*words.from_address(_word(instance).value - _WORD * _TYPE_INFO_WORDS))
    for slot in slots:
        table[_TYPE_INFO_WORDS + slot] = method
    keep_for_ever(table)
    _word(instance).value = ctypes.addressof(table) + _WORD * _TYPE_INFO_WORDS
