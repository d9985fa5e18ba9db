"""The shortcut for a launch like the one before it, which skips the checks of its arguments.

The kernel's data has just pushed the interpreter out of the CPU's caches, so those checks would
take a third as long as a light kernel on half a mebibyte.
"""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from pypto_mlir.runtime.arrays import NUMPY_DATA, is_dense, torch_types
from pypto_mlir.runtime.executable import Launch
from pypto_mlir.runtime.settings import environment

_float_bits = struct.Struct("d").pack
"""Unlike floats, these tell the two zeros apart."""


def with_shortcut(
    launch_anew: Callable[..., tuple[Callable[[], bool] | None, Launch]],
) -> Callable[..., None]:
    """`launch_anew` checks its arguments, and tells what it has run.

    It also gives a test of whether that code is still current, unless it has had to bind arguments.
    """
    latest: Any = ([], [], None, (None, [], None))

    def launch(*arguments: Any, **keywords: Any) -> None:
        nonlocal latest
        # All that decides a launch, but for where its arrays are.
        form: list[Any] = [environment.get(b"PYPTO_CHECK"), environment.get(b"PYPTO_NUM_THREADS")]
        addresses: list[int] = []
        for value in arguments:
            kind = type(value)
            if kind is np.ndarray:
                form += kind, value.dtype, value.shape, value.flags.num
                addresses.append(NUMPY_DATA[id(value) >> 3])
            elif kind is int or kind is bool or kind is float:
                form += kind, _float_bits(value) if kind is float else value
            elif kind in torch_types and is_dense(value):
                form += kind, value.dtype, value.shape
                addresses.append(value.data_ptr())
            elif value is None:
                form.append(None)
                addresses.append(0)
            else:
                break
        else:
            if not keywords:
                known_form, known_addresses, is_current, (executable, words, plan) = latest
                if form != known_form or not (is_current and is_current()):
                    latest = (form, addresses, *launch_anew(*arguments))
                    return
                if addresses != known_addresses:
                    words = words.copy()  # Another thread may be launching with them.
                    for index, address in zip(executable.address_words, addresses, strict=True):
                        words[index] = address
                executable.run(words, plan)
                return
        launch_anew(*arguments, **keywords)

    return launch
