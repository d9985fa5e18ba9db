"""The decorators `@pl.jit` and `@pl.vector_function`, and the kernel that compiles on demand."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property, partial, update_wrapper
from operator import attrgetter
from types import CodeType, FunctionType, NoneType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn, cast

from pypto_mlir.chip import Cores
from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.environment import Checking
from pypto_mlir.errors import (
    CompileError,
    InvalidArgument,
    InvalidType,
    NotSupported,
)
from pypto_mlir.frontend import annotations
from pypto_mlir.frontend.calls import VectorFunction
from pypto_mlir.frontend.captures import MISSING
from pypto_mlir.frontend.kernel import KernelKind, KernelSource, Translation
from pypto_mlir.frontend.parameters import Parameter
from pypto_mlir.frontend.recording import Recorder
from pypto_mlir.frontend.simt import definitions
from pypto_mlir.lowering.abi.launch import Repetition
from pypto_mlir.runtime.guards import Guard
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.jit_options import JitOptions
from pypto_mlir.runtime.launch.arguments import about_argument, check_shape, logical_shape
from pypto_mlir.runtime.launch.arrays import as_array, is_plain_array
from pypto_mlir.runtime.launch.block_counts import block_count
from pypto_mlir.runtime.launch.configuration import checked_block_count
from pypto_mlir.runtime.launch.executable import (
    Executable,
    PreparedLaunch,
    launch_profilers,
    launch_recorders,
)
from pypto_mlir.runtime.launch.fast_path import with_fast_path
from pypto_mlir.runtime.launch.first_tier import StagedExecutable
from pypto_mlir.runtime.launch.grids import Grid, checked_grid
from pypto_mlir.runtime.launch.irregularities import irregularities
from pypto_mlir.runtime.launch.repeats import TieredExecutable
from pypto_mlir.runtime.npu.limits import given_budget
from pypto_mlir.runtime.npu.streams import Stream, current, current_stream
from pypto_mlir.runtime.reporting.sink import CONSOLE
from pypto_mlir.runtime.settings import checking, debugging, measures_coverage, pinned_release
from pypto_mlir.runtime.specialization_keys import Keys, KeySchema

_MAX_CACHED = 256
_STREAM_TYPES = (NoneType, Stream)
_KEY_TYPES = {int, DataType}
"""The types of key values whose launchers are cached.

Values of other types may be mutable, or be refused although they equal one of these.
"""


def _launcher_key(configuration: Any) -> Any:
    """The cache key of `kernel[stream, blocks, keys...]`, or None if that has an unusual form."""
    if type(configuration) is not tuple or (length := len(configuration)) < 2:
        return configuration if type(configuration) is Stream else None
    if type(configuration[1]) is not int or type(configuration[0]) not in _STREAM_TYPES:
        return None
    if length == 2:
        return configuration
    cache_key = configuration[:2]
    for key in configuration[2:]:
        if type(key) is dict and _KEY_TYPES.issuperset(map(type, key.values())):
            cache_key = (cache_key, *key.items())
        elif key is None:
            cache_key = (cache_key, None)
        else:
            return None
    return cache_key


class _Mode(NamedTuple):
    """The settings that select a variant."""

    checking: Checking
    release: str | None
    has_coverage: bool


class _StreamState(NamedTuple):
    """How a launch differs from one on a new stream."""

    budget: Cores | None
    is_captured: bool
    """Whether a graph, a recording or a profile is to see it, which rules out the fast path."""


_NEW_STREAM = _StreamState(None, False)


def _state_of(stream: Stream | None) -> _StreamState | None:
    if not irregularities:
        return None
    is_captured = current.capture is not None or bool(launch_recorders or launch_profilers)
    state = _StreamState(given_budget(stream or current_stream()), is_captured)
    return None if state == _NEW_STREAM else state


class _Variant(NamedTuple):
    """A specialisation: a kernel's code for one set of STATIC extents and keys."""

    executable: Executable
    guard: Guard
    kinds: list[Core]
    ignores_its_block: bool
    """Whether it never asks for its block's index, so that further blocks would repeat its work.

    Threads that use atomics may tell their blocks apart by a ticket instead.
    """
    tells_blocks_apart: bool
    """Whether it has other ways than that index to give each block values of its own."""
    translate: Callable[..., Translation]
    """Gives its module once more, since compiling has used up the first."""

    def launch(
        self, arguments: Sequence[Any], blocks: int, repeats: Repetition
    ) -> PreparedLaunch | None:
        if not (launch_recorders or launch_profilers):
            return self.executable.launch(arguments, blocks, CONSOLE, repeats)
        run = partial(self.executable.launch, arguments, blocks, CONSOLE, repeats)
        for record in (*launch_recorders, *launch_profilers):
            run = partial(record, self.executable, self.translate, arguments, blocks, run)
        run()
        return None


