"""The device guard: the object through which torch's C++ selects a device and a stream."""

import ctypes
import itertools
from typing import Any

_REGISTRY = "_ZN3c104impl26device_guard_impl_registryE"
"""`c10::impl::device_guard_impl_registry`, an array of guards by device type."""
_EXCHANGE_STREAM = 9
"""That method's slot in the virtual table of `DeviceGuardImplInterface`."""
_TYPE_INFO_WORDS, _MAX_SLOTS = 2, 64
_WORD = ctypes.sizeof(ctypes.c_void_p)


def register(torch: Any) -> None:
    """Torch's guard for Python back ends calls Python, also from places that cannot throw."""
    types = torch._C._autograd.DeviceType

    class Guard(torch._C._acc.DeviceGuard):
        # Runs no bytecode, so Ctrl-C cannot raise in it.
        type_ = staticmethod(itertools.repeat(types.PrivateUse1).__next__)

    torch._C._acc.register_python_privateuseone_device_guard(Guard())
    registry = ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.CDLL(torch._C.__file__), _REGISTRY))
    ours, cpu = (
        _word(registry + _WORD * int(kind)).value for kind in (types.PrivateUse1, types.CPU)
    )
    _borrow_method(ours, cpu, _EXCHANGE_STREAM)


def _word(address: int) -> Any:
    return ctypes.c_void_p.from_address(address)


def _borrow_method(guard: int, lender: int, slot: int) -> None:
    """Gives a guard a copy of its virtual table, with one method of another guard.

    Autograd restores the stream while a failed hook's exception is pending, and calling Python then
    aborts the process. The CPU's method does nothing. As both tables are of one build of torch, a
    slot has the same signature in each.
    """
    words = ctypes.c_void_p * (_TYPE_INFO_WORDS + _MAX_SLOTS)
    table = words(*words.from_address(_word(guard).value - _WORD * _TYPE_INFO_WORDS))
    table[_TYPE_INFO_WORDS + slot] = _word(_word(lender).value + _WORD * slot).value
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(table))  # Torch uses it until the process ends.
    _word(guard).value = ctypes.addressof(table) + _WORD * _TYPE_INFO_WORDS
