"""The shortcut for a launch like the one before it, which skips the checks of its arguments.

The kernel's data has just pushed the interpreter out of the CPU's caches, so those checks would
take a third as long as a light kernel on half a mebibyte.
"""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from pypto_mlir.errors import CompileError
from pypto_mlir.runtime.arrays import NUMPY_DATA
from pypto_mlir.runtime.executable import Launch
from pypto_mlir.runtime.settings import environment
from pypto_mlir.runtime.tensors import bump_version, checked_address, torch_types

_float_bits = struct.Struct("d").pack
"""Unlike floats, these tell the two zeros apart."""

_NOTHING_YET = ([], [], (), None, None, [], None, [])


def _is_complex_tensor(value: Any) -> bool:
    return type(value) in torch_types and value.is_complex()


def _all_have_memory(arguments: tuple[Any, ...]) -> bool:
    try:
        for value in arguments:
            if type(value) in torch_types:
                checked_address(value)
    except CompileError:
        return False
    return True


def with_shortcut(
    launch_anew: Callable[..., tuple[Callable[[], bool] | None, Launch]],
) -> Callable[..., None]:
    """`launch_anew` checks its arguments, and tells what it has run.

    It also gives a test of whether that code is still current, unless it has had to bind arguments.
    """
    latest: Any = _NOTHING_YET

    def launch(*arguments: Any, **keywords: Any) -> None:
        nonlocal latest
        # All that decides a launch, but for where its arrays are.
        form: list[Any] = [environment.get(b"PYPTO_CHECK"), environment.get(b"PYPTO_NUM_THREADS")]
        addresses: list[int] = []
        # A torch tensor at the same address, in the same place of as large a storage, has memory.
        storages: tuple[int, ...] = ()
        is_usual = not keywords
        try:
            for value in arguments:
                kind = type(value)
                if kind is np.ndarray:
                    form += kind, value.dtype, value.shape, value.flags.num
                    addresses.append(NUMPY_DATA[id(value) >> 3])
                elif kind in torch_types:
                    form += kind, value.dtype, value.shape, value.is_contiguous(), value.is_neg()
                    addresses.append(value.data_ptr())
                    storages += value.untyped_storage().nbytes(), value.storage_offset()
                elif kind is int or kind is bool or kind is float:
                    form += kind, _float_bits(value) if kind is float else value
                elif value is None:
                    form.append(None)
                    addresses.append(0)
                else:
                    is_usual = False
        except RuntimeError:  # A torch tensor with no shape or no storage, which will be refused.
            is_usual = False
        if not is_usual:
            launch_anew(*arguments, **keywords)
            return
        old_form, old_addresses, old_storages, is_current, executable, words, plan, written = latest
        has_moved = addresses != old_addresses or storages != old_storages
        if (
            form != old_form
            or not is_current()
            or (has_moved and storages and not _all_have_memory(arguments))
        ):
            is_current, launched = launch_anew(*arguments)
            # The form leaves out the conjugate bit, which only a complex tensor can have.
            if is_current and not (storages and any(map(_is_complex_tensor, arguments))):
                latest = (form, addresses, storages, is_current, *launched)
            return
        if has_moved:
            words = words.copy()  # Another thread may be launching with them.
            for index, address in zip(executable.address_words, addresses, strict=True):
                words[index] = address
        for index in written:
            bump_version(arguments[index])
        executable.run(words, plan)

    return launch