class Kernel:
    """A JIT-compiled kernel. `k(args)`, `k[blocks](args)` and `k[stream, blocks](args)` launch it.

    It is compiled at its first launch, once for each set of STATIC extents and keys, and again
    when a helper or a value that it has read has changed.
    """

    refusal = "a kernel cannot call the kernel '{}'; make it a plain helper"

    def __init__(
        self, definition: KernelSource, key_schema: KeySchema | None = None, check: bool = False
    ) -> None:
        update_wrapper(self, definition.source.function)
        self.definition = definition
        self.key_schema = key_schema
        self.always_checks = check
        self._parsed_code: CodeType | None = None
        self._variants: dict[tuple[Any, ...], _Variant] = {}
        # Caches for the fast path of a launch that has been seen before.
        self._launchers: dict[Any, Callable[..., None]] = {}
        self._by_shapes: dict[tuple[Any, ...], _Variant] = {}

    @cached_property
    def _plain_call(self) -> Callable[..., None]:
        return self._launcher_for(None, None, ())

    # A method would add a Python frame, and with it a tenth, to the time of a warm launch.
    __call__: Any = property(attrgetter("_plain_call"))

    _cache_key = staticmethod(_launcher_key)

    def __getitem__(self, configuration: Any) -> Callable[..., None]:
        cache_key = configuration if type(configuration) is int else self._cache_key(configuration)
        launcher = self._launchers.get(cache_key)
        if launcher is None:
            launcher = self._launcher(configuration)
            if len(self._launchers) >= _MAX_CACHED:
                self._launchers.clear()
            if cache_key is not None:
                self._launchers[cache_key] = launcher
        return launcher

    def _launcher(self, configuration: Any) -> Callable[..., None]:
        if self.definition.kind is KernelKind.AI_CPU:
            if isinstance(configuration, tuple | int):
                raise InvalidArgument(
                    "an AI-CPU kernel is one thread, and takes no block count; launch it as "
                    "k(args) or k[stream](args)",
                    self.definition.position,
                )
            configuration = configuration, 1
        stream, blocks, *keys = (
            configuration
            if type(configuration) is tuple and len(configuration) > 1
            else (None, configuration)
        )
        self._check_stream(stream)
        if type(blocks) is not int or blocks < 1:
            blocks = checked_block_count(blocks, self.definition.position)
        return self._launcher_for(stream, blocks, keys)

    def _check_stream(self, stream: Any) -> None:
        if not isinstance(stream, _STREAM_TYPES):
            raise InvalidType(
                f"the stream must be None or a torch.npu.Stream, not {type(stream).__name__}",
                self.definition.position,
            )

    def _launcher_for(
        self, stream: Stream | None, blocks: int | Grid | None, keys: Sequence[Any]
    ) -> Callable[..., None]:
        """`blocks` is None for a plain call."""
        launch = partial(self._launch, blocks, self.resolve_keys(keys))
        return with_fast_path(launch, partial(_state_of, stream), irregularities)

    def resolve_keys(self, given: Sequence[Any]) -> Keys:
        if self.key_schema is None and not given:
            return ()
        try:
            return (self.key_schema or KeySchema(self.definition.source, None, None)).resolve(given)
        except CompileError as error:
            error.position = self.definition.position
            raise

    def _launch(
        self,
        asked: int | Grid | None,
        keys: Keys,
        state: _StreamState | None,
        /,
        *arguments: Any,
        **keywords: Any,
    ) -> tuple[Callable[[], bool], PreparedLaunch] | None:
        if (code := self.definition.function.__code__) is not self._parsed_code:
            self._parse()
        parameters = self.definition.parameters
        is_in_order = not keywords and len(arguments) == code.co_argcount == len(parameters)
        if not is_in_order:
            arguments = self._bind(arguments, keywords)
        level = max(checking(), Checking.FULL) if self.always_checks else checking()
        mode = _Mode(level, pinned_release(), measures_coverage())
        signature: tuple[Any, ...] = (*keys, mode)
        for index in self.definition.static_positions:
            argument = arguments[index]
            signature += (argument.shape if is_plain_array(argument) else None,)
        variant = self._by_shapes.get(signature)
        if variant is None or not variant.guard.holds():
            variant = self._variant(keys, mode, arguments, signature, asked)
        budget, blocks, repeats = (state or _NEW_STREAM).budget, 1, Repetition.NONE
        if isinstance(asked, Grid):
            arguments, parameters = (*arguments, *asked.sizes), self.definition.all_parameters
            asked = blocks = variant.executable.cores_for_grid(asked.cores)
        elif self.definition.kind is not KernelKind.AI_CPU:
            blocks = block_count(asked, variant.kinds, budget, mode.release)
            if variant.ignores_its_block:
                if not (asked or budget or mode.release):
                    repeats = Repetition.POSSIBLE
                elif not variant.tells_blocks_apart:
                    repeats = Repetition.EXACT
        if current.capture:
            variant.executable.pack(arguments)
            frozen = tuple(map(_as_it_is_now, parameters, arguments))
            current.capture[1].append(partial(variant.launch, frozen, blocks, repeats))
            return None
        launched = variant.launch(arguments, blocks, repeats)
        has_warned = asked not in (None, blocks) and mode.release is None
        is_plain = is_in_order and not has_warned
        return (variant.guard.passes, launched) if launched and is_plain else None

    @compiling
    def _parse(self) -> None:
        """Reads the signature from the source. Like compiling, that takes a deep stack."""
        _ = self.definition.parameters
        self._parsed_code = self.definition.function.__code__

    def _variant(
        self,
        keys: Keys,
        mode: _Mode,
        arguments: tuple[Any, ...],
        signature: tuple[Any, ...],
        asked: int | Grid | None,
    ) -> _Variant:
        positions = self.definition.static_positions
        shapes = tuple(self._extents(index, arguments[index]) for index in positions)
        if (variant := self._current((keys, shapes, mode))) is None:
            # The language checks all shapes before it compiles, and dtypes only afterwards.
            for index, parameter in enumerate(self.definition.parameters):
                is_tensor = isinstance(parameter.annotation, annotations.Tensor)
                if is_tensor and is_plain_array(arguments[index]):
                    self._extents(index, arguments[index])
            is_grid = isinstance(asked, Grid)
            launch = (
                ((*arguments, *asked.sizes), asked.cores) if is_grid else (arguments, asked or 1)
            )
            variant = self._compile(keys, shapes, mode, launch)
        if len(self._by_shapes) >= _MAX_CACHED:
            self._by_shapes.clear()
        if None not in signature:
            self._by_shapes[signature] = variant
        return variant

    def _current(self, key: tuple[Any, ...]) -> _Variant | None:
        variant = self._variants.get(key)
        return variant if variant and variant.guard.holds() else None

    def _bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        try:
            bound = self.definition.source.signature.bind(*arguments, **keywords)
        except TypeError as error:
            expected, given = len(self.definition.parameters), len(arguments) + len(keywords)
            count = f"Expected {expected} args, got {given}: " if expected != given else ""
            raise InvalidType(f"{count}{error}", self.definition.position) from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _extents(self, index: int, argument: Any) -> tuple[int | None, ...]:
        """The argument's shape without its DYNAMIC extents, which select no variant."""
        parameter = self.definition.parameters[index]
        assert isinstance(parameter.annotation, annotations.Tensor)
        try:
            shape = logical_shape(as_array(argument).shape, parameter.annotation.dtype)
            checked = extents = parameter.extents_for(shape)
            if parameter.annotation.dtype.width < 8 and extents:
                checked = (*extents[:-1], None)  # Only compiling tells whether it counts bytes.
            check_shape(checked, shape)
        except CompileError as error:
            raise about_argument(error, parameter.name, parameter.position) from None
        return extents

    @compiling
    def _compile(
        self,
        keys: Keys,
        extents: tuple[pl.Extents, ...],
        mode: _Mode,
        first_launch: tuple[Sequence[Any], int],
    ) -> _Variant:
        parameters, key = self.definition.parameters, (keys, extents, mode)
        shapes = {
            parameters[index].name: shape
            for index, shape in zip(self.definition.static_positions, extents, strict=True)
        }
        if variant := self._current(key):
            return variant
        reads, marker = Recorder(), None
        if mode.has_coverage:
            from pypto_mlir.frontend.coverage import EdgeMarker

            marker = EdgeMarker()
        translate = partial(self.definition.translate, shapes, dict(keys), release=mode.release)
        module, kernel, notices = translate(reads, observer=marker)
        guard = Guard(reads)
        # Starting or stopping coverage is no reason to warn again.
        if not self._current((keys, extents, mode._replace(has_coverage=not mode.has_coverage))):
            for notice in notices:
                CONSOLE.warn(notice)
        names = [parameter.name for parameter in self.definition.all_parameters]
        kinds, classes = kernel.cores, set(map(type, ops_in(module)))
        build: Any = (
            partial(TieredExecutable, module, kernel, names)
            if mode.checking is Checking.DEFAULT
            else partial(StagedExecutable, module, kernel, names, mode.checking)
        )
        if reads.has_breakpoint or debugging.stops_at_findings:
            from pypto_mlir.runtime.debug.stepping.executable import Debuggee

            build = cast(Any, partial(Debuggee, build, translate, marker, names, mode.checking))
        variant = _Variant(
            build(first_launch),
            guard,
            kinds,
            ignores_its_block=classes.isdisjoint(
                (pl.GetBlockIdxOp, simt.BlockIdxOp, simt.AtomicOp)
            ),
            tells_blocks_apart=any(issubclass(c, pl.AtomicOp | pl.GetCycleOp) for c in classes),
            translate=translate,
        )
        if marker:
            from pypto_mlir.runtime.debug.coverage import Reporter

            variant.executable.wrap_runs(Reporter(list(marker.edges)))
        self._variants[key] = variant
        return variant


