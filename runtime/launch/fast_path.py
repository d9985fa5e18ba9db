"""The fast path for a launch like an earlier one, which skips the checks of its arguments.

The kernel's data has just pushed the interpreter out of the CPU's caches, so those checks would
take a third as long as a light kernel on half a mebibyte.
"""

import struct
import sys
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from functools import lru_cache
from types import NoneType
from typing import Any

import numpy as np

from pypto_mlir.errors import Diagnostic
from pypto_mlir.runtime.host.stacks import on_large_stack
from pypto_mlir.runtime.launch.arrays import NUMPY_DATA
from pypto_mlir.runtime.launch.executable import PreparedLaunch
from pypto_mlir.runtime.launch.tensors import fractal_matrices, torch_types, version_bumper
from pypto_mlir.runtime.settings import (
    COVERAGE_MODULE,
    environment,
    measures_coverage,
    watched_keys,
)

_MAX_REMEMBERED = 64
_PARTS = {
    np.ndarray: ("{0}.dtype, {0}.shape, {0}.flags.num, ", "NUMPY_DATA[id({0}) >> 3], "),
    int: ("", "{0}, "),
    bool: ("", "{0}, "),
    float: ("", "float_bits({0}), "),  # Unlike floats, these tell the two zeros apart.
    NoneType: ("", "0, "),
}
"""For each type of argument, what it adds to the form of a launch, and its value."""
_TORCH_PARTS = (
    "{0}.dtype, {0}.shape, {0}.is_contiguous(), {0}.is_neg(), {0}.storage_offset(), "
    "{0}.untyped_storage().nbytes(), {0}.is_cpu, ",
    "{0}.data_ptr(), ",
)
_NPU_PARTS = (_TORCH_PARTS[0] + "{0}.device, matrices({0}.untyped_storage()), ", _TORCH_PARTS[1])


@lru_cache(maxsize=256)
def _describer(
    kinds: tuple[type, ...], on_npu: bool, watched: tuple[bytes, ...]
) -> Callable[..., Any]:
    """A function from arguments of just these types to their form and their values.

    The form is all that the checks look at, with the `watched` variables of the environment and
    whether coverage is measured. The values are the addresses and the scalars. A loop would take
    twice as long as generated code.
    """
    names = [f"argument{index}" for index in range(len(kinds))]
    parts = [_PARTS.get(kind, _NPU_PARTS if on_npu else _TORCH_PARTS) for kind in kinds]
    form, values = (
        "".join(part[half].format(name) for part, name in zip(parts, names, strict=True))
        for half in (0, 1)
    )
    settings = "".join(f"setting({key!r}), " for key in watched)
    settings += f"{COVERAGE_MODULE!r} in modules and measures_coverage(), "
    fits = " and ".join(f"type({name}) is kind_of_{name}" for name in names) or "True"
    scope: dict[str, Any] = {f"kind_of_{n}": kind for n, kind in zip(names, kinds, strict=True)}
    scope.update(NUMPY_DATA=NUMPY_DATA, setting=environment.get, float_bits=struct.Struct("d").pack)
    scope.update(
        matrices=fractal_matrices, modules=sys.modules, measures_coverage=measures_coverage
    )
    text = f"lambda {', '.join(names)}: (({settings}{form}), ({values})) if {fits} else None"
    return on_large_stack(lambda: eval(text, scope))


def _has_fast_path(value: Any) -> bool:
    """Whether a form covers this argument. It leaves out the conjugate bit of complex tensors."""
    return type(value) in _PARTS or (type(value) in torch_types and not value.is_complex())


def _has_memory(tensor: Any) -> bool:
    """Whether a tensor of a checked form has memory. Without any, its address is its offset."""
    return tensor.data_ptr() > tensor.storage_offset() * tensor.itemsize


def with_fast_path(
    launch_anew: Callable[..., tuple[Callable[[], bool], PreparedLaunch] | None],
    stream_state: Callable[[], Hashable],
    may_have_state: Collection[object],
) -> Callable[..., None]:
    """A launcher that repeats an earlier launch of the same form, or else calls `launch_anew`.

    That function checks its arguments. If the launch may be repeated, it gives a test of whether
    the code is still current, and tells what it has run. Before the arguments it takes the result
    of `stream_state`, which is part of the form. That is None while `may_have_state` is empty.
    """
    known: dict[Any, Any] = {}
    latest: Any = (_describer((), False, watched_keys()), None, None, None, None)

    def check_and_launch(arguments: tuple[Any, ...], /, **keywords: Any) -> None:
        nonlocal latest
        describe = description = None
        state = stream_state()
        with suppress(RuntimeError):  # A torch tensor with no storage is about to be refused.
            if not keywords and all(map(_has_fast_path, arguments)):
                # Before the launch, during which another thread may change a setting.
                on_npu = not all(getattr(argument, "is_cpu", True) for argument in arguments)
                describe = _describer(tuple(map(type, arguments)), on_npu, watched_keys())
                description = describe(*arguments)
        try:
            repeatable = launch_anew(state, *arguments, **keywords)
        except Diagnostic as error:  # Its text has the kernel's line; the compiler's are noise.
            raise error.with_traceback(None) from error.__cause__
        if repeatable and description:
            if len(known) >= _MAX_REMEMBERED:
                known.clear()
            form = (description[0], state) if state else description[0]
            latest = known[describe, form] = describe, form, description[1], *repeatable

    def launch(*arguments: Any, **keywords: Any) -> None:
        if keywords:
            return check_and_launch(arguments, **keywords)
        describe, old_form, old_values, is_current, launched = latest
        try:
            form, values = describe(*arguments)
            if may_have_state and (state := stream_state()):
                form = form, state
            if form != old_form:
                _, _, old_values, is_current, launched = known[describe, form]
        except (TypeError, RuntimeError, KeyError):  # Other types, no storage, or a new form.
            is_current = values = None
        if not (is_current and is_current()):
            return check_and_launch(arguments)
        executable, packed, plan, written = launched
        if values != old_values:
            packed = packed[:]
            for index, value in enumerate(values or ()):
                if value != old_values[index]:
                    argument = arguments[index]
                    if type(argument) in torch_types and not _has_memory(argument):
                        return check_and_launch(arguments)
                    executable.repack(packed, index, argument, value)
        for index in written:
            version_bumper()(arguments[index])
        executable.run(packed, plan)

    return launch
