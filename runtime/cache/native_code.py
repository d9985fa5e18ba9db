"""Native code: from the cache if it is there, and otherwise from the compiler.

The compiler is imported only when it is needed, since that takes longer than all the rest of a hit.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects.check import ClientName
from pypto_mlir.dialects.instrumentation import clients_of
from pypto_mlir.dialects.parsing import new_context
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import CodegenInner, Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import thread_pool
from pypto_mlir.runtime.cache import fingerprint, store
from pypto_mlir.runtime.cache.linker import Image, Linker, encoded_sites, payload_of, units_of
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.host.workers import Workers
from pypto_mlir.runtime.settings import cpu_count

Lowering = Callable[[Context], tuple[ModuleOp, Any]]

_MAX_COMPILING_THREADS = 4


class Code(NamedTuple):
    """Native code that is ready to be called."""

    image: Image
    addresses: dict[str, int]


@compiling
def _obtain(
    symbols: Sequence[str],
    options: str | None,
    source: ModuleOp | None,
    lower: Lowering,
) -> Code:
    """The code of a module, from the cache or else from `lower`, which gives it and its facts.

    `options` and `source` determine both. Without `options`, something else has a say too, so the
    cache is not used and the module holds its own support code.
    """

    key = None
    with suppress(OSError):
        if options is not None:
            key = fingerprint.key_for(repr((symbols, options)), source)
        if key and (payload := store.load(key)):
            return _loaded(payload, symbols)

    from pypto_mlir.lowering.backend import objects

    if key and objects.library_path():
        return _compile_in_parts(key, symbols, lower)
    from pypto_mlir.lowering.backend import mlir

    lowered, facts = lower(new_context())
    engine = mlir.NativeModule(lowered)
    return Code(Image(engine, {}, facts), {symbol: engine.address(symbol) for symbol in symbols})


def _loaded(payload: bytes, symbols: Sequence[str]) -> Code:
    image = Image.load(payload)
    return Code(image, {name: image.owner.address(abi.wrapper_symbol(name)) for name in symbols})


def _compile_in_parts(key: str, symbols: Sequence[str], lower: Lowering) -> Code:
    from pypto_mlir.lowering.backend import objects

    with Workers(min(cpu_count(), _MAX_COMPILING_THREADS) - 1) as workers:
        if not objects.is_loaded():
            workers.start(objects.load_compiler)
        from pypto_mlir.lowering.emit.linking import LinkingContext
        from pypto_mlir.runtime.cache.building import Build

        linker, build = Linker(), Build(workers)
        context = LinkingContext(linker.result_type_of, build.on_complete)
        lowered, facts = lower(context)
        files, shared_files = build.finish(lowered, symbols)
    try:
        imports = linker.link(lowered, context.shared, shared_files) if context.shared else {}
        code = _loaded(payload := payload_of(files, imports, facts), symbols)
    except OSError as error:
        raise CodegenInner(str(error)) from None
    with suppress(OSError):
        if fingerprint.compiler_is_unchanged():
            if imports:
                linker.save(imports)
            store.store(key, payload)
    return code


def _position(fields: Sequence[Any] | None) -> Position | None:
    return Position(*fields[:-1], caller=_position(fields[-1])) if fields else None


def _involves_other_code(module: ModuleOp, pipeline: ModulePass | None) -> bool:
    """Whether a pass or an instrumentation client from outside takes part. No key covers those."""
    if not {name for op in ops_in(module) for name in clients_of(op)}.issubset(ClientName):
        return True
    if pipeline is None:
        return False
    from pypto_mlir.lowering.pass_manager import has_external_passes

    return has_external_passes(pipeline)


def kernel_code(
    module: ModuleOp, symbol: str, pipeline: ModulePass | None, check: bool = False
) -> tuple[Code, abi.Schedule, abi.Sites]:
    """The code of a kernel's entry point. Unless it is cached, the module is lowered in place."""

    def lower(context: Context) -> tuple[ModuleOp, Any]:
        from pypto_mlir.lowering.driver import schedule_in, sites_of
        from pypto_mlir.lowering.pass_manager import Pipeline
        from pypto_mlir.lowering.pipeline import HostPipelinePass

        chosen = pipeline or HostPipelinePass()
        if check and isinstance(chosen, HostPipelinePass):
            chosen = replace(chosen, check=True)
        Pipeline(chosen).apply(context, module)
        return module, (schedule_in(module, symbol), encoded_sites(sites_of(module)))

    options = None if _involves_other_code(module, pipeline) else repr((pipeline, check))
    code = _obtain([symbol], options, module, lower)
    schedule, sites = code.image.facts
    sites = [
        *sites,
        *(site for unit in units_of(code.image.imports) for site in unit.image.facts["sites"]),
    ]
    return (
        code,
        abi.Schedule(*schedule),
        {
            number: abi.Site(abi.Description.decode(*encoded), _position(at))
            for number, encoded, at in sites
        },
    )


def pool_code() -> Code:
    def lower(context: Context) -> tuple[ModuleOp, Any]:
        from pypto_mlir.lowering.native.thread_pool import pool_module

        return pool_module(), None

    return _obtain(thread_pool.FUNCTIONS, "", None, lower)


def npu_stream_code(device_type: int) -> Code:
    locator = "pypto_locate_stream_method"

    def lower(context: Context) -> tuple[ModuleOp, Any]:
        from pypto_mlir.lowering.native.npu_stream import stream_module

        return stream_module(locator, device_type), None

    return _obtain([locator], str(device_type), None, lower)