class SimtKernel(Kernel):
    """A kernel whose body each thread runs. `k[grid, block](args)` launches it, on any stream."""

    @staticmethod
    def _cache_key(configuration: Any) -> Any:
        """The configuration, unless it holds a list, or a bool or a float that equals an int."""
        if type(configuration) is not tuple:
            return None
        for item in configuration:
            if type(item) is tuple:
                if set(map(type, item)) != {int}:
                    return None
            elif type(item) is not int and type(item) not in _STREAM_TYPES:
                return None
        return configuration

    @cached_property
    def _plain_call(self) -> Callable[..., None]:
        return lambda *arguments, **keywords: self._refuse()

    def _refuse(self) -> NoReturn:
        raise InvalidArgument(
            "a SIMT kernel is launched as k[grid, block](args) or k[stream, grid, block](args)",
            self.definition.position,
        )

    def _launcher(self, configuration: Any) -> Callable[..., None]:
        if type(configuration) is not tuple or len(configuration) not in (2, 3):
            self._refuse()
        stream, grid, block = (None, *configuration)[-3:]
        self._check_stream(stream)
        if self.definition.function.__code__ is not self._parsed_code:
            self._parse()
        limit, position = self.definition.thread_limit, self.definition.position
        return self._launcher_for(stream, checked_grid(grid, block, limit, position), ())


