"""`breakpoint()` in a kernel. It stops the kernel when that runs, and never the compiler."""

import builtins
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pypto_mlir.errors import InvalidArgument, KernelWarning, Position
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import current_emitter, emitter
from pypto_mlir.frontend.pipelines.outline import Outline
from pypto_mlir.frontend.recording import recorder

_WHAT = "`breakpoint()`"
_is_translating = ContextVar("is_translating", default=False)


def is_breakpoint(callee: Any) -> bool:
    pdb = sys.modules.get("pdb")
    return callee is builtins.breakpoint or (pdb is not None and callee is pdb.set_trace)


def is_about_breakpoint(warning: KernelWarning) -> bool:
    return _WHAT in warning.message


def compile_call(has_arguments: bool) -> None:
    if has_arguments:
        raise InvalidArgument("breakpoint() takes no arguments in a kernel")
    recorder().has_breakpoint = True
    portability.warn_host_only(_WHAT)
    builder = emitter()
    builder.iteration.shared(Outline).breakpoints.add(builder.position)
    if observer := builder.iteration.observer:
        observer.breakpoint()


@contextmanager
def muted_in_host_code() -> Iterator[None]:
    """Makes `breakpoint()` only warn in the Python code that computes a kernel's constants."""
    outer = sys.breakpointhook

    def hook(*arguments: Any, **keywords: Any) -> Any:
        if not _is_translating.get():  # It is another thread's.
            return outer(*arguments, **keywords)
        if builder := current_emitter():
            caller, position = sys._getframe(1), builder.position
            builder.position = Position(caller.f_code.co_filename, caller.f_lineno)
            portability.warn_host_only(_WHAT)
            builder.position = position

    token, sys.breakpointhook = _is_translating.set(True), hook
    try:
        yield
    finally:
        _is_translating.reset(token)
        if sys.breakpointhook is hook:
            sys.breakpointhook = outer
