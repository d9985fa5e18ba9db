"""The lock and the environment under which all work on IR is done."""

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from xdsl import builder

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.runtime.host.collector import collector_paused
from pypto_mlir.runtime.host.float_environment import in_default_environment
from pypto_mlir.runtime.host.stacks import on_large_stack

ParametersP = ParamSpec("ParametersP")
ResultT = TypeVar("ResultT")
compile_lock = threading.RLock()
# A child forked in the middle of another thread's compilation would find the lock held for ever.
os.register_at_fork(
    before=compile_lock.acquire,
    after_in_parent=compile_lock.release,
    after_in_child=compile_lock.release,
)


def compiling(function: Callable[ParametersP, ResultT]) -> Callable[ParametersP, ResultT]:
    """Decorates all work on IR, which thus depends on nothing about the calling thread."""

    @wraps(function)
    def isolated(*arguments: ParametersP.args, **keywords: ParametersP.kwargs) -> ResultT:
        def work() -> ResultT:
            # A caller's `ImplicitBuilder` would capture every op that is made.
            implicit = builder._current_builder
            with compile_lock, deep_recursion(), collector_paused():
                callers, implicit.builder = implicit.builder, None
                try:
                    return function(*arguments, **keywords)
                finally:
                    implicit.builder = callers

        return on_large_stack(lambda: in_default_environment(work))

    return isolated