def _as_it_is_now(parameter: Parameter, argument: Any) -> Any:
    """An argument for a later launch. Tiling data goes by value, as scalars do."""
    if not isinstance(parameter.annotation, pl.StructType):
        return argument
    names = (field.name for field in parameter.annotation.data.fields)
    return SimpleNamespace(**{name: deepcopy(getattr(argument, name)) for name in names})


def jit(target: Any = None, **keywords: Any) -> Any:
    """Makes a function a kernel, unless none of its parameters is a tensor or a typed scalar.

    `arch` may name only the Ascend 950. `auto_mutex` changes no result on a host, which runs each
    core's ops in order. `tiling_key` (a class of `TilingKeyField`s) and `datatype` (a dict from
    parameters to names) declare compile-time names that each launch gives values. `sanitizer`
    checks every launch in full. `mode="aicpu_kernel"` makes it scalar code for one thread. `name`,
    `compile_timeout`, `sk_cap` and `schedmode` concern only the device's toolchain.

    With `mode="simt"` and `max_threads`, each thread of `k[grid, block](args)` runs the body.
    """
    options = JitOptions.of(keywords)
    if options.chip == "a5":
        message = 'arch="a5" is deprecated; leave it out, or write arch="3510"'
        warnings.warn(message, DeprecationWarning, stacklevel=2)

    def decorate(function: Any) -> Any:
        if isinstance(function, Kernel):
            return function
        if not isinstance(function, FunctionType):
            raise InvalidType(f"@pl.jit decorates a function, not {type(function).__name__}")
        definition = KernelSource(
            function,
            options.chip,
            kind=options.kind,
            auto_mutex=bool(options.auto_mutex),
            pipeline=options.pipeline,
            max_threads=options.max_threads,
            keywords=tuple(keywords),
        )
        check = bool(options.sanitizer)
        if options.kind is KernelKind.SIMT:
            options.check_for_simt(definition)
            return SimtKernel(definition, check=check)
        if options.tiling_key is None and options.datatype is None:
            return Kernel(definition, check=check) if definition.is_kernel() else function
        try:
            schema = KeySchema(definition.source, options.tiling_key, options.datatype)
            return Kernel(definition, schema, check)
        except CompileError as error:
            error.position = definition.position
            raise

    return decorate if target is None else decorate(target)


