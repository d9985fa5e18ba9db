"""Native code: from the cache if it is there, and otherwise from the compiler.

The compiler is imported only when it is needed, since that takes longer than all the rest of a hit.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects.check import ClientName
from pypto_mlir.dialects.debug import PROFILE_CLIENT, TRACE_CLIENT
from pypto_mlir.dialects.instrumentation import clients_of
from pypto_mlir.dialects.parsing import new_context
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import CodegenInner, Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import thread_pool, timing
from pypto_mlir.runtime.cache import fingerprint, store
from pypto_mlir.runtime.cache.entries import Baseline, Entry, Part
from pypto_mlir.runtime.cache.linker import Image, Linker, encoded_sites, units_of
from pypto_mlir.runtime.host.collector import collect_young
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.host.importing import importing
from pypto_mlir.runtime.host.workers import Workers
from pypto_mlir.runtime.settings import cpu_count

Lowering = Callable[[Context], tuple[ModuleOp, Any]]

_MAX_COMPILING_THREADS = 4


class Code(NamedTuple):
    """Native code that is ready to be called."""

    image: Image
    addresses: dict[str, int]
    key: str | None = None
    """Its key in the cache."""


def _code_of(image: Image, symbols: Iterable[str], key: str | None) -> Code:
    addresses = {name: image.owner.address(abi.wrapper_symbol(name)) for name in symbols}
    return Code(image, addresses, key)


def _workers() -> Workers:
    return Workers(min(cpu_count(), _MAX_COMPILING_THREADS) - 1)


@compiling
def _obtain(
    symbols: Sequence[str],
    options: str | None,
    source: ModuleOp | None,
    lower: Lowering,
    *,
    is_checked: bool = False,
    allowed: Baseline = Baseline.NONE,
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
            return _code_of(Image.load(Entry.decode(payload)), symbols, key)

    from pypto_mlir.lowering.backend import objects

    if key and objects.library_path():
        return _compile_in_parts(key, symbols, lower, Linker(is_checked=is_checked), allowed)
    from pypto_mlir.lowering.backend import mlir

    lowered, facts = lower(new_context())
    engine = mlir.NativeModule(lowered)
    addresses = {symbol: engine.address(symbol) for symbol in symbols}
    return Code(Image(engine, Entry({}, facts, [])), addresses)


def _compile_in_parts(
    key: str, symbols: Sequence[str], lower: Lowering, linker: Linker, allowed: Baseline
) -> Code:
    from pypto_mlir.lowering.backend import objects

    with _workers() as workers:
        if not objects.is_loaded():
            workers.start(objects.load_compiler)
        with importing():
            from pypto_mlir.runtime.cache.building import Build

            build = Build(workers, linker, allowed)
            lowered, facts = lower(build.context)
            link = build.close(lowered, symbols, facts)
        # This thread would otherwise only wait for the last part.
        is_unchanged = fingerprint.compiler_is_unchanged()
        collect_young()
        workers.finish()
    try:
        code = _code_of(Image.load(entry := link()), symbols, key)
    except OSError as error:
        raise CodegenInner(str(error)) from None
    if is_unchanged:
        if entry.imports:
            linker.save(entry.imports)
        store.store(key, entry.encode())
    return code


def _optimize(kinds: Baseline, entry: Entry) -> Entry:
    from pypto_mlir.lowering.backend.objects import Effort, compile_text

    def replace_part(index: int, part: Part) -> None:
        parts[index] = Part(compile_text(part.source, Effort[part.effort]))

    parts = list(entry.parts)
    with _workers() as workers:
        for index, part in enumerate(entry.parts):
            if part.baseline & kinds:
                workers.start(partial(replace_part, index, part))
        workers.finish()
    return entry._replace(parts=parts)


@compiling
def without_baseline(code: Code, kept: Baseline) -> Code:
    """The same code, optimised but for the baselines that are `kept`. `code` itself stays valid."""
    if not (kinds := code.image.baseline & ~kept):
        return code
    image = code.image.optimized(kinds, partial(_optimize, kinds))
    if code.key and code.image.entry.baseline & kinds and fingerprint.compiler_is_unchanged():
        store.store(code.key, image.entry.encode())
    return _code_of(image, code.addresses, code.key)


def _position(fields: Sequence[Any] | None) -> Position | None:
    return Position(*fields[:-1], caller=_position(fields[-1])) if fields else None


def _involves_other_code(module: ModuleOp, pipeline: ModulePass | None) -> bool:
    """Whether a pass or an instrumentation client from outside takes part. No key covers those."""
    clients = {name for op in ops_in(module) if op.attributes for name in clients_of(op)}
    if not clients <= {*ClientName, TRACE_CLIENT, PROFILE_CLIENT}:
        return True
    if pipeline is None:
        return False
    from pypto_mlir.lowering.pass_manager import has_external_passes

    return has_external_passes(pipeline)


def kernel_code(
    module: ModuleOp,
    symbol: str,
    pipeline: ModulePass | None,
    check: bool = False,
    allowed: int = Baseline.NONE,
) -> tuple[Code, abi.Schedule, abi.Sites]:
    """The code of a kernel's entry point. Unless it is cached, the module is used up.

    The caller must see to it that much work is not done in any `Baseline` that it has `allowed`.
    """
    allowed = Baseline(allowed)
    is_quick = Baseline.KERNEL in allowed and not check

    def lower(context: Context) -> tuple[ModuleOp, Any]:
        from pypto_mlir.lowering.driver import schedule_in, sites_of
        from pypto_mlir.lowering.pass_manager import Pipeline
        from pypto_mlir.lowering.pipeline import HostPipelinePass

        chosen = pipeline or HostPipelinePass(quick=is_quick)
        if check and isinstance(chosen, HostPipelinePass):
            chosen = replace(chosen, check=True)
        steps = chosen.passes_for(module) if type(chosen) is HostPipelinePass else [chosen]
        Pipeline(*steps).apply(context, module)
        return module, (schedule_in(module, symbol), encoded_sites(sites_of(module)))

    options = None if _involves_other_code(module, pipeline) else repr((pipeline, check, is_quick))
    code = _obtain([symbol], options, module, lower, is_checked=check, allowed=allowed)
    code = without_baseline(code, allowed)
    schedule, sites = code.image.entry.facts
    units = units_of(code.image.entry.imports)
    sites = [
        *sites,
        *(site for unit in units for site in unit.image.entry.facts["sites"]),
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


def timing_code() -> Code:
    def lower(context: Context) -> tuple[ModuleOp, Any]:
        from pypto_mlir.lowering.timing.module import timing_module

        return timing_module(), None

    return _obtain(timing.FUNCTIONS, "", None, lower)


def npu_stream_code(device_type: int) -> Code:
    locator = "pypto_locate_stream_method"

    def lower(context: Context) -> tuple[ModuleOp, Any]:
        from pypto_mlir.lowering.native.npu_stream import stream_module

        return stream_module(locator, device_type), None

    return _obtain([locator], str(device_type), None, lower)
