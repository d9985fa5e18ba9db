"""Native code: from the cache if it is there, and otherwise from the compiler.

The compiler is imported only when it is needed, since that takes longer than all the rest of a hit.
"""

import json
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from xdsl import builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.dialects.parsing import new_context
from pypto_mlir.errors import Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import thread_pool
from pypto_mlir.lowering.backend.object_loader import LoadedObject
from pypto_mlir.runtime.cache import fingerprint, store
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
            with compile_lock, deep_recursion():
                callers, implicit.builder = implicit.builder, None
                try:
                    return function(*arguments, **keywords)
                finally:
                    implicit.builder = callers

        return on_large_stack(lambda: in_default_environment(work))

    return isolated


class Code(NamedTuple):
    owner: object
    """The code is freed with this."""
    addresses: dict[str, int]
    facts: Any
    """What the host must know about the code, as data that JSON can hold."""


@compiling
def _obtain(
    symbols: Sequence[str],
    options: str | None,
    source: ModuleOp | None,
    lower: Callable[[], tuple[ModuleOp, Any]],
) -> Code:
    """`lower` gives the lowered module and its facts, which `options` and `source` determine.

    Without `options`, something else has a say too, and the cache is not used.
    """

    def link(owner: Any, facts: Any) -> Code:
        return Code(owner, {symbol: owner.address(symbol) for symbol in symbols}, facts)

    key = None
    with suppress(OSError):
        if options is not None:
            key = fingerprint.key_for(repr((symbols, options)), source)
        if key and (payload := store.load(key)):
            facts, _, data = payload.partition(b"\n")
            return link(LoadedObject(data), json.loads(facts))

    from pypto_mlir.lowering.backend.mlir import NativeModule

    lowered, facts = lower()
    code = link(compiled := NativeModule(lowered), facts)
    with suppress(OSError):
        if key and fingerprint.compiler_is_unchanged() and (data := compiled.object_file()):
            store.store(key, json.dumps(facts).encode() + b"\n" + data)
    return code


def _position(fields: Sequence[Any] | None) -> Position | None:
    return Position(*fields[:-1], caller=_position(fields[-1])) if fields else None


def kernel_code(
    module: ModuleOp, symbol: str, pipeline: ModulePass | None, check: bool = False
) -> tuple[Code, abi.Schedule, abi.Sites]:
    """Unless the code is in the cache, the module is lowered in place."""

    def lower() -> tuple[ModuleOp, Any]:
        from pypto_mlir.lowering.driver import schedule_in, sites_of
        from pypto_mlir.lowering.pass_manager import Pipeline
        from pypto_mlir.lowering.pipeline import HostPipelinePass

        chosen = pipeline or HostPipelinePass()
        if check and isinstance(chosen, HostPipelinePass):
            chosen = replace(chosen, check=True)
        Pipeline(chosen).apply(new_context(), module)
        sites = [
            (number, site.description.encode(), site.position)
            for number, site in sites_of(module).items()
        ]
        return module, (schedule_in(module, symbol), sites)

    options = repr((pipeline, check))
    if pipeline is not None:
        from pypto_mlir.lowering.pass_manager import has_external_passes

        options = None if has_external_passes(pipeline) else options
    code = _obtain([symbol], options, module, lower)
    schedule, sites = code.facts
    return (
        code,
        abi.Schedule(*schedule),
        {
            number: abi.Site(abi.Description.decode(*encoded), _position(at))
            for number, encoded, at in sites
        },
    )


def pool_code() -> Code:
    def lower() -> tuple[ModuleOp, Any]:
        from pypto_mlir.lowering.native.thread_pool import pool_module

        return pool_module(), None

    return _obtain(thread_pool.FUNCTIONS, "", None, lower)


def npu_stream_code(device_type: int) -> Code:
    locator = "pypto_locate_stream_method"

    def lower() -> tuple[ModuleOp, Any]:
        from pypto_mlir.lowering.native.npu_stream import stream_module

        return stream_module(locator, device_type), None

    return _obtain([locator], str(device_type), None, lower)