# It takes `**keywords` to see which are given, since not every release has each of them.
vars(jit)["__signature__"] = inspect.signature(jit).replace(
    parameters=[
        inspect.signature(jit).parameters["target"],
        *inspect.signature(JitOptions).parameters.values(),
    ]
)


def vector_function(
    function: Any = None, /, *, mode: str = MISSING, max_threads: int | None = None
) -> Any:
    """Makes a function a vector function: kernels call it, and it computes with `vf.*`.

    With `mode="simt"` it is scalar code for threads instead. If it has `max_threads`, at most 2048,
    a vector section launches it, as in `f[x, y](args)`. If not, it is a helper that threads call.
    """
    if mode == "simt":
        return definitions.decorate(function, max_threads, has_mode=True)
    if mode not in ("simd", MISSING):
        raise InvalidArgument(f"the mode of a vector function is 'simd' or 'simt', not {mode!r}")
    if max_threads is not None:
        raise InvalidArgument("max_threads belongs to mode='simt'")
    if function is None:
        if mode is MISSING:
            raise NotSupported("@pl.vector_function() is not supported; leave out the parentheses")
        return partial(vector_function, mode=mode)
    if not isinstance(function, FunctionType | VectorFunction):
        raise InvalidType(
            f"@pl.vector_function decorates a function, not {type(function).__name__}"
        )
    if isinstance(function, VectorFunction):
        return function
    return VectorFunction(function, has_mode=mode is not MISSING)


def inline(function: Any) -> Any:
    """A deprecated decorator that does nothing: every helper that a kernel calls is inlined."""
    warnings.warn(
        "@pl.inline is deprecated: helpers are always inlined", DeprecationWarning, stacklevel=2
    )
    return function
